"""Uploads the source through the tunnel: all of it at first, and later only what has changed."""

import asyncio
import logging
from collections.abc import Callable

from debugjob.attachment.source_sending import FilesChanged, Sender
from debugjob.errors import DebugJobError
from debugjob.ide.overlay import with_overlay
from debugjob.project.folders import Project
from debugjob.project.upload import (
    SourceUpload,
    checkout_id,
    indexed,
)
from debugjob.reporter import Reporter
from debugjob.submit.next_run import RerunRequest, request_next_run
from debugjob.targets.cluster import command_line
from debugjob.targets.store.sessions import change
from debugjob_api.cluster.agent_link import AgentLink
from debugjob_api.cluster.agent_links import AgentLinks
from debugjob_api.cluster.client import Cluster
from debugjob_api.cluster.errors import ClusterError
from debugjob_api.protocol import function_calls
from debugjob_api.protocol.agent_calls import (
    COMMIT_SOURCE,
)
from debugjob_api.protocol.peer import Refused
from debugjob_api.session import Session

log = logging.getLogger(__name__)

_RERUN_UPLOADS_SECONDS = 20  # How long a `rerun` in another terminal has to upload its files.
_STATE_SECONDS = 5


def _lacks_source(link: AgentLink, session: Session) -> bool:
    source, state = session.spec.source, link.state
    if source is None or not link.connection or not state or state["run"] != session.run:
        return False
    if state["started"] or state["result"]:
        return False
    if state["source"]:
        return source.digest not in (None, state["source"])
    return bool(state["sourceError"]) or not source.is_stored


def _is_wanted(upload: SourceUpload, session: Session) -> bool:
    source = session.spec.source
    return source is not None and source.digest in (None, upload.digest)


class SourceUploader:
    def __init__(
        self,
        cluster: Cluster,
        session: Session,
        project: Project,
        upload: SourceUpload | None,
        links: AgentLinks,
        reporter: Reporter,
    ) -> None:
        """Whoever makes one keeps its `session` up to date."""
        self.session = session
        self.upload = upload
        self.on_uploaded: Callable[[int, str], None] = lambda _host, _what: None
        self._project, self._links, self._changes = project, links, links.changes
        self._cluster, self._reporter = cluster, reporter
        self._first_run = session.run
        self._busy: set[AgentLink] = set()

    async def start_next_run(self, is_from_ide: bool) -> None:
        """An editor's Restart, with the files as they are now."""
        request = RerunRequest.of_editor(self._project, is_from_ide)
        try:
            raised, self.upload = await request_next_run(
                self._cluster, self.session, self._project, request, self._reporter
            )
        except (ClusterError, DebugJobError) as error:
            raise Refused(str(error)) from error
        self._changes.notify()
        await self._changes.until(lambda: self.session.run >= raised.run, _STATE_SECONDS)

    async def serve(self, may_upload: Callable[[], bool]) -> None:
        """Until it is cancelled."""

        def lacking() -> list[AgentLink]:
            idle = (link for link in self._links if link not in self._busy)
            return [link for link in idle if _lacks_source(link, self.session)]

        sender: Sender | None = None
        try:
            async with asyncio.TaskGroup() as group:
                while True:
                    await self._changes.until(lambda: may_upload() and lacking())
                    if self.session.run != self._first_run:
                        await self._changes.until(
                            lambda: self._has_it() or not lacking(), _RERUN_UPLOADS_SECONDS
                        )
                    if lacking() and not self._has_it():
                        await self._survey()
                    if not self.upload:
                        continue
                    if not sender or sender.upload is not self.upload:
                        sender = Sender(self.upload, lambda: self.session)
                    for link in lacking():
                        self._busy.add(link)
                        group.create_task(self._supply(link, sender))
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None

    async def _supply(self, link: AgentLink, sender: Sender) -> None:
        try:
            await _push(link, sender, self.on_uploaded)
        except FilesChanged:  # As happens while a new pod waits for its node.
            log.info("the files have changed since they were listed")
            self.upload = None if self.upload is sender.upload else self.upload
        else:
            await link.changes.until(lambda: not _lacks_source(link, self.session), _STATE_SECONDS)
        self._busy.remove(link)
        link.changes.notify()

    def _has_it(self) -> bool:
        return self.upload is not None and _is_wanted(self.upload, self.session)

    async def _survey(self) -> None:
        """`attach` has to be sure that this folder is the session's project."""
        session, project = self.session, self._project
        if session.command == function_calls.COMMAND:
            problem = f"{session.name} never got its function, which only the caller had"
            raise DebugJobError(problem, "Delete it, and call the function again.")
        upload = await asyncio.to_thread(indexed, project, self._reporter)
        upload = await with_overlay(
            self._cluster, session, upload, is_from_ide=False, reporter=self._reporter
        )
        if not _is_wanted(upload, session):
            if not project.root_was_given and session.checkout != checkout_id(project):
                again = command_line(self._cluster.kube, "attach", session.name, "--source", ".")
                raise DebugJobError(
                    f"{session.name} still needs its source, and {project.root} holds other files "
                    "than it was created with",
                    f"Attach from the same files, or upload these: {again}",
                )
            self._reporter.say("the files have changed meanwhile; uploading them as they are now")
            changes = {"spec": {"source": {"digest": upload.digest}}}
            self.session = await change(self._cluster, session, changes)
        upload.announce(self._reporter)
        self.upload = upload
        self._changes.notify()


async def _push(link: AgentLink, sender: Sender, on_sent: Callable[[int, str], None]) -> None:
    try:
        change, summary = await sender.send(link)
        on_sent(link.host, summary)  # The run may start, and end this task, before the answer.
        await link.ask_until_answered(COMMIT_SOURCE(change))
    except Refused as refusal:
        if refusal.code != "stale":  # Else someone else has been quicker.
            advice = "Correct that, or upload less (see .debugjobignore), and `rerun`."
            raise DebugJobError(f"host {link.host}: {refusal}", advice) from refusal
