"""A process's breakpoints, and who looks out for them.

debugpy is slow whenever it traces. So it is awake only for steps, pauses and exceptions, or when
every breakpoint is a plain one, and otherwise the tripwire is laid. Either asks the same `Point`.
"""

from __future__ import annotations

from contextlib import contextmanager

from debugjob_runner.hook import breakpoints
from debugjob_runner.hook.breakpoints.checks import check_slowly
from debugjob_runner.hook.breakpoints.points import LOG, STANDING, Point, Table
from debugjob_runner.hook.containment import Contained
from debugjob_runner.hook.hidden_threads import is_hidden_thread
from debugjob_runner.hook.reentrant_lock import reentrant_lock
from debugjob_runner.hook.unpatched import sys, thread

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import FrameType
    from typing import Any

    from debugjob_runner.hook.breakpoints.points import Key
    from debugjob_runner.hook.breakpoints.pydevd_sleep import Sleep

if sys.version_info >= (3, 12):
    from debugjob_runner.hook.breakpoints.monitoring import Monitoring
else:
    from debugjob_runner.hook.breakpoints.tracing import Tracing

_UNREAD = -1
_NONE: dict[str, Any] = {"points": [], "names": []}


class Watch:
    def __init__(self) -> None:
        self.listener: Any = None
        self._lock = reentrant_lock()
        self._standing = self._asked = _NONE
        self._points: dict[Key, Point] = {}
        self._table = Table([], ())
        self._keys: list[Key] = []
        self._version: int | None = _UNREAD
        self._sleep: Sleep | None = None
        self._suspensions = 0
        self._tracing: Any = None
        if sys.version_info >= (3, 12):
            self._tripwire: Any = Monitoring(self._on_hold, self._on_function)
        else:
            self._tripwire = self._tracing = Tracing(self._on_hold, self._on_function, self._lock)

    @property
    def is_asleep(self) -> bool:
        return self._sleep is not None and self._sleep.is_asleep

    def take(
        self, listener: object, standing: dict[str, Any] | None, asked: dict[str, Any] | None
    ) -> bool:
        """Those of `run --break`, and the editor's for as long as there is no debugpy to have them.

        Returns whether every thread will see them.
        """
        with self._lock:
            self.listener = listener
            self._standing, self._asked = standing or _NONE, asked or _NONE
            if self._sleep:
                self._sleep.show_standing()
            return self.settle()

    def end(self) -> None:
        with self._lock:
            self.share_with(None)
            self.take(None, None, None)

    def share_with(self, sleep: Sleep | None) -> None:
        """With a debugpy that has just started, and so is awake; or with none any more."""
        with self._lock:
            if self._sleep:
                self._sleep.end(may_trace=False)
            self._sleep, self._version = sleep, _UNREAD
            if self._tracing:
                self._tracing.sleep = sleep
            if sleep:
                self._tripwire.rest(self._current_table())

    def settle(self) -> bool:
        with self._lock, Contained("a breakpoint may be missed"):
            table, sleep = self._current_table(), self._sleep
            for key in self._points.keys() - set(self._keys):
                del self._points[key]
            if self._tracing:
                is_free = not (self._suspensions or breakpoints.is_compiler_used)
                # The code of a job that is not ours stays as it is.
                is_injected = self.listener and self.listener.is_injected
                self._tracing.may_probe = is_free and not is_injected
            if sleep and not ((table.has_conditions or not table) and sleep.is_possible()):
                self.wake()
                self._tripwire.rest(table)
                return True
            if sleep and self._tracing:
                self._tracing.traced.update(sleep.begin(self._tracing.adopt))
            elif sleep:
                sleep.begin(None)
            if self._tripwire.lay(table):
                return True
            if sleep and not self._tracing:  # Other tools have taken `sys.monitoring`.
                self.wake()
        return False

    def wake(self) -> None:
        with self._lock:
            if self._sleep and self._sleep.is_asleep:
                self._tripwire.rest(self._table)
                self._sleep.end()

    def suspend_probes(self, change: int) -> None:
        with self._lock:
            self._suspensions = max(self._suspensions + change, 0)
            self._version = _UNREAD  # Lines may have moved.
            if self._table:
                self.settle()

    def after_fork(self) -> None:
        self._lock._at_fork_reinit()
        self.listener, self._suspensions = None, 0
        self.share_with(None)
        for point in self._points.values():
            point.count_anew()
        if self._tracing:
            self._tracing.after_fork()
        else:
            self._tripwire.rest(self._table)

    @contextmanager
    def awake(self) -> Iterator[None]:
        """For a step that debugpy is given behind its own back."""
        with self._lock:
            self.wake()
            yield

    @contextmanager
    def paused(self) -> Iterator[None]:
        """What the user evaluates meanwhile makes no hits."""
        evaluating = self._tracing.probes.evaluating if self._tracing else set()
        was_evaluating = thread.get_ident() in evaluating
        evaluating.add(thread.get_ident())
        try:
            yield
        finally:
            if not was_evaluating:
                evaluating.discard(thread.get_ident())

    def standing_lines(self) -> list[tuple[str, int]]:
        return [(path, line) for path, line, *_ in self._standing["points"]]

    def is_attended(self) -> bool:
        return self.listener is not None and self.listener.attended

    def judge(self, frame: FrameType, key: Key) -> bool:
        """Whether debugpy is to stop at a breakpoint that it has seen."""
        table = self._table
        if self._sleep and self._sleep.version != self._version:
            with self._lock:
                table = self._current_table()
        if not key[0]:
            points = table.functions.get(frame.f_code.co_name, [])
        elif spot := table.spots_in(frame.f_code).get(frame.f_lineno):
            is_repeat = frame.f_lasti in spot.line.repeats
            points = [each for each in spot.points if each.is_plain or not is_repeat]
            if self._tracing and not is_repeat:
                self._tracing.probes.note_judged(frame)
        else:  # debugpy knows a file by more names than we do.
            is_unknown = not table.path_of(frame.f_code.co_filename)
            point = self._points.get(key)
            points = [point] if point and (point.is_plain or is_unknown) else []
        stopping = self._log_or_keep([each for each in points if each.holds(frame)], frame)
        if stopping and stopping.kind == STANDING and not self.is_attended():
            self._stop_standing(stopping, frame)
            return False
        if stopping:
            stopping.has_been_false = False
        return stopping is not None

    def _current_table(self) -> Table:
        sleep = self._sleep
        is_unread, self._version = self._version == _UNREAD, sleep.version if sleep else None
        keys = [*(sleep.breakpoints() if sleep else self._asked["points"])]
        keys += self._standing["points"]
        if keys != self._keys or is_unread:
            self._keys = keys
            for key, point in self._points.items():
                point.is_set = key in keys
            self._points.update({key: Point(key) for key in keys if key not in self._points})
            names = None if sleep else {*self._asked["names"], *self._standing["names"]}
            self._table = Table([self._points[key] for key in dict.fromkeys(keys)], names)
        return self._table

    def _on_function(self, frame: FrameType) -> None:
        if not (self._sleep and self._sleep.hides(frame)):
            check_slowly(self._table.functions.get(frame.f_code.co_name, []), frame, self._on_hold)

    def _on_hold(self, points: list[Point], frame: FrameType) -> None:
        listener = self.listener
        if not listener or is_hidden_thread():
            return
        with Contained("a breakpoint did not stop"):
            points = [each for each in points if each.is_set]
            if any(each.kind != STANDING for each in points):
                listener.want_debugger()
            stopping = self._log_or_keep(points, frame)
            if stopping and stopping.kind == STANDING:
                self._stop_standing(stopping, frame)
            elif stopping and listener.debugger:
                listener.debugger.obey_breakpoint(frame, is_call=not stopping.path)

    def _log_or_keep(self, holding: list[Point], frame: FrameType) -> Point | None:
        debugger = self.listener and self.listener.debugger
        for point in holding:
            if point.kind == LOG and debugger:
                debugger.write_log(frame, is_call=not point.path)
        return next((each for each in holding if each.kind != LOG), None)

    def _stop_standing(self, point: Point, frame: FrameType) -> None:
        """A condition that stays true would hold the job again as soon as the user has left."""
        listener, is_news = self.listener, point.has_been_false
        point.has_been_false = False
        if listener and listener.attended and listener.debugger:
            listener.debugger.stop_at(frame)
        elif listener and (is_news or listener.attended):
            tests = f" (if {point.condition})" if point.condition else ""
            listener.hold_stop(frame, f"a breakpoint{tests}")


watch = breakpoints.the_watch = Watch()
