"""An RLock that eventlet cannot make green. A green one would wake no other real thread."""

from __future__ import annotations

from debugjob_runner.hook.unpatched import thread

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class _Hidden:
    """eventlet searches dicts and lists, and not slots."""

    __slots__ = (
        "__enter__",
        "__exit__",
        "_acquire_restore",
        "_at_fork_reinit",
        "_is_owned",
        "_release_save",
        "acquire",
        "release",
    )


def reentrant_lock() -> Any:
    """Its methods are the built-in ones, as a signal handler could raise halfway through ours."""
    lock, hidden = thread.RLock(), _Hidden()
    for name in _Hidden.__slots__:
        setattr(hidden, name, getattr(lock, name))
    return hidden
