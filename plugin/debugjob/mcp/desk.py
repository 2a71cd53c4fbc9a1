"""What the tools share."""

import asyncio
import time
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from typing import Annotated, Any

from mcp.server.mcpserver import Context
from mcp.types import CallToolResult
from pydantic import Field

from debugjob.attachment.driver import Driver
from debugjob.attachment.standing import Standing
from debugjob.errors import DebugJobError
from debugjob.mcp import answers
from debugjob.operations import drive
from debugjob.project.folders import local_project
from debugjob.targets.cluster import explain, open_cluster
from debugjob_api.cluster.client import Cluster
from debugjob_api.cluster.errors import ClusterError
from debugjob_api.cluster.login import KubeFlags
from debugjob_api.protocol.messages import Json
from debugjob_api.protocol.tasks import Tasks

Name = Annotated[str, Field(description="The session.", pattern=r"^[a-z0-9][-a-z0-9.]*$")]
Ranks = Annotated[str | None, Field(description="Only these, such as 0,3,8-11.")]
Timeout = Annotated[float, Field(description="Seconds to wait at most.", ge=0, le=600)]
Caller = Context[Any, Any]

_PROGRESS_SECONDS = 2
_MOST_NOTES = 20
_NEXT = {
    "starting": "Call `wait` again, or `diagnose` if it does not start.",
    "running": "Call `wait` again, or `stacks` to see where the ranks are.",
    "stopped": "Look with `eval` or `stacks`. Move with `step`. Upload an edit with `reload`.",
    "hung": "Call `stacks` for each rank's place.",
    "ended": "Call `logs`, or `snapshot` after a crash. Then `rerun` or `delete`.",
}


@dataclass(frozen=True)
class Allowed:
    execute: bool
    accelerators: bool
    live_attach: bool
    session_timeout: str


class Notes:
    """A reporter, whose words go into the next answer."""

    def __init__(self) -> None:
        self._said: deque[str] = deque(maxlen=_MOST_NOTES)

    def say(self, message: str, *more: str) -> None:
        self._said.append("\n".join([message, *more]))

    warn = fail = say

    def confirm(self, question: str) -> bool:
        return False

    def take(self) -> list[str]:
        said = list(self._said)
        self._said.clear()
        return said


Work = Callable[[Cluster, Notes], Awaitable[tuple[Json, str]]]  # The data, and what to call next.


class Desk:
    def __init__(self, kube: KubeFlags, allowed: Allowed) -> None:
        self.allowed = allowed
        self.drivers: dict[str, tuple[Driver, Notes]] = {}
        self.started: set[str] = set()  # The UIDs of the sessions that it has made.
        self._kube = kube
        self._cluster: Cluster | None = None
        self._connecting = asyncio.Lock()
        self._changing: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._resources = AsyncExitStack()
        self._tasks = Tasks()

    async def read(self, work: Work) -> CallToolResult:
        """In a task of its own: the SDK's way to cancel would cut its tidying up short."""
        task = self._tasks.start(self._answer(work))
        try:
            return await asyncio.shield(task)
        finally:
            task.cancel()

    async def change(self, name: str, work: Work) -> CallToolResult:
        """One at a time for a session, and to its end even if the caller gives up."""

        async def in_turn() -> CallToolResult:
            async with self._changing[name]:
                return await self._answer(work)

        return await asyncio.shield(self._tasks.start(in_turn()))

    async def wait(self, name: str, seconds: float, caller: Caller) -> CallToolResult:
        async def work(cluster: Cluster, notes: Notes) -> tuple[Json, str]:
            began = time.monotonic()
            while True:
                left = seconds - (time.monotonic() - began)
                found = await self._standing(cluster, name, min(max(left, 0), _PROGRESS_SECONDS))
                if found["state"] not in ("starting", "running") or left <= _PROGRESS_SECONDS:
                    break
                await caller.report_progress(time.monotonic() - began, seconds, found["state"])
            for note in self.drivers[name][1].take() if name in self.drivers else []:
                notes.say(note)
            is_only_seen = found["state"] == "stopped" and not found["stops"]
            next_step = "Call `status` for the cause." if is_only_seen else _NEXT[found["state"]]
            return dict(found), next_step

        return await self.read(work)

    async def leave(self, name: str) -> None:
        if found := self.drivers.pop(name, None):
            await found[0].close()

    async def close(self) -> None:
        await self._tasks.stop()
        for name in list(self.drivers):
            await self.leave(name)
        with suppress(DebugJobError):
            await self._resources.aclose()

    async def _standing(self, cluster: Cluster, name: str, seconds: float) -> Standing:
        if name not in self.drivers:
            return await drive.wait(cluster, name, seconds)
        driver = self.drivers[name][0]
        try:
            found = await driver.wait(seconds)
        except DebugJobError:
            await self.leave(name)
            raise
        return await drive.wait(cluster, name, seconds) if driver.has_left else found

    async def _answer(self, work: Work) -> CallToolResult:
        notes = Notes()
        try:
            async with self._connecting:  # Not before, so that a bad kubeconfig is a tool's error.
                if not self._cluster:
                    opening = open_cluster(self._kube)
                    self._cluster = await self._resources.enter_async_context(opening)
            root = str(local_project(None).root)
            data, next_step = await work(self._cluster, notes)
        except (ClusterError, DebugJobError) as error:
            return answers.refusal(
                str(explain(error) if isinstance(error, ClusterError) else error)
            )
        said = notes.take()
        return answers.answer(data | ({"notes": said} if said else {}), next_step, root)
