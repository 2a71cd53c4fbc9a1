"""pdb's commands, and those for ranks. Each returns what to print."""

import re
import shlex
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import PurePath

from debugjob.editor.console.breakpoints import Breakpoints
from debugjob.editor.console.client import LATE, Client, Failed, is_worker
from debugjob.editor.console.position import Position, is_own, place, usual_depth, why_left_out
from debugjob.editor.mux.groups import OPEN
from debugjob.text.printable import printable
from debugjob_api.protocol.peer import Refused
from debugjob_api.protocol.rank_set import name_process

HELP = """\
b [FILE:]LINE [if CONDITION] set a breakpoint; b FUNCTION does too, and b alone lists them
b LINE hit COUNT             stop only at that hit: 500, >=500 or %500
b LINE log MESSAGE           print it, with each {EXPR} filled in, and go on
cl [N...]                    clear those breakpoints, or all
c, n, s, r                   continue, next, step, return: on every rank
bt, up [N], down [N]         show the stack, and move in it; add `own` to skip libraries
l [FIRST[, LAST]]            list the source
p EXPR                       evaluate here; any other line runs as Python, as does !LINE
ranks, rank N[/WORKER]       list the ranks and the stopped workers, look at another
all [--running] EXPR         evaluate on all that are stopped, or on all, and compare
reload                       upload your changes, and replace the functions in the running program
rerun                        upload your changes and start again
detach                       let the program run on without the debugger
q                            end the program
Ctrl-C pauses the program. Ctrl-D leaves, and keeps the pause."""
_SNAPSHOT_HELP = """\
bt, up [N], down [N]         show the stack, and move in it; add `own` to skip libraries
l [FIRST[, LAST]]            list the source, as it was
p EXPR                       look up names, attributes and indexes, as in: p batch['ids'][0]
ranks, rank N[/WORKER]       list the ranks and the workers, look at another
all EXPR                     look it up on all ranks, and compare
q, Ctrl-D                    leave
This is a snapshot: nothing runs, and nothing can be changed."""

_MOVES = {"c": "continue", "n": "next", "s": "stepIn", "r": "stepOut"}
_ALIASES = {"continue": "c", "cont": "c", "next": "n", "step": "s", "return": "r", "break": "b"}
_ALIASES |= {"clear": "cl", "where": "bt", "w": "bt", "u": "up", "d": "down", "list": "l"}
_ALIASES |= {"pp": "p", "quit": "q", "exit": "q", "h": "help", "restart": "rerun"}
_CONTEXT_LINES = 5
_OWN = "own"
# `q @ k.T` and `b = 2` are Python, not commands.
_BARE = ("q", "detach", "reload", "rerun", "ranks")
_OPERATOR = re.compile(r"[-+*/@%&|^<>]*=|[+*/@%&|^<>-]+\s")


