"""The injected hook's debugpy. The program outlives it, wherever in its start the agent goes.

Like `debugger`, this uses debugpy's private API.
"""

from __future__ import annotations

import os
import sys
import threading
import time
from types import FrameType
from typing import Any

from debugjob_runner.hook import unpatched
from debugjob_runner.hook.debugpy_import import import_debugpy
from debugjob_runner.hook.pydevd_forks import abandon_engine

_POLL_SECONDS = 0.005
_UNTRACE_TRIES = 200

_engine: Any = None


def prepare(payload: str) -> None:
    """Loads debugpy, and has the engine that `debugpy.connect` makes be ours from its start."""
    import_debugpy(payload)
    import pydevd
    import pydevd_tracing

    if sys.version_info < (3, 12):
        pydevd_tracing._load_python_helper_lib()  # Now, as an agent that leaves takes the file.
    earlier = pydevd.get_global_debugger()
    if earlier and not earlier.pydb_disposed:
        raise RuntimeError("the program has already started debugpy by itself")
    pydevd.set_global_debugger(None)
    _resume_threads()  # Again, as one that stopped just as the last agent went has paused them all.
    usual = pydevd.PyDB

    def make_engine() -> Any:
        global _engine
        pydevd.PyDB = usual
        engine = _engine = usual()
        engine.wait_for_ready_to_run = lambda: _wait_until_configured(engine)
        engine._create_check_output_thread = lambda: _start_exit_watch(engine)
        return engine

    pydevd.PyDB = make_engine


def _wait_until_configured(engine: Any) -> None:
    """debugpy's own wait goes on for ever if its client has gone."""
    while not engine.ready_to_run:
        if engine.pydb_disposed:
            raise ConnectionError("the ephemeral agent has gone")
        engine.process_internal_commands()
        time.sleep(_POLL_SECONDS)


def _start_exit_watch(engine: Any) -> None:
    """As a daemon, which debugpy's is not: the program's exit must never wait for it."""
    engine.check_alive_thread = sys.modules["pydevd"].CheckAliveThread(engine)
    engine.check_alive_thread.daemon = True
    engine.check_alive_thread.start()


def withdraw() -> None:
    global _engine
    engine = _engine
    if engine is None:
        return
    sys.modules["pydevd"].stoptrace()
    # An engine that lost its client as it started has missed the threads that came later.
    late = engine.check_alive_thread, engine.py_db_command_thread
    for thread in filter(None, (*late, *engine.created_pydb_daemon_threads.copy())):
        thread.do_kill_pydev_thread()
    _resume_threads()
    _engine = None
    if sys.version_info < (3, 12):
        # At a thread's first traced call, this would replace what is put in its outermost frame.
        engine.fix_top_level_trace_and_get_trace_func = lambda _engine, _frame: (None, False)
        _untrace_threads()
        _unlist_stand_ins()


def _resume_threads() -> None:
    """A thread that has yet to obey a pause or a step would do so at the next attach."""
    sys.modules["_pydevd_bundle.pydevd_thread_lifecycle"].resume_threads("*")


def _unlist_stand_ins() -> None:
    """debugpy lists one for each thread unknown to `threading`, even one that is just ending."""
    listed = threading._active  # type: ignore[attr-defined]
    for ident, thread in listed.copy().items():
        # Each has the id of the thread that made it, which is this one.
        if getattr(thread, "_native_id", None) == threading.get_native_id():
            listed.pop(ident, None)


def _untrace_threads() -> None:
    """Only a thread itself can end its tracing, so each is made to at its next line.

    One that is inside debugpy's trace function undoes that as it returns, and needs it again.
    """
    calm_rounds = 0
    for _ in range(_UNTRACE_TRIES):
        calm_rounds += 1
        for frame in _frames_of_program():
            frame.f_trace = _untrace
            file = frame.f_code.co_filename
            if "/_vendored/pydevd/" in file and not file.endswith("/pydev_monkey.py"):
                calm_rounds = 0
        if calm_rounds == 2:
            return
        time.sleep(_POLL_SECONDS)


def _frames_of_program() -> list[FrameType]:
    threads = threading._active.copy()  # type: ignore[attr-defined]
    frames = []
    frame: FrameType | None
    for ident, frame in sys._current_frames().items():
        is_ours = ident == threading.get_ident() or hasattr(
            threads.get(ident), "pydev_do_not_trace"
        )
        while frame and not is_ours:
            frames.append(frame)
            frame = frame.f_back
    return frames


def _untrace(frame: FrameType, _event: str, _argument: object) -> None:
    frame.f_trace = None
    # An outer frame may come to this much later, under the next attach or another tracer.
    if _engine is None and "pydevd" in repr(sys.gettrace()):
        unpatched.sys.settrace(None)  # The next debugpy's replacement would warn.


def _abandon_after_fork() -> None:
    global _engine
    if _engine:
        abandon_engine(_engine)
        _engine = None


os.register_at_fork(after_in_child=_abandon_after_fork)
