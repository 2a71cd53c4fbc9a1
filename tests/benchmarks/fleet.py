"""4,096 ranks on 512 hosts, beside a tenth of that. tests/fleet says what is a stand-in."""

import os
import re
import statistics
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace

from tests.benchmarks.measuring import amount, ratio, resident_megabytes, scaled, seconds, workspace
from tests.benchmarks.operator import session_writes
from tests.fleet.fleet import Fleet
from tests.fleet.kubelet import PLACEMENT, RUN_FLAGS, stand_in_node
from tests.support.command import Command
from tests.support.operator import metrics, operator_pods, restart_operator
from tests.support.waiting import eventually
from tools.paths import REPO

TIMES = 3
SOURCE_BYTES = 2**20
OPERATOR_LIMIT_MB = 512 * 2**20 / 1e6
# Runs a command, and then prints its peak memory.
PEAK = (
    "import resource, subprocess, sys; code = subprocess.call(sys.argv[1:]); "
    "print('peak', resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr); "
    "sys.exit(code)"
)


def _verb(ws, *words):
    """Its seconds, its peak memory, and what it printed."""
    argv = [sys.executable, "-c", PEAK, "kubectl", "debugjob", "-n", ws.namespace, *words]
    began = time.perf_counter()
    ws.commands.append(command := Command(argv, ws.folder, ws.env))
    command.succeeds()
    peak = int(re.search(r"peak (\d+)", command.stderr)[1]) * 1024 / 1e6
    return time.perf_counter() - began, peak, command.stdout


@contextmanager
def _giving_way():
    """Hosts and the plugin do not share a real control plane's cores. Here they get the rest."""

    def set_niceness(value):
        for thread in threading.enumerate():
            os.setpriority(os.PRIO_PROCESS, thread.native_id, value)
        with suppress(FileNotFoundError):  # Where it exists, niceness counts only within it.
            Path("/proc/self/autogroup").write_text(str(value))

    set_niceness(19)
    try:
        yield
    finally:
        set_niceness(0)


@contextmanager
def _other_sessions(ws, found):
    argv = [sys.executable, "-m", "tests.benchmarks.other_sessions"]
    apart = partial(subprocess.Popen, start_new_session=True)
    others = Command(argv, REPO, ws.env, subprocess.PIPE, apart)
    with others.process.stdin:
        others.says(r"(.+\n){9}")
        alone = len(others.stdout.split())
        with _giving_way():
            yield
        times = list(map(float, others.stdout.split()))
    others.succeeds()
    found.alone, found.beside = map(statistics.median, (times[:alone], times[alone:]))


def _start(ws, fleet, hosts, found):
    ws.write("train.py", "pass\n" * 20)
    (ws.folder / "weights.bin").write_bytes(os.urandom(SOURCE_BYTES))
    with _other_sessions(ws, found):
        cpu, writes = metrics()["process_cpu_seconds_total"], session_writes()
        began = time.monotonic()
        plugin = ws.run("--hosts", hosts, "--ranks=all", *RUN_FLAGS, "--", "python", "train.py")
        plugin.says("press F5")
        found.start = time.monotonic() - began
        found.cpu = metrics()["process_cpu_seconds_total"] - cpu
        found.writes, found.source = session_writes() - writes, fleet.bytes_from_plugin
    return plugin


def _debug(ws, plugin, fleet, found):
    count, odd = len(fleet.hosts) * fleet.ranks_a_host, fleet.odd_rank
    editor = ws.editor(plugin).attach({ws.folder / "train.py": [8]}, stopOnEntry=False)
    eventually(lambda: len(editor.stopped_ranks()) == count, "all to stop")

    def to_next_stop():
        since, thread = len(editor.events), editor.request("threads")["threads"][0]["id"]
        editor.request("continue", threadId=thread)
        while len(editor.stopped_ranks(since)) < count:
            editor.next_event()

    found.stop = statistics.median(seconds(to_next_stop) for _ in range(TIMES))
    evaluations = [_verb(ws, "eval", "job", "loss") for _ in range(TIMES)]
    assert all(f"rank {odd}: nan" in text for _, _, text in evaluations), evaluations
    found.eval = statistics.median(taken for taken, _, _ in evaluations)
    editor.break_at(ws.folder / "train.py")
    editor.request("continue", threadId=editor.request("threads")["threads"][0]["id"])
    editor.disconnect(terminateDebuggee=False)
    ws.phase("Running")


