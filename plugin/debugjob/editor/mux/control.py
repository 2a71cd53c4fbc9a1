"""Keeps the debugger's lease on every agent, and each one's settings up to date.

Nothing is queued. An agent that was out of reach gets the latest settings when it is back.
"""

import asyncio
import getpass
import logging
import secrets
import socket
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from debugjob.errors import DebugJobError
from debugjob_api.cluster.agent_link import AgentLink
from debugjob_api.cluster.agent_links import AgentLinks
from debugjob_api.protocol.agent_calls import (
    ACQUIRE_LEASE,
    CONFIGURE,
    EXPECT_EDITOR,
    READ_DEBUG_SETTINGS,
    LeaseRequest,
)
from debugjob_api.protocol.messages import DebugSettings, Json, ProcessState, WorkerState
from debugjob_api.protocol.peer import (
    SILENCE_SECONDS,
    Disconnected,
    Peer,
    Question,
    Refused,
    ResultT,
)

log = logging.getLogger(__name__)

DEFAULT_RANKS = "0-63"
_HOLDER_EXIT_SECONDS = 1.5  # For the connection of a plugin that was just killed to close.
_FIRST_DEBUGGER_SECONDS = 25
_SLOW_HOST_SECONDS = 2.5
_RECONNECT_SECONDS = SILENCE_SECONDS + 5


@dataclass(frozen=True)
class JobState:
    """What no single agent can tell of the job."""

    name: str
    take_over_command: str  # Advice for whoever is refused the lease.
    hosts: int = 1
    run: int = 1
    first_live_host: int = 0  # Its agent decides who gets the lease.
    ranks: str | None = None  # To debug, as chosen when the job was created.
    has_ranks_on_every_host: bool = False  # Or will have.
    waits_for_debugger: bool = False
    has_passed_gate: bool = False
    is_finished: bool = False


@dataclass
class _Host:
    leased_on: Peer | None = None
    version: int = 0  # Of the settings that it has confirmed.
    verdicts: dict[str, list[Json]] = field(default_factory=dict)


