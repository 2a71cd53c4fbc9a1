import sys
from typing import Annotated

import typer

from debugjob.cli import common


def result(
    invocation: typer.Context,
    name: common.Name,
    timeout: Annotated[
        str | None,
        typer.Option(metavar="DURATION", help="How long to wait. By default, to the end."),
    ] = None,
    cleanup: Annotated[bool, typer.Option("--cleanup", help="Then delete the session.")] = False,
    bucket: common.Bucket = None,
    output: common.Output = None,
    namespace: common.Namespace = None,
    context: common.Context = None,
    kubeconfig: common.Kubeconfig = None,
) -> None:
    """Wait for a function that was started from Python, and print what it returned.

    The result is a pickle: reading it means trusting the session that made it.
    """
    import json

    from debugjob.api.job import Job
    from debugjob.errors import DebugJobError, RemoteTraceback
    from debugjob.submit import values

    seconds = None if timeout is None else values.seconds("--timeout", timeout)
    job: Job[object] = Job(
        name, common.target_of(invocation, namespace, context, kubeconfig), bucket
    )
    sys.path.append("")  # The result may be of a class in the project.
    try:
        value = job.result(seconds)
    except Exception as error:
        if isinstance(error.__cause__, RemoteTraceback):
            raise DebugJobError(
                f"{name} raised an exception", *str(error.__cause__).splitlines()
            ) from None
        if isinstance(error, TimeoutError):
            raise DebugJobError(str(error), "Ask again, or give a longer --timeout.") from None
        raise
    try:
        if output:
            common.print_data(json.loads(json.dumps(value, default=repr)), output)
        else:
            common.print_text(repr(value))
    except (TypeError, ValueError) as error:
        raise DebugJobError(f"the result does not fit JSON: {error}", "Leave -o out.") from None
    if cleanup:
        job.cleanup()
