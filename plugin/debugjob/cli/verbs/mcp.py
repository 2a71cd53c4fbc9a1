"""The verb that serves a coding agent."""

from typing import Annotated

from debugjob.cli.app import verb
from debugjob.cli.common import option, switch
from debugjob.cli.invocation import Invocation, perform
from debugjob.errors import UsageError

_SESSION_TIMEOUT = "30m"


@verb("For coding agents", "mcp", "mcp --allow-execute -n team")
def mcp(
    invocation: Invocation,
    execute: Annotated[
        bool, switch("Let it run, step, evaluate, reload, rerun and delete.", "--allow-execute")
    ] = False,
    accelerators: Annotated[
        bool,
        switch("Let it ask for more than the project's settings name.", "--allow-accelerators"),
    ] = False,
    live_attach: Annotated[
        bool, switch("Let `stacks` enter a workload that is no session.", "--allow-live-attach")
    ] = False,
    session_timeout: Annotated[
        str | None, option("DURATION", "How long the run may last.", default=_SESSION_TIMEOUT)
    ] = None,
) -> None:
    """Serve a coding agent by the Model Context Protocol, on standard input and output.

    Start it in your project's folder. It only reads, unless it has --allow-execute.
    """
    from debugjob.mcp.desk import Allowed
    from debugjob.mcp.server import serve
    from debugjob.text import values

    if (accelerators or session_timeout) and not execute:
        raise UsageError(
            "--allow-accelerators and --session-timeout are for the runs that it starts",
            "Add --allow-execute.",
        )
    values.seconds("--session-timeout", limit := session_timeout or _SESSION_TIMEOUT)
    perform(serve(invocation.kube, Allowed(execute, accelerators, live_attach, limit)))
