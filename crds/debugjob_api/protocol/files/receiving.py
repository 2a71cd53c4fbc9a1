"""The end that a copy goes to. No file takes its name until all of them have come."""

from __future__ import annotations

import os
import re
import shutil
import stat
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import BinaryIO

from debugjob_api.protocol.agent_calls import ChangedFile, CopyResult
from debugjob_api.protocol.files.listing import (
    FILE,
    FOLDER,
    LINK,
    CopyError,
    Entry,
    checksum,
    total_size,
)

_NOT_ON_WINDOWS = re.compile(
    r'[\\:*?"<>|\x00-\x1f]|[. ](/|$)|(^|/)(con|prn|aux|nul|(com|lpt)\d|con(in|out)\$) *([./]|$)',
    re.IGNORECASE,
)

Objection = Callable[[str], "str | None"]  # Why that path of the listing may not be written.


def place_of(destination: str, name: str, is_folder: bool) -> str:
    """As cp has it: inside a folder that exists, else in its stead. `name` is empty for `x/.`."""
    is_meant_as_folder = destination.endswith(("/", os.sep)) and not is_folder
    real = os.path.realpath(destination)
    return (
        os.path.join(real, name) if name and (os.path.isdir(real) or is_meant_as_folder) else real
    )


def objection_on_windows(path: str) -> str | None:
    return "Windows has no such names" if _NOT_ON_WINDOWS.search(path) else None


class Receiver:
    def __init__(
        self, top: str, entries: list[Entry], objection: Objection = lambda _path: None
    ) -> None:
        """`entries` come from `decode_listing`. Call `abort` in any case, also after `commit`."""
        self.position = 0
        self.written: list[str] = []
        self._top, self._entries, self._objection = top, entries, objection
        self._files = (entry for entry in entries if entry.kind == FILE)
        self._left_out: set[str] = set()
        self._failed: list[str] = []
        self._made_folders: list[str] = []
        self._parts: dict[str, str] = {}  # Where each file waits, by its path in the listing.
        self._token = os.urandom(6).hex()
        self._part: _Part | None = None
        self._bytes_left = 0  # Of the file that is coming.

    def prepare(self) -> None:
        try:
            self._make_folder(os.path.dirname(self._top), 0o777)
            for entry in self._entries:
                self._admit(entry)
            folder = self._top if os.path.isdir(self._top) else os.path.dirname(self._top)
            disk, size = shutil.disk_usage(folder), total_size(self._entries)
            if disk.total and size > disk.free:
                raise CopyError(f"it takes {size:,} bytes, and {folder} has {disk.free:,} free")
            self._start_next_file()
        except OSError as error:
            raise self._failure(error) from error

    def write(self, offset: int, data: bytes) -> None:
        """A piece that has come before is passed over."""
        if offset > self.position:
            raise CopyError("a piece of it is missing")
        rest = memoryview(data)[self.position - offset :]
        try:
            while rest:
                if not self._bytes_left:
                    raise CopyError("more came than was listed")
                piece, rest = rest[: self._bytes_left], rest[self._bytes_left :]
                if self._part:
                    self._part.file.write(piece)
                self.position += len(piece)
                self._bytes_left -= len(piece)
                self._start_next_file()
        except OSError as error:
            raise self._failure(error) from error

    def commit(self, changed: list[ChangedFile]) -> CopyResult:
        if self.position != total_size(self._entries):
            raise CopyError("its end is missing")
        by_path = {each["path"]: each for each in changed}
        result: CopyResult = {"top": self._top, "files": 0, "size": 0, "growing": [], "failed": []}
        # Links come last, so that nothing is ever written through one.
        for entry in sorted(self._entries, key=lambda entry: entry.kind == LINK):
            if entry.kind == FOLDER or entry.path in self._left_out:
                continue
            change = by_path.get(entry.path)
            if problem := self._put_in_place(entry, change):
                self._failed.append(f"{self._shown(entry)}: {problem}")
                continue
            result["files"] += 1
            result["size"] += entry.size
            if change and change["hasGrown"]:
                result["growing"].append(self._shown(entry))
        self._made_folders = []
        return {**result, "failed": self._failed}

    def abort(self) -> None:
        if self._part:
            with suppress(OSError):
                self._part.file.close()
        while self._parts:
            with suppress(OSError):
                os.unlink(self._parts.popitem()[1])
        while self._made_folders:
            with suppress(OSError):
                os.rmdir(self._made_folders.pop())

    def _path(self, entry: Entry) -> str:
        return os.path.join(self._top, *entry.path.split("/")) if entry.path else self._top

    def _shown(self, entry: Entry) -> str:
        return entry.path or os.path.basename(self._top)

    def _failure(self, error: OSError) -> CopyError:
        where = str(error.filename or self._top)
        where = os.path.dirname(where) if self._token in where else where
        return CopyError(f"{where} cannot be written: {error.strerror}")

    def _admit(self, entry: Entry) -> None:
        if entry.path.rpartition("/")[0] in self._left_out:
            return self._left_out.add(entry.path)
        why = self._objection(entry.path) if entry.path else None
        if sys.platform == "win32":
            why = why or objection_on_windows(entry.path)
            why = why or ("Windows makes no links" if entry.kind == LINK else None)
        if why:
            self._failed.append(f"{entry.path}: {why}")
            return self._left_out.add(entry.path)
        path = self._path(entry)
        if os.path.lexists(path):
            _require_fit(path, entry)
        elif entry.kind == FOLDER:
            self._make_folder(path, entry.mode & 0o777 | 0o700)

    def _make_folder(self, path: str, mode: int) -> None:
        if not os.path.isdir(path):
            self._make_folder(os.path.dirname(path), 0o777)
            try:
                os.mkdir(path, mode)
                self._made_folders.append(path)
            except FileExistsError:  # Each host's artifacts come at once, to one folder.
                if not stat.S_ISDIR(os.lstat(path).st_mode):
                    raise

    def _name_part(self, entry: Entry) -> str:
        """Beside its place, as a rename cannot cross from one volume to another."""
        name = f".debugjob-{self._token}-{os.urandom(6).hex()}.part"
        self._parts[entry.path] = os.path.join(os.path.dirname(self._path(entry)), name)
        return self._parts[entry.path]

    def _start_next_file(self) -> None:
        while not self._bytes_left:
            if self._part:
                self._part.finish()
            self._part = None
            if (entry := next(self._files, None)) is None:
                return
            self._bytes_left = entry.size
            if entry.path not in self._left_out:
                self._part = _Part(self._name_part(entry), entry.mode & 0o777, self._path(entry))

    def _put_in_place(self, entry: Entry, change: ChangedFile | None) -> str | None:
        path = self._path(entry)
        try:
            if entry.kind == LINK:
                real = os.path.realpath(os.path.join(os.path.dirname(path), entry.target))
                if not (real + os.sep).startswith(os.path.join(self._top, "")):
                    return "it would lead outside the copy, through a link that was there"
                os.symlink(entry.target, self._name_part(entry))
            elif change:
                sent = checksum(self._parts[entry.path], entry.size)
                if sent is None or sent != change["checksum"]:
                    return "it was rewritten or removed while it was read"
            os.replace(self._parts[entry.path], path)
        except OSError as error:
            return error.strerror
        del self._parts[entry.path]
        self.written.append(path)
        return None


