"""Judges the ranks' samples, as a process of its own: `python -m ... judge`.

The user's code can forge samples, and the rules are too many to guard one by one. Here a bad
sample costs a few seconds and this process, and a large job does not stop the operator's loop.

Its input is a JSON line, a `Question`, and then each host's samples as the agent has packed them.
"""

import contextlib
import gc
import json
import os
import sys
import zlib
from typing import TypedDict, cast

from debugjob_api.hangs.verdict import Kind, judge
from debugjob_api.protocol.messages import Json
from debugjob_api.protocol.rank_set import RankSet
from debugjob_api.protocol.stacks import RankSample, WorkerSample, adopt_strays, blank_sample
from debugjob_api.protocol.standstill import WAIT_SECONDS, seconds_still

CPU_SECONDS = 10
_MEMORY_BYTES = 320 * 2**20  # With the operator's own, within the chart's limit.
_MOST_CHARACTERS, _MOST_RANKS = 4000, 1024
_NOT_HANGS = (Kind.MOVING, Kind.PAUSED, Kind.CRASHED)


class HostPart(TypedDict):
    host: int
    size: int  # Of its samples. A host that has ended has none, and its `ranks` have exited.
    ranks: str


class Question(TypedDict):
    hosts: list[HostPart]
    overdueAfter: float | None  # Set if every host says that it has stood still for so long.


def answer(samples: list[RankSample], overdue_after: float | None) -> Json:
    verdict = judge(samples, min(overdue_after or WAIT_SECONDS, WAIT_SECONDS))
    all_poll = verdict.kind == Kind.POLLING
    alive = [each for each in samples if each["state"] != "exited"]
    is_stalled = bool(overdue_after and alive and verdict.kind not in _NOT_HANGS) and all(
        seconds_still(each, all_poll) >= (overdue_after or 0) for each in alive
    )
    return {
        "kind": verdict.kind,
        "oddRanks": [int(rank) for rank in verdict.odd_ranks[:_MOST_RANKS]],
        "text": verdict.text[:_MOST_CHARACTERS],
        "isProven": verdict.is_proven,
        "isStalled": is_stalled,
    }


def _samples_of(part: HostPart) -> list[RankSample]:
    if part["size"]:
        samples: list[RankSample] = json.loads(zlib.decompress(sys.stdin.buffer.read(part["size"])))
        return samples
    ranks = RankSet(part["ranks"]).numbers() if part["ranks"] else set()
    return [blank_sample(rank, 0, part["host"], "exited") for rank in ranks]


def _limit_self() -> None:
    """A plugin on Windows has no such limits, and relies on the caller's timeout."""
    if sys.platform == "win32":
        return
    import resource

    with contextlib.suppress(OSError, ValueError):
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
        resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_BYTES, _MEMORY_BYTES))


def main() -> None:
    _limit_self()
    gc.disable()  # It would go through the samples again and again, and they hold no cycles.
    question: Question = json.loads(sys.stdin.buffer.readline())
    try:
        found = [each for part in question["hosts"] for each in _samples_of(part)]
        samples = [each for each in found if "worker" not in each]
        adopt_strays(samples, [cast(WorkerSample, each) for each in found if "worker" in each])
        said = answer(sorted(samples, key=lambda each: each["rank"]), question["overdueAfter"])
    except Exception as error:
        said = {"error": type(error).__name__}
    print(json.dumps(said), flush=True)
    os._exit(0)  # Freeing the samples would take a tenth of the time.


if __name__ == "__main__":
    main()
