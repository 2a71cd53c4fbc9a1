"""The hook's connection to the agent: length-prefixed `marshal`, as `json` is not built in."""

from __future__ import annotations

from debugjob_runner.hook import SOCKET_VARIABLE
from debugjob_runner.hook.descriptors import identity, out_of_the_way
from debugjob_runner.hook.unpatched import marshal, os, socket, thread

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

LENGTH_BYTES = 4
LOBBY_SUFFIX = "s"  # A socket's path has little room.
_MARSHAL_VERSION = 4  # Agent and rank may run different Pythons.
_AGENT = os.environ.get(SOCKET_VARIABLE, "")  # The program may clear its environment.


class ClosedByProgram(OSError):
    """The agent is still there, and a new channel would reach it."""


class _Socket(socket.socket):
    def __del__(self) -> None:
        """It would warn, and close a number that may be the program's by now."""


def encode(message: dict[str, Any]) -> bytes:
    body = marshal.dumps(message, _MARSHAL_VERSION)
    return len(body).to_bytes(LENGTH_BYTES, "big") + body


class Channel:
    def __init__(self, path: str = _AGENT, may_wait: bool = True) -> None:
        descriptor = _Socket(socket.AF_UNIX, socket.SOCK_STREAM).detach()
        self._socket = _Socket(socket.AF_UNIX, socket.SOCK_STREAM, 0, out_of_the_way(descriptor))
        self._identity = identity(self._socket.fileno())
        # No RLock: eventlet would make it green, or else warn a healthy program that it could not.
        self._sending = thread.allocate_lock()
        self._senders: set[int] = set()
        try:
            self._socket.setblocking(may_wait)  # The program may have set a default timeout.
            self._socket.connect(path)
            self._socket.setblocking(True)
        except BaseException:
            self.close()
            raise

    @property
    def is_ours(self) -> bool:
        return identity(self._socket.fileno()) == self._identity

    def fileno(self) -> int:
        return self._socket.fileno()

    def send(self, kind: str, **fields: Any) -> None:
        message, sender = encode({"kind": kind, **fields}), thread.get_ident()
        if sender in self._senders:  # A finalizer or a signal handler may send too.
            return self._checked().sendall(message, socket.MSG_NOSIGNAL)
        try:
            self._senders.add(sender)
            with self._sending:
                self._checked().sendall(message, socket.MSG_NOSIGNAL)
        finally:
            self._senders.discard(sender)

    def receive(self) -> dict[str, Any]:
        length = int.from_bytes(self._read(LENGTH_BYTES), "big")
        message: dict[str, Any] = marshal.loads(self._read(length))
        return message

    def hang_up(self) -> None:
        """Unlike `close`, it wakes the thread that is reading."""
        self._checked().shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        if self.is_ours:
            self._socket.close()

    def _checked(self) -> _Socket:
        if not self.is_ours:
            raise ClosedByProgram
        return self._socket

    def _read(self, count: int) -> bytes:
        data = b""
        while len(data) < count:
            chunk = self._checked().recv(count - len(data))
            if not chunk:
                self._checked()
                raise ConnectionError("the agent has gone")
            data += chunk
        return data


def enter_lobby() -> Channel:
    """A connection that the agent takes up only if it lasts, or is wanted."""
    try:
        return Channel(_AGENT + LOBBY_SUFFIX, may_wait=False)
    except BlockingIOError:  # It is full.
        return Channel()


def tell_agent(kind: str, **fields: Any) -> None:
    """Sends one message from any process. The program goes on whether or not it arrives."""
    try:
        channel = Channel()
        try:
            channel.send(kind, **fields)
        finally:
            channel.close()
    except OSError:
        pass