class Control:
    def __init__(
        self, links: AgentLinks, job: JobState, ranks: str | None, take_over: bool
    ) -> None:
        self.links = links
        self.changes = links.changes
        self.job = job
        self.chosen_ranks = ranks or job.ranks
        self.settings: DebugSettings | None = None
        self._ranks_were_given = ranks is not None
        self._identity: LeaseRequest = {"holder": _holder(), "token": secrets.token_hex(16)}
        self._take_over = take_over
        self._is_claimed = False
        self._number: int | None = None
        self._version = 0
        self._hosts: dict[int, _Host] = {}

    @property
    def has_lease(self) -> bool:
        return self._number is not None

    @property
    def ranks(self) -> str:
        if self.settings and not self._ranks_were_given:
            return self.settings["ranks"]
        return self.chosen_ranks or DEFAULT_RANKS

    def claim(self) -> None:
        self._is_claimed = True
        self.changes.notify()

    def processes(self) -> Iterator[tuple[AgentLink, ProcessState]]:
        for link in self.links:
            for process in link.state["processes"] if link.state else []:
                yield link, process

    def workers(self) -> Iterator[tuple[AgentLink, WorkerState]]:
        """Those that are held, or have loaded debugpy."""
        for link in self.links:
            for worker in link.state.get("workers", []) if link.state else []:
                yield link, worker

    @property
    def debugs_workers(self) -> bool:
        return all("workers" in link.state for link in self.links if link.state)

    def set(self, settings: DebugSettings | None) -> None:
        self.settings = settings
        self._version += 1
        self.changes.notify()

    async def apply(self, settings: DebugSettings | None) -> list[dict[str, list[Json]]]:
        """Returns the verdicts on breakpoints, from each host that has answered in time."""
        behind = {h for h, host in self._hosts.items() if host.version < self._version}
        self.set(settings)
        version = self._version

        def have_answered(skipped: set[int]) -> bool:
            return all(
                self._hosts[link.host].version >= version
                for link in self.links
                if link.connection and link.host not in skipped
            )

        def has_a_debugger() -> bool:
            return any(process["debugger"] == "ready" for _, process in self.processes())

        await self.changes.until(
            lambda: have_answered(set()) or has_a_debugger(), _FIRST_DEBUGGER_SECONDS
        )
        # A host that is still behind on the last change must not slow every later one.
        stragglers = behind if len(behind) < len(self._hosts) else set()
        await self.changes.until(lambda: have_answered(stragglers), _SLOW_HOST_SECONDS)
        return [host.verdicts for host in self._hosts.values() if host.version >= version]

    async def ask(self, link: AgentLink, question: Question[ResultT]) -> ResultT:
        """A call that needs the lease. It waits for a tunnel that is being reopened."""
        host = self._hosts[link.host]
        await link.changes.until(
            lambda: (
                (link.connection and host.leased_on is link.connection) or link not in self.links
            ),
            _RECONNECT_SECONDS,
        )
        return (await link.ask(question)).result

    async def serve(self, link: AgentLink) -> None:
        host = self._hosts[link.host] = _Host()
        while True:
            await link.changes.until(lambda: self._needs_attention(link, host))
            connection = link.connection
            try:
                if host.leased_on is not connection or self._is_displaced(link):
                    await self._take_lease(link)
                    if self._version:
                        host.version = -1  # The agent took the drop for the editor's leaving.
                    elif self.job.waits_for_debugger:
                        await self._announce_editor(link)
                    host.leased_on = connection
                elif host.version != (version := self._version):
                    reply = await link.ask(CONFIGURE({"settings": self.settings}))
                    host.version, host.verdicts = version, reply.result["verdicts"]
                link.changes.notify()
            except Disconnected:
                log.debug("host %d gets its settings once it is back", link.host)
                await link.reopened(connection)
            except Refused as refusal:
                raise self._explain(refusal) from refusal

    def _needs_attention(self, link: AgentLink, host: _Host) -> bool:
        if not (self._is_claimed and link.connection):
            return False
        if not self.has_lease:
            return link.host == self.job.first_live_host
        is_current = host.leased_on is link.connection and host.version == self._version
        return not is_current or self._is_displaced(link)

    def _is_displaced(self, link: AgentLink) -> bool:
        lease = link.state and link.state["lease"]
        return bool(lease and self._number is not None and lease["number"] > self._number)

    async def _take_lease(self, link: AgentLink) -> None:
        if self._number is not None:
            await link.ask(ACQUIRE_LEASE({**self._identity, "number": self._number}))
            return
        give_up_at = time.monotonic() + _HOLDER_EXIT_SECONDS
        while True:
            try:
                request = ACQUIRE_LEASE({**self._identity, "takeOver": self._take_over})
                number = (await link.ask(request)).result["number"]
                break
            except Refused as refusal:
                if refusal.code != "held" or time.monotonic() > give_up_at:
                    raise
                await asyncio.sleep(0.1)
        self.settings = (await link.ask(READ_DEBUG_SETTINGS({}))).result["settings"]
        self._number = number
        self.changes.notify()
        log.info("took lease %d from host %d", number, link.host)

    async def _announce_editor(self, link: AgentLink) -> None:
        with suppress(Refused):  # It only saves time, and an older agent does not know it.
            await link.ask(EXPECT_EDITOR({"ranks": self.ranks}))

    def _explain(self, refusal: Refused) -> DebugJobError:
        name, take_over = self.job.name, self.job.take_over_command
        if refusal.code == "held":
            problem = f"{refusal} is attached to {name}, and there is one debugger at a time"
            return DebugJobError(problem, f"To take over, with any pause kept: {take_over}")
        if refusal.code == "superseded":
            return DebugJobError(
                f"{refusal} has taken over {name}", f"To take it back: {take_over}"
            )
        return DebugJobError(f"an agent of {name} refused: {refusal}", f"Try again: {take_over}")


def _holder() -> str:
    try:
        user = getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        user = "unknown"
    return f"{user}@{socket.gethostname()}"
