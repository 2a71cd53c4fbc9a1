"""Lays the ranks' records side by side, group by group, and finds where members disagree."""

import math
from collections import Counter
from collections.abc import Collection, Hashable, Iterator
from functools import cached_property
from itertools import pairwise
from operator import itemgetter
from typing import NamedTuple

from debugjob_api.protocol.collectives import Collective, Group, Record, Site
from debugjob_api.protocol.rank_set import RankSet
from debugjob_api.protocol.stacks import RankSample

# The tensors whose size all members must share. In the other collectives, sizes rightly differ.
_EQUAL_INPUTS = {
    *("all_reduce", "broadcast", "reduce"),
    *("_all_gather_base", "_allgather_base", "_reduce_scatter_base"),
}
_EQUAL_ON_GLOO = {"all_gather": "inputs", "gather": "inputs", "scatter": "outputs"}


class Members(NamedTuple):
    ranks: list[int]  # As the samples number them.
    is_whole: bool  # Else there are more, of which there is no sample.


class Disagreement(NamedTuple):
    group: "JointGroup"
    seq: int
    about: str  # "kind", "shape" or "type".
    sides: list[dict[int, Collective]]  # By rank. The largest side is first.
    unknown: list[int]  # Members that may have issued it, and whose entry is lost.


class JointGroup:
    """One group, as all of its members have recorded it."""

    def __init__(self, first: Group, members: Members) -> None:
        self.label, self.backend, self.members = first["label"], first["backend"], members
        self.views: dict[int, Group] = {}

    @cached_property
    def entries(self) -> dict[int, dict[int, Collective]]:
        """By `seq` and rank. The parts of a coalesced collective share one `seq`."""
        entries: dict[int, dict[int, Collective]] = {}
        for rank, view in self.views.items():
            for each in view["collectives"]:
                by_rank = entries.setdefault(each["seq"], {})
                by_rank[rank] = {**each, "kind": "coalesced"} if rank in by_rank else each
        return entries

    @cached_property
    def disagreements(self) -> list[Disagreement]:
        """Empty if all of them have finished everywhere: those stop nobody."""
        found = list(filter(None, map(self._disagreement_at, sorted(self.entries))))
        entries = (entry for each in found for entry in self.entries[each.seq].values())
        return found if not all(entry["done"] for entry in entries) else []

    @cached_property
    def transfers(self) -> Counter[tuple[str, int | None, int, int]]:
        """Counts by kind, sender, receiver and tag. Those of all senders are under -1."""
        counts: Counter[tuple[str, int | None, int, int]] = Counter()
        for rank, view in self.views.items():
            for each in view.get("channels", []):
                kind, peer = each["kind"], each["peer"]
                sender, receiver = (rank, peer) if kind == "send" else (peer, rank)
                for source in (sender, -1):
                    counts[kind, source, receiver or 0, each["tag"]] += each["count"]
        return counts

    def _disagreement_at(self, seq: int) -> Disagreement | None:
        entries = {r: each for r, each in self.entries[seq].items() if each["kind"] != "coalesced"}
        calls = map(itemgetter("kind", "inputs", "outputs", "dtype"), entries.values())
        if all(one == other for one, other in pairwise(calls)):  # As nearly always.
            return None
        for about in ("kind", "shape", "type"):
            sides: dict[Hashable, dict[int, Collective]] = {}
            for rank, entry in entries.items():
                if (value := self._compared(entry, about)) is not None:
                    sides.setdefault(value, {})[rank] = entry
            if len(sides) > 1:
                by_size = sorted(sides.values(), key=lambda side: (-len(side), min(side)))
                return Disagreement(self, seq, about, by_size, list(self._lost(seq)))
        return None

    def _lost(self, seq: int) -> Iterator[int]:
        for rank in self.members.ranks:
            issued = self.views[rank]["issued"] if rank in self.views else None
            if rank not in self.entries[seq] and (issued is None or issued >= seq):
                yield rank

    def _compared(self, entry: Collective, about: str) -> Hashable:
        if about == "kind":
            return entry["kind"]
        if "coalesced" in entry["kind"] or "barrier" in entry["kind"]:
            return None
        if about == "type":
            return entry["dtype"] or None
        return tuple(map(math.prod, self.shapes(entry))) or None  # Only the size is sent.

    def shapes(self, entry: Collective) -> list[list[int]]:
        """Those that have to agree."""
        which = "inputs" if entry["kind"] in _EQUAL_INPUTS else ""
        if self.backend == "gloo":
            which = _EQUAL_ON_GLOO.get(entry["kind"], which)
        elif entry["kind"] == "all_gather":  # NCCL takes uneven parts, if all expect the same.
            which = "outputs"
        return {"inputs": entry["inputs"], "outputs": entry["outputs"]}.get(which, [])


class Records:
    """Of one job. Ranks are numbered as in the samples, which need not be as in PyTorch."""

    def __init__(self, samples: Collection[RankSample]) -> None:
        self.samples = {each["rank"]: each for each in samples}
        self.of = {each["rank"]: each["record"] for each in samples if "record" in each}
        self._numbers = {record["rank"]: rank for rank, record in self.of.items()}
        self.is_one_job = len(self._numbers) == len(self.of)
        if all(theirs == ours for theirs, ours in self._numbers.items()):
            self._numbers = {rank: rank for rank in self.samples}
        self._members: dict[str, Members] = {}
        self._joint: dict[tuple[str, str, str], JointGroup] = {}
        self.groups_of = {
            rank: [self._join(rank, view) for view in record.get("groups", [])]
            for rank, record in (self.of.items() if self.is_one_job else ())
        }

    def disagreements(self) -> list[Disagreement]:
        """The first of each group."""
        return [group.disagreements[0] for group in self._joint.values() if group.disagreements]

    def members(self, text: str) -> Members:
        if text not in self._members:
            self._members[text] = self._parse(text)
        return self._members[text]

    def stack(self, rank: int, index: int) -> list[Site]:
        stacks = self.of[rank].get("stacks", [])
        return stacks[index] if 0 <= index < len(stacks) else []

    def is_complete(self, rank: int, part: str) -> bool:
        """Whether what its record leaves out of that part has not happened."""
        record: Record | None = self.of.get(rank)
        return bool(record and "groups" in record and part not in record.get("lacks", []))

    def _join(self, rank: int, view: Group) -> JointGroup:
        key = view["name"], view["members"], view["backend"]
        if key not in self._joint:
            self._joint[key] = JointGroup(view, self.members(view["members"]))
        if channels := view.get("channels"):
            view = view.copy()
            view["channels"] = [{**each, "peer": self._peer(each["peer"])} for each in channels]
        self._joint[key].views[rank] = view
        return self._joint[key]

    def _peer(self, theirs: int | None) -> int | None:
        """One of which there is no sample gets a number that no rank has."""
        return None if theirs is None else self._numbers.get(theirs, -2 - theirs)

    def _parse(self, text: str) -> Members:
        try:
            named = RankSet(text)
        except ValueError:
            return Members([], is_whole=False)
        size = sum(map(len, named.ranges))
        candidates = named.numbers() if size <= len(self._numbers) else self._numbers
        is_short = candidates is not self._numbers  # A pod may claim a group of any size.
        ranks = [
            self._numbers[each]
            for each in candidates
            if each in self._numbers and (is_short or each in named)
        ]
        return Members(sorted(ranks), len(ranks) == size)
