"""Spares a command that stays, such as `run`, from reading every file again for each rerun.

A file counts as unchanged by its ctime, which no tool can set back, so an edit that keeps the size
and the time of modification is still seen. On Windows that is the time of creation: all are read.
"""

import os
import sys
import time
from collections.abc import Container
from pathlib import Path

from debugjob_api.protocol.bundle import Index, index_of

Stamp = tuple[int, ...]

_SETTLED_NANOSECONDS = 2 * 10**9  # Some file systems would give a second edit the same time.

_last: dict[Path, tuple[dict[str, Stamp], Index]] = {}


def stamp_of(status: os.stat_result) -> Stamp:
    return status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino, status.st_mode


def settled_before() -> int:
    """To be asked before the stamps are taken."""
    return 0 if sys.platform == "win32" else time.time_ns() - _SETTLED_NANOSECONDS


def last_stamps(root: Path) -> dict[str, Stamp]:
    return _last.get(root, ({}, {}))[0]


def cached_index(
    root: Path, paths: list[str], executables: Container[str], stamps: dict[str, Stamp]
) -> Index:
    known, records = _last.get(root, ({}, {}))
    index = {
        path: records[path]
        for path, stamp in known.items()
        if stamps.get(path) == stamp and path not in executables
    }
    return index | index_of(root, [path for path in paths if path not in index], executables)


def keep(
    root: Path, index: Index, left_out: Container[str], stamps: dict[str, Stamp], before: int
) -> None:
    """`left_out` has those whose entry in the index does not follow from the file alone."""
    settled = {p: stamp for p, stamp in stamps.items() if stamp[0] < before and p not in left_out}
    _last[root] = settled, index
