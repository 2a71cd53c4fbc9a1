"""An attach whose editor is a program: a script, a notebook or a coding agent."""

import asyncio
import io
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Literal, TextIO

from debugjob.attachment.options import AttachOptions, claim_ports
from debugjob.attachment.session import SessionAttach
from debugjob.attachment.standing import (
    Standing,
    Stop,
    cause_of_stop,
    describe_stop,
    name_owners,
    standing_of,
)
from debugjob.attachment.streams import Streams
from debugjob.editor.console.breakpoints import Breakpoints
from debugjob.editor.console.client import LATE, Client, is_worker
from debugjob.editor.console.position import Position
from debugjob.errors import DebugJobError
from debugjob.project.folders import Project
from debugjob.project.upload import SourceUpload
from debugjob.reporter import Reporter
from debugjob.targets.cluster import explain
from debugjob_api.cluster.client import Cluster
from debugjob_api.cluster.errors import ClusterError
from debugjob_api.protocol.messages import Json
from debugjob_api.protocol.peer import Refused
from debugjob_api.protocol.tasks import Tasks
from debugjob_api.session import Session

Move = Literal["continue", "next", "step", "return", "pause"]

_REQUESTS = {"continue": "continue", "next": "next", "step": "stepIn", "return": "stepOut"}
_OTHER_RANKS_SECONDS = 2.0
_LOOK_SECONDS = 0.2
_CAUSE_SECONDS = 10.0


class _Nowhere(io.StringIO):
    """For the program's output, which `logs` has."""

    def __init__(self) -> None:
        super().__init__()
        self.stdout: TextIO = self
        self.stderr: TextIO = self

    def write(self, text: str) -> int:
        return len(text)


