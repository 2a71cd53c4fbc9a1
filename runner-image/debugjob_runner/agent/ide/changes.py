"""Finds the edits that have not gone back yet, among all that the program writes in its folder."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from debugjob_api.protocol.bundle import decode_index
from debugjob_api.protocol.edits import Edit, hash_of
from debugjob_runner.agent.source import Source

# An edit in the IDE's terminal shows only in the file, so source counts whoever has changed it.
_SOURCE_SUFFIXES = (".py", ".pyi", ".sh", ".c", ".cc", ".cpp", ".h", ".cu", ".toml", ".md")
_MOST_BYTES = 8 * 2**20


class Changes:
    def __init__(self, source: Source, journal: Path) -> None:
        self.too_large: list[str] = []
        self._source, self._journal = source, journal
        self._returned: dict[str, str | None] = {}
        self._shipped: dict[str, str] = {}
        self._digest: str | None = None
        self._hashes: dict[str, tuple[tuple[int, int], str | None]] = {}

    def pending(self) -> list[Edit]:
        root, touched = self._source.root, self._touched()
        if self._source.is_changing or not self._source.digest:
            return []
        self._follow_shipments()
        new_code = (
            os.path.relpath(os.path.join(folder, name), root)
            for folder, names in _own_folders(root)
            for name in names
            if name.endswith(".py")
        )
        code = (path for path in self._shipped if path.endswith(_SOURCE_SUFFIXES))
        edits, room, self.too_large = [], _MOST_BYTES, []
        for path in sorted({*touched, *code, *new_code}):
            base = self._returned.get(path, self._shipped.get(path))
            if (root / path).is_symlink() or (found := self._hash(path)) == base:
                continue
            if found is None:
                edits += [Edit(path, base, None)] * (path in touched)
            elif (size := self._hashes[path][0][0]) > room:
                self.too_large.append(path)
            else:
                room -= size
                edits.append(Edit(path, base, (root / path).read_bytes()))
        return edits

    def mark_returned(self, hashes: dict[str, str | None]) -> None:
        self._returned |= hashes

    def _follow_shipments(self) -> None:
        if self._digest != self._source.digest:
            index = decode_index(self._source.index())
            shipped = {path: record[1:].hex() for path, record in index.items()}
            same = {path for path in self._returned if shipped.get(path) == self._shipped.get(path)}
            self._returned = {path: self._returned[path] for path in same}
            self._shipped, self._digest = shipped, self._source.digest

    def _touched(self) -> set[str]:
        root, found = self._source.root, set()
        lines = self._journal.read_text().splitlines() if self._journal.exists() else []
        for path in {Path(line) for line in lines if line.startswith(f"{root}/")}:
            inside = [Path(f, n) for f, names in _own_folders(path) for n in names]
            found |= {str(each.relative_to(root)) for each in inside or [path]}
        return found

    def _hash(self, path: str) -> str | None:
        try:
            status = os.stat(self._source.root / path)
            stamp = status.st_size, status.st_mtime_ns
            if self._hashes.get(path, ((), ""))[0] != stamp:
                content = (
                    (self._source.root / path).read_bytes() if stamp[0] <= _MOST_BYTES else b""
                )
                self._hashes[path] = stamp, hash_of(content)
        except OSError:
            return None
        return self._hashes[path][1]


def _own_folders(root: Path) -> Iterator[tuple[str, list[str]]]:
    """Not caches, virtual environments or copies that experiment trackers keep."""
    for folder, below, names in os.walk(root):
        if "pyvenv.cfg" in names:
            below[:] = names = []
        below[:] = [name for name in below if not name.startswith((".", "__")) and name != "wandb"]
        yield folder, names
