"""The agent's own deadlines, which free the pod when no operator is there to do it.

Each is the operator's plus a grace period, so that the operator normally acts first.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from debugjob_api.protocol import reasons
from debugjob_api.protocol.durations import format_duration

if TYPE_CHECKING:
    from debugjob_runner.agent.host import Host
    from debugjob_runner.agent.run import Run


async def enforce_deadlines(run: Run) -> None:
    while not run.is_ending:
        count = run.changes.count
        at, reason, message = min(_deadlines(run))
        if not await run.changes.after(count, at + run.config["operatorGrace"] - time.time()):
            run.end({"exitCode": None, "reason": reason, "message": message})


async def release_when_forgotten(host: Host, has_operator: Callable[[], bool]) -> None:
    """After a run, the pod waits for the operator's word, but not for one that has gone."""
    grace = host.config["operatorGrace"]
    while not host.released:
        await host.changes.until(lambda: host.run.result and not host.is_between_runs)
        run, ended_at, last_heard = host.run, time.time(), time.time()
        while host.run is run and not (host.released or host.is_between_runs):
            last_heard = time.time() if has_operator() else last_heard
            warm_seconds = 0 if host.ide and host.ide.has_ended else run.limits["keepWarm"]
            wanted_until = max(last_heard, ended_at + warm_seconds)
            host.released = time.time() > min(wanted_until, _end_of_pod(host)) + grace
            await asyncio.sleep(0 if host.released else min(grace / 4, 1))
    host.changes.notify()


def _end_of_pod(host: Host) -> float:
    return host.booted_at + host.config["ceiling"]


def _deadlines(run: Run) -> Iterator[tuple[float, str, str]]:
    limits, debugging = run.limits, run.debugging
    yield (
        min(limits["endsAt"], _end_of_pod(run.host)),
        reasons.SESSION_TIMEOUT,
        "the session reached its time limit",
    )
    if not run.started:
        missing = "" if run.host.source.digest else "its source, if it has any, and "
        yield (
            run.created_at + limits["start"],
            reasons.START_TIMEOUT,
            f"host {run.host.index} waited {format_duration(limits['start'])} for {missing}"
            "the operator's order to start",
        )
    if debugging.first_arrival and not debugging.gate_open and not run.host.leases.is_held:
        yield (
            debugging.first_arrival + limits["attach"],
            reasons.GATE_NEVER_OPENED,
            f"host {run.host.index} waited past the window for the operator to open the gate",
        )
    if since := debugging.unattended_since():
        yield (
            since + limits["unattendedPause"],
            reasons.PAUSE_TIMEOUT,
            f"it was paused for {format_duration(limits['unattendedPause'])} with nobody attached",
        )
