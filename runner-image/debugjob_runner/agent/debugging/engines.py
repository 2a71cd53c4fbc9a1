"""Keeps every rank's and worker's debugpy in line with the editor's settings."""

from __future__ import annotations

import functools
import logging
import time
from collections import Counter
from contextlib import suppress

from debugjob_api.protocol import conditions
from debugjob_api.protocol.messages import BreakpointGroup, Json
from debugjob_api.protocol.peer import Refused
from debugjob_api.protocol.tasks import Tasks
from debugjob_runner.agent.debugging.editor import UNCAUGHT, Editor
from debugjob_runner.agent.debugging.worker_breakpoints import WorkerBreakpoints
from debugjob_runner.agent.ranks.engine import Engine
from debugjob_runner.agent.ranks.process import Process
from debugjob_runner.agent.ranks.ranks import Ranks
from debugjob_runner.agent.ranks.worker import Worker

_INITIALIZE = {"adapterID": "debugpy", "pathFormat": "path", "linesStartAt1": True}
_FIXED_OPTIONS = {"breakOnSystemExit": [], "subProcess": False, "redirectOutput": False}
_FIRST_RANK_SECONDS = 20  # Importing debugpy, on a busy node and without bytecode.
_OTHER_RANKS_SECONDS = 2
_EXIT_SECONDS = 1
_MOST_RESTARTS = 3
_PAUSE_SECONDS, _STAND_IN_SECONDS = 1, 4
_NO_PAUSE = (
    "Rank 0 has not paused yet. It will when it next runs your own code. "
    "`stacks` shows where it is, and `eval --running` reads its variables.\n"
)

_log = logging.getLogger(__name__)


