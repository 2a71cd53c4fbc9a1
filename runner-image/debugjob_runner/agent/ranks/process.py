"""One hooked Python process, and the connection to its hook."""

from __future__ import annotations

import asyncio
import itertools
from typing import Any, NamedTuple

from debugjob_api.protocol.collectives import Record
from debugjob_api.protocol.messages import Incident, Json, ProcessState
from debugjob_api.protocol.peer import Refused
from debugjob_runner.agent.output import Pipe
from debugjob_runner.agent.process_tree import program_of
from debugjob_runner.agent.ranks import wire
from debugjob_runner.agent.ranks.engine import Engine
from debugjob_runner.agent.ranks.faults import FaultFiles, handles_dump_signal
from debugjob_runner.agent.ranks.numbering import Placement
from debugjob_runner.hook import channel

_ids = itertools.count(1)


class Hello(NamedTuple):
    """What a hook says of its process as it joins."""

    pid: int
    parent: int  # The id of its nearest hooked ancestor, or 0.
    placement: Placement
    code: str | None  # That of `python -c`.
    may_rejoin: bool


class Process:
    worker: str | None = None  # A worker's label.

    def __init__(
        self, rank: int, hello: Hello, writer: asyncio.StreamWriter, files: FaultFiles
    ) -> None:
        self.id = next(_ids)
        self.fault_files = files
        self.rank: int | None = rank
        self.drivers_rank: int | None = None  # What it is again once Ray Train has ended.
        self.pid = hello.pid
        self.placement = hello.placement
        self.inline_code = hello.code
        self.at_gate = True
        self.gone = False
        self.is_finishing = False  # It has come to the end of its program by itself.
        self.is_frozen = False
        self.has_lost_debugpy = False  # For good.
        self.crashed_at = 0.0  # When it was let go with an exception that ends it.
        self.record: Record | None = None  # As it was at its last crash.
        self.held: tuple[int, Incident] | None = None  # A thread, and why it is held.
        self.held_for: int | None = None  # The worker whose error it has crashed with.
        self.is_held_for_other_host = False  # That worker is there.
        self.engine: Engine | None = None
        self.workers_breakpoints: Json | None = None  # As it has been told.
        self.pipes: list[Pipe] = []
        self.writer = writer
        self._program = program_of(self.pid) if hello.may_rejoin else ""
        self._unsent: list[bytes] = []
        self._ids = itertools.count(1)
        self._waiting: dict[int, asyncio.Future[Json]] = {}

    @property
    def name(self) -> str:
        return "the launcher" if self.rank is None else f"rank {self.rank}"

    @property
    def is_paused(self) -> bool:
        return bool(self.held or (self.engine and (self.engine.stop or self.engine.is_stepping)))

    @property
    def may_rejoin(self) -> bool:
        """Its connection has closed, and not because it has exited or become another program."""
        is_same = bool(self._program) and program_of(self.pid) == self._program
        is_same = is_same and handles_dump_signal(self.pid)  # An exec resets every handler.
        return is_same and not (self.is_finishing or self.gone)

    def rejoin(self, writer: asyncio.StreamWriter) -> None:
        self.writer.close()
        self.writer = writer
        self._fail_questions(f"{self.name} has closed its files")
        writer.writelines(self._unsent)
        self._unsent = []

    def tell(self, kind: str, **fields: object) -> None:
        message = channel.encode({"kind": kind, **fields})
        connection = self.writer.get_extra_info("socket")
        # After a write that fails, asyncio drops what is unread, such as why the process died.
        if not (self.writer.is_closing() or wire.has_hung_up(connection.fileno())):
            self.writer.write(message)
        elif not self.gone:
            self._unsent.append(message)

    async def ask(self, kind: str, **fields: object) -> Any:
        if self.gone:
            raise Refused(f"{self.name} has exited")
        question = next(self._ids)
        waiter = self._waiting[question] = asyncio.get_running_loop().create_future()
        self.tell(kind, id=question, **fields)
        try:
            reply = await waiter
        finally:
            del self._waiting[question]
        if "error" in reply:
            raise Refused(reply["error"])
        return reply["result"]

    def on_reply(self, reply: Json) -> None:
        if (waiter := self._waiting.get(reply["id"])) and not waiter.done():
            waiter.set_result(reply)

    def on_exit(self) -> None:
        self.gone = True
        self._fail_questions(f"{self.name} has exited")
        if self.engine:
            self.engine.close()

    def _fail_questions(self, why: str) -> None:
        for question in list(self._waiting):
            self.on_reply({"id": question, "error": why})

    def state(self, is_selected: bool) -> ProcessState:
        engine = self.engine
        state: ProcessState = {
            "id": self.id,
            "pid": self.pid,
            "rank": self.rank,
            "atGate": self.at_gate,
            "selected": is_selected,
            "frozen": self.is_frozen,
            "held": self.held and {**self.held[1], "traceback": ""},
            "debugger": engine.status if engine else "off",
            "stop": engine.stop if engine else None,
            "threads": engine.threads if engine else [],
        }
        if self.held and self.held_for:
            state["heldFor"] = self.held_for
        if self.held and self.is_held_for_other_host:
            state["heldForOtherHost"] = True
        return state
