"""One editor's debug session, from `initialize` to `disconnect`.

Requests are answered side by side: `attach` is open until `configurationDone`, and a slow rank
must not delay a question to another.
"""

import asyncio
import functools
import logging
from collections.abc import Awaitable, Callable
from contextlib import nullcontext

from debugjob.editor.mux.breakpoints import Breakpoints, merge_verdicts
from debugjob.editor.mux.capabilities import CAPABILITIES, DEBUGPY_OPTIONS
from debugjob.editor.mux.control import Control
from debugjob.editor.mux.editor import Editor, is_neovim
from debugjob.editor.mux.execution import Execution
from debugjob.editor.mux.groups import CLOSE, OPEN
from debugjob.editor.mux.ids import Ids
from debugjob.editor.mux.late_stops import LateStops
from debugjob.editor.mux.paths import LocalFolders, Paths, PodPaths, Sources
from debugjob.editor.mux.processes import NOT_IN_WORKERS
from debugjob.editor.mux.routing import ROUTED_COMMANDS, RankError, Router
from debugjob.editor.mux.view import View
from debugjob.ranks import evaluation
from debugjob_api.protocol.dap import RESUMING_COMMANDS
from debugjob_api.protocol.messages import DebugSettings, Json
from debugjob_api.protocol.peer import Disconnected, Refused
from debugjob_api.protocol.rank_set import name_process
from debugjob_api.protocol.tasks import Tasks

log = logging.getLogger(__name__)
_RELOAD = "%reload"
_FEW = 4  # With more hosts than this, or as many ranks on each, ranks may come to be grouped.