def _require_fit(path: str, entry: Entry) -> None:
    """Of what is there already. A link is replaced by a file, and is never entered."""
    mode = os.lstat(path).st_mode
    # Only its real path gives a junction of Windows away.
    real = os.path.realpath(path)
    is_junction = sys.platform == "win32" and os.path.normcase(real) != os.path.normcase(path)
    if entry.kind == FOLDER and (stat.S_ISLNK(mode) or is_junction):
        raise CopyError(f"{path} is a link, and nothing is written through one")
    if (entry.kind == FOLDER) != stat.S_ISDIR(mode):
        there, coming = ("file", "folder") if entry.kind == FOLDER else ("folder", "file")
        raise CopyError(f"{path} is a {there}, and a {coming} cannot replace it")
    if not (stat.S_ISDIR(mode) or stat.S_ISREG(mode) or stat.S_ISLNK(mode)):
        raise CopyError(f"{path} is neither a file nor a folder")


class _Part:
    """A file that is coming. Where Linux allows, it has no name, and so goes if we are killed."""

    def __init__(self, path: str, mode: int, replaced: str) -> None:
        self._path, self._kept_mode, self._is_named = path, None, False
        if os.path.isfile(replaced) and not os.path.islink(replaced):
            mode = self._kept_mode = os.stat(replaced).st_mode & 0o777  # As cp keeps it.
        self.file: BinaryIO
        if sys.platform == "linux":
            with suppress(OSError):  # Network file systems cannot.
                nameless = os.open(os.path.dirname(path), os.O_TMPFILE | os.O_WRONLY, mode)
                self.file = os.fdopen(nameless, "wb")
                return
        self.file = open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode))  # noqa: SIM115
        self._is_named = True

    def finish(self) -> None:
        with self.file:
            if not self._is_named:
                number = self.file.fileno()
                # With a descriptor, which it does not use, `link` follows the link in /proc.
                os.link(f"/proc/self/fd/{number}", self._path, src_dir_fd=number)
        if self._kept_mode is not None:
            with suppress(OSError):  # A bucket's mount has no modes.
                os.chmod(self._path, self._kept_mode)
