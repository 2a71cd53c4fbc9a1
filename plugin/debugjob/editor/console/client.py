"""A DAP client that keeps track of the threads that are stopped."""

import asyncio
import itertools
import math
import re
from collections.abc import Callable
from typing import NamedTuple

from debugjob_api.protocol import dap
from debugjob_api.protocol.messages import Json
from debugjob_api.protocol.peer import Refused
from debugjob_api.protocol.tasks import Changes

LATE = "held, and debugpy has not stopped there yet"
_LOOK_SECONDS = 0.2  # No event tells of a debugpy that has failed to start.


def is_worker(owner: str) -> bool:
    return "/worker " in owner


class Failed(Refused):
    """Its text is the last line of the message, which is often a traceback."""

    def __init__(self, message: str) -> None:
        super().__init__(message.rpartition("\n")[2] or "that failed")
        self.whole = message


class Late(NamedTuple):
    held: list[str]
    are_ranks_starting: bool


class Client:
    def __init__(self, writer: asyncio.StreamWriter, on_output: Callable[[Json], None]) -> None:
        self.changes = Changes()
        self.stops: dict[int, Json] = {}  # By thread, in the order in which they came.
        self.is_initialized = False
        self.has_run_ended = False
        self.is_over = False
        self.on_breakpoint: Callable[[Json], None] = lambda _breakpoint: None
        self._writer = writer
        self._on_output = on_output
        self._seq = itertools.count(1)
        self._waiting: dict[int, asyncio.Future[Json]] = {}

    async def request(self, command: str, **arguments: object) -> Json:
        if self.is_over and command != "disconnect":
            raise Refused("the session has ended")
        seq = next(self._seq)
        self._waiting[seq] = asyncio.get_running_loop().create_future()
        request = {"seq": seq, "type": "request", "command": command, "arguments": arguments}
        self._writer.write(dap.encode(request))
        response = await self._waiting[seq]
        if not response["success"]:
            raise Failed(response.get("message", "").strip())
        return response.get("body") or {}

    async def owners(self) -> dict[int, str]:
        """`rank N`, `rank N/worker M` or `launcher`, for each thread."""
        threads = (await self.request("threads"))["threads"]
        return {thread["id"]: re.sub(r" \(.*", "", thread["name"]) for thread in threads}

    async def groups(self) -> dict[str, str]:
        """In a large job, whom each owner stands for."""
        names = (thread["name"] for thread in (await self.request("threads"))["threads"])
        found = (re.fullmatch(r"(.*?) \(.*\) .*, for (.*)", name) for name in names)
        return {each[1]: each[2] for each in found if each}

    async def late_stops(self, wait_until: float = math.inf) -> Late:
        """Those that have not come in time, or by that time of the loop's."""
        while True:
            late = await self.request("debugjobLateStops")
            left = wait_until - asyncio.get_running_loop().time()
            if left <= 0 or not late["areDue"]:
                return Late(late["held"], late["areStarting"])
            await self.changes.after(self.changes.count, min(left, _LOOK_SECONDS))

    async def read(self, reader: asyncio.StreamReader) -> None:
        while message := await dap.read(reader):
            if message["type"] == "event":
                self._note(message["event"], message["body"])
            elif not (waiter := self._waiting.pop(message["request_seq"])).done():
                waiter.set_result(message)
            self.changes.notify()
        self.is_over = True
        for waiter in self._waiting.values():
            waiter.cancel()
        self.changes.notify()

    def _note(self, event: str, body: Json) -> None:
        if event == "stopped":
            self.stops.pop(body["threadId"], None)
            self.stops[body["threadId"]] = body
        elif event == "continued" or (event == "thread" and body["reason"] == "exited"):
            self.stops.pop(body["threadId"], None)
        elif event == "output":
            self._on_output(body)
        elif event == "breakpoint":
            self.on_breakpoint(body["breakpoint"])
        self.is_initialized |= event == "initialized"
        self.is_over |= event == "terminated"
        self.has_run_ended = event == "debugjobRunEnded" or (
            self.has_run_ended and event != "stopped"
        )
