"""A reload on this host. `prepare` changes no file and no function, and `commit` does it all."""

from __future__ import annotations

import asyncio
import itertools
import logging
from collections.abc import Callable
from typing import Literal

from debugjob_api.protocol import reloads
from debugjob_api.protocol.agent_calls import ReloadRequest
from debugjob_api.protocol.messages import Json
from debugjob_api.protocol.peer import Refused, outlast_caller
from debugjob_api.protocol.reloads import Effect, Reloaded, ReloadedProcess
from debugjob_api.protocol.tasks import Tasks
from debugjob_runner.agent.debugging.debugging import Debugging
from debugjob_runner.agent.files.unsaved import note_copied
from debugjob_runner.agent.ranks.process import Process
from debugjob_runner.agent.ranks.worker import Worker
from debugjob_runner.agent.reloading.history import Edits, History
from debugjob_runner.agent.source import Staged
from debugjob_runner.agent.state import Host, RunState, Step

_RETURN_SECONDS = 30  # For a client whose tunnel has dropped.
_numbers = itertools.count(1)

_log = logging.getLogger(__name__)


class _Reload:
    staged: Staged
    edits: Edits

    def __init__(self, name: str) -> None:
        self.name, self.number = name, next(_numbers)
        self.is_prepared = False
        self.has_client = True
        self.commit: asyncio.Task[Reloaded] | None = None


