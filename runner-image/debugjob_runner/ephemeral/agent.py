"""The agent and its calls. The ranks are not ours: they are only looked at, paused and let go."""

from __future__ import annotations

import asyncio
import logging
import os
import signal
import socket
import time
from collections.abc import Callable, Coroutine
from pathlib import Path

from debugjob_api.protocol import agent_calls as calls
from debugjob_api.protocol import live_attach
from debugjob_api.protocol.messages import AgentState
from debugjob_api.protocol.peer import Refused, Reply
from debugjob_api.protocol.rank_set import RankSet, format_ranks, name_ranks
from debugjob_api.protocol.stacks import RankSample, blank_sample, main_thread
from debugjob_api.protocol.tasks import Changes, Tasks
from debugjob_runner.agent.calls import common_calls
from debugjob_runner.agent.calls.server import DONE, Context, Handlers, Server
from debugjob_runner.agent.debugging.debugging import Debugging
from debugjob_runner.agent.lease import Leases
from debugjob_runner.agent.log import Log
from debugjob_runner.agent.notes import Notes
from debugjob_runner.agent.ranks.ranks import Ranks
from debugjob_runner.agent.stacks.samples import add_native
from debugjob_runner.ephemeral import container, payload, ptrace_rights
from debugjob_runner.ephemeral.finding_ranks import find_ranks
from debugjob_runner.ephemeral.hook_files import HookFiles, needs_remote_exec
from debugjob_runner.ephemeral.records import Records
from debugjob_runner.ephemeral.watching import Watch
from debugjob_runner.ephemeral.watching_workers import WorkerWatches

_ENTRY_SECONDS = 10
_RANK_MEGABYTES, _FILES_MEGABYTES = 60, 60
_LAST_REPLY_SECONDS = 0.2
_RETURN_SECONDS = 10

_log = logging.getLogger(__name__)


