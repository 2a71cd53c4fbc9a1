"""debugpy inside a rank. Its private API, used here, in `pydevd_*` and in `guest_engine`,
is why it is pinned.

The rank dials the agent, which speaks to debugpy's engine (pydevd) directly. debugpy's adapter
process is never started, so a rank has no listening port for a probe to wedge.
"""

from __future__ import annotations

import dis
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import CodeType, FrameType
from typing import Any

from debugjob_runner.hook.breakpoints import pydevd_sleep
from debugjob_runner.hook.breakpoints.watch import watch
from debugjob_runner.hook.containment import Contained
from debugjob_runner.hook.debugpy_import import import_debugpy
from debugjob_runner.hook.hidden_threads import mark_this_thread, unlist_this_thread
from debugjob_runner.hook.invocation import OUR_FILES, absolute
from debugjob_runner.hook.main_thread import call_on_main_thread
from debugjob_runner.hook.pydevd_breakpoints import breakpoint_at, write_log
from debugjob_runner.hook.pydevd_forks import forget_parents_threads
from debugjob_runner.hook.pydevd_frames import is_in_debugpy
from debugjob_runner.hook.pydevd_library import (
    current_thread,
    prepare_for_green_threads,
    refuse_green_threads,
)
from debugjob_runner.hook.pydevd_patches import patch_pydevd, poll_less, without_delays
from debugjob_runner.hook.pydevd_stand_in import StandIn
from debugjob_runner.hook.pydevd_steps import redirect_step
from debugjob_runner.hook.unpatched import time

_RETRACE_TRIES = 100


