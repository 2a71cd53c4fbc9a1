"""A byte stream to a port on a pod's loopback, through the API server's `pods/portforward`."""

import aiohttp

from debugjob_api.cluster.client import Cluster
from debugjob_api.cluster.kinds import PODS
from debugjob_api.cluster.streams import CHANNELS_PROTOCOL, ChannelStream

_ERROR = 1
_PORT_BYTES = 2  # Each channel begins with the port's number.


class Tunnel(ChannelStream):
    def __init__(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        super().__init__(socket)
        self._announced: set[int] = set()

    @classmethod
    async def open(cls, cluster: Cluster, namespace: str, pod: str, port: int) -> "Tunnel":
        path = PODS.path(namespace, pod, "portforward")
        return cls(await cluster.websocket(path, [("ports", str(port))], CHANNELS_PROTOCOL))

    async def read(self) -> bytes:
        """Whatever has come. Empty at the end."""
        try:
            first = await self.readexactly(1)
        except EOFError:
            return b""
        return first + await self.readexactly(len(self._received))

    def _take(self, channel: int, data: bytes) -> None:
        if channel not in self._announced:
            self._announced.add(channel)
            data = data[_PORT_BYTES:]
        if channel == _ERROR and data:
            raise ConnectionError(data.decode(errors="replace"))
        self._received += data
