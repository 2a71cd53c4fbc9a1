"""Where forked workers wait, connected but unread, until they have lasted or are wanted.

A loader forks its workers anew each epoch. One that ends here costs the agent next to nothing.
"""

from __future__ import annotations

import asyncio
import contextlib
import os
import socket
import sys
from collections.abc import Callable, Coroutine

from debugjob_api.protocol.tasks import Tasks
from debugjob_runner.agent.ranks import wire

Serve = Callable[[asyncio.StreamReader, asyncio.StreamWriter], Coroutine[None, None, None]]

_BACKLOG = 4096
_TURNS_TO_READ = 5  # Of the event loop: from a socket that is readable to the task that reads it.
_OPEN_SECONDS = 2


class Lobby:
    def __init__(self, serve: Serve) -> None:
        self._serve = serve
        self._socket: socket.socket | None = None
        self._waiting: list[socket.socket] = []
        self._admitting = asyncio.Lock()
        self._closing: asyncio.TimerHandle | None = None
        self._tasks = Tasks()

    def listen(self, path: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)  # An earlier run's.
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.setblocking(False)
        self._socket.bind(path)
        self._socket.listen(_BACKLOG)
        os.chmod(path, 0o666)  # The command may switch to another user.

    def close(self) -> None:
        self._stop_watching()
        self._tasks.cancel()
        for each in filter(None, (self._socket, *self._waiting)):
            each.close()
        self._socket, self._waiting = None, []

    async def admit(self, only_lasting: bool = False) -> None:
        """Returns once all that workers have sent so far has been read.

        Those are lasting that were here at the last call.
        """
        async with self._admitting:
            chosen, self._waiting = self._waiting, []
            while connection := self._accept():
                if _has_ended_well(connection):
                    connection.close()
                else:
                    (self._waiting if only_lasting else chosen).append(connection)
            for connection in chosen:
                if _has_ended_well(connection):
                    connection.close()
                else:
                    streams = await asyncio.open_unix_connection(sock=connection)
                    self._tasks.start(self._serve(*streams))
            for _ in range(_TURNS_TO_READ):
                await asyncio.sleep(0)

    def pids(self) -> set[int]:
        """Of those that came before the last call of `admit`, and are still here."""
        credentials = (socket.SOL_SOCKET, socket.SO_PEERCRED, 4)
        return {int.from_bytes(c.getsockopt(*credentials), sys.byteorder) for c in self._waiting}

    def open_for_a_while(self) -> None:
        """After a change that their parent may not have heard of as it forked."""
        if self._socket:
            self._stop_watching()
            self._closing = asyncio.get_running_loop().call_later(
                _OPEN_SECONDS, self._stop_watching
            )
            self._on_arrival()

    def _on_arrival(self) -> None:
        async def admit_and_watch() -> None:
            await self.admit()
            if self._closing and self._socket:
                loop.add_reader(self._socket, self._on_arrival)

        loop = asyncio.get_running_loop()
        if self._socket:
            loop.remove_reader(self._socket)
            self._tasks.start(admit_and_watch())

    def _stop_watching(self) -> None:
        if self._closing and self._socket:
            self._closing.cancel()
            asyncio.get_running_loop().remove_reader(self._socket)
        self._closing = None

    def _accept(self) -> socket.socket | None:
        try:
            return self._socket.accept()[0] if self._socket else None
        except OSError:  # Nobody is left, or the agent can open no more files for now.
            return None


def _has_ended_well(connection: socket.socket) -> bool:
    if not wire.has_hung_up(connection.fileno()):
        return False
    try:
        said = wire.split(connection.recv(2**16, socket.MSG_PEEK))
    except OSError:
        return True
    if said is None:
        return False
    kinds = {message["kind"] for message in said}
    has_vanished = said and said[0].get("isProcess") and "finishing" not in kinds
    return not (has_vanished or kinds & {"dying", "endsChild"})