class Debugger:
    def __init__(self, payload: str, port: int, hide_thread: bool) -> None:
        refuse_green_threads()
        if hide_thread:
            mark_this_thread()
        debugpy = import_debugpy(payload, is_at_gate=not hide_thread)
        if not os.environ.get("DEBUGPY_LOG_DIR"):
            # It would list every installed package, for a log that is not written.
            sys.modules["debugpy.server.api"].ensure_logging.ensured = True
        debugpy.configure(subProcess=False)

        import pydevd
        from _pydevd_bundle.pydevd_api import PyDevdAPI

        watch.share_with(None)
        patch_pydevd()
        pydevd_sleep.prepare()
        forget_parents_threads()
        # debugpy quits if only daemon threads live, as in the fork of one.
        vars(threading.main_thread())["__pydevd_main_thread"] = True
        if (earlier := pydevd.get_global_debugger()) and earlier.pydb_disposed:
            pydevd.stoptrace()
            pydevd.set_global_debugger(None)
        with without_delays(pydevd):
            debugpy.connect(("127.0.0.1", port))  # Returns once the agent has set the breakpoints.
        self._pydevd = pydevd
        self._engine = pydevd.get_global_debugger()
        poll_less(self._engine)
        hidden = (os.path.dirname(debugpy.__file__), *OUR_FILES)
        PyDevdAPI().set_dont_trace_start_end_patterns(self._engine, hidden, ())
        # It finds the library folders at its first use, which should not be after the gate.
        self._engine._files_filtering.in_project_roots(absolute(__name__))
        prepare_for_green_threads(self._engine)
        self.stand_in = StandIn(self._engine, lambda frame: self.stop_at(frame, is_pause=True))
        self.on_lost_pause: Callable[[FrameType], None] = lambda _frame: None
        self._follow_pauses()
        watch.share_with(pydevd_sleep.Sleep(self._engine, watch))
        if hide_thread:
            self.ignore_this_thread()
            self._reach_main_thread()

    def _follow_pauses(self) -> None:
        engine, wait = self._engine, self._engine.do_wait_suspend

        def wait_and_check(
            thread: Any, frame: FrameType, event: str, *args: Any, **kw: Any
        ) -> None:
            was_alive = not engine.pydb_disposed
            with watch.paused():
                wait(thread, frame, event, *args, **kw)
            if not engine.pydb_disposed:
                redirect_step(engine, thread, frame, event)
            elif was_alive:  # A debugpy that dies lets every paused thread go.
                self.on_lost_pause(frame)
                _hand_over(sys._getframe(1).f_locals.get("self"), frame)
            watch.settle()

        engine.do_wait_suspend = wait_and_check

    def ignore_this_thread(self) -> None:
        mark_this_thread()
        self._engine.disable_tracing()
        unlist_this_thread()

    def _reach_main_thread(self) -> None:
        """Before 3.12, debugpy traces running threads with a library built for x86 and glibc."""
        import pydevd_tracing

        if sys.version_info >= (3, 12) or pydevd_tracing._load_python_helper_lib():
            return

        def trace() -> None:
            if self._engine.pydb_disposed or watch.is_asleep:
                return
            self._engine.enable_tracing()
            self._engine.set_trace_for_frame_and_parents(threading.get_ident(), sys._getframe(2))

        call_on_main_thread(trace)

    def retrace(self) -> None:
        """Makes a pause or a new breakpoint take hold in frames that are already running.

        Before 3.12, a thread that was inside a trace function when debugpy changed its frame
        undoes the change as it returns. So it is made again, at a moment when the thread is not.
        """
        watch.settle()
        running = [t for t in threading.enumerate() if not getattr(t, "pydev_do_not_trace", False)]
        for _ in range(_RETRACE_TRIES if sys.version_info < (3, 12) else 0):
            if watch.is_asleep:
                return
            frames = sys._current_frames()
            for thread in list(running):
                frame = frames.get(thread.ident or 0)
                if frame is None or self._engine.set_additional_thread_info(thread).is_in_wait_loop:
                    running.remove(thread)
                elif not is_in_debugpy(frame):
                    self._engine.set_trace_for_frame_and_parents(thread.ident, frame)
                    running.remove(thread)
            if not running:
                return
            time.sleep(0.001)

    def stop_on_entry(self, is_entry: Callable[[FrameType], bool]) -> None:
        def look(frame: FrameType, event: str, _argument: object) -> None:
            if event == "call" and is_entry(frame) and _has_statements(frame.f_code):
                sys.setprofile(None)
                with Contained("the program did not stop on entry"):
                    self._stop_at_next_line(frame)
                if hasattr(displaced, "enable"):  # cProfile's.
                    displaced.enable()

        displaced: Any = sys.getprofile()
        sys.setprofile(look)

    def stop_on_entry_later(
        self, is_entry: Callable[[FrameType], bool], is_entry_file: Callable[[str], bool]
    ) -> None:
        """Under a tool such as pytest, which runs much code of its own first, and may profile."""
        awaited_in = [os.getpid()]

        def on_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
            is_awaited = event == "exec" and os.getpid() in awaited_in
            if is_awaited and is_entry_file(getattr(arguments[0], "co_filename", "<")):
                awaited_in.clear()
                self.stop_on_entry(is_entry)

        on_audit_event.__cantrace__ = True  # type: ignore[attr-defined]
        sys.addaudithook(on_audit_event)

    def stop(self) -> None:
        watch.share_with(None)
        self._pydevd.stoptrace()
        self._pydevd.set_global_debugger(None)

    def is_paused_here(self) -> bool:
        return bool(self._engine.set_additional_thread_info(current_thread()).is_in_wait_loop)

    def obey_breakpoint(self, frame: FrameType, is_call: bool) -> None:
        """For one that holds, which the tripwire has seen in debugpy's place."""
        from _pydevd_bundle.pydevd_comm_constants import CMD_SET_BREAK, CMD_SET_FUNCTION_BREAK

        if self.is_paused_here() or not (hit := breakpoint_at(self._engine, frame, is_call)):
            return
        self._suspend(frame, CMD_SET_FUNCTION_BREAK if is_call else CMD_SET_BREAK, hit)

    def write_log(self, frame: FrameType, is_call: bool) -> None:
        write_log(self._engine, frame, is_call)

    def _living_engine(self) -> Any:
        """It ends when its agent goes, and by itself before the program's `atexit` handlers."""
        if self._engine.pydb_disposed:
            raise RuntimeError("debugpy has ended")
        return self._engine

    def _suspend(self, frame: FrameType, reason: int, hit: Any = None) -> None:
        engine, thread = self._living_engine(), current_thread()
        # A thread that native code made, such as autograd's, is not traced until now.
        # Not by `pydevd.settrace`, which dials a new debugger if this one has just gone.
        engine.set_trace_for_frame_and_parents(thread.ident, sys._getframe())
        engine.enable_tracing()
        info = engine.set_additional_thread_info(thread)
        with self._untraced():
            if hit and hasattr(info, "hit_breakpoint_ids"):  # Not in the release for Python 3.9.
                info.hit_breakpoint_ids = [hit.breakpoint_id]
            engine.set_suspend(thread, reason, suspend_other_threads=True)
            engine.do_wait_suspend(thread, frame, "line", None)

    def stop_at(self, frame: FrameType, is_pause: bool = False) -> None:
        """Stops on the line that is running, which may be the program's last."""
        from _pydevd_bundle.pydevd_comm_constants import CMD_SET_BREAK, CMD_THREAD_SUSPEND

        if self.is_paused_here():
            return  # Called by an expression that the user is evaluating.
        self._suspend(frame, CMD_THREAD_SUSPEND if is_pause else CMD_SET_BREAK)

    def stop_on_exception(self, error: BaseException) -> None:
        """Post mortem. The editor hides library frames, unless told to show them."""
        traceback = error.__traceback__
        while traceback and traceback.tb_next:
            traceback = traceback.tb_next
        if traceback:
            with self._untraced():
                self._engine.do_stop_on_unhandled_exception(
                    current_thread(),
                    traceback.tb_frame,
                    None,
                    (type(error), error, error.__traceback__),
                )

    @contextmanager
    def _untraced(self) -> Iterator[None]:
        """debugpy expects to stop inside its own trace function, where it cannot be re-entered."""
        from _pydevd_bundle.pydevd_constants import PYDEVD_USE_SYS_MONITORING

        info = self._engine.set_additional_thread_info(current_thread())
        monitoring = self._pydevd.pydevd_sys_monitoring if PYDEVD_USE_SYS_MONITORING else None
        was_monitored = monitoring and monitoring.suspend_current_thread_tracing()
        info.is_tracing += 1
        try:
            yield
        finally:
            info.is_tracing -= 1
            if monitoring and was_monitored:
                monitoring.resume_current_thread_tracing()

    def _stop_at_next_line(self, frame: FrameType) -> None:
        from _pydevd_bundle.pydevd_comm_constants import CMD_STOP_ON_START

        engine = self._living_engine()
        with watch.awake():
            self._pydevd.settrace(suspend=True, trace_only_current_thread=True, stop_at_frame=frame)
        engine.set_trace_for_frame_and_parents(threading.get_ident(), frame)
        info = engine.set_additional_thread_info(current_thread())
        info.pydev_original_step_cmd = CMD_STOP_ON_START


def _hand_over(old_tracer: Any, frame: FrameType) -> None:
    """Before 3.12, the dead engine's tracer is about to put itself back in the paused frame."""
    engine = sys.modules["pydevd"].get_global_debugger()
    if type(old_tracer).__name__ == "PyDBFrame" and engine and not engine.pydb_disposed:
        engine.set_trace_for_frame_and_parents(threading.get_ident(), frame)
        old_tracer.trace_dispatch = frame.f_trace


def _has_statements(code: CodeType) -> bool:
    """False for an `__init__.py` that is empty, or only a docstring."""
    is_function = code.co_name != "<module>"
    return is_function or any(
        instruction.opname.startswith(("CALL", "IMPORT", "RAISE"))
        or (instruction.opname == "STORE_NAME" and instruction.argval != "__doc__")
        for instruction in dis.get_instructions(code)
    )
