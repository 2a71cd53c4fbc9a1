"""Puts into words who took the memory, how fast, and where."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from debugjob_api.protocol.durations import format_duration
from debugjob_api.protocol.memory import LEAK, PEAK
from debugjob_api.protocol.rank_set import name_ranks
from debugjob_api.protocol.worker_names import name_workers
from debugjob_runner.agent.memory.allocations import Sighting
from debugjob_runner.agent.memory.curve import Curve, Rise

_LONGEST_PEAK_SECONDS = 15

Owners = dict[int, tuple[int, str]]  # By a process's id: its rank, and a worker's label or "".


def account_of(curve: Curve, owners: Owners, sightings: Iterable[Sighting]) -> str:
    rise = curve.last_rise()
    if rise is None:
        return _of_level(curve, owners)
    foot, top = rise.foot, rise.top
    seconds = format_duration(max(top.time - foot.time, 1), parts=2)
    growth = growth_since(curve, foot.time)
    most = max(growth.values(), default=0)
    growers = [process for process, grown in growth.items() if grown >= most / 2]
    seen = [each for each in sightings if each.process in growers and each.time >= foot.time]
    shape = PEAK if _is_one_statement(curve, rise, seen) else rise.shape
    grew, span = ("grew steadily", "over") if shape == LEAK else ("grew", "within")
    heading = shape and f"{shape}: "
    if sum(growth[each] for each in growers) < (top.used - foot.used) / 3:
        return (
            f"{heading}memory {grew} from {_size(foot.used)} to {_size(top.used)} {span} "
            f"{seconds}, but in no rank: look at /dev/shm, and at forks and other processes"
        )
    now = max(top.processes[each] for each in growers if growth[each] == most)
    sizes = f"from {_size(now - most)} to {_size(now)}"
    if len(growers) > 1:
        sizes = f"by up to {_size(most)} each"
    who = _name([owners[each] for each in growers])
    return f"{heading}{who} {grew} {sizes} {span} {seconds}{_where(seen)}"


def growth_since(curve: Curve, since: float) -> dict[int, int]:
    """A fork begins with its parent's memory, and may have grown before it is first seen.

    So it counts from its first size, or from the most that a parent can have had, if that is less.
    """
    first: dict[int, int] = {}
    largest = 0
    for time, _, sizes, _ in curve.points:
        if time <= since:
            first = dict(sizes)
        largest = max([largest, *(sizes[each] for each in sizes.keys() & first.keys())])
        for each in sizes.keys() - first.keys():
            first[each] = min(sizes[each], largest or sizes[each])
    return {each: size - first[each] for each, size in curve.points[-1].processes.items()}


def _is_one_statement(curve: Curve, rise: Rise, seen: list[Sighting]) -> bool:
    """On a busy machine, one large copy rises as steadily as a leak. But it stays on its line."""
    lines = [
        point.lines[process]
        for point in curve.points
        if point.time > rise.foot.time + 1
        for process in point.lines.keys() & {each.process for each in seen}
    ]
    growing_at = {f"{each.place.file}:{each.place.line}" for each in seen if each.is_sure}
    is_short = rise.top.time - rise.foot.time <= _LONGEST_PEAK_SECONDS
    return is_short and len(lines) >= 3 and len(growing_at) == 1 and set(lines) == growing_at


def _where(seen: list[Sighting]) -> str:
    if sure := Counter(each.place for each in seen if each.is_sure):
        [(place, times)] = sure.most_common(1)
        return f", {'at' if 2 * times > sum(sure.values()) else 'among other lines at'} {place}"
    if seen:
        [(place, _)] = Counter(each.place for each in seen).most_common(1)
        return f", at or shortly before {place}"
    return ", at a line that was not seen"


def _of_level(curve: Curve, owners: Owners) -> str:
    if not (curve.points and (last := curve.points[-1]).processes):
        return ""
    largest = max(last.processes, key=last.processes.__getitem__)
    return (
        f"no growth was seen before the kill: {_size(last.used)} was in use, "
        f"and {_name([owners[largest]])} had the most, {_size(last.processes[largest])}"
    )


def _name(owners: list[tuple[int, str]]) -> str:
    ranks = [rank for rank, worker in owners if not worker]
    workers = [owner for owner in owners if owner[1]]
    names = [name_ranks(ranks) if ranks else "", name_workers(workers) if workers else ""]
    return " and ".join(filter(None, names))[:100]


def _size(size: int) -> str:
    """As a limit is written."""
    return f"{size / 2**30:.1f}Gi" if size >= 2**30 else f"{size / 2**20:.0f}Mi"
