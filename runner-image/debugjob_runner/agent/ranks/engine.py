"""The agent's connection to one rank's debugpy.

debugpy resumes the program when its client goes away. The agent is that client, and never goes.
"""

from __future__ import annotations

import asyncio
import itertools
from collections.abc import Awaitable, Callable
from typing import Literal

from debugjob_api.protocol import dap
from debugjob_api.protocol.messages import BreakpointGroup, Json, Stop
from debugjob_api.protocol.peer import MAX_FRAME_BYTES, Refused
from debugjob_api.protocol.stacks import short_path
from debugjob_api.protocol.tasks import Changes, Tasks
from debugjob_runner.hook import STAND_IN_SUFFIX

_STEP_SECONDS = 30
_THREAD_REFRESH_SECONDS = 0.25
_MOST_ANSWER_BYTES = MAX_FRAME_BYTES - 2**10  # It has to fit in a frame of ours.
_stop_serials = itertools.count(1)


class Engine:
    def __init__(self, changes: Changes, on_event: Callable[[str, Json], None]) -> None:
        self.status: Literal["starting", "ready", "failed"] = "starting"
        self.stop: Stop | None = None
        self.threads: list[Json] = []
        self.pause_pending = False
        self.finds_places = False
        self.options: Json | None = None
        self.breakpoints: dict[str, BreakpointGroup] = {}
        self.verdicts: dict[str, list[Json]] = {}
        self._changes = changes
        self._on_event = on_event
        self._writer: asyncio.StreamWriter | None = None
        self._seq = itertools.count(1)
        self._waiting: dict[int, asyncio.Future[Json]] = {}
        self._step: asyncio.TimerHandle | None = None
        self._evaluations: set[asyncio.Future[Json]] = set()
        self._tasks = Tasks()
        self._refreshing: asyncio.Task[None] | None = None

    @property
    def is_evaluating(self) -> bool:
        return bool(self._evaluations)

    @property
    def is_stood_in_for(self) -> bool:
        stopped = self.stop and self.stop["event"]["threadId"]
        return any(t["id"] == stopped and t["name"].endswith(STAND_IN_SUFFIX) for t in self.threads)

    @property
    def is_stepping(self) -> bool:
        """For a while only, as the step may be over a call that never returns."""
        return self._step is not None

    async def accept(self, invite: Callable[[int], Awaitable[object]]) -> asyncio.Future[object]:
        """Waits for the rank to dial a port that is open only until it has.

        Returns the invitation, which the rank answers after `configurationDone`.
        """
        dialled: asyncio.Future[object] = asyncio.get_running_loop().create_future()

        def on_connect(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            if dialled.done():
                writer.close()
                return
            self._writer = writer
            self._tasks.start(self._read(reader))
            dialled.set_result(None)

        listener = await asyncio.start_server(on_connect, "127.0.0.1", 0)
        invitation = asyncio.ensure_future(invite(listener.sockets[0].getsockname()[1]))
        try:
            await asyncio.wait([dialled, invitation], return_when=asyncio.FIRST_COMPLETED)
        finally:
            listener.close()
        if not dialled.done():
            invitation.result()
            raise Refused("the program had already started debugpy by itself")
        return invitation

    def send(self, command: str, arguments: Json) -> asyncio.Future[Json]:
        """The whole response, successful or not."""
        waiter: asyncio.Future[Json] = asyncio.get_running_loop().create_future()
        if self._writer is None or self._writer.is_closing():
            waiter.set_result({"success": False, "message": "that rank's debugger has gone"})
            return waiter
        seq = next(self._seq)
        self._waiting[seq] = waiter
        if command == "evaluate":
            self._evaluations.add(waiter)
            waiter.add_done_callback(self._evaluations.discard)
            waiter = asyncio.shield(waiter)  # debugpy goes on with it, whoever stops waiting.
        request = {"seq": seq, "type": "request", "command": command, "arguments": arguments}
        self._writer.write(dap.encode(request))
        return waiter

    async def request(self, command: str, arguments: Json) -> Json:
        response = await self.send(command, arguments)
        if not response["success"]:
            raise Refused(response.get("message") or f"{command} failed")
        return response.get("body") or {}

    def resume(self, command: str = "continue", arguments: Json | None = None) -> None:
        thread = self.stop["event"]["threadId"] if self.stop else "*"
        self.send(command, {"threadId": thread, **(arguments or {})})
        self.stop, self.pause_pending = None, False
        self._end_step()
        if command != "continue":
            self._step = asyncio.get_running_loop().call_later(_STEP_SECONDS, self._end_step)
        self._changes.notify()

    def pause(self, then: Callable[[], None]) -> None:
        if not self.stop:
            self.pause_pending = True
            self.send("pause", {"threadId": "*"}).add_done_callback(lambda _: then())

    async def refresh_threads(self) -> None:
        response = await self.send("threads", {})
        if response["success"] and response["body"]["threads"] != self.threads:
            self.threads = response["body"]["threads"]
            self._changes.notify()

    def close(self) -> None:
        self._tasks.cancel()
        if self._writer:
            self._writer.close()
        for waiter in self._waiting.values():
            if not waiter.done():
                waiter.set_result(
                    {"success": False, "message": "that rank has exited, or its debugger has"}
                )
        self._waiting.clear()
        self.status, self.stop, self.threads = "failed", None, []
        self._end_step()

    def _end_step(self) -> None:
        if self._step:
            self._step.cancel()
        self._step = None
        self._changes.notify()

    async def _read(self, reader: asyncio.StreamReader) -> None:
        while message := await dap.read(reader, _MOST_ANSWER_BYTES):
            if message.get("type") == "event":
                self._note_event(message["event"], message.get("body") or {})
            elif waiter := self._waiting.pop(message.get("request_seq", 0), None):  # noqa: SIM102
                if not waiter.done():
                    waiter.set_result(message)
        self.close()
        self._on_event("closed", {})

    def _note_event(self, event: str, body: Json) -> None:
        if event == "stopped":
            self._tasks.start(self._note_stop(body))
        elif event == "thread":
            if not self._refreshing or self._refreshing.done():
                self._refreshing = self._tasks.start(self._refresh_threads_soon())
        else:
            self._on_event(event, body)

    async def _note_stop(self, body: Json) -> None:
        await self.refresh_threads()  # So that no client hears of a stop in an unknown thread.
        if "hitBreakpointIds" in body:
            ids = self._editor_ids()
            body["hitBreakpointIds"] = [ids[hit] for hit in body["hitBreakpointIds"] if hit in ids]
        stop: Stop = {"serial": next(_stop_serials), "event": body}
        if self.finds_places:
            found = await self.send("stackTrace", {"threadId": body["threadId"], "levels": 1})
            for frame in (found.get("body") or {}).get("stackFrames", [])[:1]:
                stop["place"] = f"{short_path(frame['source'].get('path', ''))}:{frame['line']}"
        self.stop, self.pause_pending = stop, False
        self._end_step()
        self._on_event("stopped", body)
        self._changes.notify()

    async def _refresh_threads_soon(self) -> None:
        await asyncio.sleep(_THREAD_REFRESH_SECONDS)  # Some programs start thousands a second.
        self._refreshing = None
        await self.refresh_threads()

    def _editor_ids(self) -> dict[int, int]:
        return {
            verdict["id"]: editor_id
            for key, group in self.breakpoints.items()
            for verdict, editor_id in zip(self.verdicts.get(key, []), group["ids"])
            if "id" in verdict
        }