class EphemeralAgent:
    def __init__(self, config: live_attach.EphemeralAgentConfig) -> None:
        self.has_left = False
        self.root, self.folder = "", Path.cwd()  # The ranks' own, once the hook is injected.
        self.changes = Changes()
        self.leases = Leases(self.changes)
        self._ranks = Ranks(config["host"], config["hosts"], Notes(self.changes), output=None)
        self._ranks.number_of = lambda hello: self._numbers.get(hello.pid)
        self.debugging = Debugging(
            1, self._ranks, hold_at_breakpoints=False, hold_seconds=lambda: 0
        )
        self.debugging.gate.open()
        self.tools = payload.SentTools(config["containerId"])
        self._config = config
        self._away_seconds = 300.0
        self._numbers: dict[int, int] = {}  # Ranks, by pid.
        self._watches: dict[int, Watch] = {}
        self._workers: dict[int, WorkerWatches] = {}
        self._files: HookFiles | None = None
        self._records = Records() if config.get("readsRecord") else None
        self._lock = asyncio.Lock()
        self._client_seen = time.monotonic()

    @property
    def awaits_client(self) -> bool:
        """Whether there is anything to come back to: a pause, or the hook after a brief drop."""
        is_brief = time.monotonic() - self._client_seen < _RETURN_SECONDS
        return bool(self._files and (is_brief or self.debugging.editor.settings))

    def state(self) -> AgentState:
        return {
            **self.debugging.state(self.leases.current),
            "folder": str(self.folder),
            "ranksSeen": format_ranks(self._ranks.seen, ","),
            # The protocol has these of every agent, though this one has no command.
            "run": 1,
            "started": True,
            "installing": False,
            "hasOutcome": False,
            "source": None,
            "sourceError": None,
            "sharedUpload": None,
            "heldTasks": 0,
            "hookLost": False,
            "lastDump": None,
            "unchangedSince": None,
            "standstill": None,
            "snapshot": None,
            "hangRecorded": None,
            "holdRecorded": True,
            "ide": None,
            "features": [live_attach.READS_RECORD] if self._records else [],
            "artifactsAwaited": False,
            "unattended": None,
            "result": None,
        }

    async def sample(self, request: calls.SampleRequest) -> list[RankSample]:
        async with self._lock:
            await self._find_ranks()
            if self._records:
                await self._records.enter(list(self._numbers))
            sampling = [asyncio.to_thread(self._sample, pid, request) for pid in self._numbers]
            samples = await asyncio.gather(*sampling)
            if self._records:
                await asyncio.gather(*map(self._records.add_to, samples))
        gone = sorted(self._ranks.seen - set(self._numbers.values()))
        return [*samples, *(blank_sample(rank, 0, self._ranks.host, "exited") for rank in gone)]

    async def inject(self, request: calls.InjectionRequest) -> calls.Injected:
        """Starts the hook in the chosen ranks. debugpy follows when an editor wants them."""
        if not self._config["mayEnter"]:
            raise Refused("this container was added only to read stacks")
        self._away_seconds, wanted = request["awaySeconds"], RankSet(request["ranks"])
        async with self._lock:
            await self._find_ranks()
            chosen = [pid for pid, rank in self._numbers.items() if rank in wanted]
            if not chosen:
                return {"ranks": [], "others": sorted(self._numbers.values()), "script": ""}
            sample = await asyncio.to_thread(self._sample, chosen[0], {})
            await self._inject([pid for pid in chosen if pid not in self._hooked()])
        frames = (main_thread(sample) or {"frames": []})["frames"]
        script = next((frame["file"] for frame in frames if frame["own"]), "")
        ranks = sorted(self._numbers[pid] for pid in chosen)
        return {"ranks": ranks, "others": sorted(self._numbers.values()), "script": script}

    async def leave(self) -> None:
        async with self._lock:
            await self.debugging.configure(None)
            for process in self._ranks.processes.values():
                process.tell("leave")
            await self.changes.until(lambda: not self._ranks.processes, 3)
            if self._files:
                self._files.remove()
            if self._records:
                self._records.leave()
        self.has_left = True
        self.changes.notify()

    async def _find_ranks(self) -> None:
        config = self._config
        self._numbers = await asyncio.to_thread(
            find_ranks, config["containerId"], config["host"], config["hosts"]
        )
        self._ranks.seen.update(self._numbers.values())
        if closed := [pid for pid in self._numbers if not container.may_trace(pid)]:
            why = f"ptrace is not allowed on {name_ranks(self._numbers[pid] for pid in closed)}"
            if container.is_inside():  # Otherwise the plugin knows: it chose our rights.
                why += f": {ptrace_rights.obstacle(closed[0])}"
            raise Refused(why, live_attach.NO_PTRACE)

    def _sample(self, pid: int, request: calls.SampleRequest) -> RankSample:
        watch = self._watches.setdefault(pid, Watch(pid, self._config["host"]))
        sample = watch.sample(self._numbers[pid], request.get("locals", False))
        workers = self._workers.setdefault(pid, WorkerWatches(pid, self._config["host"]))
        workers.add_to(sample, self._numbers, request.get("locals", False))
        if request.get("native"):
            with payload.py_spy() as py_spy:
                add_native(sample, py_spy)
        return sample

    def _hooked(self) -> set[int]:
        return {process.pid for process in self._ranks.processes.values()}

    async def _inject(self, pids: list[int]) -> None:
        if not pids:
            return
        files = await self._prepare(pids)
        for pid in pids:
            _log.info("injecting the hook into rank %s", self._numbers[pid])
            if why := await files.inject(pid):
                raise Refused(f"rank {self._numbers[pid]} cannot be entered: {why}")
        await self.changes.until(lambda: self._hooked() >= set(pids), _ENTRY_SECONDS)
        if late := set(pids) - self._hooked():
            who = name_ranks(self._numbers[pid] for pid in late)
            if failure := files.failure():
                raise Refused(f"the hook did not start in {who}: {failure}")
            why = "native code holds the GIL, perhaps in a deadlock"
            if needs_remote_exec(min(late)):
                why = "the main thread waits in native code, and on this CPU it has to let us in"
            raise Refused(
                f"{who} ran no Python for {_ENTRY_SECONDS} s: {why}", live_attach.STUCK_GIL
            )

    async def _prepare(self, pids: list[int]) -> HookFiles:
        version = container.python_version(pids[0])
        if version and version < (3, 9):
            raise Refused(
                f"it runs Python {version[0]}.{version[1]}, and debugging needs 3.9 or later"
            )
        free = container.free_megabytes(pids[0])
        needed = _FILES_MEGABYTES + _RANK_MEGABYTES * len(pids)
        if free < needed:
            raise Refused(
                f"debugpy needs up to {needed} MB, and the memory limit leaves {free:.0f}"
            )
        if self._files is None:
            self._files = HookFiles(pids[0])
            self.root, self.folder = self._files.root, Path(os.readlink(f"/proc/{pids[0]}/cwd"))
            await self._ranks.listen(Path(self._files.path))
        try:
            await asyncio.to_thread(self._files.fill, version)
        except Refused:
            self._files = None  # The folder is gone, and the next one may be another agent's.
            raise
        return self._files

    async def keep_deadline(self, has_client: Callable[[], bool]) -> None:
        """Whoever stays away loses the pause, and then this agent."""
        editor_seen = time.monotonic()
        while not self.has_left:
            await asyncio.sleep(0.25)
            now, editor = time.monotonic(), self.debugging.editor
            editor_seen = now if editor.since or not editor.settings else editor_seen
            self._client_seen = now if has_client() else self._client_seen
            if self._records and not has_client():
                async with self._lock:
                    self._records.leave()
            if now - self._client_seen > self._away_seconds:
                await self.leave()
            elif now - editor_seen > self._away_seconds:
                _log.info("the editor has stayed away, so its breakpoints and pauses go")
                await self.debugging.configure(None)


