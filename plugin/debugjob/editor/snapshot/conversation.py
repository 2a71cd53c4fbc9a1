"""One editor's look at a snapshot, from `initialize` to `disconnect`."""

import posixpath

from debugjob.editor.mux.editor import Editor, is_neovim
from debugjob.editor.mux.ids import ANY_RANK, Ids
from debugjob.editor.snapshot.threads import Thread, culprit_among
from debugjob.editor.snapshot.variables import Variables, completions
from debugjob.project.folders import Project
from debugjob.ranks.comparison import Comparison
from debugjob.ranks.evaluation import Reach, in_console, is_for_all
from debugjob.snapshots import overview, sources
from debugjob.snapshots.evaluation import evaluate
from debugjob.snapshots.frames import Frame, NoSuchFrame, choose
from debugjob.text.printable import one_line, printable
from debugjob_api.protocol.dap import RESUMING_COMMANDS
from debugjob_api.protocol.messages import Json
from debugjob_api.protocol.peer import Refused
from debugjob_api.protocol.snapshot.format import Snapshot

_CAPABILITIES = {
    "supportsClipboardContext": True,
    "supportsCompletionsRequest": True,
    "supportsConfigurationDoneRequest": True,
    "supportsEvaluateForHovers": True,
    "supportsExceptionInfoRequest": True,
    # Or an editor would attach again, which looks like a new run.
    "supportsRestartRequest": True,
    "supportTerminateDebuggee": True,
}
_MOVES = {*RESUMING_COMMANDS, "goto", "stepBack", "reverseContinue", "restartFrame", "restart"}
_CHANGES = {"setVariable", "setExpression"}
_CANNOT_STOP = "this is a snapshot: nothing runs, so nothing stops here"