class Reloads:
    def __init__(
        self, host: Host, state: RunState, debugging: Debugging, on_new_source: Callable[[], None]
    ) -> None:
        self._host, self._state, self._debugging = host, state, debugging
        self._ranks = debugging.ranks
        self._on_new_source = on_new_source
        self._history = History(host.source, host.work / "before-reload")
        self._current: _Reload | None = None
        self._turn = asyncio.Lock()
        self._tasks = Tasks()

    async def keep_ides_files(self) -> None:
        if self._host.config["ide"] and self._host.index == 0:
            await self._host.changes.until(lambda: self._debugging.gate.is_open)
            async with self._turn:
                await asyncio.to_thread(self._history.keep_everything)

    async def close(self) -> None:
        if self._current and self._current.commit:  # Or its files would meet the next run's.
            await asyncio.wait([self._current.commit])
        await self._tasks.stop()
        self._history.clear()

    async def prepare(self, request: ReloadRequest) -> None:
        """Raises Refused if this host cannot take it."""
        other = self._current
        if other and (not other.commit.done() if other.commit else other.has_client):
            raise Refused("another reload is under way", code="busy")
        if other:
            self.abort(other.name)
        self._current = reload = _Reload(request["upload"])
        try:
            # A client that leaves must not leave a thread at work on the next reload's files.
            await outlast_caller(self._tasks.start(self._prepare(reload, request)))
        except BaseException:
            self.abort(reload.name)
            raise

    async def commit(self, name: str) -> Reloaded:
        """It goes on if its client leaves, and can be asked for again."""
        reload = self._current
        if not (reload and reload.name == name and reload.is_prepared):
            raise Refused("it was no longer prepared there")
        reload.commit = reload.commit or self._tasks.start(self._commit(reload))
        return await outlast_caller(reload.commit)

    def abort(self, name: str) -> None:
        if (reload := self._current) and reload.name == name and not reload.commit:
            self._current = None
            for process in self._processes():
                process.tell("reload", id=0, step="abort", number=reload.number)

    def on_client_lost(self, name: str) -> None:
        async def give_up(reload: _Reload) -> None:
            await asyncio.sleep(_RETURN_SECONDS)
            if self._current is reload and not reload.commit:
                self.abort(name)
                if self._ranks.hosts > 1:
                    self._ranks.notes.add_notice(
                        f"A reload was cut off, and host {self._host.index} has not taken it. "
                        "Other hosts may have. `reload` again gives them all the same code."
                    )

        if self._current and self._current.name == name:
            self._current.has_client = False
            self._tasks.start(give_up(self._current))

    async def _prepare(self, reload: _Reload, request: ReloadRequest) -> None:
        async with self._turn:
            self._require_program(request["run"])
            reload.staged = await self._host.source.stage(request)
            try:
                reload.edits = await asyncio.to_thread(self._history.edits_in, reload.staged)
            except OSError as error:
                raise Refused(f"the edits could not be stored in the pod: {error}") from error
            await self._ranks.lobby.admit()
            processes = [each for each in self._processes() if _is_needed(each)]
            if reload.edits.all:
                await self._ask_all(processes, reload, "answer", reloads.ANSWER_SECONDS)
                await self._ask_all(processes, reload, "prepare", reloads.PREPARE_SECONDS)
            reload.is_prepared = True

    def _require_program(self, run: int) -> None:
        state = self._state
        if run != state.number or state.is_ending:
            raise Refused(f"run {run} has ended there", code="notRunning")
        if state.step is not Step.RUNNING:
            raise Refused("the program has not started there", code="notRunning")

    async def _ask_all(
        self, processes: list[Process], reload: _Reload, step: str, seconds: float
    ) -> None:
        if self._current is not reload:
            raise Refused("it was called off")
        replies = await asyncio.gather(*(self._ask(p, reload, step, seconds) for p in processes))
        pairs = list(zip(processes, replies))
        if problem := next((reply["problem"] for _, reply in pairs if "problem" in reply), None):
            raise Refused(str(problem), code="source")
        if fault := next((f"{p.name}: {r['fault']}" for p, r in pairs if "fault" in r), None):
            raise Refused(fault)
        if late := [process.name for process, reply in pairs if "isLate" in reply]:
            why = "native code holds the GIL, or the process is stopped"
            why = why if step == "answer" else "a new import may be waiting for something"
            who = ", ".join(late[:3]) + (f" and {len(late) - 3} more" if len(late) > 3 else "")
            raise Refused(f"no answer from {who} in {seconds:g} s: {why}", code="late")

    async def _ask(self, process: Process, reload: _Reload, step: str, seconds: float) -> Json:
        checks_all = not isinstance(process, Worker)
        asking = process.ask("reload", **self._message(reload, step), checksAll=checks_all)
        try:
            return dict(await asyncio.wait_for(asking, seconds))
        except asyncio.TimeoutError:
            return {"isLate": True}
        except Refused as refusal:
            return {} if process.gone or process.is_finishing else {"fault": str(refusal)}

    def _message(self, reload: _Reload, step: str) -> Json:
        root = str(self._host.source.root)
        return {"step": step, "number": reload.number, "edits": reload.edits.all, "root": root}

    async def _commit(self, reload: _Reload) -> Reloaded:
        async with self._turn:
            self._require_program(self._state.number)
            await self._host.source.take(reload.staged)
        root = self._host.source.root.resolve()
        note_copied([str(root / path) for path in reload.staged.changed])  # They are no output.
        self._history.note(reload.edits, reload.staged)
        self._ranks.family.last_reload = self._message(reload, "commit")
        states = {process: _state_of(process) for process in self._processes()}
        replies: dict[Process, Json] = {}
        # A child that was forked meanwhile has what its parent had then, and so may its own.
        for _ in range(3 if reload.edits.all else 0):
            await self._ranks.lobby.admit()
            left = [each for each in self._processes() if each not in replies]
            asking = (self._commit_in(each, reload) for each in left)
            replies.update(zip(left, await asyncio.gather(*asking)))
        self._on_new_source()
        files = {edit["file"] for edit in reload.edits.all}
        await self._debugging.engines.set_breakpoints_again(files)
        _log.info("reloaded %d files in %d processes", len(files), len(replies))

        effects: dict[tuple[object, ...], tuple[int, Effect]] = {}
        processes: list[ReloadedProcess] = []
        for process in filter(_is_needed, {**states, **replies}):
            reply = replies.get(process, {})
            if process.gone and "effects" not in reply:
                continue
            late = "it has not answered, and takes the new code as soon as it runs Python"
            processes.append(
                {
                    "rank": process.rank,
                    "worker": process.worker,
                    "state": states.get(process, "running"),
                    "effects": [
                        effects.setdefault(tuple(each.values()), (len(effects), each))[0]
                        for each in reply.get("effects", [])
                    ],
                    "problem": late if "isLate" in reply else reply.get("fault", ""),
                }
            )
        loaded = {path for reply in replies.values() for path in reply.get("loaded", [])}
        return {
            "pythonFiles": reload.edits.python_files,
            "otherFiles": reload.edits.other_files,
            "removedFiles": sorted(reload.staged.gone),
            "unloadedFiles": [each for each in reload.edits.python_files if each not in loaded],
            "effects": [each for _, each in effects.values()],
            "processes": processes,
        }

    async def _commit_in(self, process: Process, reload: _Reload) -> Json:
        if _is_needed(process):
            return await self._ask(process, reload, "commit", reloads.COMMIT_SECONDS)
        process.tell("reload", id=0, **self._message(reload, "commit"))
        return {}

    def _processes(self) -> list[Process]:
        """A copy only keeps the frames of an error."""
        everyone = self._ranks.with_workers()
        return [each for each in everyone if not (isinstance(each, Worker) and each.is_copy)]


def _is_needed(process: Process) -> bool:
    """A tool's helper is told too, and not waited for."""
    is_helper = isinstance(process, Worker) and not process.worker
    return not (is_helper or process.is_frozen or process.is_finishing)


def _state_of(process: Process) -> Literal["at-gate", "running", "paused", "crashed"]:
    if process.held and process.held[1]["kind"] == "Exception":
        return "crashed"
    if process.held or (process.engine and process.engine.stop):
        return "paused"
    return "at-gate" if process.at_gate else "running"
