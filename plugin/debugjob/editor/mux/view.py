"""What the editor has been told of threads and stops, kept in line with what the agents report.

Events are the difference between the two. So a stop that happened while the tunnel was down, or
before this editor came, is announced just like one that happens now.
"""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from debugjob.editor.mux.control import Control
from debugjob.editor.mux.editor import Editor
from debugjob.editor.mux.groups import ADVICE, Groups
from debugjob.editor.mux.ids import Ids, Owner
from debugjob.editor.mux.processes import follows_worker, label_of, name_of, order, threads_of
from debugjob_api.protocol.incident_kinds import ALARMS
from debugjob_api.protocol.messages import Json, ProcessState
from debugjob_api.protocol.secondary_errors import is_secondary_error
from debugjob_api.scale import MANY_RANKS

_REGROUPING_SECONDS = 0.1
_WORKER_SECONDS = 15  # For debugpy to start in a worker that has crashed.
_MANY_WORKERS = (
    "Several workers have stopped. A step moves one of them, and Continue resumes them all. "
    "To stop fewer, give the breakpoint a condition, or attach with --ranks."
)


@dataclass
class _Shown:
    threads: list[int] = field(default_factory=list)
    stop: int | None = None
    withheld_at: float | None = None


def _is_at_alarm(process: ProcessState) -> bool:
    return process["held"] is not None and process["held"]["kind"] in ALARMS


def _is_echo(process: ProcessState) -> bool:
    return bool(process["held"] and process["held"].get("fields", {}).get("echo"))


