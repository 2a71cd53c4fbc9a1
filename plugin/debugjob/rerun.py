"""Starts a session's next run. The number rises in spec first, so that admission sees it."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, replace
from pathlib import Path

from debugjob import terminal
from debugjob.connection import command_line
from debugjob.errors import DebugJobError
from debugjob.following.outcome import NEXT_STEPS
from debugjob.following.supply import Supplier
from debugjob.ide.pulling import pull_before_shipping
from debugjob.sessions import find_session
from debugjob.source.import_roots import find_import_roots
from debugjob.source.project import Project
from debugjob.source.shipment import Shipment, checkout_id, origin_of, surveyed
from debugjob.submit import local_checks, values
from debugjob.submit.requirements import read_requirements
from debugjob_api import names
from debugjob_api.cluster.agent_links import AgentLinks
from debugjob_api.cluster.client import Cluster
from debugjob_api.cluster.errors import ApiError
from debugjob_api.cluster.kinds import SESSIONS
from debugjob_api.cluster.watch import follow
from debugjob_api.protocol import calls
from debugjob_api.protocol.messages import Json
from debugjob_api.protocol.tasks import Changes
from debugjob_api.session import Session
from debugjob_api.status import PodState

_OPERATOR_SECONDS = 30
_ROUTINE = ("EndingLastRun", "WaitingForSource", "Starting", "CreatingPods")


@dataclass(frozen=True)
class RerunRequest:
    command: list[str] | None = None
    requirements: Path | None = None
    keep_warm: str | None = None
    is_folder_chosen: bool = False


async def raise_run(
    cluster: Cluster, session: Session, project: Project, request: RerunRequest
) -> tuple[Session, Shipment | None]:
    if session.command == calls.COMMAND:
        raise DebugJobError(f"{session.name} is a call of a function", "Call it again from Python.")
    await pull_before_shipping(cluster, session, project)
    shipment = await asyncio.to_thread(_survey, session, project, request)
    changes, number = _changes(session, project, shipment, request), session.run
    while True:
        changes["metadata"]["resourceVersion"] = session.body["metadata"]["resourceVersion"]
        try:
            body = await cluster.patch(SESSIONS, session.namespace, session.name, changes)
            return Session(body), shipment
        except ApiError as error:
            if error.status != 409:
                raise
        session = await find_session(cluster, session.name)
        if session.run != number:
            raise _overtaken(session)


def _survey(session: Session, project: Project, request: RerunRequest) -> Shipment | None:
    if "source" not in session.spec:
        return None
    if not request.command:  # The same command starts in the same way, wherever this is typed.
        folder, root = session.spec["source"]["workingDir"], project.root.resolve()
        roots = find_import_roots(root, root / folder) if (root / folder).is_dir() else []
        project = replace(project, working_dir=folder, import_roots=roots)
    shipment = surveyed(project)
    is_known = request.is_folder_chosen or session.checkout in (None, checkout_id(project))
    if not (is_known or shipment.digest == session.spec["source"].get("digest")):
        raise DebugJobError(
            f"{session.name} was created from another folder than {project.root}",
            "Run this in that folder, or ship this one in its place with: --source .",
        )
    local_checks.require_script_ships(request.command or session.command, shipment)
    return shipment


def _changes(
    session: Session, project: Project, shipment: Shipment | None, request: RerunRequest
) -> Json:
    spec: Json = {"run": session.run + 1, "timeouts": {}}
    annotations: dict[str, str] = {}
    if request.command:
        spec["command"] = [values.unicode_text("the command", word) for word in request.command]
    if request.keep_warm is not None:
        spec["timeouts"]["keepWarm"] = values.duration("--keep-warm", request.keep_warm)
    if session.timeout("session") == 0:  # It was cancelled. None brings back the default.
        spec["timeouts"]["session"] = None
    if shipment:
        spec["source"] = shipment.as_source()
        annotations |= origin_of(project)
    known = session.annotation(names.REQUIREMENTS_ANNOTATION)
    if file := request.requirements or (known and _file_of_project(project, known)):
        spec["requirements"] = read_requirements(file, project)
        annotations[names.REQUIREMENTS_ANNOTATION] = project.relative(file)
    return {"metadata": {"annotations": annotations}, "spec": spec}


def _file_of_project(project: Project, path: str) -> Path | None:
    """The annotation comes from the cluster, and must not make us read just any file."""
    file = project.root / path
    is_list = file.suffix in (".txt", ".in", ".toml") and file.is_file()
    return file if is_list and project.relative(file) else None


async def rerun(cluster: Cluster, name: str, project: Project, request: RerunRequest) -> Session:
    """Returns once the run has started."""
    session, shipment = await raise_run(
        cluster, await find_session(cluster, name), project, request
    )
    links = AgentLinks(cluster, Changes())
    supplier = Supplier(cluster, session, project, shipment, links.changes)
    supplier.on_shipped = lambda host, what: None if host else terminal.say(f"source: {what}")
    try:
        async with asyncio.TaskGroup() as group:
            serving: list[asyncio.Task[None]] = []
            async with aclosing(_until_started(cluster, session)) as updates:
                async for session in updates:
                    supplier.session = session
                    awake = [pod for pod in session.pods if pod["state"] != PodState.PENDING]
                    for link in links.keep(session, awake) if shipment else []:
                        serving.append(group.create_task(supplier.serve(link, lambda: True)))
                    links.changes.notify()
            for task in serving:
                task.cancel()
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
    finally:
        await links.close()
    if not session.time_of("started"):
        advice = NEXT_STEPS.get(session.status["reason"], "See `status`.")
        raise DebugJobError(f"run {session.run} did not start: {session.status['message']}", advice)
    return session


async def _until_started(cluster: Cluster, first: Session) -> AsyncGenerator[Session, None]:
    said: set[str] = set()
    patience: float | None = _OPERATOR_SECONDS
    async with aclosing(follow(cluster, SESSIONS, first.namespace, first.name)) as updates:
        while True:
            try:
                body = await asyncio.wait_for(anext(updates), patience)
            except TimeoutError:
                attach = command_line(cluster.target, "attach", first.name)
                problem = f"the operator is not answering; run {first.run} will wait for its source"
                raise DebugJobError(problem, f"Once the operator runs: {attach}") from None
            if body is None or (session := Session(body)).uid != first.uid:
                raise DebugJobError(f"{first.name} was deleted", "Start a new one with `run`.")
            if session.run != first.run:
                raise _overtaken(session)
            yield session
            if session.time_of("started") or session.is_finished:
                return
            if session.status:
                patience = None
                _report(session, said)


def _report(session: Session, said: set[str]) -> None:
    news = [] if session.status["reason"] in _ROUTINE else [session.status["message"]]
    if session.workload_run == session.run:
        news.insert(0, "no pods are warm, so this run gets new ones (see --keep-warm)")
    for message in news:
        if message not in said:
            said.add(message)
            terminal.say(message)


def _overtaken(session: Session) -> DebugJobError:
    return DebugJobError(
        f"another rerun has just started run {session.run} of {session.name}",
        "If that one lacks your changes, rerun again.",
    )
