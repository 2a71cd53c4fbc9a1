"""Has the main thread do something, between two of its instructions.

All work shares one pending call. If a second is added while one runs, and the thread is traced,
Python 3.11 spins for good at the start of the next function.
"""

from __future__ import annotations

from debugjob_runner.hook.containment import Contained
from debugjob_runner.hook.own_imports import Guarded
from debugjob_runner.hook.unpatched import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_waiting: list[Callable[[], None]] = []
_claims: dict[int, object] = {}  # On the pending call. By process, as a fork may not inherit it.
_callbacks: list[object] = []  # Python holds only their addresses.


def call_on_main_thread(work: Callable[[], None]) -> bool:
    """Returns False in a Python that cannot."""
    try:
        with Guarded():
            import ctypes
    except ImportError:
        return False

    _waiting.append(work)
    if _claims.setdefault(os.getpid(), claim := object()) is claim:
        _callbacks.append(ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(_do_all))
        if ctypes.pythonapi.Py_AddPendingCall(_callbacks[-1], None):  # Python's queue is full.
            del _claims[os.getpid()]
            return False
    return True


def _do_all(_argument: object) -> int:
    """Once it has given up the claim, it calls no function that is written in Python."""
    while True:
        try:
            while _waiting:
                with Contained("a breakpoint or a pause may be missed"):
                    _waiting.pop(0)()
        finally:
            _claims.pop(os.getpid(), None)
        if not (_waiting and _claims.setdefault(os.getpid(), claim := object()) is claim):
            return 0
