"""Lets debugpy sleep while it has no step or pause to make, and nothing that only it can see.

It keeps every breakpoint all the same, and when it is awake asks the watch whether one holds.
"""

from __future__ import annotations

import functools
import sys
import threading
from collections.abc import Callable, Iterator
from types import CodeType, FrameType
from typing import Any, Protocol

from debugjob_runner.hook.breakpoints.points import LOG, STOP
from debugjob_runner.hook.breakpoints.tripwire import stacks
from debugjob_runner.hook.hidden_threads import is_hidden_thread
from debugjob_runner.hook.main_thread import call_on_main_thread
from debugjob_runner.hook.pydevd_frames import is_hidden

TYPE_CHECKING = False
if TYPE_CHECKING:
    from debugjob_runner.hook.breakpoints.points import Key

_STANDING_ID = -1
_MONITORS = sys.version_info >= (3, 12)


class Watcher(Protocol):
    def wake(self) -> None: ...
    def settle(self) -> bool: ...
    def judge(self, frame: FrameType, key: Key) -> bool: ...
    def standing_lines(self) -> list[tuple[str, int]]: ...
    def is_attended(self) -> bool: ...


class Sleep:
    def __init__(self, engine: Any, watcher: Watcher) -> None:
        self.is_asleep = False
        self._engine, self._watcher = engine, watcher
        self._usual: dict[tuple[type, str], Any] = {}
        self._connect()
        self.show_standing()

    @property
    def version(self) -> int:
        """Of its breakpoints."""
        return int(self._engine.mtime)

    def show_standing(self) -> None:
        if self._watcher.standing_lines():
            self._engine.on_breakpoints_changed()

    def breakpoints(self) -> Iterator[Key]:
        for path, lines in list(self._engine.breakpoints.items()):
            for line, each in list(lines.items()):
                if each.breakpoint_id != _STANDING_ID and not self._leaves_out(path):
                    yield _key(path, line, each)
        for name, each in list(self._engine.function_breakpoint_name_to_breakpoint.items()):
            yield _key("", name, each)

    def is_possible(self) -> bool:
        from _pydevd_bundle.pydevd_constants import STATE_RUN

        engine = self._engine
        infos = [vars(each).get("additional_info") for each in _threads().values()]
        return not (
            _is_compiled()
            or engine.pydb_disposed
            or engine.break_on_caught_exceptions
            or engine.break_on_user_uncaught_exceptions
            or engine.has_plugin_line_breaks
            or engine.has_plugin_exception_breaks
            or any(i and (i.pydev_state != STATE_RUN or i.pydev_step_cmd != -1) for i in infos)
        )

    def begin(self, adopt: Callable[..., Any] | None) -> list[int]:
        """Its trace functions become `adopt`. Returns the threads that have had one."""
        if self.is_asleep:
            return []
        self.is_asleep = True
        if adopt is None:
            _events().mute(True)
            return []
        from _pydevd_bundle import pydevd_trace_dispatch_regular as tracers

        for place in (
            (tracers.PyDBFrame, "trace_dispatch"),
            (tracers.ThreadTracer, "__call__"),
            (tracers.TopLevelThreadTracerNoBackFrame, "trace_dispatch_and_unhandled_exceptions"),
        ):
            self._usual[place] = getattr(*place)
            setattr(*place, lambda _self, *event: adopt(*event))
        return list(_threads())

    def end(self, may_trace: bool = True) -> None:
        if not self.is_asleep:
            return
        self.is_asleep = False
        while self._usual:
            place, usual = self._usual.popitem()
            setattr(*place, usual)
        if _MONITORS:
            _events().mute(False, may_trace)
        elif may_trace:
            self._trace_all()

    def take_this_thread(self) -> Any:
        """Returns the trace function, which is to have the event at hand too."""
        self._engine.enable_tracing()
        return self._engine.trace_dispatch

    def trace_thread(self, ident: int, tracer: Callable[..., Any]) -> bool:
        """Another thread, which takes debugpy's library for x86 and glibc."""
        import pydevd_tracing

        return _has_library() and pydevd_tracing.set_trace_to_threads(tracer, [ident], False) == 0

    def would_lose_this_thread(self) -> bool:
        is_main = threading.get_ident() == threading.main_thread().ident
        return not (is_main or _has_library()) and self._watcher.is_attended()

    def hides(self, frame: FrameType) -> bool:
        return is_hidden(self._engine, frame)

    def _leaves_out(self, path: str) -> bool:
        """As `justMyCode` does a library."""
        from _pydevd_bundle.pydevd_api import PyDevdAPI

        engine = self._engine
        if not engine.is_files_filter_enabled or engine.get_require_module_for_filters():
            return False
        return bool(engine.apply_files_filter(PyDevdAPI._DummyFrame(path), path, False))

    def _trace_all(self) -> None:
        engine, tops = self._engine, stacks()

        def from_within() -> None:
            if not (self.is_asleep or engine.pydb_disposed):
                engine.enable_tracing()
                engine.set_trace_for_frame_and_parents(threading.get_ident(), sys._getframe(2))

        for ident in _threads().keys() & tops.keys():
            for frame in tops[ident]:
                frame.f_trace = None
            engine.set_trace_for_frame_and_parents(ident, next(iter(tops[ident]), None))
            if ident == threading.get_ident():
                engine.enable_tracing()
            elif not self.trace_thread(ident, engine.trace_dispatch):  # noqa: SIM102
                if ident == threading.main_thread().ident:
                    call_on_main_thread(from_within)

    def _add_standing(self) -> None:
        from _pydevd_bundle.pydevd_breakpoints import LineBreakpoint

        known = self._engine.breakpoints
        for path, line in self._watcher.standing_lines():
            ours = LineBreakpoint(_STANDING_ID, line, None, "None", None, suspend_policy="ALL")
            known[path] = {line: ours, **known.get(path, {})}

    def _connect(self) -> None:
        """Has the engine tell the watch of all that could need it awake, and ask it of hits."""
        engine, watcher = self._engine, self._watcher
        suspend, note_change = engine.set_suspend, engine.on_breakpoints_changed
        judge_exception = engine.handle_breakpoint_condition

        def set_suspend(*args: Any, **kwargs: Any) -> None:
            suspend(*args, **kwargs)
            watcher.wake()

        def on_breakpoints_changed(*args: Any, **kwargs: Any) -> None:
            self._add_standing()
            note_change(*args, **kwargs)
            watcher.wake()

        def judge(info: Any, found: Any, frame: FrameType) -> Any:
            if not hasattr(found, "hit_condition"):
                return judge_exception(info, found, frame)
            if not hasattr(found, "line"):
                return watcher.judge(frame, _key("", found.func_name, found))
            path = sys.modules["pydevd"].get_abs_path_real_path_and_base_from_frame(frame)[1]
            return watcher.judge(frame, _key(path, found.line, found))

        _patch_classes()
        engine.set_suspend, engine.on_breakpoints_changed = set_suspend, on_breakpoints_changed
        engine.handle_breakpoint_condition = judge
        engine.handle_breakpoint_expression = lambda *_: None  # A message waits for its condition.
        engine.on_resumed = watcher.settle


