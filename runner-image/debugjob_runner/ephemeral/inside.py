"""Runs the ephemeral agent in the job's own container, where bootstrap.py has started it.

It has no port. The job's memory limit holds it too, so it gives way before the job has to.
"""

from __future__ import annotations

import contextlib
import functools
import json
import os
import socket
import sys
from typing import TYPE_CHECKING

from debugjob_api.protocol.live_attach import ExecConfig
from debugjob_api.protocol.messages import POD_UID_VARIABLE
from debugjob_runner.ephemeral import bootstrap, container

if TYPE_CHECKING:
    import asyncio

    from debugjob_runner.agent.calls.server import Server
    from debugjob_runner.ephemeral.agent import EphemeralAgent

_OWN_MEGABYTES, _LEAST_MEGABYTES = 64, 16
_LOOK_SECONDS = 0.1
_FAST_MEGABYTES_A_SECOND = 1000  # Near the limit, it looks often enough for such growth.


def main() -> None:
    """It decides whether it can stay, before it loads anything large."""
    config: ExecConfig = json.loads(sys.argv[-1])
    if (free := container.free_megabytes(os.getpid())) < _OWN_MEGABYTES:
        return _refuse(f"the container is {free:.0f} MB from its memory limit, too near to share")
    pythons = filter(container.is_python, container.processes(config["agent"]["containerId"]))
    if closed := [pid for pid in pythons if not container.may_trace(pid)]:
        _try_to_become(*container.user_of(closed[-1]))
    listener = None
    if config["address"]:
        listener = socket.socket(socket.AF_UNIX)
        try:
            listener.bind(f"\0{config['address']}")
        except OSError:
            return _refuse("another debugger is attaching to this container")
        listener.listen()
    sys.modules["ssl"] = None  # type: ignore[assignment]  # As for the agent.
    from debugjob_runner.ephemeral import agent, payload

    os.environ[POD_UID_VARIABLE] = config["podUid"]
    payload.adopt(int(sys.argv[1]))
    bootstrap.greet({"step": "started"})
    connection = socket.socket(fileno=os.dup(1))
    for number in (0, 1):
        os.dup2(os.open(os.devnull, os.O_RDWR), number)
    agent.run(config["agent"], functools.partial(_serve, connection, listener))


def _refuse(why: str) -> None:
    bootstrap.greet({"step": "refused", "message": why})


def _try_to_become(user: int, group: int) -> None:
    """An entry point may have left root, and ptrace needs no privilege between equals."""
    if (user, group) != (os.getuid(), os.getgid()):
        with contextlib.suppress(PermissionError):
            os.setgid(group)
            os.setuid(user)


async def _serve(
    connection: socket.socket,
    listener: socket.socket | None,
    agent: EphemeralAgent,
    server: Server[EphemeralAgent],
) -> None:
    import asyncio

    from debugjob_api.protocol.tasks import Tasks

    def admit(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Sidecars share the socket's namespace, as does the node with `hostNetwork`."""
        pid, user = bootstrap.peer_of(writer.get_extra_info("socket"))
        if user in (0, os.getuid()) and container.is_in_ours(pid):
            clients.start(server.serve(reader, writer))
        else:
            writer.close()

    clients = Tasks()
    first = clients.start(server.serve(*await asyncio.open_connection(sock=connection)))
    later = await asyncio.start_unix_server(admit, sock=listener) if listener else None
    while server.has_client() or not first.done() or agent.awaits_client:
        if (free := container.free_megabytes(os.getpid())) < _LEAST_MEGABYTES:
            with contextlib.suppress(OSError):
                os.write(2, f"the container came within {free:.0f} MB of its memory limit".encode())
            break
        await asyncio.sleep(min(_LOOK_SECONDS, free / _FAST_MEGABYTES_A_SECOND))
    if later:
        later.close()
    await clients.stop()  # Or they would take the hooks' leaving for the end of the ranks.
    await agent.leave()
