"""What a tunnel and an `exec` have in common: bytes that come in pieces, and numbered channels."""

from abc import ABC, abstractmethod

import aiohttp

CHANNELS_PROTOCOL = "v4.channel.k8s.io"


class Stream(ABC):
    def __init__(self) -> None:
        self._received = bytearray()

    async def readexactly(self, count: int) -> bytes:
        while len(self._received) < count:
            await self._receive()
        data = bytes(self._received[:count])
        del self._received[:count]
        return data

    @abstractmethod
    async def send(self, data: bytes) -> None: ...

    @abstractmethod
    async def close(self) -> None: ...

    @abstractmethod
    async def _receive(self) -> None:
        """Raises EOFError at the end."""


class ChannelStream(Stream):
    """Each message begins with its channel's number. Ours go to channel 0."""

    def __init__(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        super().__init__()
        self._socket = socket

    async def send(self, data: bytes) -> None:
        try:
            await self._socket.send_bytes(b"\0" + data)
        except aiohttp.ClientError as error:
            raise ConnectionError(str(error)) from error

    async def close(self) -> None:
        await self._socket.close()

    async def _receive(self) -> None:
        message = await self._socket.receive()
        if message.type != aiohttp.WSMsgType.BINARY:
            raise EOFError
        if message.data:
            self._take(message.data[0], message.data[1:])

    @abstractmethod
    def _take(self, channel: int, data: bytes) -> None: ...