class _Events:
    """In the place of debugpy's `sys.monitoring`. It keeps what is asked for while that sleeps."""

    def __init__(self) -> None:
        self._real = vars(sys)["monitoring"]
        self._is_muted = False
        self._global = self._real.get_events(self._real.DEBUGGER_ID)
        self._local: dict[int, tuple[CodeType, int]] = {}

    def __getattr__(self, name: str) -> Any:
        return vars(self).setdefault(name, getattr(self._real, name))

    def set_events(self, tool: int, events: int) -> None:
        self._global = events
        self._real.set_events(tool, 0 if self._is_muted else events)

    def set_local_events(self, tool: int, code: CodeType, events: int) -> None:
        self._local[id(code)] = code, events
        self._real.set_local_events(tool, code, 0 if self._is_muted else events)

    def get_local_events(self, tool: int, code: CodeType) -> int:
        return self._local.get(id(code), (code, 0))[1]

    def mute(self, is_muted: bool, may_trace: bool = True) -> None:
        self._is_muted, tool = is_muted, self._real.DEBUGGER_ID
        if not (may_trace and self._real.get_tool(tool)):
            return
        self.set_events(tool, self._global)
        for code, events in list(self._local.values()):
            self.set_local_events(tool, code, events)
        if not is_muted:
            sys.modules["pydevd"].get_global_debugger().set_tracing_for_untraced_contexts(True)


@functools.cache
def _events() -> _Events:
    events = _Events()
    sys.modules["pydevd"].pydevd_sys_monitoring.restart_events.__globals__["monitor"] = events
    return events


def prepare() -> None:
    """Before an engine starts."""
    if _MONITORS and not _is_compiled():
        _events()


@functools.cache
def _patch_classes() -> None:
    from _pydevd_bundle import pydevd_api, pydevd_breakpoints

    resume = pydevd_api.resume_threads

    def resume_threads(*args: Any, **kwargs: Any) -> None:
        """The thread that was paused may have gone on before the last of the others was let go."""
        resume(*args, **kwargs)
        engine = sys.modules["pydevd"].get_global_debugger()
        if is_hidden_thread() and hasattr(engine, "on_resumed"):
            engine.on_resumed()

    pydevd_api.resume_threads = resume_threads
    for kind in (pydevd_breakpoints.LineBreakpoint, pydevd_breakpoints.FunctionBreakpoint):
        kind.has_condition = property(functools.partial(_needs_judging, kind.has_condition.fget))


def _needs_judging(usual: Callable[[Any], bool], found: Any) -> bool:
    return usual(found) or hasattr(sys.modules["pydevd"].get_global_debugger(), "on_resumed")


def _is_compiled() -> bool:
    """The program's own copy of debugpy may be, and then cannot be patched."""
    return any(name.startswith("_pydevd") and name.endswith("_cython") for name in [*sys.modules])


@functools.cache
def _has_library() -> bool:
    return bool(sys.modules["pydevd_tracing"]._load_python_helper_lib())


def _threads() -> dict[int, threading.Thread]:
    """Those that debugpy traces."""
    from _pydevd_bundle.pydevd_utils import get_non_pydevd_threads

    threads = get_non_pydevd_threads()
    return {t.ident: t for t in threads if not getattr(t, "pydev_do_not_trace", False)}


def _key(path: str, place: object, found: Any) -> Key:
    kind = LOG if found.is_logpoint else STOP
    return path, place, found.condition or "", found.hit_condition or "", kind
