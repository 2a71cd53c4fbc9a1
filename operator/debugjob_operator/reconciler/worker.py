"""Reconciles one session: observe, decide, write status, act.

Status is written before anything is done about it, and actions follow from status alone. So a
restart at any point repeats an action that is safe to repeat, and never loses a decision.
"""

import asyncio
import time
from collections.abc import Callable
from dataclasses import replace

from debugjob_api.budget import Budget
from debugjob_api.cluster.client import Cluster
from debugjob_api.cluster.errors import ApiError, ClusterError
from debugjob_api.cluster.kinds import PODS, SESSIONS, Kind
from debugjob_api.lost_nodes import is_on_lost_node
from debugjob_api.protocol.messages import Json
from debugjob_api.protocol.tasks import Changes, Tasks
from debugjob_api.scale import MANY_HOSTS
from debugjob_api.session import Session
from debugjob_api.status import PodState, SnapshotState
from debugjob_api.steps import Step, step_of
from debugjob_operator.reconciler import log
from debugjob_operator.reconciler.acting import events
from debugjob_operator.reconciler.acting.cleanup import Edits, Outcomes, clean_up
from debugjob_operator.reconciler.acting.dispatch import Dispatcher, reachable_pods
from debugjob_operator.reconciler.acting.image_volumes import VolumeFailures
from debugjob_operator.reconciler.acting.job_deadline import move_deadlines
from debugjob_operator.reconciler.acting.relay import Relay
from debugjob_operator.reconciler.acting.snapshots import SnapshotKeeper
from debugjob_operator.reconciler.acting.source_copies import SourceCopies
from debugjob_operator.reconciler.acting.workload import create_workload
from debugjob_operator.reconciler.mandate import Mandate
from debugjob_operator.reconciler.observed import Observed, Refusal
from debugjob_operator.reconciler.observing.guarded_link import GuardedLinks
from debugjob_operator.reconciler.observing.hang_watch import HangWatch
from debugjob_operator.reconciler.observing.observer import Observer
from debugjob_operator.reconciler.observing.replica_watch import ReplicaWatch
from debugjob_operator.reconciler.policy.decide import decide
from debugjob_operator.reconciler.policy.timeouts import requeue_after
from debugjob_operator.reconciler.quota import Quota
from debugjob_operator.reconciler.settings import Settings

_SLOWEST_RETRY_SECONDS = 10
_AGENTS_SECONDS, _LOST_NODE_SECONDS = 10, 1
_PAUSE_SECONDS, _PAUSE_SECONDS_A_HOST = 0.015, 0.002
_LONGEST_PAUSE_SECONDS = 3  # An agent waits only 10 s for its upload to be copied.
_ENDING_SECONDS = 0.5
_MOST_SETTLING_ROUNDS = 3
_PASSING_FAILURES = 4
_BEFORE_AGENT = (PodState.PENDING, PodState.STARTING)


