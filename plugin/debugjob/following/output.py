"""Copies the program's output from every host to our own standard output and error."""

import asyncio
import contextlib
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TextIO

from debugjob import terminal
from debugjob.source.sizes import format_size
from debugjob_api.cluster.agent_link import AgentLink
from debugjob_api.protocol.output import STDERR, STDOUT, Labeller, decode_records, rank_label
from debugjob_api.protocol.peer import Disconnected
from debugjob_api.protocol.tasks import Changes


@dataclass
class RunOutput:
    heard_from: set[int] = field(default_factory=set)
    completed: set[int] = field(default_factory=set)


class OutputCopier:
    def __init__(self, hosts: int, late_for: int | None, changes: Changes) -> None:
        """Of the run `late_for`, only recent output is shown."""
        self.on_text: Callable[[str, bool], None] | None = None  # With whether it is an error.
        self._hosts = hosts
        self._late_for = late_for
        self._changes = changes
        self._runs: dict[int, RunOutput] = {}
        self._labellers = {STDOUT: Labeller(), STDERR: Labeller()}
        self._writing = asyncio.Lock()

    def of_run(self, run: int) -> RunOutput:
        return self._runs.setdefault(run, RunOutput())

    async def follow(self, link: AgentLink) -> None:
        run = 0
        while True:
            await self._changes.until(lambda: link.state and link.state["run"] > run)  # noqa: B023
            assert link.state
            run = link.state["run"]
            await self._copy_run(link, run)
            self.of_run(run).completed.add(link.host)
            self._changes.notify()

    async def _copy_run(self, link: AgentLink, run: int) -> None:
        offset = None if run == self._late_for else 0
        while True:
            connection = link.connection
            try:
                reply = await link.call("output.read", {"run": run, "offset": offset})
            except Disconnected:
                await link.reopened(connection)
                continue
            start = reply.result["offset"]
            if offset is not None and start > offset:
                terminal.warn(f"{format_size(start - offset)} of output came too fast to show")
            if not reply.data:
                return
            self.of_run(run).heard_from.add(link.host)
            offset = start + len(reply.data)
            async with self._writing:  # In a thread: a full pipe must not stall the debugger.
                await asyncio.to_thread(self._write, link.host, reply.data)
            if self.on_text:
                for record in decode_records(reply.data):
                    text = Labeller().label(rank_label(record.rank), record.data)
                    self.on_text(text.decode(errors="replace"), record.stream == STDERR)

    def _write(self, host: int, records: bytes) -> None:
        host_label = b"[host %d] " % host if self._hosts > 1 else b""
        for record in decode_records(records):
            data = self._labellers[record.stream].label(
                rank_label(record.rank) or host_label, record.data
            )
            with contextlib.suppress(OSError):  # As after `| head`. The session goes on.
                _write(sys.stdout if record.stream == STDOUT else sys.stderr, data)


def write_stdout(data: bytes) -> None:
    _write(sys.stdout, data)


def _write(stream: TextIO, data: bytes) -> None:
    if type(stream).__name__ == "TextIOWrapper":
        stream.flush()
        stream.buffer.write(data)
    else:  # A notebook's, or that of the terminal debugger's prompt.
        stream.write(data.decode(errors="replace"))
    stream.flush()
