"""Stays with a session until its run ends. `run` and `attach` differ only in how they get here."""

import asyncio
import functools
import logging
from contextlib import suppress

from debugjob.attachment.artifacts import ArtifactFetcher, announce_unattended
from debugjob.attachment.debugger import Debugger
from debugjob.attachment.forwarding import Forwarder
from debugjob.attachment.options import AttachOptions
from debugjob.attachment.output import OUTPUT_LOST_EXIT_CODE, OutputCopier
from debugjob.attachment.program_input import send_input
from debugjob.attachment.progress import Progress
from debugjob.attachment.rerunning.serving import RerunServer
from debugjob.attachment.source_upload import SourceUploader
from debugjob.attachment.streams import QueuedReporter, Streams
from debugjob.attachment.watchdog import Watchdog
from debugjob.editor.mux.control import JobState
from debugjob.editor.mux.multiplexer import Multiplexer
from debugjob.errors import DebugJobError
from debugjob.ide.browser import BrowserIde
from debugjob.project.upload import SourceUpload
from debugjob.reporter import Reporter
from debugjob.targets.cluster import command_line
from debugjob.targets.session import outcome
from debugjob.targets.session.agents import awake_pods
from debugjob.targets.session.finding import cancel_run
from debugjob.targets.session.logs import copy_logs
from debugjob.targets.store.sessions import follow_session
from debugjob_api.cluster.agent_links import AgentLinks
from debugjob_api.cluster.client import Cluster
from debugjob_api.cluster.errors import ClusterError
from debugjob_api.lost_nodes import is_unheard
from debugjob_api.protocol.messages import Incident, Result
from debugjob_api.protocol.output import STDOUT
from debugjob_api.protocol.tasks import Changes
from debugjob_api.session import Session
from debugjob_api.status import FINAL_POD_STATES, PodState

log = logging.getLogger(__name__)

_LEASE_SECONDS = 5
_GRACE_SECONDS = 40  # A little more than a deleted pod has by default.


