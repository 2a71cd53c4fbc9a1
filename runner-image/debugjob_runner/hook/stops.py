"""Stops that the program or a watch asks for, in a rank or in a worker."""

from __future__ import annotations

import os
import sys

from debugjob_runner.hook import STOP_ON_VARIABLE, current, scene, unpatched, worker_errors
from debugjob_runner.hook.containment import Builtin
from debugjob_runner.hook.hidden_threads import is_hidden_thread

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from types import FrameType

    from debugjob_api.protocol.incident_kinds import Kind

STOP_ON = frozenset(os.environ.get(STOP_ON_VARIABLE, "").split(",")) - {""}
_OURS_TO_REPLACE = ("", "pdb.set_trace")


def take_over_breakpoint() -> None:
    if os.environ.get("PYTHONBREAKPOINT", "") in _OURS_TO_REPLACE:
        sys.breakpointhook = Builtin("sys", unpatched.sys.__breakpointhook__, _on_breakpoint)


def _on_breakpoint(*args: object, **kwargs: object) -> object:
    """Replaces pdb, which would read a closed standard input and end the program."""
    if os.environ.get("PYTHONBREAKPOINT", "") not in _OURS_TO_REPLACE:
        return unpatched.sys.__breakpointhook__(*args, **kwargs)
    offer_stop(unpatched.sys._getframe(2), "breakpoint()")
    return None


def offer_stop(frame: FrameType, summary: str) -> None:
    """With no editor, it stops only under --hold-at-breakpoints."""
    if current.listener and not is_hidden_thread():
        current.listener.offer_stop(frame, summary)


def stop_at(
    frame: FrameType,
    summary: str,
    kind: Kind = "Breakpoint",
    fields: Mapping[str, object] | None = None,
    extras: Mapping[str, object] | None = None,
) -> None:
    """Holds this thread, with nobody attached too, until someone continues or the run is ended.

    `fields` go into status, and `extras` are among the frame's locals for that long.
    """
    if current.listener and not is_hidden_thread():
        current.listener.hold_stop(frame, summary, kind, fields, extras)


def hold_caught(error: BaseException) -> None:
    """For an exception that the program has caught, and asks to debug."""
    hold_exception(error, is_fatal=True, ends_process=False, is_caught=True)


def hold_exception(
    error: BaseException, is_fatal: bool, ends_process: bool, is_caught: bool = False
) -> None:
    listener = current.listener
    if listener is None:
        return
    details = {
        **scene.describe_exception(error, is_fatal),
        "endsProcess": ends_process,
        "isCaught": is_caught,
        "workerError": worker_errors.origin_of(error, ends_process),
    }
    if is_hidden_thread():  # It may be the one that would hear of the release.
        try:  # noqa: SIM105
            listener.link.send("incident", details=details)  # So it comes before the rank's end.
        except OSError:
            pass
    else:
        listener.hold_exception(error, lambda: listener.holding.report(details))