class Worker:
    def __init__(
        self,
        cluster: Cluster,
        settings: Settings,
        quota: Quota,
        session: Session,
        on_status: Callable[[Session, Session], None] = lambda _before, _after: None,
        volume_failures: VolumeFailures | None = None,
        mandate: Mandate | None = None,
    ) -> None:
        self.problem: Exception | None = None  # Why the last reconcile failed.
        self._mandate = mandate or Mandate(cluster)
        self._cluster = cluster
        self._settings = settings
        self._quota = quota
        self._on_status = on_status
        self._volume_failures = volume_failures or VolumeFailures()
        self._changes = Changes()
        self._events = Changes(self._changes)  # They concern no link, of which there are many.
        self._links = GuardedLinks(cluster, self._changes)
        self._observer = Observer(cluster, self._mandate, session)
        self._hangs = HangWatch(self._links, self._changes.notify)
        self._replicas = ReplicaWatch(self._links)
        self._dispatcher = Dispatcher(self._links, settings)
        self._relay = Relay(self._links)
        self._source_copies = SourceCopies(self._links)
        self._outcomes = Outcomes(cluster)
        self._edits = Edits(cluster)
        self._snapshots = SnapshotKeeper(cluster, self._links, self._changes)
        self._posts = Tasks()
        self._reconciles = Budget(per_second=20, at_once=200)  # Each may write status.
        self._has_observed = False
        self._failures = 0
        self._caught_up_to = -1  # The count of changes at which the last good reconcile began.
        self._progress = Changes()

    @property
    def session(self) -> Session:
        """As it is stored."""
        return self._observer.session

    @property
    def is_failing(self) -> bool:
        return self.problem is not None and self._failures >= _PASSING_FAILURES

    def on_event(self, kind: Kind, body: Json, is_gone: bool) -> None:
        """A watch has seen a change to the session, or to one of its pods or workloads."""
        if kind == SESSIONS:
            self._observer.note_session(Session(body))
        elif kind == PODS:
            self._observer.note_pod(body, is_gone)
        else:
            self._observer.note_workload()
        self._events.notify()

    def resync(self) -> None:
        self._observer.forget()
        self._changes.notify()

    async def run(self) -> None:
        try:
            while True:
                count = self._changes.count
                try:
                    delay = await self._reconcile()
                    self._failures, self.problem, self._caught_up_to = 0, None, count
                    self._progress.notify()
                except Exception as error:
                    self._report(error)
                    self._observer.forget()
                    await asyncio.sleep(min(0.05 * 2**self._failures, _SLOWEST_RETRY_SECONDS))
                    self._failures = min(self._failures + 1, 10)
                    self._progress.notify()
                    continue
                if delay is None:
                    return
                await self._changes.after(count, delay)
                await self._reconciles.spend(1)
                await self._let_hosts_catch_up()
        finally:
            await self._close()

    async def catch_up(self) -> None:
        """Waits until `run` has reconciled all that is known now, or raises why it cannot."""
        count = self._changes.count
        await self._progress.until(lambda: self._caught_up_to >= count or self.is_failing)
        if self.problem and self.is_failing:
            raise self.problem

    async def settle(self) -> None:
        """As `catch_up`, and waits until all that follows has been done, so that `run` can end."""

        def is_saving() -> bool:
            snapshot = self.session.status.get("snapshot")
            return snapshot is not None and snapshot["state"] == SnapshotState.SAVING

        for _ in range(_MOST_SETTLING_ROUNDS):
            before = self.session.status
            await self.catch_up()
            await self._progress.until(lambda: not is_saving() or self.session.is_released)
            await self._dispatcher.delivered()
            if self.session.status == before:
                return

    async def end_for_good(self, why: Refusal) -> None:
        """Returns once its workload is deleted. It needs no watch, and no other operator."""
        try:
            while observed := await self._observe():
                left = [*observed.workloads, *observed.earlier_workloads]
                is_gone = all("deletionTimestamp" in each["metadata"] for each in left)
                if is_gone and observed.session.is_finished:
                    return
                try:
                    await self._act(replace(observed, refusal=why))
                except ClusterError as error:
                    self._report(error)
                self._observer.forget()
                await asyncio.sleep(_ENDING_SECONDS)
        finally:
            await self._close()

    async def _reconcile(self) -> float | None:
        """Seconds until the next reconcile, or None when the session is gone."""
        if (observed := await self._observe()) is None:
            return None
        self._mandate.check(observed)
        observed = replace(observed, judgement=self._hangs.judgement_of(observed))
        await self._act(await self._with_workload(observed))
        return requeue_after(self.session, observed, time.time())

    async def _observe(self) -> Observed | None:
        observed = await self._observer.observe(self._links)
        if observed is None or self._has_observed:
            return observed
        # After a restart, status may be stale: an editor may have come, or a rank crashed.
        self._has_observed = True
        deadline = time.monotonic() + _AGENTS_SECONDS
        while observed and self._awaits_agents(observed) and time.monotonic() < deadline:
            left = min(deadline - time.monotonic(), _LOST_NODE_SECONDS)
            await self._changes.after(self._changes.count, left)
            observed = await self._observer.observe(self._links)
        return observed and await self._observer.observe(self._links)

    def _awaits_agents(self, observed: Observed) -> bool:
        """One that has never been heard of gets one try, as it may not exist yet."""
        session = observed.session
        self._links.keep(session, reachable_pods(session, observed))
        unheard = {p["uid"] for p in session.pods if p["state"] in _BEFORE_AGENT}
        lost = {pod["metadata"]["uid"] for pod in observed.pods if is_on_lost_node(pod)}
        return not all(
            link.connection
            or (link.problem and link.uid in unheard)
            or (link.uid in lost and link.silent_seconds >= _LOST_NODE_SECONDS)
            for link in self._links
        )

    async def _with_workload(self, observed: Observed) -> Observed:
        session = observed.session
        if session.is_finished or observed.workload or "workload" in session.status:
            return observed
        prepared = await self._mandate.prepare_workload(session, self._settings)
        if isinstance(prepared, Refusal):
            return replace(observed, refusal=prepared)
        return await create_workload(
            self._cluster, observed, prepared, self._claim_quota, self._volume_failures
        )

    def _claim_quota(self) -> Refusal | None:
        refusal = self._quota.claim(self.session, self._changes.notify)
        if not refusal:
            self._observer.note_workload()
        return refusal

    async def _act(self, observed: Observed) -> None:
        before = session = observed.session
        with_outcome = {uid for uid, report in observed.reports.items() if report.has_outcome}
        links = [link for link in self._links if link.uid in with_outcome]
        await self._outcomes.save(session, links)

        observed = replace(observed, stored_snapshot=self._snapshots.outcome)
        status = decide(observed, self._settings, time.time())
        is_releasing = step_of(status) is Step.RELEASED and not session.is_released
        if session.spec.ide and is_releasing:
            await self._edits.save(session, self._links, status, time.time())
        if status != session.body.get("status"):
            body = await self._mandate.write_status(session.with_status(status))
            session = self._observer.session = Session(body)
            self._on_status(before, session)
        self._quota.note(session)
        self._volume_failures.note(session)

        self._links.keep(session, reachable_pods(session, observed))
        await move_deadlines(self._cluster, session, observed, self._settings, time.time())
        self._dispatcher.send_desired_state(session)
        self._relay.follow(session)
        self._source_copies.follow()
        self._snapshots.follow(session)
        self._replicas.follow(session)
        # An Event is about a DebugSession, and with no operator most would be missing.
        if self._settings.has_operator and (news := list(events.changes(before, session))):
            self._posts.start(events.post(self._cluster, session, news))
        await clean_up(self._cluster, self._mandate, session, observed, time.time())

    async def _let_hosts_catch_up(self) -> None:
        """Hosts report the same news within moments. One reconcile for all of it saves a write."""
        if self.session.hosts > MANY_HOSTS:  # Its status is large, and others want their turn.
            is_filling = len(self.session.pods) < self.session.hosts
            pause = self.session.hosts * _PAUSE_SECONDS_A_HOST
            await asyncio.sleep(min(3 * pause, _LONGEST_PAUSE_SECONDS) if is_filling else pause)
            return
        for _ in range(self.session.hosts - 1):
            if self._is_gate_wanted():
                return
            if not await self._changes.after(self._changes.count, _PAUSE_SECONDS):
                return

    def _is_gate_wanted(self) -> bool:
        """By every host, so that there is no more news to wait for, and somebody waits for us."""
        wanting = sum(bool(link.report and link.report.wants_gate_open) for link in self._links)
        return self.session.step is Step.WINDOW_OPEN and wanting == self.session.hosts

    async def _close(self) -> None:
        self._dispatcher.stop()
        self._relay.stop()
        self._source_copies.stop()
        self._hangs.stop()
        self._snapshots.stop()
        self._replicas.stop()
        await self._links.close()

    def _report(self, error: Exception) -> None:
        if isinstance(error, ApiError) and error.status == 409:
            return  # Someone changed the session first. The next reconcile sees it.
        self.problem = error
        is_bug = not isinstance(error, ClusterError)
        log.failure(log.Work.RECONCILE, self.session, error, is_bug)
