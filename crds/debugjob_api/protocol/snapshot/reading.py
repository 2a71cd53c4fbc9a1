"""Opens a snapshot. Anyone may have written it, so its size and every field's type are checked.

Text in it may still hold what a terminal would act on, and references may run in circles.
"""

from __future__ import annotations

import functools
import json
import math
import typing
import zlib
from collections.abc import Callable
from typing import Any, cast

from debugjob_api.protocol.rank_set import RankSet
from debugjob_api.protocol.snapshot.format import (
    SNAPSHOT_FORMAT,
    SavedProcess,
    Snapshot,
    Value,
    parse_literal,
)

MOST_BYTES = 64 * 2**20  # Unpacked. Parsed, JSON can take twenty times its size.
_MOST_LINES = 10**7
_MOST_RANKS = 10**6
_MOST_CHARACTERS = 2**16  # Of a part of one value, which any number of others may refer to.
_FAMILY = SNAPSHOT_FORMAT.rstrip("0123456789")
MISSHAPEN = "what was saved of it cannot be read"
_GZIP, _GZIP_WINDOW = b"\x1f\x8b", 31

_Check = Callable[[Any], bool]


class Unreadable(ValueError):
    """Its text completes "the snapshot …"."""


class TooNew(Unreadable):
    pass


class TooLarge(Unreadable):
    pass


def decode(data: bytes, most_bytes: int = MOST_BYTES) -> Snapshot:
    """Of JSON, gzipped or not."""
    try:
        stored = json.loads(unpack(data, most_bytes), parse_constant=_refuse_constant)
        version = stored["format"]
    except Unreadable:
        raise
    except (ValueError, LookupError, TypeError, RecursionError):
        raise Unreadable("is damaged: it is not the JSON of a snapshot") from None
    if version != SNAPSHOT_FORMAT:
        if isinstance(version, str) and version.startswith(_FAMILY):
            raise TooNew(f"has the format {version[:40]!r}, which this release does not know")
        raise Unreadable("is damaged: it is not the JSON of a snapshot")
    if not (_check_of(Snapshot)(stored) and _makes_sense(stored)):
        raise Unreadable("is damaged: a field is missing, or is not what it should be")
    for process in stored["processes"]:  # Any library's object may surprise the hook.
        process["values"] = [
            each if _is_sound_value(each) else {"type": "", "leftOut": MISSHAPEN}
            for each in process["values"]
        ]
    return cast(Snapshot, stored)


def unpack(data: bytes, most_bytes: int = MOST_BYTES) -> bytes:
    is_whole = True
    if data.startswith(_GZIP):
        unpacker = zlib.decompressobj(_GZIP_WINDOW)
        try:
            data = unpacker.decompress(data, most_bytes + 1)
        except zlib.error:
            raise Unreadable("is damaged: it cannot be unpacked") from None
        is_whole = unpacker.eof
    if len(data) > most_bytes:
        raise TooLarge(f"unpacks to more than {most_bytes // 2**20} MiB")
    if not is_whole:
        raise Unreadable("is damaged: its end is missing")
    return data


def _refuse_constant(name: str) -> None:
    raise ValueError(name)


@functools.cache
def _check_of(kind: Any) -> _Check:
    """From the format's own annotations. A field that they do not have passes."""
    origin, inner = typing.get_origin(kind), typing.get_args(kind)
    if kind == list[Value]:  # Checked one by one, so that an odd one costs no other.
        return lambda found: type(found) is list
    if origin is list:
        of_item = _check_of(inner[0])
        return lambda found: type(found) is list and all(map(of_item, found))
    if origin is dict:
        of_value = _check_of(inner[1])
        return lambda found: type(found) is dict and all(map(of_value, found.values()))
    if kind is float:
        return lambda found: type(found) in (int, float) and abs(found) < 2**40  # All are times.
    if origin or kind in (bool, int, str):
        kinds = inner or (kind,)
        return lambda found: type(found) in kinds and found not in (math.inf, -math.inf)
    optional = typing.NotRequired
    hints = typing.get_type_hints(kind, None, {"NotRequired": optional}, include_extras=True)
    required = {name for name, hint in hints.items() if typing.get_origin(hint) is not optional}
    checks = {
        name: _check_of(hint if name in required else typing.get_args(hint)[0])
        for name, hint in hints.items()
    }
    return lambda found: (
        type(found) is dict
        and required <= found.keys()
        and all(checks[name](field) for name, field in found.items() if name in checks)
    )


def _makes_sense(snapshot: Snapshot) -> bool:
    excerpts = (each for source in snapshot["sources"].values() for each in source["excerpts"])
    try:
        left_out = [RankSet(each["ranks"]).ranges for each in snapshot["leftOut"]]
        return (
            all(ranges and all(r.stop <= _MOST_RANKS for r in ranges) for ranges in left_out)
            and all(0 < each["firstLine"] < _MOST_LINES for each in excerpts)
            and all(map(_is_sound_process, snapshot["processes"]))
        )
    except ValueError:
        return False


def _is_sound_process(process: SavedProcess) -> bool:
    threads = process["threads"]
    stacks = [each["frames"] for t in threads for each in (t, *t.get("exceptions", []))]
    return (
        0 <= process["rank"] < _MOST_RANKS
        and all(0 <= t["heldAt"] < len(t["frames"]) for t in threads if "heldAt" in t)
        and all(0 <= frame["line"] < _MOST_LINES for frames in stacks for frame in frames)
    )


def _is_sound_value(value: Any) -> bool:
    try:
        return _check_of(Value)(value) and _is_consistent(value)
    except ValueError:
        return False


def _is_consistent(value: Value) -> bool:
    texts = [each for each in value.values() if isinstance(each, str)]
    if max(map(len, [*texts, str(value.get("array"))])) > _MOST_CHARACTERS:
        return False
    if "literal" in value:
        parse_literal(value["literal"])
    if "elements" in value:
        sizes = value["array"]["shape"] if "array" in value else ["?"]
        shape = [size for size in sizes if isinstance(size, int) and 0 <= size < 2**63]
        if len(sizes) > 64 or shape != sizes or math.prod(shape) != len(value["elements"]):
            return False
        for element in value["elements"]:
            if isinstance(element, str):
                parse_literal(element)
    kept = len(value.get("items", [])) + len(value.get("lastItems", []))
    return kept <= value.get("length", 0) and all(len(e) == 2 for e in value.get("entries", []))