class View:
    def __init__(self, editor: Editor, control: Control, thread_ids: Ids[int]) -> None:
        self.thread_ids = thread_ids
        self.frame_ids = Ids[int]()
        self.variable_ids = Ids[int]()
        # nvim-dap continues a second thread that stops, unless its reason is "pause".
        self.hides_later_stops = False
        self.groups = Groups()
        self._editor = editor
        self._control = control
        self._shown: dict[Owner, _Shown] = {}
        self._deferrals = 0
        self._focus: Owner | None = None
        self._has_taken_focus = False
        self._told: set[str] = set()
        self._told_notes: dict[Owner, str] = {}

    def debugged(self) -> dict[Owner, ProcessState]:
        """In the order of their ranks, each before its workers, with launchers last."""
        found = [
            (Owner(link.host, process["id"]), process)
            for link, process in (*self._control.processes(), *self._control.workers())
            if process["debugger"] == "ready" and process["selected"] and not process["frozen"]
        ]
        return dict(sorted(found, key=lambda pair: order(pair[1])))

    def on_show(self) -> dict[Owner, ProcessState]:
        debugged = self.debugged()
        everyone = sum(len(link.state["processes"]) for link in self._control.links if link.state)
        ranks = {process["rank"] for process in debugged.values()} - {None}
        if len(ranks) <= MANY_RANKS and everyone <= 2 * MANY_RANKS:
            self.groups.notes = {}
            return debugged
        self.tell_once(ADVICE)
        return self.groups.on_show(debugged, self._shown, self._focus)

    def open_or_close(self, ranks: str | None, selected: Owner | None) -> str:
        """None closes them. The editor has heard of the threads when this returns."""
        self.on_show()
        if not self.groups.notes:
            return "every rank that is debugged is shown"
        if ranks is None:
            done = self.groups.close()
        else:
            done = self.groups.open(ranks, selected or self.focus(), self.debugged())
        self._announce_differences()
        return done

    def is_worker(self, owner: Owner | None) -> bool:
        return any(Owner(link.host, each["id"]) == owner for link, each in self._control.workers())

    def tell_once(self, text: str) -> None:
        if text not in self._told:
            self._told.add(text)
            self._editor.show(f"debugjob: {text}\n")

    def threads(self) -> list[Json]:
        on_show, notes = self.on_show(), self.groups.notes
        return [
            {
                "id": self.thread_ids.outward(owner, t["id"]),
                "name": f"{name_of(process)} ({t['name']}) {notes.get(owner, '')}".rstrip(),
            }
            for owner, process in on_show.items()
            for t in threads_of(process)
        ]

    def unannounced(self) -> set[Owner]:
        """Those on show of which the editor has no stop."""
        return self.on_show().keys() - {owner for owner, shown in self._shown.items() if shown.stop}

    def focus(self) -> Owner | None:
        """For requests that name no rank: the one that the user last looked at, if it is paused."""
        debugged = self.debugged()
        paused = [owner for owner, process in debugged.items() if process["stop"]]
        return self._focus if self._focus in paused else next(iter(paused or debugged), None)

    def look_at(self, owner: Owner | None) -> None:
        """After the user's own step or pause, the next stop of this rank gets the focus."""
        self._focus, self._has_taken_focus = owner, False

    def show_again(self, host: int) -> None:
        """The editor takes its ranks for resumed, and the order has not reached them."""
        for owner, shown in self._shown.items():
            shown.stop = None if owner.host == host else shown.stop
        self._control.changes.notify()

    @contextmanager
    def deferred(self) -> Iterator[None]:
        """An editor takes the answer to `continue` to overrule any stop that it heard before it."""
        self._deferrals += 1
        try:
            yield
        finally:
            self._deferrals -= 1
            self._control.changes.notify()

    async def keep_in_line(self) -> None:
        changes = self._control.changes
        while True:
            count = changes.count
            if not self._deferrals:
                self._announce_differences()
            is_withholding = any(shown.withheld_at for shown in self._shown.values())
            await changes.after(count, 1 if is_withholding else None)
            if self.groups.notes:
                await asyncio.sleep(_REGROUPING_SECONDS)

    def _announce_differences(self) -> None:
        debugged = self.on_show()
        is_alone = len(debugged) == 1 and self._control.job.hosts == 1 and not self.groups.notes
        for owner in self._shown.keys() - debugged.keys():
            self._show_threads(self._shown.pop(owner), [])
            self.thread_ids.forget(owner)
            self._forget_stop(owner)
        for owner, process in debugged.items():
            shown = self._shown.setdefault(owner, _Shown())
            threads = [
                self.thread_ids.outward(owner, thread["id"]) for thread in threads_of(process)
            ]
            self._show_threads(shown, threads)
            stop = process["stop"]
            if shown.stop and (not stop or stop["serial"] != shown.stop):
                self._forget_stop(owner)
                for thread in [] if stop else shown.threads:
                    self._editor.emit(
                        "continued", {"threadId": thread, "allThreadsContinued": False}
                    )
                shown.stop = None
        if not any(shown.stop for shown in self._shown.values()):
            self._has_taken_focus = False
        for owner, process in sorted(debugged.items(), key=self._precedence):
            if process["stop"] and not self._shown[owner].stop:
                if self._must_wait(owner, process):
                    continue
                self._shown[owner].stop = process["stop"]["serial"]
                self._show_stop(owner, process["stop"]["event"], is_alone)
        if sum(bool(label_of(p) and p["stop"] and not p["held"]) for p in debugged.values()) > 1:
            self.tell_once(_MANY_WORKERS)
        if self.groups.notes != self._told_notes:
            self._told_notes = self.groups.notes
            self._editor.emit("invalidated", {"areas": ["threads"]})

    def _must_wait(self, owner: Owner, process: ProcessState) -> bool:
        """The editor opens the first stop, which has to be the cause and not its re-raise."""
        shown, now = self._shown[owner], time.monotonic()

        def is_cause(host: int, worker: ProcessState) -> bool:
            if "heldForOtherHost" in process:
                return host != owner.host and bool(worker["held"])
            return (host, worker["id"]) == (owner.host, process.get("heldFor"))

        is_coming = follows_worker(process) and any(
            is_cause(link.host, each)
            and each["selected"]
            and each["debugger"] != "failed"
            and not each["stop"]
            for link, each in self._control.workers()
        )
        is_coming |= self._awaits_rest_of_alarm(process)
        since = shown.withheld_at or now
        shown.withheld_at = since if is_coming and now < since + _WORKER_SECONDS else None
        return shown.withheld_at is not None

    def _awaits_rest_of_alarm(self, process: ProcessState) -> bool:
        """Its ranks are shown together, so that the cause is first and one Continue moves all."""
        if not _is_at_alarm(process):
            return False
        held = [each for _, each in self._control.processes() if _is_at_alarm(each)]
        return all(map(_is_echo, held)) or any(
            each["selected"] and each["debugger"] != "failed" and not each["stop"] for each in held
        )

    def _precedence(self, pair: tuple[Owner, ProcessState]) -> tuple[bool, bool, float, bool]:
        """Of stops that are announced together, the first gets the focus."""
        owner, held = pair[0], pair[1]["held"]
        return (
            not held,
            follows_worker(pair[1])
            or _is_echo(pair[1])
            or bool(held and is_secondary_error(held["summary"])),
            held["time"] if held else 0,
            owner != self._focus,
        )

    def _show_threads(self, shown: _Shown, threads: list[int]) -> None:
        if threads != shown.threads:
            for thread in sorted(set(threads) ^ set(shown.threads)):
                reason = "started" if thread in threads else "exited"
                self._editor.emit("thread", {"reason": reason, "threadId": thread})
            shown.threads = threads

    def _show_stop(self, owner: Owner, event: Json, is_alone: bool) -> None:
        thread = self.thread_ids.outward(owner, event["threadId"])
        # A rank that the user has stepped takes the focus back from one that finished sooner.
        is_awaited = owner == self._focus and event["reason"] in ("step", "goto")
        takes_focus = is_awaited or not self._has_taken_focus
        # Not by the stops on show: a slower host's may still be one from before `continue`.
        if self.hides_later_stops and self._has_taken_focus:
            event = {**event, "reason": "pause", "description": event["reason"]}
        self._has_taken_focus = True
        if takes_focus and (is_awaited or event["reason"] != "step"):
            self._focus = owner
        self._editor.emit(
            "stopped",
            {
                **event,
                "threadId": thread,
                "allThreadsStopped": is_alone,
                "preserveFocusHint": not takes_focus,
            },
        )
        # debugpy stops a whole process, and DAP has no word for "all threads of this rank".
        for other in [] if is_alone else self._shown[owner].threads:
            if other != thread:
                body = {"reason": "pause", "threadId": other, "preserveFocusHint": True}
                self._editor.emit("stopped", {**body, "allThreadsStopped": False})

    def _forget_stop(self, owner: Owner) -> None:
        self.frame_ids.forget(owner)
        self.variable_ids.forget(owner)
