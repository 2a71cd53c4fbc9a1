"""A thread in native code cannot obey a pause, so a stand-in stops with its frames."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any

from debugjob_runner.hook import STAND_IN_SUFFIX
from debugjob_runner.hook.containment import Contained
from debugjob_runner.hook.hidden_threads import with_signals_blocked
from debugjob_runner.hook.pydevd_frames import is_in_debugpy
from debugjob_runner.hook.unpatched import time

_BLOCKED_SECONDS, _BLOCKED_TRIES = 1, 3


class _SharedFrames(dict[int, Any]):
    """The blocked thread may pause in its stand-in's frames, and debugpy forgets them for each."""

    def __delitem__(self, frame_id: int) -> None:
        self.pop(frame_id, None)


class StandIn:
    def __init__(self, engine: Any, pause_at: Callable[[FrameType], None]) -> None:
        self._engine, self._pause_at = engine, pause_at
        paused = engine.suspended_frames_manager
        trackers = _SharedFrames(paused._variable_reference_to_frames_tracker)
        paused._variable_reference_to_frames_tracker = trackers

    def begin(self, ident: int) -> None:
        """Not for a thread that moves, as in a library's loop: it would only seem to be paused."""
        from _pydevd_bundle.pydevd_constants import STATE_SUSPEND

        for thread in [each for each in threading.enumerate() if each.ident == ident]:
            info = self._engine.set_additional_thread_info(thread)
            frame = _frame_if_blocked(ident) if info.pydev_state == STATE_SUSPEND else None
            is_shown = info.is_in_wait_loop or _stand_ins()
            is_wanted = info.pydev_state == STATE_SUSPEND and not self._engine.pydb_disposed
            if frame and is_wanted and not is_shown:
                name = thread.name + STAND_IN_SUFFIX
                stand_in = threading.Thread(None, self._pause, name, (frame,), daemon=True)
                with_signals_blocked(stand_in.start)

    def _pause(self, frame: FrameType) -> None:
        with Contained("a thread in native code could not be shown"):
            self._pause_at(frame)

    def end(self) -> None:
        """Only it goes on. debugpy's requests would free the blocked thread too."""
        from _pydevd_bundle.pydevd_thread_lifecycle import internal_run_thread

        for stand_in in _stand_ins():
            internal_run_thread(stand_in, self._engine.set_additional_thread_info)
            stand_in.join()


def _stand_ins() -> list[threading.Thread]:
    return [each for each in threading.enumerate() if each.name.endswith(STAND_IN_SUFFIX)]


def _frame_if_blocked(ident: int) -> FrameType | None:
    """More than one try, as a wait that polls, such as a DataLoader's, begins anew now and then."""
    last = None
    for _ in range(_BLOCKED_TRIES + 1):
        frame = sys._current_frames().get(ident)
        if not frame or is_in_debugpy(frame):
            return None
        if (place := (frame, frame.f_lasti)) == last:
            return frame
        last = place
        time.sleep(_BLOCKED_SECONDS)
    return None