def _hang(ws, fleet, found):
    odd = fleet.odd_rank
    fleet.hang(odd)
    hang = ws.status_when(lambda status: "hang" in status)["hang"]
    found.hung = time.time() - fleet.hung_since
    assert hang["verdict"]["oddRanks"] == [odd], hang
    samples = [_verb(ws, "stacks", "job") for _ in range(TIMES)]
    assert all(re.search(rf"Verdict: .*rank {odd}\b", text) for _, _, text in samples), samples
    found.stacks = statistics.median(taken for taken, _, _ in samples)
    found.stacks_memory = max(peak for _, peak, _ in samples)
    with fleet.faults():
        taken, _, text = _verb(ws, "stacks", "job")
    assert re.search(rf"Verdict: .*rank {odd}\b", text), text
    found.stacks_with_faults = taken


def _operator_peak_megabytes():
    """Of its container, with the process that judges."""
    [pod] = operator_pods().items()
    assert pod[1] == 0, "the operator has been restarted"
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        if file.exists() and file.read_bytes().endswith(b"-m\0debugjob_operator\0"):
            group = (file.parent / "root/sys/fs/cgroup").glob("**/memory.*")
            [peak] = [f for f in group if f.name in ("memory.peak", "memory.max_usage_in_bytes")]
            return int(peak.read_text()) / 1e6
    raise AssertionError("the operator's process was not found")


def measure(hosts):
    restart_operator()
    fleet, found = Fleet(), SimpleNamespace()
    fleet.odd_rank = hosts * fleet.ranks_a_host * 2 // 3
    with stand_in_node(fleet), workspace() as ws:
        plugin = _start(ws, fleet, hosts, found)
        found.status = len(ws.kubectl("get", "--raw", _path(ws)).stdout) / 1000
        _debug(ws, plugin, fleet, found)
        _hang(ws, fleet, found)
        status = Path(f"/proc/{plugin.process.pid}/status").read_text()
        found.run_memory = resident_megabytes(status, "VmHWM")
        found.operator_memory = _operator_peak_megabytes()
        plugin.kill()
        _clear(ws)
    return found


def beside_a_plain_job(hosts):
    """What Kubernetes itself does to another session, as it shares the machine's cores."""
    fleet, found = Fleet(), SimpleNamespace()
    with stand_in_node(fleet), workspace() as ws:
        pod = {"containers": [{"name": "main", "image": ws.image}], "restartPolicy": "Never"}
        spec = {"completions": hosts, "parallelism": hosts, "completionMode": "Indexed"}
        spec["template"] = {"spec": pod | PLACEMENT}
        with _other_sessions(ws, found):
            ws.api.create("jobs", ws.namespace, {"metadata": {"name": "plain"}, "spec": spec})
            eventually(lambda: len(fleet.hosts) == hosts, "its pods")
        _clear(ws)
    return found.beside, found.alone


def _clear(ws):
    """The garbage collector would take a minute."""
    ws.kubectl("delete", "debugsessions,jobs", "--all", "--wait=false")
    ws.kubectl("delete", "--raw", f"/api/v1/namespaces/{ws.namespace}/pods?gracePeriodSeconds=0")


def _path(ws):
    return f"/apis/debugjob.dev/v1alpha1/namespaces/{ws.namespace}/debugsessions/job"


def five_hundred_hosts():
    many, few = scaled(512), scaled(51)
    small, large = measure(few), measure(many)
    for title, key, target, aim, unit in (
        ("stacks", "stacks", 11, 3, "s"),
        ("eval", "eval", 11, 3, "s"),
        ("From a breakpoint to all stopped", "stop", 11, 3, "s"),
        ("The operator's CPU to start it", "cpu", 11, None, "s"),
        ("Bytes of source that leave the plugin", "source", 1.5, 1.0, "B"),
        ("From a deadlock to Hung", "hung", 1.5, 1.1, "s"),
    ):
        pair = vars(large)[key], vars(small)[key]
        yield ratio(f"{title}, {many} hosts / {few}", [pair], target, unit, aim)
    pair = large.beside, large.alone
    yield ratio("Another session's time to its Job meanwhile / alone", [pair], 2, aim=1.2)
    yield ratio("The same beside a plain Job of that size", [beside_a_plain_job(many)], 2)
    yield amount(f"Peak memory of run, {many} hosts", large.run_memory, 300, "MB")
    yield amount("Peak memory of stacks", large.stacks_memory, 300, "MB")
    yield amount("Peak memory of the operator", large.operator_memory, int(OPERATOR_LIMIT_MB), "MB")
    yield f"The start took {large.start:.0f} s; the session has {large.status:.0f} kB"
    yield f"Writes of status meanwhile, with those of the other sessions: {large.writes:.0f}"
    yield f"stacks with tunnels dropping and 429s: {large.stacks_with_faults:.1f} s"
