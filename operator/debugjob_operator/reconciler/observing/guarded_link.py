"""The operator's link to an agent. The user's code can take the agent's place, and say anything."""

import time

from debugjob_api.budget import Budget
from debugjob_api.cluster.agent_link import AgentLink, LinkedJob, LinkedPod
from debugjob_api.cluster.agent_links import Links
from debugjob_api.cluster.client import Cluster
from debugjob_api.protocol.messages import Json
from debugjob_api.protocol.peer import Transport
from debugjob_api.protocol.tasks import Changes
from debugjob_operator.reconciler.reports import Report, read_report


class GuardedLink(AgentLink):
    # Twice what a ConfigMap takes. Parsed, JSON can take twenty times its size.
    most_frame_bytes = 2 * 2**20

    def __init__(
        self, cluster: Cluster, job: LinkedJob, pod: LinkedPod, changes: Changes, budget: Budget
    ) -> None:
        super().__init__(cluster, job, pod, changes)
        self.report: Report | None = None
        self.standstill_heard_at = 0.0
        self._budget = budget

    def keep_state(self, state: Json) -> None:
        last, self.report = self.report, read_report(state)
        if (last and last.standstill) != (self.report and self.report.standstill):
            self.standstill_heard_at = time.monotonic()

    async def open_transport(self) -> Transport:
        return GuardedTransport(await super().open_transport(), self._budget)


class GuardedLinks(Links[GuardedLink]):
    opened_at_once = 4  # Other sessions wait for the same event loop.

    def __init__(self, cluster: Cluster, changes: Changes) -> None:
        seconds = Budget(per_second=0.1, at_once=1)  # For all of a session's agents together.
        super().__init__(lambda job, pod: GuardedLink(cluster, job, pod, changes, seconds))


class GuardedTransport:
    def __init__(self, inner: Transport, budget: Budget) -> None:
        self._inner = inner
        self._budget = budget
        self._busy_since: float | None = None  # Others' work comes before the first read.

    async def readexactly(self, count: int) -> bytes:
        """A peer deals with one frame before it asks for the next, and that time is charged."""
        if self._busy_since is not None:
            await self._budget.spend(time.thread_time() - self._busy_since)
        data = await self._inner.readexactly(count)
        self._busy_since = time.thread_time()
        return data

    async def send(self, data: bytes) -> None:
        await self._inner.send(data)

    async def close(self) -> None:
        await self._inner.close()
