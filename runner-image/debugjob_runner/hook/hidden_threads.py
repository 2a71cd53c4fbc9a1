"""Threads of ours that neither the program nor debugpy sees."""

from __future__ import annotations

import threading

from debugjob_runner.hook.containment import Contained
from debugjob_runner.hook.unpatched import os, signal, sys, thread

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_FAULTS = {signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGABRT}
_ours: set[int] = set()


def with_signals_blocked(start: Callable[[], object]) -> None:
    """A new thread inherits the mask. Or it would get the signals that the program blocks."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals() - _FAULTS)
    try:
        start()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def start_thread(work: Callable[[], None]) -> None:
    """Not a threading.Thread, which programs that join or count all their threads would see."""
    with_signals_blocked(lambda: thread.start_new_thread(_run, (work,)))


def _run(work: Callable[[], None]) -> None:
    _ours.add(thread.get_ident())
    try:
        with Contained("a thread of the hook has failed"):
            work()
    finally:
        _ours.discard(thread.get_ident())
        unlist_this_thread()  # Whatever asked for `current_thread` has listed it, for good.


def was_started_by_us() -> bool:
    """By its stack, as a tracer may ask before the thread's first line."""
    frame = sys._getframe()
    while frame.f_back:
        frame = frame.f_back
    return frame.f_code is _run.__code__


def is_hidden_thread() -> bool:
    """Ours or debugpy's. The program's finalizers can run on any thread."""
    listed = threading._active.get(thread.get_ident())  # type: ignore[attr-defined]
    return thread.get_ident() in _ours or hasattr(listed, "is_pydev_daemon_thread")


def mark_this_thread() -> None:
    """For debugpy to leave alone. That puts it in `threading`'s list, until it is unlisted."""
    this: Any = threading.current_thread()
    this.pydev_do_not_trace = this.is_pydev_daemon_thread = True


def unlist_this_thread() -> None:
    threading._active.pop(thread.get_ident(), None)  # type: ignore[attr-defined]
    # From 3.13 on. Freed at the thread's end, it would make calls for which debugpy lists it again.
    if locals_of_threads := vars(threading).get("_thread_local_info"):
        vars(locals_of_threads).pop("_track_dummy_thread_ref", None)


os.register_at_fork(after_in_child=_ours.clear)
