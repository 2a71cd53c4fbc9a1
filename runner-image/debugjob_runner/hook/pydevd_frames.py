"""Reaches the library frames that debugpy hides, for the terminal debugger and for `eval`."""

from __future__ import annotations

import sys
from types import FrameType
from typing import Any

from debugjob_runner.hook.own_imports import Guarded


class _Unfiltered:
    """The engine, as it would be without `justMyCode`."""

    is_files_filter_enabled = False

    def __init__(self, engine: Any) -> None:
        self._engine = engine

    def __getattr__(self, name: str) -> Any:
        return getattr(self._engine, name)


def patch_stacks() -> None:
    """DAP has `includeAll` for this, which debugpy ignores."""
    from _pydevd_bundle.pydevd_net_command_factory_json import NetCommandFactoryJson

    make = NetCommandFactoryJson.make_get_thread_stack_message

    def make_message(
        factory: Any, engine: Any, seq: int, thread: str, top: Any, fmt: Any, *args: Any, **kw: Any
    ) -> Any:
        engine = _Unfiltered(engine) if fmt and fmt.get("includeAll") else engine
        return make(factory, engine, seq, thread, top, fmt, *args, **kw)

    NetCommandFactoryJson.make_get_thread_stack_message = make_message


def evaluate_paused(question: dict[str, Any], dap_frame: int) -> str:
    """The agent has debugpy call this on the paused thread, whose usual frame has that id."""
    with Guarded():
        from _pydevd_bundle._debug_adapter.pydevd_base_schema import BaseSchema

        from debugjob_runner.hook.expressions import evaluate
        from debugjob_runner.hook.frame_choice import Place, without_tooling

    frame_id = BaseSchema._translate_id_from_dap(dap_frame)
    paused = sys.modules["pydevd"].get_global_debugger().suspended_frames_manager
    frames = paused.get_frames_list(paused.get_thread_id_for_variable_reference(frame_id))
    lines = frames.frame_id_to_lineno
    stack = without_tooling([Place(each, lines.get(id(each), each.f_lineno)) for each in frames])
    return evaluate(question, stack, next((at for at in stack if id(at.frame) == frame_id), None))


def is_hidden(engine: Any, frame: FrameType) -> bool:
    """From the editor, as a library's is with `justMyCode`."""
    path = frame.f_code.co_filename
    is_filtered = engine.is_files_filter_enabled and engine.apply_files_filter(frame, path, False)
    return bool(is_filtered or engine.get_file_type(frame) == engine.PYDEV_FILE)


def is_debugpys(frame: FrameType) -> bool:
    return "/_vendored/pydevd/" in frame.f_code.co_filename


def is_in_debugpy(frame: FrameType | None) -> bool:
    while frame and not is_debugpys(frame):
        frame = frame.f_back
    return frame is not None
