"""The verbs that find out why a job hangs, crashed or does not start."""

import sys
from enum import StrEnum
from typing import Annotated

import typer

from debugjob import terminal
from debugjob.cli import common
from debugjob.cli.app import verb
from debugjob.cli.invocation import Invocation, perform
from debugjob.cli.printing import print_data, print_report
from debugjob.errors import DebugJobError
from debugjob.text.printable import in_colour

TASK = "Find out why it hangs, crashed or does not start"


class StacksFormat(StrEnum):
    JSON = "json"
    YAML = "yaml"
    HTML = "html"


class PsFormat(StrEnum):
    JSON = "json"
    YAML = "yaml"
    HOST_PIDS = "hostpids"


@verb(TASK, "stacks train", "stacks job/llm --native", "stacks -l app=llm")
def stacks(
    invocation: Invocation,
    name: common.Workload = None,
    selector: common.Selector = None,
    with_locals: Annotated[
        bool, typer.Option("--locals", help="Show the variables of your own frames.")
    ] = False,
    with_native: Annotated[
        bool, typer.Option("--native", help="Add native frames, where py-spy is allowed.")
    ] = False,
    hung_after: Annotated[
        str, typer.Option(metavar="DURATION", help="How long with no movement counts as hung.")
    ] = "10s",
    bucket: common.Bucket = None,
    yes: common.Yes = False,
    container: common.Container = None,
    runner_image: common.RunnerImage = None,
    sys_ptrace: common.SysPtrace = False,
    allow_host_network: common.AllowHostNetwork = False,
    output: Annotated[StacksFormat | None, common.output()] = None,
) -> None:
    """Show where every thread of every rank and worker is, and say whether the job hangs.

    In a session, it also names a slow rank, once the others have waited for it for 15 to 30 s.

    For KIND/NAME or -l, it adds an unprivileged ephemeral container to each pod, or else goes
    through `exec`. If you agree, or with --yes, a thread of ours in each rank also reads PyTorch's
    record of collectives. -o html is a picture of the tree.
    """
    from debugjob.operations.stacks import stacks
    from debugjob.ranks import picture, stacks_text
    from debugjob.targets.target import StacksQuestion
    from debugjob.targets.workload.ephemeral_agents import EphemeralOptions
    from debugjob.text import values

    seconds = max(values.seconds("--hung-after", hung_after), 1)
    options = EphemeralOptions(container, runner_image, sys_ptrace, allow_host_network, yes)
    may_ask = bool(sys.stdin and sys.stdin.isatty())
    question = StacksQuestion(seconds, with_locals, with_native, bucket, may_ask)
    named = invocation.named(name, selector)
    target = invocation.session_or_workload(named) if isinstance(named, str) else named
    found = invocation.on_cluster(
        lambda cluster: stacks(cluster, target, question, terminal, options)
    )
    if output == StacksFormat.HTML:
        sys.stdout.buffer.write(picture.render_html(found).encode(errors="replace"))
    elif output:
        print_data(found, common.Format(output))
    else:
        print(stacks_text.render(found, in_colour(sys.stdout)))


@verb(TASK, "ps train", "ps train --ranks 8-15", "ps train -o hostpids")
def ps(
    invocation: Invocation,
    name: common.Name,
    ranks: Annotated[str, common.ranks()] = "all",
    output: Annotated[PsFormat | None, common.output()] = None,
    timeout: Annotated[str, common.timeout()] = "10m",
) -> None:
    """List the ranks and their workers: where each is, who is paused, and who waits.

    -o hostpids waits for all tasks, up to --timeout, and prints POD:PID,…
    """
    from debugjob.operations.ps import host_pids, ps
    from debugjob.pages.ps import as_data, render_ranks
    from debugjob.text import values

    seconds = values.seconds("--timeout", timeout)
    name, chosen = invocation.session_name(name), values.rank_set(ranks)
    if output == PsFormat.HOST_PIDS:
        tasks = invocation.on_cluster(
            lambda cluster: host_pids(cluster, name, chosen, seconds, terminal)
        )
        terminal.show(",".join(f"{pod}:{pid}" for pod, pid in tasks))
        return
    rows = invocation.on_cluster(lambda cluster: ps(cluster, name, chosen))
    if output:
        print_data(as_data(rows), common.Format(output))
    else:
        terminal.show(render_ranks(rows))


@verb(TASK, "diagnose job/llm", "diagnose job/llm --probe --peer db:5432", "diagnose llm.tar.gz")
def diagnose(
    invocation: Invocation,
    workload: common.AnyTarget = None,
    selector: common.Selector = None,
    with_probe: Annotated[
        bool, typer.Option("--probe", help="Test DNS, peers and mounts from a pod like its own.")
    ] = False,
    peers: Annotated[
        list[str] | None,
        typer.Option("--peer", "--url", metavar="HOST[:PORT]|URL", help="For --probe to reach."),
    ] = None,
    mounts: Annotated[
        list[str] | None,
        common.option("PATH", "For --probe to try.", "--mount", default="all"),
    ] = None,
    container: common.Container = None,
    runner_image: common.RunnerImage = None,
    output: common.Output = None,
) -> None:
    """Say why a workload does not run, and what to change.

    It needs no operator and, without --probe, changes nothing.
    """
    from debugjob.diagnose import report
    from debugjob.operations.diagnose import diagnose
    from debugjob.targets.archive import is_archive

    target = invocation.named(workload, selector)
    if not with_probe:
        if peers or mounts or container:
            raise DebugJobError("--peer, --mount and --container are for a probe", "Add --probe.")
        print_report(perform(diagnose(invocation.kube, target)), output, report.render)
        return
    from debugjob.operations.probe import ProbeRequest, probe
    from debugjob.pages.probe import render

    if workload and is_archive(workload):
        raise DebugJobError("an archive cannot be probed", "Give KIND/NAME.")
    request = ProbeRequest(target, peers or [], mounts or [], container, runner_image)
    found = perform(probe(invocation.kube, request, terminal))
    print_report(found, output, render)
    raise typer.Exit(0 if found["healthy"] else 1)


@verb(TASK, "collect train", "collect job/llm --no-stacks --to llm.tar.gz")
def collect(
    invocation: Invocation,
    workload: common.Workload = None,
    selector: common.Selector = None,
    to: Annotated[
        str | None,
        common.option(
            "PATH|URL", "A new file, a folder, or a gs:// or s3:// URL.", default="this folder"
        ),
    ] = None,
    bucket: Annotated[str | None, common.bucket(default=None)] = None,
    with_stacks: Annotated[
        bool | None,
        typer.Option(
            "--stacks/--no-stacks",
            help="Outside a session, stacks add a container to each pod, so you are asked.",
            show_default=False,
        ),
    ] = None,
    output: common.Output = None,
) -> None:
    """Save a workload's evidence as one archive, and print its name.

    No Secret is read. `diagnose` takes the archive, and then needs no cluster. It goes to a
    bucket only if --to or --bucket names one.
    """
    from debugjob.operations.collect import collect
    from debugjob.project.bucket import parse_bucket

    target = invocation.named(workload, selector)
    if to and bucket:
        raise DebugJobError("--to and --bucket contradict each other", "Give one of them.")
    place = f"{parse_bucket(bucket)}/debugjob-archives" if bucket else to
    found = perform(collect(invocation.kube, target, place, with_stacks, terminal))
    terminal.say(f"{found['diagnosis']['workload']}: {found['diagnosis']['summary']}")
    print_report(found, output, lambda _: found["archive"])