class Conversation:
    # Made by `attach`, which every request that uses them waits for.
    _breakpoints: Breakpoints
    _sources: Sources
    _router: Router

    def __init__(
        self,
        editor: Editor,
        control: Control,
        folders: LocalFolders,
        thread_ids: Ids[int],
        restart: Callable[[], Awaitable[None]],
        reload: Callable[[], Awaitable[str]],
    ) -> None:
        self.editor = editor
        self.is_configured = False
        self._control, self._folders, self._restart = control, folders, restart
        self._reload = reload
        self._view = View(editor, control, thread_ids)
        self._execution = Execution(control, self._view)
        self._late_stops = LateStops(control)
        self._options: Json = {}
        self._stops_on_entry = False
        self._entry_from_run = 0
        self._is_returning = False
        self._attach_request: Json | None = None
        self._is_ready = asyncio.Event()
        self._is_over = False
        self._tasks = Tasks()

    async def run(self, initialize: Json, warnings: list[str]) -> None:
        self.editor.respond(initialize, CAPABILITIES)
        self._view.hides_later_stops = is_neovim(initialize)
        for warning in warnings:
            self.editor.show(f"debugjob: warning: {warning}\n")
        try:
            while request := await self.editor.next_request():
                log.debug("the editor asks for %.40r", request["command"])
                if request["command"] == "disconnect":
                    await self._disconnect(request)
                    return
                self._tasks.start(self._answer(request))
        finally:
            self._tasks.cancel()
            if self._is_ready.is_set() and self._control.settings:
                self._control.set({**self._control.settings, "attached": False})

    def end(self, message: str, exit_code: int | None) -> None:
        self._is_over = True
        self._tasks.cancel()
        if self._attach_request:
            self.editor.refuse(self._attach_request, message)
        self.editor.show(f"debugjob: {message}\n")
        if exit_code is not None:
            self.editor.emit("exited", {"exitCode": exit_code})
        self.editor.emit("terminated")

    def show_debugger_output(self, body: Json) -> None:
        """Log points, what an evaluated expression prints, and debugpy's own remarks."""
        if body.get("category") != "telemetry":
            is_one_of_many = self._control.job.hosts > 1 or len(self._view.debugged()) > 1
            is_named = is_one_of_many and body["rank"] is not None
            label = f"[{name_process(body['rank'], body.get('worker'))}] " if is_named else ""
            text = str(body.get("output", ""))
            self.editor.show(
                label + text if text.strip() else text, body.get("category", "console")
            )

    async def _answer(self, request: Json) -> None:
        command, arguments = request["command"], request.get("arguments") or {}
        moves_ranks = command in (*RESUMING_COMMANDS, "goto")
        with self._view.deferred() if moves_ranks else nullcontext(), self.editor.refusing(request):
            try:
                if command in ("attach", "launch"):
                    await self._attach(request, arguments)
                elif command == "configurationDone":
                    await self._finish_configuring(request)
                else:
                    self.editor.respond(request, await self._dispatch(command, arguments))
            except RankError as error:
                self.editor.refuse(request, str(error), error.body)
            except Disconnected as error:
                self.editor.refuse(request, f"the tunnel to the pod is down ({error}); try again")
            except TimeoutError:
                self.editor.refuse(request, "that rank does not answer; it may be in native code")

    async def _dispatch(self, command: str, arguments: Json) -> Json:
        if command == "threads":
            return {"threads": self._view.threads()}
        if command == "debugjobLateStops":
            return self._late_stops.report(self._view.unannounced())
        if self._is_over:
            raise Refused("the program has ended")
        await self._is_ready.wait()
        if command in RESUMING_COMMANDS:
            return await self._execution.resume(command, arguments)
        if command == "evaluate" and evaluation.is_for_all(arguments["expression"]):
            ask = functools.partial(evaluation.evaluate, self._control.links)
            text = await evaluation.in_console(ask, arguments["expression"])
            return {"result": text, "variablesReference": 0}
        if command == "evaluate" and arguments["expression"].strip() == _RELOAD:
            if arguments.get("context", "repl") != "repl":  # A watch is evaluated at every stop.
                raise Refused(f"{_RELOAD} works only in the debug console")
            done = await self._reload()
            self.editor.emit("invalidated", {"areas": ["stacks"]})  # Lines may have moved.
            return {"result": done, "variablesReference": 0}
        if command == "evaluate":
            word, _, ranks = arguments["expression"].strip().partition(" ")
            if word in (OPEN, CLOSE):
                frame = arguments.get("frameId")
                selected = self._view.frame_ids.inward(frame)[0] if frame else None
                done = self._view.open_or_close(ranks.strip() if word == OPEN else None, selected)
                return {"result": done, "variablesReference": 0}
        if command in ROUTED_COMMANDS:
            return await self._router.route(command, arguments)
        match command:
            case "setBreakpoints":
                path = self._sources.path_in_pod(arguments["source"])
                return await self._confirm(
                    self._breakpoints.set_in_file(path, arguments), arguments
                )
            case "setFunctionBreakpoints":
                return await self._confirm(self._breakpoints.set_on_functions(arguments), arguments)
            case "setExceptionBreakpoints":
                await self._confirm(self._breakpoints.set_on_exceptions(arguments), arguments)
                return {}
            case "pause":
                return await self._execution.pause(arguments)
            case "restart":
                await self._restart()
                return {}
            case "debugjobWillStop":
                at_gate = any(process["atGate"] for _, process in self._control.processes())
                is_fresh = self._entry_from_run <= self._control.job.run and not self._is_returning
                return {"atEntry": self._stops_on_entry and (at_gate or is_fresh)}
            case "terminate":
                await self._execution.stop()
                return {}
            case "source":
                return await self._router.source(arguments)
            case "gotoTargets":
                return await self._router.goto_targets(arguments)
            case "goto":
                return await self._router.goto(arguments)
        raise Refused(f"{command} is not supported")

    async def _attach(self, request: Json, arguments: Json) -> None:
        if self._attach_request or self._is_ready.is_set():
            raise Refused("this editor has already attached")
        control, self._attach_request = self._control, request
        is_in_pod = arguments.get("debugjobInPod")
        control.claim()
        if arguments.get("debugjobRunAgain"):  # The IDE has asked its user.
            ended = control.job.run
            await self._restart()
            await control.changes.until(lambda: control.job.run > ended)

        def is_too_late() -> bool:
            return bool(is_in_pod) and control.job.is_finished

        await control.changes.until(
            lambda: is_too_late() or (control.has_lease and any(control.processes()))
        )
        if is_too_late():
            raise Refused("the program has just ended; F5 offers to run it again")
        folder = next(link.state["folder"] for link, _ in control.processes() if link.state)
        paths = Paths(self._folders, arguments.get("pathMappings"), folder)
        self._sources = Sources(PodPaths() if is_in_pod else paths)
        self._router = Router(control, self._view, self._sources)
        self._breakpoints = Breakpoints(control.settings["breakpoints"] if control.settings else {})
        self._options = {key: arguments[key] for key in DEBUGPY_OPTIONS if key in arguments}
        self._stops_on_entry = bool(arguments.get("stopOnEntry", True))
        job, earlier = control.job, control.settings
        was_awaited = earlier is not None and earlier["entryFromRun"] <= job.run
        has_begun = job.has_passed_gate and not was_awaited
        self._entry_from_run = job.run + has_begun
        self._is_returning = job.has_passed_gate
        self._is_ready.set()
        await control.apply(self._settings())
        self.editor.emit("initialized")

    async def _finish_configuring(self, request: Json) -> None:
        await self._is_ready.wait()
        self.is_configured = True
        await self._control.apply(self._settings())
        self.editor.respond(request)
        if self._attach_request:
            self.editor.respond(self._attach_request)
            self._attach_request = None
            for path, line, number in self._breakpoints.inherited():
                source = self._sources.outward(None, {"path": path})
                known = {"id": number, "verified": True, "source": source, "line": line}
                self.editor.emit("breakpoint", {"reason": "new", "breakpoint": known})
            self._tasks.start(self._view.keep_in_line())

    async def _confirm(self, key: str, arguments: Json) -> Json:
        group = self._breakpoints.groups[key]
        by_host = await self._control.apply(self._settings())
        verdicts = merge_verdicts(group, [verdicts.get(key, []) for verdicts in by_host])
        if verdicts and not self._control.debugs_workers:
            verdicts = [{"message": NOT_IN_WORKERS, **verdict} for verdict in verdicts]
            self._view.tell_once(f"warning: {NOT_IN_WORKERS}")
        source = {"source": arguments["source"]} if "source" in arguments else {}
        return {"breakpoints": [{**verdict, **source} for verdict in verdicts]}

    def _settings(self) -> DebugSettings:
        return {
            "ranks": self._control.ranks,
            "alsoHeldRanks": self._control.chosen_ranks is None,
            "options": self._options,
            "breakpoints": self._breakpoints.groups,
            "attached": self.is_configured,
            "stopOnEntry": self._stops_on_entry,
            "entryFromRun": self._entry_from_run,
            "workers": True,
            "places": self._control.job.hosts > _FEW or len([*self._control.processes()]) > _FEW**2,
        }

    async def _disconnect(self, request: Json) -> None:
        """VS Code leaves `terminateDebuggee` out when its window closes: that is a drop."""
        arguments = given if isinstance(given := request.get("arguments"), dict) else {}
        wish = None if arguments.get("restart") else arguments.get("terminateDebuggee")
        try:
            if wish is True and self._control.has_lease and not self._is_over:
                await self._execution.stop()
            elif wish is False and self._is_ready.is_set() and not self._is_over:
                await self._control.apply(None)
        except (Disconnected, Refused) as error:
            self.editor.refuse(request, f"the program could not be stopped: {error}")
        else:
            self.editor.respond(request)