Serving = Callable[[EphemeralAgent, Server[EphemeralAgent]], Coroutine[None, None, None]]


def run(config: live_attach.EphemeralAgentConfig, serving: Serving | None = None) -> None:
    """`serving` brings its clients. By default they come to its port."""
    asyncio.run(_serve(config, serving))


async def _serve(config: live_attach.EphemeralAgentConfig, serving: Serving | None) -> None:
    log, tasks = Log(), Tasks()
    log.install()
    _log.info("the ephemeral agent of host %s starts", config["host"])
    agent = EphemeralAgent(config)
    server = Server(agent, handlers, log)
    if serving:
        tasks.start(serving(agent, server))
    else:
        await server.listen(socket.create_server(("127.0.0.1", config["port"])))
    loop = asyncio.get_running_loop()
    loop.add_signal_handler(signal.SIGTERM, lambda: tasks.start(agent.leave()))
    tasks.start(agent.debugging.gate.admit_ranks())
    tasks.start(agent.keep_deadline(server.has_client))
    await agent.changes.until(lambda: agent.has_left)
    if server.has_client():  # Otherwise the job may be waiting for our memory.
        await asyncio.sleep(_LAST_REPLY_SECONDS)


Asked = Context[EphemeralAgent]
handlers: Handlers[EphemeralAgent] = Handlers(common_calls.handlers)


@handlers.of(calls.SAMPLE_RANKS)
async def sample_ranks(asked: Asked, request: calls.SampleRequest) -> Reply[calls.RankSamples]:
    return Reply({"ranks": await asked.agent.sample(request)})


@handlers.of(calls.INJECT_HOOK)
async def inject_hook(asked: Asked, request: calls.InjectionRequest) -> Reply[calls.Injected]:
    return Reply(await asked.agent.inject(request))


@handlers.of(calls.STOP)
async def stop(asked: Asked, _request: calls.ShownProcess) -> Reply[calls.Empty]:
    """The job is not ours to end, so it runs on."""
    await asked.agent.debugging.configure(None)
    return DONE


@handlers.of(calls.LEAVE)
async def leave(asked: Asked, _request: calls.Empty) -> Reply[calls.Empty]:
    await asked.agent.leave()
    return DONE


async def refuse(_asked: Asked, _request: object) -> Reply[calls.Empty]:
    raise Refused("this pod is no session's")


for name in calls.BY_NAME:
    handlers.by_name.setdefault(name, refuse)