class Conversation:
    def __init__(
        self,
        editor: Editor,
        snapshot: Snapshot,
        threads: list[Thread],
        project: Project,
        again: str,
    ) -> None:
        """`again` says how to run the program again."""
        self._editor, self._snapshot, self._project, self._again = editor, snapshot, project, again
        self._threads = dict(enumerate(threads, 1))
        self._culprit = threads.index(culprit_among(threads, snapshot)) + 1
        self._frames, self._files = Ids[Frame](), Ids[tuple[str]]()
        self._last_lines: dict[str, int] = {}
        self._variables = Variables()
        self._attach_request: Json | None = None
        self._just_my_code = True
        self._is_neovim = self._is_terminal = False

    async def run(self, initialize: Json) -> bool:
        """Returns whether the user has closed it. A window that closes or reloads may return."""
        editor = self._editor
        self._is_neovim = is_neovim(initialize)
        self._is_terminal = _arguments(initialize).get("clientID") == "debugjob"
        editor.respond(initialize, _CAPABILITIES)
        while request := await editor.next_request():
            arguments = _arguments(request)
            if request["command"] == "disconnect":
                editor.respond(request)
                return "terminateDebuggee" in arguments and not arguments.get("restart")
            with editor.refusing(request):
                await self._answer(request, arguments)
        return False

    async def _answer(self, request: Json, arguments: Json) -> None:
        editor, command = self._editor, request["command"]
        if command in ("attach", "launch"):
            self._attach_request = request
            self._just_my_code = bool(arguments.get("justMyCode", True))
            editor.emit("initialized")
        elif command == "configurationDone":
            editor.respond(request)
            if self._attach_request:
                editor.respond(self._attach_request)
                self._attach_request = None
                self._announce()
        elif command in _MOVES:
            self._refuse_to_move(request, arguments)
        else:
            try:
                editor.respond(request, await self._dispatch(command, arguments))
            except Refused as refusal:
                raise Refused(printable(str(refusal))) from None

    async def _dispatch(self, command: str, arguments: Json) -> Json:
        if command in _CHANGES or str(arguments.get("expression")).strip() == "%reload":
            raise Refused("this is a snapshot, and is read-only")
        match command:
            case "threads":
                listed = self._threads.items()
                return {"threads": [{"id": n, "name": one_line(t.name)} for n, t in listed]}
            case "stackTrace":
                return self._stack_trace(arguments)
            case "exceptionInfo":
                if exception := self._thread(arguments).exception:
                    return _printable(exception)
                raise Refused("that thread had raised no exception")
            case "scopes":
                return {"scopes": self._variables.scopes(self._frame(arguments))}
            case "variables":
                return {"variables": self._variables.of(arguments["variablesReference"])}
            case "evaluate" if is_for_all(arguments["expression"]):
                text = await in_console(self._on_all_ranks, arguments["expression"])
                return {"result": printable(text), "variablesReference": 0}
            case "evaluate":
                return self._variables.evaluate(self._frame(arguments), arguments["expression"])
            case "completions":
                typed = arguments["text"][: arguments["column"] - 1]
                return {"targets": completions(self._frame(arguments), typed)}
            case "source":
                given = arguments.get("source", {}).get("sourceReference")
                [file] = self._files.inward(given or arguments["sourceReference"])[1]
                text = sources.text_of(self._snapshot, file, self._last_lines[file])
                return {"content": text, "mimeType": "text/x-python"}
            case "setBreakpoints" | "setFunctionBreakpoints":
                verdict = {"verified": False, "message": _CANNOT_STOP}
                return {"breakpoints": [verdict for _ in arguments.get("breakpoints", [])]}
            case "setExceptionBreakpoints" | "pause":
                return {}
            case "terminate":
                self._editor.emit("terminated")
                return {}
            case "debugjobWillStop":
                return {"atEntry": True}
            case "debugjobLateStops":
                return {"held": [], "areStarting": False, "areDue": False}
        raise Refused(f"{command} is not supported in a snapshot")

    def _announce(self) -> None:
        lines = [*overview.heading(self._snapshot), *overview.gaps(self._snapshot)]
        self._editor.show(printable("debugjob: " + "\n  ".join(lines) + "\n"))
        self._show_stop(self._culprit, takes_focus=True)
        for number in sorted(self._threads.keys() - {self._culprit}):
            self._show_stop(number, takes_focus=False)

    def _show_stop(self, number: int, takes_focus: bool) -> None:
        stop, cause = self._threads[number].stop, self._snapshot["cause"]
        # nvim-dap goes only to a stop that is no pause, and continues a second such stop.
        if number == self._culprit and stop["reason"] == "pause":
            stop = {**stop, "reason": "snapshot", "description": cause["kind"]}
        elif self._is_neovim and takes_focus == (stop["reason"] == "pause"):
            stop = {**stop, "reason": "snapshot" if takes_focus else "pause"}
        where = {"threadId": number, "allThreadsStopped": len(self._threads) == 1}
        self._editor.emit(
            "stopped", _printable(stop) | where | {"preserveFocusHint": not takes_focus}
        )

    def _refuse_to_move(self, request: Json, arguments: Json) -> None:
        message = f"this is a snapshot, and the program has ended. {self._again}"
        shown = {
            "id": 1,
            "format": "{message}",
            "variables": {"message": message},
            "showUser": True,
        }
        self._editor.refuse(request, message, {"error": shown})
        if self._is_neovim and arguments.get("threadId") in self._threads:
            self._show_stop(arguments["threadId"], takes_focus=True)  # It takes it for running.

    async def _on_all_ranks(self, expression: str, reach: Reach) -> Comparison:
        return evaluate(self._snapshot, expression, reach)

    def _thread(self, arguments: Json) -> Thread:
        if thread := self._threads.get(arguments["threadId"]):
            return thread
        raise Refused("the snapshot has no such thread")

    def _frame(self, arguments: Json) -> Frame:
        if arguments.get("frameId"):
            return self._frames.inward(arguments["frameId"])[1]
        # An editor names none when the thread that it shows has none, as one that was not saved.
        if not all(thread.stack for thread in self._threads.values()):
            raise Refused("choose a frame first, or ask every rank with: %all EXPR")
        try:
            return choose(self._threads[self._culprit].stack, None)
        except NoSuchFrame:
            raise Refused("choose a frame first") from None

    def _stack_trace(self, arguments: Json) -> Json:
        thread = self._thread(arguments)
        with_libraries = (arguments.get("format") or {}).get("includeAll") or not self._just_my_code
        own = [frame for frame in thread.stack if frame.data["own"] or frame.is_held]
        stack = own if own and not with_libraries else thread.stack
        start = arguments.get("startFrame") or 0
        wanted = stack[start : start + (arguments.get("levels") or len(stack))]
        files = {file: self._source(file) for file in {frame.data["file"] for frame in wanted}}
        frames = [self._outward(frame, files[frame.data["file"]]) for frame in wanted]
        return {"stackFrames": frames, "totalFrames": len(stack)}

    def _outward(self, frame: Frame, source: Json) -> Json:
        data, error = frame.data, frame.chained
        file, line = data["file"], data["line"]
        self._last_lines[file] = max(self._last_lines.get(file, 0), line)
        prefix = f"[Chained Exc: {error['type']}: {error['message']:.80}] " if error else ""
        suffix = f" (then {frame.omitted:,} calls that were not saved)" if frame.omitted else ""
        return {
            "id": self._frames.outward(ANY_RANK, frame),
            "name": one_line(prefix + data["function"] + suffix),
            "line": line,
            "column": 1,
            "source": source,
            **({} if data["own"] else {"presentationHint": "subtle"}),
        }

    def _source(self, file: str) -> Json:
        """The local file only while it is the same: its lines are what the frames point at."""
        local = sources.local_copy(self._snapshot, file, self._project)
        path = str(local or one_line(file if self._is_terminal else _nowhere(file)))
        source = {"name": one_line(posixpath.basename(file)), "path": path}
        if local and not self._is_terminal:  # That would not ask again after an edit.
            return {**source, "sourceReference": 0}
        reference = self._files.outward(ANY_RANK, (file,))
        return {**source, "sourceReference": reference, "origin": "as it was, from the snapshot"}


def _nowhere(file: str) -> str:
    """Some editors open a local file that has the path, whatever the source's reference says."""
    return "/snapshot" + posixpath.normpath("/" + file.replace("\\", "/").lstrip("/"))


def _arguments(request: Json) -> Json:
    return given if isinstance(given := request.get("arguments"), dict) else {}


def _printable(body: Json) -> Json:
    return {
        key: _printable(each) if isinstance(each, dict) else printable(each)
        for key, each in body.items()
    }
