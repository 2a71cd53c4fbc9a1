"""Many ranks."""

import random
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.benchmarks.measuring import ratio, request_seconds, resident_megabytes, workspace
from tests.support.waiting import eventually

PAIRS = 3
POLL_SECONDS = 5
MEGABYTES_A_RANK, DEBUGPY_MEGABYTES = 40, 25
# The wait keeps ranks that have stopped from taking the CPUs from those still being released.
TRAIN = "import time\nprint('released', time.time()); time.sleep(1)\ndone = True\n"
LAUNCHER = """
    for n in $(seq 0 $(($1 - 1))); do LOCAL_RANK=$n LOCAL_WORLD_SIZE=$1 python train.py & done
    wait
"""


def _once_all_are_ready(ws, plugin, count):
    """An editor that has only `configurationDone` left to send."""
    editor = ws.editor(plugin).begin(stopOnEntry=False)
    eventually(lambda: len(editor.ranks()) == count, "every rank's debugger", 600)
    editor.event("initialized")
    editor.break_at(ws.folder / "train.py", 3)
    return editor


def _polling_workers_seconds(count):
    """The baseline: workers that began at any time, and look at a flag every few seconds."""
    is_ready = threading.Event()

    def work(_):
        time.sleep(random.uniform(0, POLL_SECONDS))
        while not is_ready.is_set():
            time.sleep(POLL_SECONDS)
        return time.time()

    with ThreadPoolExecutor(count) as pool:
        releases = pool.map(work, range(count))
        time.sleep(POLL_SECONDS)
        ready_at = time.time()
        is_ready.set()
        return max(releases) - ready_at


def _release_and_request_seconds(hosts):
    with workspace() as ws:
        ws.write("train.py", TRAIN)
        plugin = ws.run("--hosts", hosts, "--", "python", "train.py")
        editor = _once_all_are_ready(ws, plugin, hosts)
        ready_at = time.time()
        editor.request("configurationDone")
        stops = editor.stops(hosts, "breakpoint")
        eventually(lambda: plugin.stdout.count("\n") == hosts, "every worker's line")
        last = max(map(float, re.findall(r"released (\S+)", plugin.stdout)))
        ws.phase("Paused")
        return last - ready_at, request_seconds(editor, stops[0], 300)


def sixteen_workers():
    releases, requests = [], []
    for _ in range(PAIRS):
        release, request = _release_and_request_seconds(16)
        releases.append((release, _polling_workers_seconds(16)))
        requests.append((request, _release_and_request_seconds(1)[1]))
    yield ratio("Ready to the last of 16 workers released / polling", releases, 1 / 20, aim=1 / 50)
    yield ratio("One request with 16 ranks attached / with one", requests, 2)


def thirty_two_pods():
    with workspace() as ws:
        ws.write("train.py", TRAIN)
        began = time.perf_counter()
        plugin = ws.run("--hosts", 32, "--", "python", "train.py")
        editor = ws.editor(plugin).attach()
        stops = editor.stops(32, "entry")
        took = time.perf_counter() - began
        editor.resume(stops[0])
        assert plugin.succeeds().stdout.count("released") == 32
    yield f"32 pods in one session: all stopped {took:.1f} s after the command, and all finished"


def _touch_memory(megabytes):
    """A virtual machine gives idle memory back to its host, and is slow to get it again.

    Only the large job would pay for that, as the small one reuses what was just freed.
    """
    bytearray(b"x") * (megabytes * 10**6)


def _attach_seconds_and_plugin_memory(count):
    with workspace() as ws:
        ws.write("train.py", TRAIN)
        plugin = ws.run("--ranks", "all", "--", "sh", "-c", LAUNCHER, "sh", count)
        ws.status_when(lambda s: s["pods"] and s["pods"][0].get("ranks") == f"0-{count - 1}")
        _touch_memory(count * DEBUGPY_MEGABYTES)
        began = time.perf_counter()
        editor = ws.editor(plugin).attach()
        while len(editor.stopped_ranks()) < count:
            editor.next_event()
        took = time.perf_counter() - began
        return took, resident_megabytes(Path(f"/proc/{plugin.process.pid}/status").read_text())


def growth():
    free = int(re.search(r"MemAvailable:\s+(\d+)", Path("/proc/meminfo").read_text())[1]) / 1000
    most = min(256, int((free - 1000) / MEGABYTES_A_RANK))
    large = _attach_seconds_and_plugin_memory(most)
    smalls = [_attach_seconds_and_plugin_memory(25) for _ in range(PAIRS)]
    linear = most / 25
    yield ratio(
        f"Attach to all stopped, {most} ranks in a pod / 25",
        [(large[0], each[0]) for each in smalls],
        linear,
        "s",
    )
    yield ratio(
        f"Plugin memory, {most} ranks / 25", [(large[1], each[1]) for each in smalls], linear, "MB"
    )
