"""A byte stream to a port on a pod's loopback, through the API server's `pods/portforward`."""

import aiohttp

from debugjob_api.cluster.client import Cluster
from debugjob_api.cluster.kinds import PODS

_DATA, _ERROR = 0, 1
_PORT_BYTES = 2  # Each channel begins with the port's number.


class Tunnel:
    def __init__(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        self._socket = socket
        self._received = bytearray()
        self._announced: set[int] = set()

    @classmethod
    async def open(cls, cluster: Cluster, namespace: str, pod: str, port: int) -> "Tunnel":
        path = PODS.path(namespace, pod, "portforward")
        return cls(await cluster.websocket(path, [("ports", str(port))], "v4.channel.k8s.io"))

    async def readexactly(self, count: int) -> bytes:
        while len(self._received) < count:
            await self._receive()
        data = bytes(self._received[:count])
        del self._received[:count]
        return data

    async def read(self) -> bytes:
        """Whatever has come. Empty at the end."""
        try:
            first = await self.readexactly(1)
        except EOFError:
            return b""
        return first + await self.readexactly(len(self._received))

    async def send(self, data: bytes) -> None:
        try:
            await self._socket.send_bytes(bytes([_DATA]) + data)
        except aiohttp.ClientError as error:
            raise ConnectionError(str(error)) from error

    async def close(self) -> None:
        await self._socket.close()

    async def _receive(self) -> None:
        message = await self._socket.receive()
        if message.type != aiohttp.WSMsgType.BINARY:
            raise EOFError
        if not message.data:
            return
        channel, payload = message.data[0], message.data[1:]
        if channel not in self._announced:
            self._announced.add(channel)
            payload = payload[_PORT_BYTES:]
        if channel == _ERROR and payload:
            raise ConnectionError(payload.decode(errors="replace"))
        self._received += payload
