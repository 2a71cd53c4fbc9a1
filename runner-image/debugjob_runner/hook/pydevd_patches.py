"""What is changed in debugpy's engine, so that it is as good a guest as the hook."""

from __future__ import annotations

import functools
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace
from typing import Any

from debugjob_runner.hook import unpatched
from debugjob_runner.hook.descriptors import identity, out_of_the_way
from debugjob_runner.hook.hidden_threads import was_started_by_us, with_signals_blocked
from debugjob_runner.hook.interrupting import interruptibly
from debugjob_runner.hook.no_collectives import NoCollectives
from debugjob_runner.hook.pydevd_frames import patch_stacks
from debugjob_runner.hook.pydevd_library import replace_library, unlist
from debugjob_runner.hook.pydevd_values import patch_values

_WRITER_SECONDS = 2
_AGENTS_EXPRESSION = "__import__('debugjob_runner.hook.pydevd_frames'"


class _Connection(unpatched.socket.socket):
    """Once the program has closed it, it leaves that number alone."""

    def __init__(self, port: int) -> None:
        descriptor = out_of_the_way(unpatched.socket.socket().detach())
        super().__init__(socket.AF_INET, socket.SOCK_STREAM, 0, descriptor)
        self._identity = identity(descriptor)
        self.settimeout(None)
        self.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Or a request takes 43 ms.
        self.connect(("127.0.0.1", port))

    def recv(self, *args: Any) -> bytes:
        return super().recv(*args) if self._is_ours() else b""

    def sendall(self, data: Any, flags: int = 0) -> None:
        if self._is_ours():
            super().sendall(data, flags | socket.MSG_NOSIGNAL)

    def shutdown(self, how: int) -> None:
        if self._is_ours():
            super().shutdown(how)

    def close(self) -> None:
        if self._is_ours():
            super().close()

    def __del__(self) -> None:
        try:  # noqa: SIM105
            self.close()
        except Exception:  # As Python exits, what that needs may have gone.
            pass

    def _is_ours(self) -> bool:
        return identity(self.fileno()) == self._identity


class _Unmonitored:
    """In the place of a thread's `ThreadInfo`. Connecting would turn its `trace` on."""

    trace = property(lambda _self: False, lambda _self, _value: None)


@functools.cache
def patch_pydevd() -> None:
    from _pydevd_bundle import pydevd_frame_utils, pydevd_vars
    from _pydevd_bundle.pydevd_daemon_thread import PyDBDaemonThread

    replace_library()
    patch_stacks()
    patch_values()
    _leave_our_threads_unmonitored()
    start, evaluate = PyDBDaemonThread.start, pydevd_vars.evaluate_expression
    list_frames = pydevd_frame_utils.create_frames_list_from_traceback

    def list_frames_from_the_raise(*args: Any, **kwargs: Any) -> Any:
        frames = list_frames(*args, **kwargs)
        if kwargs.get("exception_type") == pydevd_frame_utils.EXCEPTION_TYPE_UNHANDLED:
            frames.current_frame = None  # It would say that execution is paused in the outermost.
        return frames

    def evaluate_within_limits(engine: Any, frame: Any, expression: str, is_exec: bool) -> Any:
        def work() -> Any:
            is_agents = expression.startswith(_AGENTS_EXPRESSION)  # It sets its own limits.
            with nullcontext() if is_agents else NoCollectives(may_wait=True):
                return evaluate(engine, frame, expression, is_exec)

        return interruptibly(("debugpy", unpatched.thread.get_ident()), work)

    PyDBDaemonThread.start = lambda thread: with_signals_blocked(lambda: start(thread))
    PyDBDaemonThread._delete = unlist
    pydevd_vars.evaluate_expression = evaluate_within_limits
    pydevd_frame_utils.create_frames_list_from_traceback = list_frames_from_the_raise


def _leave_our_threads_unmonitored() -> None:
    """From 3.12 on, it would list and pause any thread in which it sees a call."""
    if monitoring := sys.modules.get("_pydevd_sys_monitoring._pydevd_sys_monitoring"):
        create = monitoring._create_thread_info
        vars(monitoring)["_create_thread_info"] = lambda depth: (
            _Unmonitored() if was_started_by_us() else create(depth + 1)
        )


def poll_less(engine: Any) -> None:
    """Its writer looks ten times a second for an end, of which a last command tells it anyway."""
    commands = engine.writer._cmd_queue
    get = commands.get
    commands.get = lambda block=True, timeout=None: get(block, timeout and _WRITER_SECONDS)


@contextmanager
def without_delays(pydevd: Any) -> Iterator[None]:
    """Connecting sleeps 0.1 s for no condition."""
    dial, clock = pydevd.start_client, pydevd.time

    def dial_agent(_host: str, port: int) -> _Connection:
        connection = _Connection(port)
        pydevd.time = SimpleNamespace(time=clock.time, sleep=skip_one_sleep)
        return connection

    def skip_one_sleep(_seconds: float) -> None:
        pydevd.time = clock

    pydevd.start_client = dial_agent
    try:
        yield
    finally:
        pydevd.start_client, pydevd.time = dial, clock