class Driver:
    # Made once the port is open.
    _client: Client
    _breakpoints: Breakpoints

    def __init__(
        self,
        cluster: Cluster,
        session: Session,
        project: Project,
        reporter: Reporter,
        breakpoints: Sequence[str] = (),
        stop_on_entry: bool = False,
        ranks: str | None = None,
        upload: SourceUpload | None = None,
    ) -> None:
        """It begins at once. Given the `upload` of a session that it has made, it sends that."""
        self.wanted = list(breakpoints)
        self._project, self._reporter = project, reporter
        self._attach: SessionAttach | None = None
        self._session, self._run = session, session.run
        self._is_ready = False
        self._first_set: list[str] = []
        self._tasks = Tasks()
        self._port: asyncio.Future[int] = asyncio.get_running_loop().create_future()
        unpacked = upload and replace(upload, archive=None)
        self._attached = self._tasks.start(self._stay(cluster, ranks, unpacked))
        self._attached.add_done_callback(lambda task: task.cancelled() or task.exception())
        self._tasks.start(self._connect(stop_on_entry))

    @property
    def session(self) -> Session:
        return self._attach.session if self._attach else self._session

    @property
    def has_left(self) -> bool:
        return self._attached.done()

    @property
    def has_lease(self) -> bool:
        return bool(self._attach and self._attach.has_lease and not self.has_left)

    async def close(self) -> None:
        """As an editor that is closed: a pause is kept."""
        await self._tasks.stop()

    async def wait(self, seconds: float) -> Standing:
        """Until something has stopped, the run hangs or has ended, or the time is over."""
        loop = asyncio.get_running_loop()
        give_up_at = loop.time() + seconds
        while True:
            self._raise_failure()
            if self.stops and self._standing()["state"] != "ended":
                with suppress(Refused):  # They have moved on meanwhile.
                    if stopped := await self._stopped(give_up_at):
                        return stopped
            found = self._standing()
            if self.has_left or found["state"] in ("hung", "ended") or loop.time() >= give_up_at:
                return found
            with suppress(TimeoutError):
                async with asyncio.timeout_at(give_up_at):
                    await self._pause_for_news()

    async def set_breakpoints(self, wanted: Sequence[str]) -> list[str]:
        """In place of all others. Before the ranks have started, they cannot be checked."""
        self._raise_failure()
        self.wanted = list(wanted)
        if not self._is_ready:
            return [f"{each}: will be set once the ranks have started" for each in wanted]
        try:
            await self._breakpoints.clear("")
        except Refused as refusal:
            raise DebugJobError(str(refusal), "See `status`.") from refusal
        return [await self._add(each) for each in wanted]

    async def move(self, how: Move) -> None:
        """All debugged ranks move together."""
        self._raise_failure()
        stops = dict(self._client.stops) if self._is_ready else {}
        if not (stops or (how == "pause" and self._is_ready)):
            if (state := self._standing()["state"]) == "ended":
                raise DebugJobError("the run has ended", "Start it again with `rerun`.")
            raise DebugJobError(f"nothing is stopped: the run is {state}", "Wait for a stop first.")
        try:
            if how == "pause":
                await self._client.request("pause", threadId=0)
                return
            thread, owners = next(iter(stops)), await self._client.owners()
            await self._client.request(_REQUESTS[how], threadId=thread)
        except Refused as refusal:
            raise DebugJobError(str(refusal), "See `status`.") from refusal
        first = owners.get(thread, "")

        def has_moved(owner: str) -> bool:
            return how == "continue" or owner == first or not (is_worker(owner) or is_worker(first))

        self._forget({t: stop for t, stop in stops.items() if has_moved(owners.get(t, first))})

    async def follow_edits(self) -> list[str]:
        """After a reload. Says which breakpoints have moved with their lines."""
        with suppress(Refused):
            if self._is_ready and (moved := await self._breakpoints.follow_edits()):
                return moved
        return []

    def expect_run(self, session: Session, earlier: dict[int, Json]) -> None:
        """After a rerun, which we may not have heard of yet."""
        self._run = session.run
        self._forget(earlier)

    @property
    def stops(self) -> dict[int, Json]:
        return dict(self._client.stops) if self._is_ready else {}

    def _forget(self, stops: dict[int, Json]) -> None:
        for thread, old in stops.items():  # Later ones may have come meanwhile.
            if self._client.stops.get(thread) is old:
                del self._client.stops[thread]

    async def _stay(self, cluster: Cluster, ranks: str | None, upload: SourceUpload | None) -> int:
        with claim_ports(0, None) as ports:
            options = AttachOptions(
                ports, self._project, None, ranks, on_open=self._port.set_result, is_driven=True
            )
            self._attach = SessionAttach(
                *(cluster, self._session, options, self._reporter, Streams(_Nowhere())),
                is_creator=upload is not None,
                upload=upload,
            )
            return await self._attach.run()

    async def _connect(self, stop_on_entry: bool) -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", await self._port)
        client = self._client = Client(writer, lambda _output: None)
        self._breakpoints = Breakpoints(client)
        reading = self._tasks.start(client.read(reader))
        try:
            with suppress(Refused):  # The run has ended, and status says why.
                await client.request("initialize", clientID="debugjob", adapterID="debugpy")
                attaching = self._tasks.start(client.request("attach", stopOnEntry=stop_on_entry))
                attaching.add_done_callback(lambda task: task.cancelled() or task.exception())
                await client.changes.until(lambda: client.is_initialized or client.is_over)
                await self._set_first_breakpoints()
                await client.request("setExceptionBreakpoints", filters=["uncaught"])
                await client.request("configurationDone")
                await attaching
                self._is_ready = True
                await self._set_first_breakpoints()
                client.changes.notify()
            await reading
        finally:
            writer.close()

    async def _set_first_breakpoints(self) -> None:
        """Those that are wanted may change while these are being set."""
        while self._first_set != (wanted := self.wanted):
            self._first_set = wanted
            await self._breakpoints.clear("")
            for each in wanted:
                self._reporter.say(await self._add(each))

    async def _add(self, text: str) -> str:
        try:
            return await self._breakpoints.add(text, None)
        except Refused as refusal:
            return f"{text}: not set: {refusal}"

    def _standing(self) -> Standing:
        if self.session.run < self._run:
            return Standing(state="starting", message="its next run is starting", stops=[])
        return standing_of(self.session)

    async def _pause_for_news(self) -> None:
        if self._is_ready:
            await self._client.changes.after(self._client.changes.count, _LOOK_SECONDS)
        else:
            await asyncio.sleep(_LOOK_SECONDS / 4)

    def _raise_failure(self) -> None:
        if self.has_left and not self._attached.cancelled() and (why := self._attached.exception()):
            raise explain(why) if isinstance(why, ClusterError) else why

    async def _cause(self) -> str:
        with suppress(TimeoutError):
            async with asyncio.timeout(_CAUSE_SECONDS):
                while self._attach and (stops := self.stops.values()):
                    if cause := cause_of_stop(self.session, self._attach.holds, stops):
                        return cause
                    await asyncio.sleep(_LOOK_SECONDS / 10)
        return "it is held, and `status` does not yet say why"

    async def _stopped(self, time_limit: float) -> Standing | None:
        client, position = self._client, Position(self._client, self._breakpoints)
        loop = asyncio.get_running_loop()
        give_up_at = loop.time() + _OTHER_RANKS_SECONDS
        while True:  # Ranks stop together.
            late, are_more_due = await client.late_stops(time_limit)
            stops, owners = await position.stops_by_owner(), (await client.owners()).values()
            late = [each for each in late if each not in stops]
            running = [each for each in dict.fromkeys(owners) if each not in (*stops, *late)]
            left = give_up_at - loop.time()
            if left <= 0 or (all(map(is_worker, running)) and not are_more_due):
                break
            await client.changes.after(client.changes.count, min(left, _LOOK_SECONDS))
        groups = await client.groups()
        stacks = await asyncio.gather(*map(position.frames_of, stops.values()))
        alike: dict[str, tuple[Stop, list[str]]] = {}
        for (owner, event), frames in zip(stops.items(), stacks, strict=True):
            stop = describe_stop(event, frames)
            alike.setdefault(repr(stop), (stop, []))[1].append(owner)
        ordered = sorted(
            alike.values(),
            key=lambda each: ("exception" not in each[0], each[1][0] in groups, len(each[1])),
        )
        cause = await self._cause()
        if not (ordered and self.stops) or self.session.is_finished:
            return None
        named: list[Stop] = [{**stop, "who": name_owners(who, groups)} for stop, who in ordered]
        found = Standing(state="stopped", message=cause, stops=named)
        if late:
            found["message"] += f"; {name_owners(late, groups)}: {LATE}"
        if ranks := [each for each in running if not is_worker(each)]:
            found["running"] = name_owners(ranks, groups)
        elif are_more_due:
            found["running"] = "some ranks have yet to start"
        return found