class Commands:
    def __init__(self, client: Client, is_snapshot: bool = False) -> None:
        self.is_snapshot = is_snapshot
        self.breakpoints = Breakpoints(client)
        self.position = Position(client, self.breakpoints)
        self.has_left = False
        self.is_stepping = False
        self._client = client
        self._handlers: dict[str, Callable[[str], Awaitable[str]]] = {
            "b": self._break,
            "cl": self.breakpoints.clear,
            "bt": self._backtrace,
            "up": lambda count: self._climb(count, 1),
            "down": lambda count: self._climb(count, -1),
            "l": self._list,
            "p": lambda expression: self._evaluate(expression, "watch"),
            "all": self._on_all_ranks,
            "ranks": self._ranks,
            "rank": self._rank,
            "reload": self._reload,
            "rerun": self._rerun,
            "detach": lambda _: self.leave(ends_program=False),
            "q": lambda _: self.leave(ends_program=True),
        }

    @property
    def names(self) -> list[str]:
        return sorted([*self._handlers, *_MOVES, *_ALIASES, "help"])

    async def run(self, line: str) -> str:
        word, rest = (part.strip() for part in (*line.strip().split(maxsplit=1), "", "")[:2])
        name = _ALIASES.get(word, word)
        if name == "help":
            return _SNAPSHOT_HELP if self.is_snapshot else HELP
        if name in _MOVES and not rest:
            return await self._move(_MOVES[name])
        if name in self._handlers and not (rest and (name in _BARE or _OPERATOR.match(rest))):
            return await self._handlers[name](rest)
        return await self._evaluate(line.strip().removeprefix("!"), "repl") if word else ""

    async def complete(self, text: str) -> list[tuple[str, int]]:
        found = [
            (name, len(text)) for name in self.names if name.startswith(text) and len(name) > 2
        ]
        expression = re.sub(r"^(p|pp|all)\s+|^!", "", text)
        if expression and self.position.is_current and self.position.frames:
            question = {"text": expression, "column": len(expression) + 1}
            try:
                answer = await self._client.request(
                    "completions", frameId=self.position.frame["id"], **question
                )
            except Refused:
                return found
            typed = len(re.split(r"\W", expression)[-1])
            found += [(target["label"], typed) for target in answer["targets"]]
        return found

    async def leave(self, ends_program: bool) -> str:
        self.has_left = True
        await self._client.request("disconnect", terminateDebuggee=ends_program)
        return ""

    async def _move(self, command: str) -> str:
        stop = self.position.stop
        if not (stop and self.position.is_current):
            raise Refused("the program has ended; `rerun` starts it again")
        before = dict(self._client.stops)
        self.is_stepping = command != "continue"
        if self.is_stepping:  # A worker steps alone, and ranks step without their workers.
            owners, here = await self._client.owners(), self.position.owner
            before = {t: s for t, s in before.items() if _steps_with(owners.get(t, here), here)}
        await self._client.request(command, threadId=stop["threadId"])
        for thread, old in before.items():  # Later stops may have come with the answer.
            if self._client.stops.get(thread) is old:
                del self._client.stops[thread]
        return ""

    async def _reload(self, _: str) -> str:
        try:
            answer = await self._client.request("evaluate", expression="%reload", context="repl")
        except Failed as failure:
            raise Refused(failure.whole) from failure
        position = self.position
        if position.stop and position.is_current:  # Its lines may have moved.
            position.frames = await position.frames_of(position.stop)
        return "\n".join([printable(answer["result"]), *await self.breakpoints.follow_edits()])

    async def _rerun(self, _: str) -> str:
        await self._client.request("restart")
        self._client.has_run_ended = False
        await self._client.changes.until(lambda: not self.position.is_current)
        return ""

    async def _break(self, text: str) -> str:
        if not text:
            listed = [f"{number}  {each}" for number, each in self.breakpoints.all.items()]
            return "\n".join(listed) or "no breakpoints"
        is_somewhere = self.position.is_current and self.position.frames
        return await self.breakpoints.add(
            text, self.position.frame["source"]["path"] if is_somewhere else None
        )

    async def _backtrace(self, which: str) -> str:
        if which not in ("", _OWN):
            raise Refused("write bt, or bt own to leave out libraries")
        here = self.position.frame
        frames = [f for f in reversed(self.position.frames) if not which or f is here or is_own(f)]
        return "\n".join(f"{'>' if f is here else ' '} {place(f)}" for f in frames)

    async def _climb(self, how_far: str, direction: int) -> str:
        position, here = self.position, self.position.frame
        ahead = [
            depth
            for depth, frame in enumerate(position.frames)
            if (depth - position.depth) * direction > 0 and (how_far != _OWN or is_own(frame))
        ][::direction]
        if not ahead:
            end = "outermost" if direction > 0 else "innermost"
            mine = " of yours" if how_far == _OWN and is_own(here) else ""
            raise Refused(f"this is the {end} frame{mine}")
        count = 1 if how_far == _OWN else _number(how_far, 1)
        position.depth = [position.depth, *ahead][min(count, len(ahead))]
        return await position.describe()

    async def _list(self, first: str) -> str:
        start = _number(first.partition(",")[0], self.position.frame["line"] - _CONTEXT_LINES)
        last = _number(first.partition(",")[2], start + 2 * _CONTEXT_LINES)
        return await self.position.lines(start, last) or "no such lines"

    async def _evaluate(self, expression: str, context: str) -> str:
        frame = self.position.frame["id"]
        answer = await self._client.request(
            "evaluate", expression=expression, frameId=frame, context=context
        )
        return printable(answer["result"])

    async def _on_all_ranks(self, expression: str) -> str:
        """After `up` or `down`, in that function on every rank."""
        position, frame = self.position, self.position.frame
        if expression and position.depth != usual_depth(position.frames):
            file = PurePath(frame["source"]["path"]).name
            wanted = frame["line"] if " " in frame["name"] else frame["name"]
            expression = f"--frame {shlex.quote(f'{file}:{wanted}')} {expression}"
        return await self._evaluate(f"%all {expression}", "repl")

    async def _ranks(self, _: str) -> str:
        late = (await self._client.late_stops()).held
        stops, lines = await self.position.stops_by_owner(), []
        others = await self._client.groups()
        for owner in dict.fromkeys([*(await self._client.owners()).values(), *late]):
            frames = await self.position.frames_of(stops[owner]) if owner in stops else []
            state = "stopped" if owner in stops else LATE if owner in late else "running"
            state = place(frames[usual_depth(frames)]) if frames else state
            if why_left_out(stops.get(owner)):
                state = f"{state} (variables not saved)" if frames else "not saved"
            state += f", for {others[owner]}" if owner in others else ""
            lines.append(f"{'>' if owner == self.position.owner else ' '} {owner}: {state}")
        return printable("\n".join(lines)) or "no rank is running"

    async def _rank(self, text: str) -> str:
        rank, _, worker = text.partition("/")
        worker = worker.removeprefix("worker").strip()
        owner = text if text == "launcher" else name_process(_number(rank, 0), worker)
        stops = await self.position.stops_by_owner()
        if owner not in stops and rank.isdecimal() and not self.is_snapshot:
            with suppress(Refused):  # It may be hidden in a group.
                await self._client.request("evaluate", expression=f"{OPEN} {rank}", context="repl")
            stops = await self.position.stops_by_owner()
        if owner not in stops:
            raise Refused(f"{owner} is not stopped; see `ranks`")
        await self.position.go_to(owner, stops[owner])
        return await self.position.describe()


def _steps_with(owner: str, stepped: str) -> bool:
    return owner == stepped or not (is_worker(owner) or is_worker(stepped))


def _number(text: str, default: int) -> int:
    if text.strip() and not re.fullmatch(r"[0-9]{1,9}", text.strip()):
        raise Refused(f"{text.strip()!r} is not a number")
    return int(text) if text.strip() else default
