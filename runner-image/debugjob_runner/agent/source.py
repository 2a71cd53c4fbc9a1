"""The user's source on this host: from a mounted volume, or uploaded through the tunnel."""

from __future__ import annotations

import asyncio
import glob
import io
import logging
import os
import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from debugjob_api.protocol.agent_calls import Hashes, SourceChange
from debugjob_api.protocol.messages import BUNDLE_NAME, FETCH_ERROR_NAME
from debugjob_api.protocol.peer import Refused, outlast_caller
from debugjob_api.protocol.tasks import Changes, Tasks
from debugjob_runner.agent.source_sharing import Sharing

_MOST_UPLOAD_BYTES = 2**29

_log = logging.getLogger(__name__)


class Staged(NamedTuple):
    """Changes that are unpacked beside the source. The dictionaries are parts of an index."""

    folder: Path
    base: str | None
    changed: dict[str, bytes]
    gone: dict[str, bytes]
    whole: dict[str, bytes]  # Once they are applied.


class Source:
    def __init__(self, root: Path, scratch: Path, changes: Changes) -> None:
        self.root = root
        self.digest: str | None = None
        self.error: str | None = None
        self.in_use = False
        self.is_changing = False
        self.before_overwriting: Callable[[list[str]], object] = len
        self.sharing = Sharing(scratch / "shared-upload", changes)
        self._scratch = scratch
        self._index_file = scratch / "source-index"  # On disk, as it can be 5 MB.
        self._changes = changes
        self._installing = asyncio.Lock()
        self._last_commit: tuple[SourceChange, asyncio.Task[None]] | None = None
        self._tasks = Tasks()

    async def load_mounted(self, folder: Path) -> None:
        # The kubelet fills the volume later if its ConfigMap does not exist yet.
        while not self.digest and all(name.startswith("..") for name in os.listdir(folder)):
            self.error = "its ConfigMap does not exist, or is empty"
            await asyncio.sleep(1)
        try:
            if (folder / FETCH_ERROR_NAME).exists():
                raise Refused((folder / FETCH_ERROR_NAME).read_text()[:1000])
            if not self.digest:
                with _mounted_bundle(folder) as archive:
                    await self._install(archive, None, None, [])
        except (Refused, OSError) as problem:
            _log.warning("the mounted source was not loaded", exc_info=problem)
            self.error = None if self.digest else str(problem)
            self._changes.notify()

    def index(self) -> bytes:
        return self._index_file.read_bytes() if self.digest else b""

    def write_chunk(self, upload: str, offset: int, data: bytes) -> None:
        if not 0 <= offset <= _MOST_UPLOAD_BYTES:
            raise Refused("the source is too large")
        try:
            self._upload(upload).touch()
            with self._upload(upload).open("r+b") as file:
                file.seek(offset)
                file.write(data)
        except OSError as error:
            raise Refused(f"the source could not be stored in the pod: {error}") from error

    async def share(self, upload: str, hosts: str) -> str:
        self.sharing.keep(upload, self._upload(upload))
        return await self.sharing.share(hosts) if hosts else ""

    async def commit(self, change: SourceChange) -> None:
        """It goes on if its client leaves, and can be asked for again."""
        last = self._last_commit
        is_sent_anew = last and last[1].done() and self._upload(change["upload"]).exists()
        if not last or last[0] != change or is_sent_anew:
            last = self._last_commit = change, self._tasks.start(self._commit(change))
        await outlast_caller(last[1])

    async def _commit(self, change: SourceChange) -> None:
        path, digest = self._upload(change["upload"]), change["digest"]
        try:
            if self.digest != digest:
                with path.open("rb") as archive:
                    await self._install(archive, digest, change["base"], change["removed"])
        finally:
            path.unlink(missing_ok=True)

    async def stage(self, change: SourceChange) -> Staged:
        """For a reload, which changes source that is in use, or else nothing."""
        from debugjob_api.protocol.bundle import BundleError

        path, folder = self._upload(change["upload"]), self._scratch / "reloading"
        try:
            async with self._installing:
                self._require(change["base"])
                with path.open("rb") as archive:
                    staged = await asyncio.to_thread(
                        self._unpack, archive, folder, change["digest"], change["removed"]
                    )
            for each in staged.changed:
                _require_no_folder(self.root, each)
            return staged
        except (BundleError, OSError) as error:
            raise Refused(f"the source could not be unpacked: {error}") from error
        finally:
            path.unlink(missing_ok=True)

    async def take(self, staged: Staged) -> None:
        async with self._installing:
            self._require(staged.base)
            await self._change(lambda: self._apply(staged))

    def _require(self, digest: str | None) -> None:
        if digest != self.digest:
            raise Refused("the pod's source has changed meanwhile", code="stale")

    async def adopt(self, hashes: Hashes) -> None:
        """Counts files that were edited here as uploaded, so the next upload starts from there."""
        from debugjob_api.protocol import bundle

        async with self._installing:
            index = bundle.decode_index(self.index())
            for path, digest in hashes.items():
                index.pop(path, None)
                with suppress(bundle.BundleError, OSError):
                    if digest:
                        kind = bundle.index_of(self.root, [path])[path][:1]
                        index[path] = kind + bytes.fromhex(digest)
            self._index_file.write_bytes(bundle.encode_index(index))
            self.digest = bundle.digest_of(index)
        self._changes.notify()

    def _upload(self, name: str) -> Path:
        if not re.fullmatch("[0-9a-f]{1,32}", name):
            raise Refused("that is no upload's name")
        return self._scratch / f"upload-{name}"

    async def _install(
        self, archive: BinaryIO, digest: str | None, base: str | None, removed: list[str]
    ) -> None:
        folder = self._scratch / "unpacking"
        async with self._installing:
            if digest and digest == self.digest:
                return
            if self.in_use or base != self.digest:
                raise Refused("the pod's source is in use, or has changed", code="stale")
            await self._change(lambda: self._apply(self._unpack(archive, folder, digest, removed)))

    async def _change(self, work: Callable[[], str]) -> None:
        from debugjob_api.protocol.bundle import BundleError

        self.is_changing = True
        try:
            self.digest = await asyncio.to_thread(work)
            self.error = None
            _log.info("the source is now %s", self.digest)
        except (BundleError, OSError) as error:
            raise Refused(f"the source could not be unpacked: {error}") from error
        finally:
            self.is_changing = False
            self._changes.notify()

    def _unpack(
        self, archive: BinaryIO, folder: Path, digest: str | None, removed: list[str]
    ) -> Staged:
        from debugjob_api.protocol import bundle

        shutil.rmtree(folder, ignore_errors=True)
        before, changed = bundle.decode_index(self.index()), bundle.unpack(archive, folder)
        gone = {path: before.pop(path) for path in removed if path in before}
        after = before | changed
        if digest not in (None, found := bundle.digest_of(after)):
            raise bundle.BundleError(f"its digest is {found}, but {digest} was expected")
        return Staged(folder, self.digest, changed, gone, after)

    def _apply(self, staged: Staged) -> str:
        from debugjob_api.protocol import bundle

        if self.digest:
            try:
                self.before_overwriting(list(staged.changed))
                _bring_over(staged.folder, self.root, list(staged.changed), staged.gone)
            except (bundle.BundleError, OSError):
                # Nobody knows which of these have changed, so the next upload sends them all.
                unsure = staged.whole | dict.fromkeys([*staged.changed, *staged.gone], b"?" * 33)
                self._index_file.write_bytes(bundle.encode_index(unsure))
                self.digest = bundle.digest_of(unsure)
                raise
        else:
            shutil.rmtree(self.root, ignore_errors=True)
            staged.folder.rename(self.root)
        self._index_file.write_bytes(bundle.encode_index(staged.whole))
        return bundle.digest_of(staged.whole)


