"""A connection to one pod's agent that reopens by itself."""

import asyncio
import logging
import random
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Protocol, TypedDict, cast

from debugjob_api.cluster.client import Cluster
from debugjob_api.cluster.errors import ClusterError
from debugjob_api.cluster.tunnel import Tunnel
from debugjob_api.protocol.agent_calls import PING
from debugjob_api.protocol.messages import PROTOCOL_VERSION, AgentState, Json
from debugjob_api.protocol.peer import (
    MAX_FRAME_BYTES,
    Disconnected,
    Peer,
    Question,
    Refused,
    Reply,
    ResultT,
    Transport,
)
from debugjob_api.protocol.tasks import Changes

_FIRST_RETRY_SECONDS = 0.12  # An agent takes connections for longer than this before it is ready.
_RETRY_SECONDS_A_HOST = 0.03  # Or many pods flood the API server.
_SLOWEST_RETRY_SECONDS = 2.0

_log = logging.getLogger(__name__)


class LinkedJob(Protocol):
    """A session, or a workload with ephemeral agents."""

    @property
    def namespace(self) -> str: ...
    @property
    def agent_port(self) -> int: ...
    @property
    def hosts(self) -> int: ...


class LinkedPod(TypedDict):
    host: int
    name: str
    uid: str


class Turns:
    """Paces the tunnels of a large job: each opening takes some 10 ms of TLS, at three places."""

    def __init__(self, at_once: int) -> None:
        self._free = asyncio.Semaphore(at_once)
        self._seconds = at_once / 8  # An opening that hangs keeps no other waiting for longer.

    @asynccontextmanager
    async def taken(self) -> AsyncIterator[None]:
        await self._free.acquire()
        turn = asyncio.ensure_future(asyncio.sleep(self._seconds))
        turn.add_done_callback(lambda _: self._free.release())
        try:
            yield
        finally:
            turn.cancel()


class AgentLink:
    most_frame_bytes = MAX_FRAME_BYTES

    def __init__(self, cluster: Cluster, job: LinkedJob, pod: LinkedPod, changes: Changes) -> None:
        self.host = pod["host"]
        self.pod = pod["name"]
        self.uid = pod["uid"]
        self.state: AgentState | None = None  # The last one heard, even after a drop.
        self.connection: Peer | None = None
        self.problem: str | None = None
        self.on_push: Callable[[str, Json], None] = lambda _topic, _body: None
        self.is_written_off = False  # Its node is known to be lost, so nobody waits for it.
        self.turns: Turns | None = None  # Shared with the job's other links.
        self._cluster = cluster
        self._namespace = job.namespace
        self._port = job.agent_port
        self.changes = Changes(changes)
        self._first_retry = max(_FIRST_RETRY_SECONDS, _RETRY_SECONDS_A_HOST * job.hosts)
        self._trying_since = time.monotonic()
        self._is_queued = False
        self._ping: tuple[asyncio.Task[None], float] | None = None

    @property
    def silent_seconds(self) -> float:
        """Without the wait for its first turn."""
        return 0 if self.connection or self._is_queued else time.monotonic() - self._trying_since

    def lag_seconds(self) -> float:
        """For how long it has left a ping unanswered. An agent that is busy still answers one."""

        async def ping() -> None:
            with suppress(Disconnected, Refused):
                await self.ask(PING({}))

        if not self.connection:
            return self.silent_seconds
        if not self._ping or self._ping[0].done():
            self._ping = asyncio.create_task(ping()), time.monotonic()
        return time.monotonic() - self._ping[1]

    async def keep_open(self) -> None:
        while True:
            try:
                problem = await self._converse()
            except ClusterError as error:
                problem = str(error)
            if problem != self.problem:
                _log.info("host %s: no tunnel: %r", self.host, problem)
            self.problem = problem
            self.changes.notify()
            # Quick while the container may be starting, and slow while its image is pulled.
            waited = time.monotonic() - self._trying_since
            pause = min(max(waited / 20, self._first_retry), _SLOWEST_RETRY_SECONDS)
            await asyncio.sleep(pause * random.uniform(0.5, 1.5))  # Tunnels drop together.

    async def ask(self, question: Question[ResultT]) -> Reply[ResultT]:
        if self.connection is None:
            raise Disconnected(self.problem or "it has not answered yet")
        return await self.connection.ask(question)

    async def ask_until_answered(self, question: Question[ResultT]) -> Reply[ResultT]:
        """For a call that is safe to repeat: after a drop, it is put again."""
        while True:
            connection = self.connection
            try:
                return await self.ask(question)
            except Disconnected:
                await self.reopened(connection)

    async def reopened(self, dropped: Peer | None) -> None:
        await self.changes.until(lambda: self.connection not in (None, dropped))

    def keep_state(self, state: Json) -> None:
        self.state = cast(AgentState, state)

    async def open_transport(self) -> Transport:
        return await Tunnel.open(self._cluster, self._namespace, self.pod, self._port)

    async def _open_in_turn(self) -> Transport:
        if not self.turns:
            return await self.open_transport()
        self._is_queued = self.problem is None
        async with self.turns.taken():
            if self._is_queued:
                self._is_queued, self._trying_since = False, time.monotonic()
            return await self.open_transport()

    async def _converse(self) -> str:
        def on_push(topic: str, body: Json) -> None:
            if topic != "state":
                self.on_push(topic, body)
            elif body["protocol"] != PROTOCOL_VERSION:
                peer.end(f"the agent speaks protocol {body['protocol']}: upgrade kubectl-debugjob")
            elif body["pod"] != self.uid:  # A StatefulSet gives a replacement the same name.
                peer.end("the pod has been replaced")
            else:
                self.keep_state(body)
                if not self.connection:
                    _log.info("host %s: the tunnel to pod %s is open", self.host, self.pod)
                self.connection, self.problem = peer, None
                self.changes.notify()

        transport = await self._open_in_turn()
        peer = Peer(transport, None, on_push, self.most_frame_bytes, bool(self.turns))
        try:
            return await peer.run()
        finally:
            if self.connection:
                self.connection, self._trying_since = None, time.monotonic()
