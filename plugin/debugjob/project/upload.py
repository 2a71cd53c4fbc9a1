"""A project's files, indexed and packed for the source upload."""

import hashlib
import os
import socket
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import BinaryIO, cast

from debugjob.errors import DebugJobError
from debugjob.project import git, hash_cache
from debugjob.project.folders import Project
from debugjob.project.selection import Selection, select_files
from debugjob.reporter import Reporter
from debugjob.text.sizes import format_size
from debugjob_api import names
from debugjob_api.protocol.bundle import BundleError, Index, Packed, digest_of, pack
from debugjob_api.protocol.messages import Json

_SECRETS_SHOWN = 5


@dataclass(frozen=True)
class SourceUpload:
    project: Project
    index: Index
    bytes: int
    secrets_skipped: list[str]
    archive: BinaryIO | None = None  # Shared, so seek before each read.

    @cached_property
    def digest(self) -> str:
        return digest_of(self.index)

    def as_source(self) -> Json:
        """Its part of `spec.source`."""
        roots = {"importRoots": self.project.import_roots} if self.project.import_roots else {}
        return {"digest": self.digest, "workingDir": self.project.working_dir, **roots}

    def announce(self, reporter: Reporter) -> None:
        files = f"{len(self.index):,} file{'' if len(self.index) == 1 else 's'}"
        reporter.say(f"source: {files}, {format_size(self.bytes)}, from {self.project.root}")
        if secrets := self.secrets_skipped:
            more = len(secrets) - _SECRETS_SHOWN
            shown = ", ".join(secrets[:_SECRETS_SHOWN]) + (f" and {more} more" if more > 0 else "")
            reporter.say(f"left out as secrets: {shown}")


def scratch_file() -> BinaryIO:
    """It has no name, so the system frees it even if the plugin is killed."""
    return cast(BinaryIO, tempfile.TemporaryFile())


def size_of(archive: BinaryIO) -> int:
    return os.fstat(archive.fileno()).st_size


@contextmanager
def packed(
    project: Project,
    reporter: Reporter,
    has_project: bool = True,
    extra: Mapping[str, bytes] | None = None,
) -> Iterator[SourceUpload]:
    """With an archive of the whole, which holds just `extra` unless it `has_project`."""
    before = hash_cache.settled_before()
    selection = _selection(project, reporter) if has_project else Selection([], 0, [], [])
    executables = git.paths_with_mode(project.root, selection.paths, git.EXECUTABLE)
    with scratch_file() as archive:
        result = _pack(project, selection.paths, archive, extra, executables)
        left_out = {*executables, *(extra or ())}
        hash_cache.keep(project.root, result.index, left_out, selection.stamps, before)
        yield SourceUpload(project, result.index, result.bytes, selection.secrets_skipped, archive)


def indexed(project: Project, reporter: Reporter) -> SourceUpload:
    """With no archive yet, as a pod may need only a few of the files."""
    before = hash_cache.settled_before()
    selection = _selection(project, reporter)
    executables = git.paths_with_mode(project.root, selection.paths, git.EXECUTABLE)
    with _packing_errors():
        index = hash_cache.cached_index(
            project.root, selection.paths, executables, selection.stamps
        )
    hash_cache.keep(project.root, index, executables, selection.stamps, before)
    return SourceUpload(project, index, selection.bytes, selection.secrets_skipped)


def pack_files(
    project: Project,
    paths: list[str],
    archive: BinaryIO,
    extra: Mapping[str, bytes],
    executable_extras: Iterable[str],
) -> Packed:
    executables = {*git.paths_with_mode(project.root, paths, git.EXECUTABLE), *executable_extras}
    return _pack(project, paths, archive, extra, executables)


def _pack(
    project: Project,
    paths: list[str],
    archive: BinaryIO,
    extra: Mapping[str, bytes] | None,
    executables: set[str],
) -> Packed:
    with _packing_errors():
        result = pack(project.root, paths, archive, extra, executables)
        archive.flush()
    return result


def _selection(project: Project, reporter: Reporter) -> Selection:
    selection = select_files(project)
    for warning in selection.warnings:
        reporter.warn(warning)
    return selection


@contextmanager
def _packing_errors() -> Iterator[None]:
    try:
        yield
    except (BundleError, OSError) as error:
        advice = "Correct that, or list the file in .debugjobignore."
        raise DebugJobError(f"the source cannot be packed: {error}", advice) from error


def checkout_id(project: Project) -> str:
    """Recognises a checkout again, without putting its path in the cluster."""
    place = os.fsencode(f"{socket.gethostname()}:{project.root.resolve()}")
    return hashlib.sha256(place).hexdigest()[:16]


def origin_of(project: Project) -> dict[str, str]:
    """The annotations that say where a session's source came from."""
    commit = git.describe_commit(project.root) or ""
    return {names.CHECKOUT_ANNOTATION: checkout_id(project), names.COMMIT_ANNOTATION: commit}
