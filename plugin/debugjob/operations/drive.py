"""What a program that debugs needs beside the verbs: to start, to attach and to wait."""

import asyncio
from collections.abc import Sequence
from contextlib import aclosing, suppress

from debugjob.attachment.driver import Driver
from debugjob.attachment.standing import Standing, standing_of
from debugjob.attachment.starting import see_started
from debugjob.errors import DebugJobError
from debugjob.operations.attach import require_rights_to_attach
from debugjob.project.folders import local_project
from debugjob.reporter import Reporter
from debugjob.submit.create import submit
from debugjob.submit.plan import plan_run, with_source
from debugjob.submit.request import RunRequest
from debugjob.targets.session.finding import find_session, require_unfinished
from debugjob.targets.store.sessions import follow_session
from debugjob_api.cluster.client import Cluster
from debugjob_api.session import Session
from debugjob_api.status import Phase


async def start(cluster: Cluster, request: RunRequest, reporter: Reporter) -> Session:
    """Returns once the command has started, or the run has ended without that."""
    with with_source(await plan_run(cluster.kube, request, reporter), reporter) as plan:
        session = await submit(cluster, plan, reporter)
        return await see_started(cluster, session, plan.project, plan.upload, reporter)


async def run_driven(
    cluster: Cluster,
    request: RunRequest,
    reporter: Reporter,
    breakpoints: Sequence[str],
    stop_on_entry: bool,
) -> Driver:
    """Returns once the session exists."""
    with with_source(await plan_run(cluster.kube, request, reporter), reporter) as plan:
        session = await submit(cluster, plan, reporter)
    return Driver(
        cluster, session, plan.project, reporter, breakpoints, stop_on_entry, upload=plan.upload
    )


async def attach_driven(
    cluster: Cluster,
    name: str,
    reporter: Reporter,
    breakpoints: Sequence[str] = (),
    stop_on_entry: bool = False,
    ranks: str | None = None,
) -> Driver:
    """It never takes a session over. If someone has it, the driver's next call says so."""
    session = await find_session(cluster, name)
    require_unfinished(cluster, session)
    await require_rights_to_attach(cluster, session)
    project = local_project(None)
    return Driver(cluster, session, project, reporter, breakpoints, stop_on_entry, ranks)


async def wait(cluster: Cluster, name: str, seconds: float) -> Standing:
    """As `Driver.wait`, by status alone."""
    session = await find_session(cluster, name)
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds), aclosing(follow_session(cluster, session)) as updates:
            async for body in updates:
                if body is None:
                    raise DebugJobError(f"{name} was deleted", "Start a new one with `run`.")
                session = Session(body)
                if _is_stopped(session) or standing_of(session)["state"] in ("hung", "ended"):
                    break
    found = standing_of(session)
    return {**found, "state": "stopped"} if _is_stopped(session) else found


def _is_stopped(session: Session) -> bool:
    return session.phase in (Phase.PAUSED, Phase.CRASHED)
