"""Gets what has changed to the hosts. It goes to one of those that hold the same files, from which
the operator copies it to the others. A host that this fails for gets it from here.
"""

import asyncio
import logging
import os
import secrets
from collections.abc import Callable
from contextlib import suppress
from typing import BinaryIO, NamedTuple

from debugjob.ide.overlay import Overlaid
from debugjob.project.upload import SourceUpload, pack_files, scratch_file, size_of
from debugjob.text.sizes import format_size
from debugjob_api.cluster.agent_link import AgentLink
from debugjob_api.protocol import bundle, features
from debugjob_api.protocol.agent_calls import (
    READ_SOURCE_INDEX,
    SHARE_SOURCE,
    WRITE_SOURCE,
    SourceChange,
)
from debugjob_api.protocol.peer import SILENCE_SECONDS, Disconnected, Refused
from debugjob_api.protocol.rank_set import RankSet, format_ranks
from debugjob_api.session import Session

log = logging.getLogger(__name__)

_CHUNK_BYTES = 2**18  # Small enough for heartbeats to get through on a slow uplink.

# The last two that were sent, by digest. Reading a pod's back costs 50 bytes a file.
_sent_indexes: dict[str, bundle.Index] = {}


class FilesChanged(Exception):
    pass


class Sent(NamedTuple):
    change: SourceChange  # It waits in the pod, to be committed.
    summary: str


class Sender:
    def __init__(self, upload: SourceUpload, current: Callable[[], Session]) -> None:
        self.upload, self.name = upload, secrets.token_hex(8)
        self._current = current
        self._seeds: dict[str | None, _Seed | None] = {}  # By the digest of what the hosts hold.
        self._seeding = asyncio.Lock()

    async def send(self, link: AgentLink) -> Sent:
        base = link.state["source"] if link.state else None
        session = self._current()
        # Status may still describe the run before. With no operator, we would do the copying too.
        known = session.body.get("status", {}).get("features", [])
        if features.SOURCE_SHARING in known and session.hosts > 1 and not session.is_record:
            async with self._seeding:
                if base not in self._seeds:
                    sent = await self._send_from_here(link)
                    self._seeds[base] = await _Seed.of(link, sent)
                    return sent
            if (seed := self._seeds[base]) and await seed.copy_to(link.host):
                return seed.sent
        return await self._send_from_here(link)

    async def _send_from_here(self, link: AgentLink) -> Sent:
        """After a drop, it goes on where it left off."""
        upload = self.upload
        with scratch_file() as changes:
            base, theirs = await _held_by(link)
            _remember(upload)
            changed = [path for path, record in upload.index.items() if theirs.get(path) != record]
            removed = [path for path in theirs if path not in upload.index]
            archive = upload.archive if upload.archive and not theirs else changes
            if archive is changes:
                await asyncio.to_thread(_pack_unchanged, upload, changed, archive)
            size = size_of(archive)
            summary = f"{len(changed):,} changed, {len(removed):,} removed, {format_size(size)}"
            log.info("uploading the source to host %d: %s", link.host, summary)
            for offset in range(0, size, _CHUNK_BYTES):
                archive.seek(offset)  # Other hosts' uploads read it too.
                data = archive.read(_CHUNK_BYTES)
                await link.ask_until_answered(
                    WRITE_SOURCE({"upload": self.name, "offset": offset}, data)
                )
        change = SourceChange(upload=self.name, base=base, digest=upload.digest, removed=removed)
        return Sent(change, summary)


async def _held_by(link: AgentLink) -> tuple[str | None, bundle.Index]:
    digest = link.state["source"] if link.state else None
    if digest and (index := _sent_indexes.get(digest)):
        return digest, index
    reply = await link.ask_until_answered(READ_SOURCE_INDEX({}))
    return reply.result["digest"], bundle.decode_index(reply.data)


def _remember(upload: SourceUpload) -> None:
    _sent_indexes.pop(upload.digest, None)
    _sent_indexes[upload.digest] = upload.index
    for digest in list(_sent_indexes)[:-2]:
        _sent_indexes.pop(digest, None)  # The Python API uploads from several threads.


class _Seed:
    """The host that keeps an upload. Those that ask while a copy is under way share the next."""

    def __init__(self, link: AgentLink, sent: Sent) -> None:
        self.sent = sent
        self._link: AgentLink | None = link
        self._waiting: set[int] = set()
        self._copied: set[int] = set()
        self._copying = asyncio.Lock()

    @classmethod
    async def of(cls, link: AgentLink, sent: Sent) -> "_Seed | None":
        seed = cls(link, sent)
        await seed._share(set())
        return seed if seed._link else None

    async def copy_to(self, host: int) -> bool:
        self._waiting.add(host)
        await asyncio.sleep(0)  # For the others that were let go together with this one.
        async with self._copying:
            if host in self._waiting:
                hosts, self._waiting = self._waiting, set()
                self._copied |= hosts & await self._share(hosts)
        has_it = host in self._copied
        self._copied.discard(host)  # A commit uses it up.
        return has_it

    async def _share(self, hosts: set[int]) -> set[int]:
        request = SHARE_SOURCE({"upload": self.sent.change["upload"], "hosts": format_ranks(hosts)})
        while link := self._link:
            connection = link.connection
            try:
                copied = str((await link.ask(request)).result.get("hosts"))
                with suppress(ValueError):  # As for none.
                    return {host for host in hosts if host in RankSet(copied)}
                return set()
            except Disconnected:
                with suppress(TimeoutError):
                    await asyncio.wait_for(link.reopened(connection), SILENCE_SECONDS)
                    continue
                log.info("host %d cannot share the source: %r", link.host, link.problem)
            except Refused as refusal:
                log.info("host %d cannot share the source: %r", link.host, str(refusal))
            self._link = None
        return set()


def _pack_unchanged(upload: SourceUpload, paths: list[str], archive: BinaryIO) -> None:
    from_ide = upload.from_ide if isinstance(upload, Overlaid) else {}
    extra = {path: from_ide[path] for path in paths if path in from_ide}
    paths = [path for path in paths if path not in extra]
    if not all(os.path.lexists(upload.project.root / path) for path in paths):
        raise FilesChanged
    executable = [path for path in extra if upload.index[path].startswith(b"x")]
    packed = pack_files(upload.project, paths, archive, extra, executable)
    if not packed.index.items() <= upload.index.items():
        raise FilesChanged