class Engines:
    def __init__(self, ranks: Ranks, editor: Editor) -> None:
        self.updating: set[Process] = set()
        self._ranks, self._editor, self._changes = ranks, editor, ranks.changes
        self._notes = ranks.notes
        self._unattended_since: float | None = None
        self._restarts: Counter[int] = Counter()
        self._tasks = Tasks()
        self.worker_breakpoints = WorkerBreakpoints(ranks, editor)
        ranks.family.on_wants_debugger = self._on_wanted

    def close(self) -> None:
        self._tasks.cancel()

    async def update_all(self) -> None:
        behind = set(self.updating)
        self.worker_breakpoints.update()
        for process in self._ranks.with_workers():
            self.reconsider(process)
        self._changes.notify()

        # A rank stuck in native code catches up later, and must not hold up the answer.
        fresh = self.updating - behind or ({*behind} if not self.ready() else set())
        if fresh := {process for process in fresh if not process.is_frozen}:
            patience = _OTHER_RANKS_SECONDS if self.ready() else _FIRST_RANK_SECONDS
            if await self._changes.until(lambda: fresh - self.updating, patience):
                await self._changes.until(
                    lambda: fresh.isdisjoint(self.updating), _OTHER_RANKS_SECONDS
                )

    async def set_breakpoints_again(self, files: set[str]) -> None:
        """debugpy has judged their lines by the files as they were."""
        for _, engine in self.ready():
            for key, group in engine.breakpoints.items():
                if group["arguments"].get("source", {}).get("path") in files:
                    engine.breakpoints[key] = _stale(group)
        await self.update_all()

    def ready(self) -> list[tuple[Process, Engine]]:
        return [
            (process, process.engine)
            for process in self._ranks.with_workers()
            if process.engine and process.engine.status == "ready"
        ]

    def pause(self, chosen: list[tuple[Process, Engine]]) -> None:
        for process, engine in chosen:
            engine.pause(then=functools.partial(process.tell, "retrace"))
        self._tasks.start(self._follow_pause(chosen))

    def step_blocked(self, process: Process, engine: Engine) -> None:
        """A stand-in has no next line. The blocked thread stops at its own, if it gets there.

        It stays under the pause throughout, as its call may return at any moment.
        """

        async def pause_anew() -> None:
            with suppress(Refused):  # The hook of an earlier release keeps its stand-in.
                await process.ask("step")
            if engine.pause_pending:
                self.pause([(process, engine)])

        engine.stop, engine.pause_pending = None, True
        self._changes.notify()
        self._tasks.start(pause_anew())

    async def _follow_pause(self, chosen: list[tuple[Process, Engine]]) -> None:
        """In a job that hangs, no rank would ever obey it."""

        def is_answered() -> bool:
            return not (chosen and all(e.pause_pending and not p.gone for p, e in chosen))

        if await self._changes.until(is_answered, _PAUSE_SECONDS):
            return
        for process, _ in chosen:
            process.tell("retrace", standIn=True)
        if not await self._changes.until(is_answered, _STAND_IN_SECONDS):
            for process, _ in chosen:
                if process.rank == 0:  # Once for the job.
                    self._editor.on_output(process, {"category": "important", "output": _NO_PAUSE})

    def unattended_since(self) -> float | None:
        if self._editor.since is None and any(e.stop and not p.held for p, e in self.ready()):
            self._unattended_since = self._unattended_since or time.time()
        else:
            self._unattended_since = None
        return self._unattended_since

    def reconsider(self, process: Process) -> None:
        engine = process.engine
        is_needed = engine.status != "failed" if engine else self._editor.selects(process)
        if isinstance(process, Worker) and not engine:
            is_needed &= bool(process.wants_debugger or process.held or self._restarts[process.id])
        if is_needed and process not in self.updating:
            self.updating.add(process)
            self._tasks.start(self._catch_up(process))

    def _on_wanted(self, worker: Worker) -> None:
        worker.wants_debugger = True
        self.reconsider(worker)
        if worker not in self.updating:
            self._settle(worker)

    def _settle(self, worker: Worker) -> None:
        """Lets its threads that wait for debugpy go on, with it or without."""
        worker.wants_debugger = False
        has_failed = worker.engine is not None and worker.engine.status == "failed"
        worker.tell("debuggerSettled", hasFailed=has_failed)

    async def _catch_up(self, process: Process) -> None:
        try:
            engine = process.engine or await self._arm(process)
            while await self._apply_next_difference(process, engine):
                pass
            if not process.at_gate:
                process.tell("retrace")
            if not self._editor.selects(process) and (engine.stop or engine.pause_pending):
                engine.resume()
        except Refused as refusal:
            if process.engine and process.engine.status == "starting":
                _log.warning("debugpy did not start in %s", process.name, exc_info=refusal)
                process.engine.close()
                if not process.gone:
                    self._notes.add_notice(
                        f"debugpy did not start in {process.name}: {refusal}. "
                        "No breakpoint can fire there."
                    )
        finally:
            self.updating.remove(process)
            if isinstance(process, Worker):
                self._settle(process)
            else:
                self.worker_breakpoints.update()
            self._changes.notify()

    async def _arm(self, process: Process) -> Engine:
        engine = Engine(self._changes, lambda event, body: self._on_event(process, event, body))
        process.engine = engine
        self._changes.notify()
        armed = await engine.accept(lambda port: process.ask("arm", port=port))
        await engine.request("initialize", _INITIALIZE)
        while await self._apply_next_difference(process, engine):
            pass
        await engine.request("configurationDone", {})
        await armed
        await engine.refresh_threads()
        engine.status = "ready"
        _log.info("debugpy is ready in %s", process.name)
        return engine

    async def _apply_next_difference(self, process: Process, engine: Engine) -> bool:
        settings = self._editor.settings if self._editor.selects(process) else None
        engine.finds_places = bool(settings and settings.get("places"))
        options = settings["options"] if settings else engine.options or {}
        if options != engine.options:
            await engine.request("attach", {**options, **_FIXED_OPTIONS})
            engine.options = options
            # Whether a breakpoint counts depends on options such as justMyCode.
            engine.breakpoints = {key: _stale(group) for key, group in engine.breakpoints.items()}
            return True
        wanted = settings["breakpoints"] if settings else {}
        for key in {**engine.breakpoints, **wanted}:
            group = wanted.get(key) or _emptied(engine.breakpoints[key])
            if group != engine.breakpoints.get(key):
                response = await engine.send(group["command"], _for_debugpy(group["arguments"]))
                engine.breakpoints[key] = group
                given = (response.get("body") or {}).get("breakpoints", [])
                engine.verdicts[key] = with_refusals(group, given)
                return True
        return False

    def _on_event(self, process: Process, event: str, body: Json) -> None:
        if event == "stopped" and process.engine:
            missed_entry = body.get("reason") == "entry" and not self._editor.stops_on_entry()
            if missed_entry or not self._editor.selects(process):
                process.engine.resume()
        elif event == "output":
            self._editor.on_output(
                process, {**body, "worker": process.worker} if process.worker else body
            )
        elif event == "closed":
            self._tasks.start(self._restart_if_alive(process))

    async def _restart_if_alive(self, process: Process) -> None:
        """The hook keeps a paused thread meanwhile."""
        if await self._changes.until(lambda: process.gone or process.is_finishing, _EXIT_SECONDS):
            return
        self._restarts[process.id] += 1
        if self._restarts[process.id] > _MOST_RESTARTS:
            outcome, process.has_lost_debugpy = "which runs on undebugged", True
            self._changes.notify()
        else:
            outcome, process.engine = "and is started again", None
            self.reconsider(process)
        _log.warning("debugpy has stopped in %s, %s", process.name, outcome)
        self._notes.add_notice(
            f"debugpy has stopped in {process.name}, {outcome}. "
            "Whatever debugpy printed is in the program's output."
        )


def with_refusals(group: BreakpointGroup, verdicts: list[Json]) -> list[Json]:
    """Puts ours among debugpy's, which has not heard of those breakpoints."""
    merged = list(verdicts)
    for index, asked in enumerate(group["arguments"].get("breakpoints", [])):
        if isinstance(asked, dict) and (fault := conditions.fault_in(asked)):
            merged.insert(index, {"verified": False, "message": fault})
    return merged


def _for_debugpy(arguments: Json) -> Json:
    if "breakpoints" in arguments:
        asked = [each for each in arguments["breakpoints"] if isinstance(each, dict)]
        sound = [conditions.normalized(each) for each in asked if not conditions.fault_in(each)]
        return {**arguments, "breakpoints": sound}
    if "filters" not in arguments:
        return arguments
    # Uncaught exceptions are the hook's: debugpy sees them only in programs that it started.
    return {**arguments, "filters": [name for name in arguments["filters"] if name != UNCAUGHT]}


def _emptied(group: BreakpointGroup) -> BreakpointGroup:
    lists = ("breakpoints", "filters", "exceptionOptions")
    arguments: Json = {
        key: [] if key in lists else value for key, value in group["arguments"].items()
    }
    return {"command": group["command"], "arguments": arguments, "ids": []}


def _stale(group: BreakpointGroup) -> BreakpointGroup:
    return {**group, "ids": [*group["ids"], 0]}
