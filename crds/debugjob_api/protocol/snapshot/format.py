"""What a snapshot holds. It is stored, so fields are only ever added.

A process's values are in one table, and refer to each other by their place in it. So a cycle or a
shared object costs one entry. The most telling come first, and a table is made to fit by cutting
off its end.
"""

from __future__ import annotations

import gzip
import json
from typing import TYPE_CHECKING, TypedDict

if TYPE_CHECKING:  # Python 3.9 lacks it, and never evaluates these annotations.
    from typing import NotRequired

SNAPSHOT_FORMAT = "debugjob-snapshot-1"
HUNG = "Hung"  # The one cause that is not the kind of an incident.

Ref = int  # A place in `SavedProcess.values`. Follow it with `value_at`.


class Sharding(TypedDict):
    kind: str
    placements: str
    mesh: str
    localShape: list[int | str]
    part: NotRequired[str]


class Array(TypedDict):
    """A tensor, as `eval` describes a live one. With `sharding`, the figures are of its shard."""

    library: str
    shape: list[int | str]  # A size may be a symbol.
    dtype: str
    device: str
    sharding: NotRequired[Sharding]
    nan: NotRequired[int]
    inf: NotRequired[int]
    min: NotRequired[bool | int | float]  # Of the finite values.
    max: NotRequired[bool | int | float]
    values: NotRequired[str]  # Of a tiny one, for people.
    digest: NotRequired[str]
    unread: NotRequired[str]  # Why it has no figures.


class Value(TypedDict):
    """What can be done with it follows from the fields that it has."""

    type: str  # The name of its class, such as `Linear`. Empty if not even that was kept.
    module: NotRequired[str]  # That of its class, unless it is built in.
    literal: NotRequired[str]  # Of None, a bool or a number. `parse_literal` reads it.
    # A string's characters, or bytes as Latin-1. It is cut if it is shorter than `length`. Without
    # `hasText`, only a dictionary's key that is a name in the program has it.
    text: NotRequired[str]
    # How to show it: `<function train>`, `Mode.EVAL`, `torch.float32`. With `hasText`, its repr.
    shown: NotRequired[str]
    length: NotRequired[int]  # Of a string, bytes or a container, however much of it was kept.
    items: NotRequired[list[Ref]]  # The first of a sequence, or some of a set.
    lastItems: NotRequired[list[Ref]]  # Those at the end of a sequence that is not whole.
    isUnordered: NotRequired[bool]  # A set, whose items have no index.
    entries: NotRequired[list[list[Ref]]]  # Of a mapping: pairs of a key and its value.
    keysAreAttributes: NotRequired[bool]  # As in `cfg.lr`, where `cfg` is a mapping.
    attributes: NotRequired[dict[str, Ref]]  # With a PyTorch module's parameters and children.
    # Such as `__getitem__`: with these methods, a look-up may not give what it stores.
    overrides: NotRequired[list[str]]
    inherits: NotRequired[Ref]  # Where to look for other attributes: its class, or what it wraps.
    array: NotRequired[Array]
    # All of a small tensor, in row-major order. What JSON has no number for is a `literal`.
    elements: NotRequired[list[bool | int | float | str]]
    leftOut: NotRequired[str]  # Why some of it, or all, is not here.


class SavedFrame(TypedDict):
    file: str
    line: int
    function: str
    own: bool  # The user's code, not a library's.
    qualifiedName: NotRequired[str]
    locals: NotRequired[dict[str, Ref]]  # At a module's top level, its variables are `globals`.
    globals: NotRequired[Ref]  # A value whose `attributes` they are.
    leftOut: NotRequired[str]  # Why some of its variables, or all, are not here.


class SavedException(TypedDict):
    type: str
    message: str
    link: str  # What it is to the one before it: "cause" or "context". The first has "".
    frames: list[SavedFrame]  # Its traceback, outermost first. The first's are its thread's.
    value: NotRequired[Ref]


class SavedThread(TypedDict):
    name: str
    tid: int
    isMain: bool
    frames: list[SavedFrame]  # Outermost first. After a crash, down to where it was raised.
    omitted: int  # Frames left out of the middle of a deep stack.
    omittedAt: NotRequired[int]  # The place in `frames` of the first that comes after those.
    heldAt: NotRequired[int]  # Of a held thread: the place in `frames` at which `eval` lands.
    extras: NotRequired[dict[str, Ref]]  # Kept for the user, and shown as locals of that frame.
    exceptions: NotRequired[list[SavedException]]  # What it crashed with, and then its chain.


class SavedIncident(TypedDict):
    kind: str
    summary: str
    file: str
    line: int
    traceback: str


class SavedProcess(TypedDict):
    """A rank, or with `worker`, one of its workers."""

    rank: int
    worker: NotRequired[str]
    host: int
    pid: int
    time: float
    state: str  # As `stacks.RankState`.
    incident: NotRequired[SavedIncident]
    threads: list[SavedThread]  # One that is held comes first, and else the main thread.
    values: list[Value]
    cut: NotRequired[str]  # Why `values` ends before some that are referred to.
    missing: list[str]  # What else it lacks, and why.


class Excerpt(TypedDict):
    firstLine: int
    text: str  # Its lines end in \n, whatever the file's did.


class Source(TypedDict):
    isWhole: bool  # Then it has one excerpt.
    excerpts: list[Excerpt]


class Cause(TypedDict):
    kind: str  # An incident's, or `HUNG`.
    summary: str
    rank: NotRequired[int]  # The culprit, if one is known.
    worker: NotRequired[str]


class LeftOut(TypedDict):
    ranks: str  # As `RankSet` reads it.
    why: str
    sameStackAs: NotRequired[int]  # A rank that is here. Its variables are not theirs.


class Snapshot(TypedDict):
    """Of a whole run, or the part of it that one host has saved."""

    format: str
    session: str
    run: int
    number: NotRequired[int]  # Within the run. 0 if no operator has numbered it.
    host: NotRequired[int]  # Of a part.
    hosts: NotRequired[int]
    folder: str  # Where the command ran.
    time: float
    cause: Cause
    hasText: bool  # It was saved with --dump-locals.
    processes: list[SavedProcess]  # By rank, each before its workers.
    sources: dict[str, Source]  # By a frame's `file`.
    leftOut: list[LeftOut]
    missing: list[str]  # What else it lacks, and why.


def value_at(process: SavedProcess, ref: Ref) -> Value:
    if 0 <= ref < len(process["values"]):
        return process["values"][ref]
    return {"type": "", "leftOut": process.get("cut", "it was not saved")}


def parse_literal(literal: str) -> bool | int | float | complex | None:
    """Raises ValueError. An integer too long for Python to print is in hexadecimal."""
    constants = {"None": None, "True": True, "False": False}
    if literal in constants:
        return constants[literal]
    if literal.lstrip("-").isdigit() or "0x" in literal:
        return int(literal, 0)
    return complex(literal) if "j" in literal else float(literal)


def to_json(data: object) -> bytes:
    return json.dumps(data, separators=(",", ":"), allow_nan=False).encode()


def encode(snapshot: Snapshot) -> bytes:
    return gzip.compress(to_json(snapshot), 6, mtime=0)
