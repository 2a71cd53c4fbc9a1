"""Whether the kernel has been running a rank and its threads, from /proc."""

from __future__ import annotations

import os
import time
from pathlib import Path

from debugjob_runner.agent import process_tree

_TICKS_A_SECOND = os.sysconf("SC_CLK_TCK")
_SHORTEST_SPAN_SECONDS = 0.4  # CPU time is counted in hundredths of a second.


class Meter:
    """The rate at which a counter has risen lately, and how long ago it last did."""

    def __init__(self, value: float) -> None:
        self.rate = 0.0
        self._value = self._span_value = value
        self._changed_at = self._span_start = time.monotonic()

    def update(self, value: float) -> None:
        now = time.monotonic()
        if value != self._value:
            self._value, self._changed_at = value, now
        if now - self._span_start >= _SHORTEST_SPAN_SECONDS:
            self.rate = max(value - self._span_value, 0) / (now - self._span_start)
            self._span_value, self._span_start = value, now

    @property
    def unchanged_seconds(self) -> float:
        return time.monotonic() - self._changed_at


class Usage:
    def __init__(self, pid: int) -> None:
        self.process = Meter(0)
        self._pid = pid
        self._threads: dict[int, Meter] = {}

    def measure_process(self, family: dict[int, list[int]]) -> None:
        """With its children: a rank that waits for busy loader workers is not idle."""
        pids = [self._pid, *process_tree.descendants_in(family, self._pid)]
        self.process.update(sum(cpu_seconds(f"/proc/{pid}", with_reaped=True) for pid in pids))

    def measure_threads(self, tids: list[int]) -> dict[int, Meter]:
        meters = {}
        for tid in tids:
            seconds = _thread_seconds(f"/proc/{self._pid}/task/{tid}")
            meters[tid] = self._threads.get(tid) or Meter(seconds)
            meters[tid].update(seconds)
        self._threads = meters
        return meters


def cpu_seconds(folder: str, with_reaped: bool = False) -> float:
    try:
        fields = Path(folder, "stat").read_bytes().rpartition(b")")[2].split()
        return sum(map(int, fields[11 : 15 if with_reaped else 13])) / _TICKS_A_SECOND
    except OSError:
        return 0


def _thread_seconds(folder: str) -> float:
    """Each wake-up adds a trace, so that one too short to be counted still shows as a change."""
    try:
        status = Path(folder, "status").read_bytes()
        wakeups = int(status.partition(b"\nvoluntary_ctxt_switches:")[2].split()[0])
    except (OSError, IndexError):
        wakeups = 0
    return cpu_seconds(folder) + wakeups * 1e-6
