import atexit
import os
import re
import statistics
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.support.waiting import eventually
from tests.support.workspace import Workspace

# Kubernetes sweeps a deleted namespace 5 s later, which would be in the middle of a measurement.
_namespaces = ExitStack()
atexit.register(_namespaces.close)


@contextmanager
def workspace():
    """Its pods are gone afterwards, so that their ending does not slow the next measurement."""
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        ws = Workspace(Path(folder) / "p")
        _namespaces.callback(ws.api.delete, "namespaces", None, ws.namespace)
        stack.callback(ws.clear)
        try:
            yield ws
        except AssertionError:
            print(*ws.commands, sep="\n", flush=True)
            raise
        ws.kubectl("delete", "debugsessions,jobs", "--all")
        eventually(lambda: not ws.get("pods")["items"], "the pods to go", 300)


def wait_for_phase(turn, turns):
    """The kubelet looks at its containers once a second, and has just seen the last pod go.

    Runs that all began now would all be rounded up alike, so they are spread over that second.
    """
    time.sleep(turn / turns)


def scaled(size):
    """`make bench SCALE=10` multiplies the lines of output, the sessions and the pods."""
    return round(size * float(os.environ.get("SCALE") or 1))


def seconds(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def request_seconds(editor, stop, count=100):
    frame = editor.frames(stop)[0]["id"]

    def request():
        editor.request("evaluate", expression="1 + 1", frameId=frame, context="watch")

    return statistics.median(seconds(request) for _ in range(count))


def resident_megabytes(proc_status, field="VmRSS"):
    """VmHWM is the peak."""
    return int(re.search(rf"{field}:\s+(\d+)", proc_status)[1]) * 1024 / 1e6


class Headline(str):
    """A figure that has an aim beyond its target."""


def ratio(title, pairs, target, unit="ms", aim=None):
    """The median of the pairs' ratios, with their range."""
    ratios = sorted(ours / baseline for ours, baseline in pairs)
    median, scale = statistics.median(ratios), 1000 if unit == "ms" else 1
    ours, baseline = (statistics.median(side) * scale for side in zip(*pairs, strict=True))
    spread = f"{ratios[0]:.3f} to {ratios[-1]:.3f}, {len(pairs)} pairs"
    detail = f"{spread}; {ours:.4g} {unit} beside {baseline:.4g} {unit}"
    detail = f"aim {aim:.3g}x; {detail}" if aim else detail
    line = _line(title, f"{median:.3f}x", f"{target:.3g}x", median <= target, detail)
    return Headline(line) if aim else line


def amount(title, value, target, unit):
    return _line(title, f"{value:.1f} {unit}", f"{target} {unit}", value <= target)


def _line(title, value, target, is_met, detail=""):
    return f"{title:<58}{value:>10}  {'meets' if is_met else 'MISSES'} {target:<7} {detail}"
