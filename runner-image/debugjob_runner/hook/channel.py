"""The hook's connection to the agent: length-prefixed `marshal`, as `json` is not built in."""

from __future__ import annotations

import _socket
import _thread
import marshal
import os

from debugjob_runner.hook import SOCKET_VARIABLE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

LENGTH_BYTES = 4
_MARSHAL_VERSION = 4  # Agent and rank may run different Pythons.


def encode(message: dict[str, Any]) -> bytes:
    body = marshal.dumps(message, _MARSHAL_VERSION)
    return len(body).to_bytes(LENGTH_BYTES, "big") + body


class Channel:
    def __init__(self, path: str | None = None) -> None:
        self._socket = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM)
        self._socket.settimeout(None)  # The program may have set a default.
        self._sending = _thread.allocate_lock()
        try:
            self._socket.connect(path or os.environ[SOCKET_VARIABLE])
        except BaseException:
            self.close()
            raise

    def send(self, kind: str, **fields: Any) -> None:
        with self._sending:
            self._socket.sendall(encode({"kind": kind, **fields}), _socket.MSG_NOSIGNAL)

    def receive(self) -> dict[str, Any]:
        length = int.from_bytes(self._read(LENGTH_BYTES), "big")
        message: dict[str, Any] = marshal.loads(self._read(length))
        return message

    def close(self) -> None:
        self._socket.close()

    def _read(self, count: int) -> bytes:
        data = b""
        while len(data) < count:
            chunk = self._socket.recv(count - len(data))
            if not chunk:
                raise ConnectionError("the agent has gone")
            data += chunk
        return data


def tell_agent(kind: str, **fields: Any) -> None:
    """Sends one message from any process. The program goes on whether or not it arrives."""
    try:
        channel = Channel()
        try:
            channel.send(kind, **fields)
        finally:
            channel.close()
    except (OSError, KeyError):
        pass