def _mounted_bundle(folder: Path) -> BinaryIO:
    """Or a ConfigMap with one file a key, as `kubectl create configmap --from-file` makes."""
    if (folder / BUNDLE_NAME).exists():
        return (folder / BUNDLE_NAME).open("rb")
    from debugjob_api.protocol.bundle import pack

    files = (folder / "..data").resolve()  # What the volume shows are links into this.
    archive = io.BytesIO()
    pack(files, sorted(os.listdir(files)), archive)
    archive.seek(0)
    return archive


def _bring_over(staging: Path, root: Path, changed: list[str], removed: dict[str, bytes]) -> None:
    """Applies changes to source in which the program has already run, and spares what it wrote."""
    from debugjob_api.protocol.bundle import BundleError, index_of

    for path, record in removed.items():
        with suppress(BundleError, OSError):
            if (root / path).is_symlink() or index_of(root, [path])[path] == record:
                (root / path).unlink()
                _remove_bytecode(root / path)
                _remove_empty_folders(root, path)
    for path in changed:
        target = root / path
        _require_no_folder(root, path)
        target.parent.mkdir(parents=True, exist_ok=True)
        _make_newer(staging / path, target)
        (staging / path).replace(target)
        _remove_bytecode(target)


def _require_no_folder(root: Path, path: str) -> None:
    from debugjob_api.protocol.bundle import BundleError

    if (root / path).is_dir() and not (root / path).is_symlink():
        raise BundleError(f"{path} is now a file, but the pod has a folder there with other files")


def _make_newer(new: Path, old: Path) -> None:
    """By a whole second, for bytecode that is kept elsewhere, or is being written just now."""
    with suppress(OSError):
        if new.suffix == ".py" and new.lstat().st_mtime < (time := old.lstat().st_mtime + 1):
            os.utime(new, (time, time), follow_symlinks=False)


def _remove_bytecode(file: Path) -> None:
    """Python would trust it after an edit of the same size within the same second."""
    if file.suffix == ".py":
        for cached in (file.parent / "__pycache__").glob(f"{glob.escape(file.stem)}.*.pyc"):
            cached.unlink(missing_ok=True)
        with suppress(OSError):
            (file.parent / "__pycache__").rmdir()


def _remove_empty_folders(root: Path, path: str) -> None:
    """One that was left would still import, as a namespace package."""
    for folder in list(Path(path).parents)[:-1]:
        (root / folder).rmdir()
