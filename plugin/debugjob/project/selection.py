"""Decides which of a project's files are uploaded, and refuses a project that is too large."""

import os
import posixpath
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from debugjob.errors import DebugJobError
from debugjob.project import git
from debugjob.project.folders import Project
from debugjob.project.hash_cache import Stamp, last_stamps, stamp_of
from debugjob.project.ignores import Overrides
from debugjob.project.secret_files import is_secret
from debugjob.project.walk import walk
from debugjob.text.sizes import format_size
from debugjob_api.protocol import bundle

_OTHER_SOURCE = "Upload another folder with --source DIR, or run the image's code with --no-source."
_LEAVE_OUT = "List what the job does not need in .debugjobignore (same syntax as .gitignore)."
_LARGEST_SHOWN = 5
_WARNINGS_SHOWN = 10


@dataclass(frozen=True)
class Selection:
    paths: list[str]  # Sorted, posix, relative to the project's root.
    bytes: int
    secrets_skipped: list[str]
    warnings: list[str]
    # Of the plain files that hold no secret. While a stamp stays, so does that.
    stamps: dict[str, Stamp] = field(default_factory=dict, compare=False)


def select_files(project: Project) -> Selection:
    root = project.root
    if not project.root_was_given and not git.below_home(root):
        raise DebugJobError(
            f"{root} is not a project folder, and all that is under it would be uploaded",
            "Run from the folder that holds your code.",
            _OTHER_SOURCE,
        )
    overrides = Overrides(root)
    sizes: dict[str, int] = {}
    stamps: dict[str, Stamp] = {}
    secrets: list[str] = []
    links: list[str] = []
    warnings: list[str] = []
    vetted = last_stamps(root)
    for path, entry in walk(root, overrides, warnings):
        try:
            status = entry.stat(follow_symlinks=False)
            if vetted.get(path) == (stamp := stamp_of(status)):
                sizes[path], stamps[path] = status.st_size, stamp
            elif obstacle := _obstacle(root, path, entry):
                warnings.append(f"{path} is not uploaded: {obstacle}")
            elif entry.is_symlink():
                sizes[path] = 0
                links.append(path)
            elif not is_secret(entry, path):
                sizes[path], stamps[path] = status.st_size, stamp
            elif overrides.asks_by_name(path):
                sizes[path] = status.st_size
            else:
                secrets.append(path)
        except OSError as error:
            warnings.append(f"{path} is not uploaded: {error.strerror}")
        if len(sizes) > bundle.MAX_FILES:
            raise _too_many(root, sizes)
    total = sum(sizes.values())
    if total > bundle.MAX_BYTES:
        raise _too_large(root, sizes)
    paths = sorted(sizes)
    warnings += _broken_links(root, paths, links)
    return Selection(paths, total, sorted(secrets), _shortened(sorted(warnings)), stamps)


def _obstacle(root: Path, path: str, entry: os.DirEntry[str]) -> str | None:
    if entry.is_symlink():
        if bundle.link_target(root, path) is None:
            return f"it links to {os.readlink(entry)}, outside {root}"
    elif not entry.is_file():
        return "it is a socket, a pipe or a device"
    elif not os.access(entry, os.R_OK):
        return "Permission denied"
    return None


def _broken_links(root: Path, paths: list[str], links: list[str]) -> Iterator[str]:
    for path in git.paths_with_mode(root, paths, git.SYMLINK).difference(links):
        yield (
            f"{path} is a symlink in git, but a plain file here and so in the pod; "
            "check it out again with core.symlinks=true"
        )
    for link in links:
        target = posixpath.join(posixpath.dirname(link), bundle.link_target(root, link) or "")
        target = posixpath.normpath(target)
        if target != "." and os.path.exists(root / link) and not _is_among(target, paths):
            yield (
                f"{link} leads nowhere in the pod, as {target} is not uploaded; "
                f"to upload that, add !{target} to .debugjobignore"
            )


def _is_among(path: str, paths: list[str]) -> bool:
    """As a file, or as a folder that holds one. `paths` is sorted."""
    file, inside = (bisect_left(paths, each) for each in (path, f"{path}/"))
    return paths[file : file + 1] == [path] or any(
        each.startswith(f"{path}/") for each in paths[inside : inside + 1]
    )


def _shortened(warnings: list[str]) -> list[str]:
    hidden = len(warnings) - _WARNINGS_SHOWN
    if hidden <= 1:
        return warnings
    return [*warnings[:_WARNINGS_SHOWN], f"{hidden:,} more paths are not uploaded as they are"]


def _too_many(root: Path, sizes: dict[str, int]) -> DebugJobError:
    fullest = _by_top_folder(dict.fromkeys(sizes, 1))
    return DebugJobError(
        f"the source in {root} has more than the limit of {bundle.MAX_FILES:,} files",
        "Most files so far: " + ", ".join(f"{name} ({count:,})" for name, count in fullest),
        _LEAVE_OUT,
        _OTHER_SOURCE,
    )


def _too_large(root: Path, sizes: dict[str, int]) -> DebugJobError:
    def listing(largest: list[tuple[str, int]]) -> str:
        return ", ".join(f"{name} ({format_size(size)})" for name, size in largest)

    return DebugJobError(
        f"the source in {root} is {format_size(sum(sizes.values()))}, "
        f"over the limit of {format_size(bundle.MAX_BYTES)}",
        f"Largest files: {listing(Counter(sizes).most_common(_LARGEST_SHOWN))}",
        f"Largest folders: {listing(_by_top_folder(sizes))}",
        _LEAVE_OUT,
        _OTHER_SOURCE,
    )


def _by_top_folder(amounts: dict[str, int]) -> list[tuple[str, int]]:
    totals: Counter[str] = Counter()
    for path, amount in amounts.items():
        folder, slash, _ = path.partition("/")
        totals[f"{folder}/" if slash else "./"] += amount
    return totals.most_common(_LARGEST_SHOWN)
