"""A pause can take hold as a frame returns. debugpy would wait for ever for its next line."""

from __future__ import annotations

import sys
from types import FrameType
from typing import Any

from debugjob_runner.hook.invocation import is_tooling
from debugjob_runner.hook.pydevd_frames import is_debugpys, is_hidden


def redirect_step(engine: Any, thread: Any, frame: FrameType, event: str) -> None:
    """On the thread that was paused in `frame`, as it goes on."""
    from _pydevd_bundle import pydevd_comm_constants as commands

    step_into = {
        commands.CMD_STEP_OVER: commands.CMD_STEP_INTO,
        commands.CMD_STEP_RETURN: commands.CMD_STEP_INTO,
        commands.CMD_STEP_OVER_MY_CODE: commands.CMD_STEP_INTO_MY_CODE,
        commands.CMD_STEP_RETURN_MY_CODE: commands.CMD_STEP_INTO_MY_CODE,
    }
    info = engine.set_additional_thread_info(thread)
    if event != "return" or info.pydev_step_cmd not in step_into or not _is_innermost(frame):
        return
    shown = _first_shown(engine, frame)
    if shown is None or shown is frame:  # As debugpy does when a step leaves its frame.
        info.pydev_step_cmd, info.pydev_step_stop = step_into[info.pydev_step_cmd], None
    else:
        info.pydev_step_stop = shown
    engine.set_trace_for_frame_and_parents(thread.ident, frame)


def _is_innermost(frame: FrameType) -> bool:
    """A step that ends at a return has that event too, but is paused in the caller."""
    callee = sys._getframe()
    while callee.f_back and callee.f_back is not frame:
        callee = callee.f_back
    return is_debugpys(callee) or is_tooling(callee.f_code.co_filename)


def _first_shown(engine: Any, frame: FrameType | None) -> FrameType | None:
    """The one that the user takes the step to be in."""
    while frame and is_hidden(engine, frame):
        frame = frame.f_back
    return frame
