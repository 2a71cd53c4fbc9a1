"""Obeys the agent: on the main thread at the gate, and afterwards from a thread that sleeps."""

from __future__ import annotations

import sys

from debugjob_runner.hook import breakpoints, record
from debugjob_runner.hook.containment import Contained
from debugjob_runner.hook.hidden_threads import mark_this_thread, start_thread, unlist_this_thread
from debugjob_runner.hook.holding import Holding
from debugjob_runner.hook.link import Link
from debugjob_runner.hook.own_imports import Guarded
from debugjob_runner.hook.sampling import Sampler
from debugjob_runner.hook.scene import describe_stop, first_leaf, raising_frame
from debugjob_runner.hook.unpatched import os, thread

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Mapping
    from types import FrameType
    from typing import Any

    from debugjob_api.protocol.incident_kinds import Kind
    from debugjob_api.protocol.stacks import Glance, HookSample
    from debugjob_runner.hook.debugger import Debugger

_SIGN_OFF_SECONDS = 1
_FORKS_MODULE = "debugjob_runner.hook.pydevd_forks"


class Listener:
    is_worker = is_injected = False

    def __init__(self, payload: str, link: Link, main_thread: int) -> None:
        self.link = link
        self.holding = Holding(link)
        self.debugger: Debugger | None = None
        self.rank: int | None = None  # These two as of its last error that was kept.
        self.label: str | None = None
        self.attended = False
        self.holds_at_breakpoints = False
        self.workers_breakpoints: dict[str, Any] | None = None  # None unless a debugger wants them.
        self.standing_breakpoints: dict[str, Any] | None = None  # Those of `run --break`.
        self.handlers: dict[str, Callable[[dict[str, Any]], object]] = {}  # Of other kinds.
        self.pid = os.getpid()
        self._payload = payload
        self._main_thread = main_thread
        self._sampler = Sampler(main_thread, self.is_worker)
        self._has_begun_to_arm = False
        self._begin_listening: Callable[[], None] | None = None
        self._is_listening = thread.allocate_lock()
        # gevent makes importlib's own locks green, and those fail between two threads of ours.
        self._importing = thread.allocate_lock()

    def wait_at_gate(self) -> bool:
        """Returns whether to stop on entry."""
        try:
            while (message := self.link.receive())["kind"] != "go":
                if message["kind"] == "arm" and not self._begin_listening:
                    self._begin_listening = self._start_marked_thread()
                self._obey_contained(message)
        except OSError:
            os._exit(1)  # With the agent gone, nobody has said that this code may run.
        self.holds_at_breakpoints = message["holdAtBreakpoints"]
        self.standing_breakpoints = message.get("standingBreakpoints")
        self.start_listening()
        if self.standing_breakpoints or self.debugger:
            self._watch_anew()
        return bool(message["stopOnEntry"])

    def start_listening(self) -> None:
        self._is_listening.acquire()
        if self._begin_listening:
            self._begin_listening()
        else:
            start_thread(self._listen_and_sign_off)

    def listen(self) -> None:
        try:
            while True:
                self._obey_contained(self.link.receive())
        except OSError:
            pass
        finally:  # Nobody is left to release a thread.
            self.attended = False
            self.holding.give_up()

    def take_as_main(self, ident: int) -> None:
        """For a rank whose program runs in another thread, as under Ray Train."""
        self._main_thread, self._sampler = ident, Sampler(ident, self.is_worker)

    def stop_listening(self) -> None:
        self.link.channel.hang_up()
        self._is_listening.acquire(timeout=_SIGN_OFF_SECONDS)

    def abandon_after_fork(self) -> None:
        self.link.channel.close()
        if breakpoints.the_watch:
            breakpoints.the_watch.after_fork()
        if self._has_begun_to_arm and (module := sys.modules.get(_FORKS_MODULE)):
            module.abandon_after_fork()

    def offer_stop(self, frame: FrameType, summary: str) -> None:
        if self.attended and self.debugger:
            with Contained(f"{summary} did not stop"):
                self.debugger.stop_at(frame)
        elif self.holds_at_breakpoints:
            self.hold_stop(frame, summary)

    def want_debugger(self) -> None:
        """A rank has it whenever it has an editor's breakpoints."""

    def hold_exception(self, error: BaseException, announce: Callable[[], None]) -> None:
        leaf = first_leaf(error)
        if not self.is_worker and record.C10D in sys.modules:  # It may be gone before it is asked.
            with Contained("a crash has no record of collectives"):
                self.link.send("record", record=record.part("reading").read_at_crash())

        def show() -> None:
            if self.debugger:
                self.debugger.stop_on_exception(leaf)

        self.holding.hold(announce, raising_frame(leaf)[0], show, leaf)

    def hold_stop(
        self,
        frame: FrameType,
        summary: str,
        kind: Kind = "Breakpoint",
        fields: Mapping[str, object] | None = None,
        extras: Mapping[str, object] | None = None,
    ) -> None:
        """Keeps this thread where it is, for whichever debugger comes."""
        is_in_expression = thread.get_ident() in self.holding.threads
        if is_in_expression or not self._prepare_to_hold():
            return
        details = describe_stop(frame, summary, self.is_worker)
        details["kind"], details["fields"] = kind, dict(fields or {})

        def show() -> None:
            if self.debugger:
                self.debugger.stop_at(frame)

        self.holding.hold(lambda: self.holding.report(details), frame, show, extras=extras)

    def _watch_anew(self) -> None:
        self._watch_for(None)

    def _watch_for(self, asked: dict[str, Any] | None) -> bool:
        """With the standing breakpoints. Returns whether every thread will see them."""
        with Contained("no breakpoint can fire"):
            return bool(_load_watch().take(self, self.standing_breakpoints, asked))
        return False

    def _prepare_to_hold(self) -> bool:
        return True

    def _listen_and_sign_off(self) -> None:
        try:
            self.listen()
        finally:
            self._is_listening.release()

    def _start_marked_thread(self) -> Callable[[], None]:
        """The thread is marked as ours before debugpy loads, which would take it for the user's."""
        may_begin, is_in_step = thread.allocate_lock(), thread.allocate_lock()
        may_begin.acquire()
        is_in_step.acquire()

        def listen() -> None:
            with Contained("the debugger may show a thread of ours"):
                mark_this_thread()
            is_in_step.release()
            may_begin.acquire()
            with Contained("the debugger may show a thread of ours"):
                if self.debugger:
                    self.debugger.ignore_this_thread()
                unlist_this_thread()
            is_in_step.release()
            self._listen_and_sign_off()

        def begin() -> None:
            may_begin.release()
            is_in_step.acquire()

        start_thread(listen)
        is_in_step.acquire()
        return begin

    def _in_hidden_thread(self, work: Callable[[], None]) -> None:
        def begin() -> None:
            if self.debugger:
                self.debugger.ignore_this_thread()
            work()

        start_thread(begin)

    def _obey_contained(self, message: dict[str, Any]) -> None:
        if message["kind"] == "leave":
            raise ConnectionError
        with Contained(f"a rank could not obey {message['kind']!r}"):
            self._obey(message)

    def _obey(self, message: dict[str, Any]) -> None:
        kind = message["kind"]
        if kind == "attended":
            self.attended = message["value"]
        elif kind == "breakpoints":
            self.workers_breakpoints = message["breakpoints"]
            _load_watch()  # Once, rather than in every fork.
        elif kind == "standingBreakpoints":
            self.standing_breakpoints = message["breakpoints"]
            self._watch_anew()
        elif kind == "expectEditor":
            self._import_debugpy_early()
        elif kind == "retrace":
            if debugger := self.debugger:
                debugger.retrace()
                if message.get("standIn"):
                    self._in_hidden_thread(lambda: debugger.stand_in.begin(self._main_thread))
        elif kind in ("show", "release"):
            self.holding.obey(message["thread"], is_release=kind == "release")
        elif kind == "interrupt":
            with Guarded():
                from debugjob_runner.hook.interrupting import interrupt
            interrupt(message["evaluation"])
        elif kind in self.handlers:
            self.handlers[kind](message)
        elif kind == "exit":
            _exit_as_after_a_crash()
        elif kind in ("evaluate", "locals", "reload", "step"):  # These may take any time.
            self._in_hidden_thread(lambda: self._answer(message))
        elif kind == "snapshot":
            try:
                self._in_hidden_thread(lambda: self._answer(message))
            except RuntimeError:  # No thread can be had, as when memory has run out.
                self._answer(message)
        else:
            self._answer(message)

    def _answer(self, question: dict[str, Any]) -> None:
        try:
            reply = {"result": getattr(self, f"_on_{question['kind']}")(question)}
        except Exception as error:
            reply = {"error": repr(error)}
        try:  # noqa: SIM105
            self.link.send("reply", id=question["id"], **reply)
        except OSError:
            pass  # The next read says so too.

    def _import_debugpy_early(self) -> None:
        """While the user reaches for F5. Before 3.12, nothing of debugpy comes before an editor."""
        if sys.version_info >= (3, 12):
            try:
                with Guarded():
                    from debugjob_runner.hook.debugpy_import import import_debugpy

                    import_debugpy(self._payload, thread.get_ident() == self._main_thread)
            except Exception:
                pass  # It fails again, and is reported, if the editor comes.

    def _on_arm(self, question: dict[str, Any]) -> None:
        is_listener = thread.get_ident() != self._main_thread
        breakpoint_hook, self.debugger = sys.breakpointhook, None
        self._has_begun_to_arm = True
        try:
            with Guarded():
                from debugjob_runner.hook.debugger import Debugger

                self.debugger = Debugger(self._payload, question["port"], hide_thread=is_listener)
        finally:
            sys.breakpointhook = breakpoint_hook  # debugpy replaces it.
        _load_watch().listener = self
        self.debugger.on_lost_pause = self._keep_pause

    def _on_step(self, _question: object) -> None:
        """Of a blocked thread. Every other step is debugpy's."""
        if self.debugger:
            self.debugger.stand_in.end()

    def _keep_pause(self, frame: FrameType) -> None:
        self.hold_stop(frame, "a pause whose debugger has died")

    def _on_sample(self, question: dict[str, Any]) -> HookSample:
        is_asked = bool(question.get("isAsked"))
        return self._with_record(self._sampler.sample(self.holding.frames(), is_asked)[0], is_asked)

    def _with_record(self, sample: HookSample, is_asked: bool) -> HookSample:
        if record.C10D in sys.modules:
            found, missing = record.part("reading").read(is_asked)
            sample["missing"] += missing
            if found:
                sample["record"] = found
        return sample

    def _on_glance(self, question: dict[str, Any]) -> Glance:
        return self._sampler.glance(question.get("tids"))

    def _on_locals(self, _question: object) -> HookSample:
        with self._importing, Guarded():
            from debugjob_runner.hook.local_values import add_locals

        sample, own_frames = self._sampler.copy().sample(self.holding.frames())
        sample["missing"] += add_locals(own_frames, self._in_hidden_thread)
        return sample

    def _on_reload(self, question: dict[str, Any]) -> dict[str, Any]:
        if question["step"] == "answer":
            return {}
        return reload_step(question, lambda: self.holding.frames().values())

    def _on_snapshot(self, question: dict[str, Any]) -> dict[str, Any]:
        with self._importing, Guarded():
            from debugjob_runner.hook.snapshot.capture import capture

        held, has_text = dict(self.holding.threads), question["hasText"]
        return capture(held, self._main_thread, self.is_worker, has_text, self._in_hidden_thread)

    def _on_evaluate(self, question: dict[str, Any]) -> str:
        """In the frames of a thread that is held or runs, which needs no debugger."""
        with self._importing:
            from debugjob_runner.hook.evaluation import answer

        return answer(question, self.holding.threads, self._main_thread)


def reload_step(
    message: dict[str, Any], held: Callable[[], Iterable[FrameType]] = tuple
) -> dict[str, Any]:
    with Guarded():
        from debugjob_runner.hook.reloading.steps import obey

    return obey(message, held)


def _load_watch() -> Any:
    if not breakpoints.the_watch:
        with Guarded():
            __import__("debugjob_runner.hook.breakpoints.watch")
    return breakpoints.the_watch


def _exit_as_after_a_crash() -> None:
    try:
        for stream in (sys.__stdout__, sys.__stderr__):
            if stream:
                stream.flush()
    finally:
        os._exit(1)
