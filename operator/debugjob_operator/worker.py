"""Reconciles one session: observe, decide, write status, act.

Status is written before anything is done about it, and actions follow from status alone. So a
restart at any point repeats an action that is safe to repeat, and never loses a decision.
"""

import logging
import time

from debugjob_api.cluster.agent_links import AgentLinks
from debugjob_api.cluster.client import Cluster
from debugjob_api.cluster.errors import ApiError, ClusterError
from debugjob_api.cluster.kinds import SESSIONS
from debugjob_api.protocol.messages import Json
from debugjob_api.protocol.tasks import Changes, Tasks
from debugjob_api.session import Session
from debugjob_operator import events
from debugjob_operator.cleanup import Cleanup
from debugjob_operator.dispatch import Dispatcher, reachable_pods
from debugjob_operator.edits import save_edits
from debugjob_operator.observed import Observed
from debugjob_operator.observer import Observer
from debugjob_operator.outcomes import Outcomes
from debugjob_operator.policy.decide import decide
from debugjob_operator.policy.wakeups import seconds_until_next_look
from debugjob_operator.settings import Settings
from debugjob_operator.workload import create_workload

_SLOWEST_RETRY_SECONDS = 30
_AGENTS_SECONDS = 10
_PAUSE_SECONDS, _MOST_PAUSES = 0.015, 32

log = logging.getLogger("debugjob")


class Worker:
    def __init__(self, cluster: Cluster, settings: Settings, session: Session) -> None:
        self._cluster = cluster
        self._settings = settings
        self._changes = Changes()
        self._links = AgentLinks(cluster, self._changes)
        self._observer = Observer(cluster, session)
        self._dispatcher = Dispatcher(self._links, settings)
        self._outcomes = Outcomes(cluster)
        self._cleanup = Cleanup(cluster)
        self._posts = Tasks()
        self._has_looked = False
        self._name = f"{session.namespace}/{session.name}"

    def on_session(self, session: Session) -> None:
        self._observer.note_session(session)
        self._changes.notify()

    def on_workload(self) -> None:
        self._observer.note_workload()
        self._changes.notify()

    def on_pod(self, pod: Json, is_gone: bool) -> None:
        self._observer.note_pod(pod, is_gone)
        self._changes.notify()

    async def run(self) -> None:
        failures = 0
        try:
            while True:
                count = self._changes.count
                try:
                    delay = await self._reconcile()
                    failures = 0
                except Exception as error:
                    self._report(error)
                    self._observer.forget()
                    delay = min(0.05 * 2**failures, _SLOWEST_RETRY_SECONDS)
                    failures = min(failures + 1, 10)
                    await self._changes.until(lambda: False, delay)
                    continue
                if delay is None:
                    return
                await self._changes.after(count, delay)
                await self._let_hosts_catch_up()
        finally:
            self._dispatcher.stop()
            await self._links.close()

    async def _let_hosts_catch_up(self) -> None:
        """Hosts report the same news within moments. One look at all of it saves a write."""
        for _ in range(min(self._observer.session.hosts - 1, _MOST_PAUSES)):
            if not await self._changes.after(self._changes.count, _PAUSE_SECONDS):
                return

    async def _reconcile(self) -> float | None:
        """Seconds until the next look, or None when the session is gone."""
        observed = await self._observer.observe(self._links)
        if observed and not self._has_looked:
            observed = await self._hear_from_agents(observed)
        if observed is None:
            return None
        before = session = observed.session
        if not (session.is_finished or observed.workload or "workload" in session.status):
            observed = await create_workload(self._cluster, observed, self._settings, time.time())
            self._observer.note_workload()

        with_outcome = {uid for uid, report in observed.reports.items() if report.has_outcome}
        await self._outcomes.save(
            session, [link for link in self._links if link.uid in with_outcome]
        )

        status = decide(observed, self._settings, time.time())
        if (
            "ide" in session.spec
            and "released" in status["times"]
            and not session.time_of("released")
        ):
            await save_edits(self._cluster, session, self._links, status)
        if status != session.body.get("status"):
            body = await self._cluster.replace_status(SESSIONS, session.with_status(status).body)
            session = self._observer.session = Session(body)

        self._links.keep(session, reachable_pods(session, observed))
        self._dispatcher.send_orders(session)
        if news := list(events.changes(before, session)):
            self._posts.start(events.post(self._cluster, session, news))
        await self._cleanup.run(session, observed, time.time())
        return seconds_until_next_look(session, observed, time.time())

    async def _hear_from_agents(self, observed: Observed) -> Observed | None:
        """After a restart, status may be stale: an editor may have come, or a rank crashed."""
        self._has_looked = True
        self._links.keep(observed.session, reachable_pods(observed.session, observed))
        await self._changes.until(
            lambda: all(link.connection for link in self._links), _AGENTS_SECONDS
        )
        return await self._observer.observe(self._links)

    def _report(self, error: Exception) -> None:
        if isinstance(error, ApiError) and error.status == 409:
            return  # Someone changed the session first. The next look sees it.
        log.warning("%s: %s", self._name, error, exc_info=not isinstance(error, ClusterError))