class SessionAttach:
    def __init__(
        self,
        cluster: Cluster,
        session: Session,
        options: AttachOptions,
        reporter: Reporter,
        streams: Streams,
        is_creator: bool = False,
        upload: SourceUpload | None = None,
    ) -> None:
        self._cluster, self._session, self._options = cluster, session, options
        self._reporter = reporter = QueuedReporter(reporter, streams)
        self._is_creator = is_creator
        project, changes = options.project, Changes()
        self._links = AgentLinks(cluster, changes)
        self._uploader = SourceUploader(cluster, session, project, upload, self._links, reporter)
        late_for = None if is_creator or not session.has_started else session.run
        self._output = OutputCopier(session.hosts, changes, streams, reporter, late_for)
        self._artifacts = ArtifactFetcher(session, options.artifact_folder, self._links, reporter)
        self._ide = options.ports.ide and BrowserIde(
            cluster, lambda: self._session, project, *options.ports.ide, reporter
        )
        restart = functools.partial(self._uploader.start_next_run, is_from_ide=bool(self._ide))
        state = self._job_state()
        self._mux = Multiplexer(
            self._links, state, options.ranks, options.take_over, restart, self._reload
        )
        self._debugger = Debugger(self._mux, options, reporter, streams)
        if self._ide:
            self._output.on_text = self._mux.show_output

    @property
    def session(self) -> Session:
        return self._session

    @property
    def has_lease(self) -> bool:
        return self._mux.control.has_lease

    @property
    def holds(self) -> list[Incident]:
        control = self._mux.control
        found = [each["held"] for _, each in (*control.processes(), *control.workers())]
        return [held for held in found if held]

    async def run(self) -> int:
        """Returns our exit code."""
        try:
            watchdog = await self._open()
            reruns = RerunServer(self._cluster, lambda: self._session, self._links)
            async with reruns.listening():
                return await self._until_last_run_ends(watchdog)
        except asyncio.CancelledError:
            await self._pull_edits()
            outcome.announce_leaving(self._session, self._cluster.kube, self._reporter)
            announce_unattended(self._session, self._reporter)
            raise
        except Exception as error:
            await self._give_up(error)
            raise
        finally:
            if self._ide:
                await self._ide.close()
            await self._debugger.close()
            await self._links.close()

    async def _reload(self) -> str:
        from debugjob.attachment.reloading.two_phases import reload_for_editor

        project, is_from_ide = self._options.project, bool(self._ide)
        return await reload_for_editor(
            self._cluster, self._session, project, is_from_ide, self._reporter
        )

    async def _open(self) -> Watchdog:
        debugger, control = self._debugger, self._mux.control
        self._on_session(self._session)
        debugger.start(self._watch_session())
        debugger.start(self._uploader.serve(self._may_upload))
        # `run --no-wait` leaves the session free for others until its own editor comes.
        if self._session.spec.wait_for_debugger or not self._is_creator:
            self._mux.claim()
        if not self._is_creator and self._session.has_started:
            # Before launch.json changes, as whoever has the lease may be using its entry.
            await debugger.until(
                lambda: control.has_lease or self._session.is_finished, _LEASE_SECONDS
            )
        await debugger.listen(self._session.command, bool(self._session.spec.source))
        progress = Progress(self._mux, self._invite_editor(), self._reporter)
        watchdog = Watchdog(self._cluster, lambda: self._session, control, progress, self._reporter)
        debugger.start(progress.report(lambda: self._session, self._uploader))
        debugger.start(watchdog.watch())
        debugger.start(watchdog.explain_stalls())
        debugger.start(watchdog.warn_of_expiry())
        if forwards := self._options.ports.forwards:
            forwarder = Forwarder(self._cluster, lambda: self._session, self._reporter)
            debugger.start(forwarder.serve(forwards))
        if self._options.has_stdin:
            debugger.start(send_input(self._links, self._reporter))
        self._options.on_open(debugger.port)
        return watchdog

    def _invite_editor(self) -> str | None:
        if self._options.is_driven:
            return None
        if self._ide:
            return "press F5 in the IDE"
        if self._session.spec.stop_at_exec and self._options.editor:
            return f"run: {command_line(self._cluster.kube, 'gdb', self._session.name)}"
        return self._debugger.invite_editor()

    async def _until_last_run_ends(self, watchdog: Watchdog) -> int:
        while True:
            await self._debugger.until(lambda: self._session.is_finished or watchdog.result)
            ended = self._session
            result = watchdog.result or outcome.result_of(ended)
            log.info("run %d has ended: %s", ended.run, result["reason"])
            await self._finish_output(ended)
            await self._artifacts.finish(ended)
            watchdog.sum_up(ended)
            outcome.announce(result, ended, self._cluster.kube, self._reporter)
            if not await self._is_run_again(ended, result):
                await self._pull_edits()
                await self._mux.end(result["message"], outcome.exit_code(result))
                code = self._output.exit_code(outcome.exit_code(result))
                return code or (OUTPUT_LOST_EXIT_CODE if self._artifacts.has_lost_some else 0)

    async def _finish_output(self, session: Session) -> None:
        output, cluster = self._output, self._cluster
        progress = await output.drain(session.run, self._links)
        kept = {pod["host"] for pod in session.pods if pod["state"] != PodState.LOST}
        unfinished = kept - progress.completed if session.has_started else set()
        if unheard := unfinished - progress.heard_from:  # It ended before the tunnel opened.
            write = functools.partial(output.write, STDOUT)
            try:
                await copy_logs(cluster, session, write, reporter=self._reporter, hosts=unheard)
            except (ClusterError, DebugJobError) as error:
                output.loss = output.loss or f"the pod's log could not be read: {error}"
        if unfinished & progress.heard_from:
            output.loss = output.loss or "its pod went before the end of it was read"
        if output.loss:
            logs = command_line(cluster.kube, "logs", session.name)
            self._reporter.fail(f"some output is missing: {output.loss}", f"The pod's log: {logs}")

    async def _is_run_again(self, ended: Session, result: Result) -> bool:
        """An editor stays attached for as long as the pods are warm."""

        def is_settled() -> bool:
            session = self._session
            is_wanted = self._mux.has_editor or self._ide
            return session.run != ended.run or not (session.is_warm and is_wanted)

        if not is_settled():
            self._mux.end_run(result["message"])
            await self._debugger.until(is_settled)
        return self._session.run != ended.run

    async def _pull_edits(self) -> None:
        if self._ide:
            await self._ide.pull()

    async def _give_up(self, error: Exception) -> None:
        if error is self._debugger.failure:
            self._mux.abandon(str(error))
            if isinstance(error, ClusterError):
                outcome.announce_leaving(self._session, self._cluster.kube, self._reporter)
        has_no_ide = isinstance(error, DebugJobError) and self._ide and self._ide.has_failed
        if has_no_ide and self._is_creator:
            await cancel_run(self._cluster, self._session.name)

    async def _watch_session(self) -> None:
        first = self._session
        async for body in follow_session(self._cluster, first):
            if body and Session(body).uid == first.uid:
                self._on_session(Session(body))
            elif self._session.is_finished and not self._session.is_warm:
                return
            else:
                with suppress(TimeoutError):  # Its pods offer them as they shut down.
                    await asyncio.wait_for(self._artifacts.finish(self._session), _GRACE_SECONDS)
                raise DebugJobError(f"{first.name} was deleted", "Run the command again.")

    def _on_session(self, session: Session) -> None:
        log.debug("run %d is %s (%s)", session.run, session.phase, session.status.get("reason"))
        self._session = self._uploader.session = session
        self._mux.update(self._job_state())
        self._artifacts.note_run(session.run)
        if session.status and (not session.is_finished or (session.is_warm and self._ide)):
            pods = [p for p in awake_pods(session) if p["state"] != PodState.LOST]
            debugger = self._debugger
            for link in self._links.keep(session, pods):
                debugger.start(self._mux.serve(link))
                debugger.start(self._output.serve(link))
                debugger.start(self._artifacts.serve(link))
                if self._ide and link.host == 0:
                    debugger.start(self._ide.serve(link, self._links.changes, debugger.port))

    def _may_upload(self) -> bool:
        """The lease first, so that someone who is about to be refused uploads nothing."""
        return self._is_creator or self._mux.control.has_lease

    def _job_state(self) -> JobState:
        session = self._session
        alive = [pod for pod in session.pods if pod["state"] not in FINAL_POD_STATES]
        heard = [pod for pod in alive if not is_unheard(pod)]
        return JobState(
            session.name,
            command_line(self._cluster.kube, "attach", session.name, "--take-over"),
            hosts=session.hosts,
            run=session.run,
            first_live_host=min((pod["host"] for pod in heard or alive), default=0),
            ranks=session.spec.ranks_text,
            has_ranks_on_every_host=not (session.spec.one_launcher or session.spec.ray),
            waits_for_debugger=session.spec.wait_for_debugger,
            has_passed_gate=session.has_passed_gate,
            is_finished=session.is_finished,
        )
