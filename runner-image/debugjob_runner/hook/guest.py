"""The injected hook: being a rank for a while, in a process that started without the hook.

It sets no variable, takes no signal and holds no crash. When its agent goes, so does the tracing.
This module, `guest_engine` and payload/guest.py keep their released names: a process keeps what
one release has injected, and the next has to find that, and its state, under the same names.
"""

from __future__ import annotations

import os
import sys
import threading

from debugjob_runner.hook import breakpoints, own_imports, rank
from debugjob_runner.hook.channel import Channel
from debugjob_runner.hook.hidden_threads import start_thread, unlist_this_thread
from debugjob_runner.hook.link import Link
from debugjob_runner.hook.listener import Listener
from debugjob_runner.hook.pending_errors import PendingErrors
from debugjob_runner.hook.sampling import threads_in_handlers

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any

    from debugjob_api.protocol.stacks import HookSample

_is_inside = threading.Lock()


def enter(payload: str) -> None:
    if _is_inside.acquire(blocking=False):
        start_thread(lambda: _stay(payload))


def _stay(payload: str) -> None:
    programs_hook = sys.breakpointhook
    try:
        with own_imports.Guarded():
            _InjectedHook(payload).stay()
    except OSError:
        pass
    finally:
        sys.breakpointhook = programs_hook
        _is_inside.release()


class _InjectedHook(Listener):
    is_injected = True

    def __init__(self, payload: str) -> None:
        link = Link(Channel(os.path.join(payload, "hook")), process=None)
        super().__init__(payload, link, threading.main_thread().ident or 0)
        self._withdraw: Callable[[], None] = lambda: None
        self._errors = PendingErrors()

    def stay(self) -> None:
        try:
            rank.prepare(self._payload, self)
            self.link.send("join", pid=os.getpid(), parent=0, placement={}, code=None)
            if self.link.receive()["rank"] is not None:
                self.listen()
        finally:
            self.debugger = None
            try:
                if breakpoints.the_watch:
                    breakpoints.the_watch.end()
                self._withdraw()
            finally:
                unlist_this_thread()
                self.link.channel.close()

    def _on_arm(self, question: dict[str, Any]) -> None:
        try:
            from debugjob_runner.hook import guest_engine

            self._withdraw = guest_engine.withdraw
            guest_engine.prepare(self._payload)
            own_imports.give_names_back()
            super()._on_arm(question)
        finally:
            own_imports.give_names_back()

    def _on_record(self, _question: object) -> HookSample:
        """With no stacks: py-spy has those, and our sampler would leave its marks in the frames."""
        sample: HookSample = {"threads": [], "missing": []}
        if pending := self._errors.find(threads_in_handlers(), is_asked=True):
            sample["pendingErrors"] = pending
        return self._with_record(sample, is_asked=True)

    def _obey(self, message: dict[str, Any]) -> None:
        if message["kind"] == "retrace":  # It follows every pause.
            message = {**message, "standIn": True}
        if message["kind"] != "go":
            super()._obey(message)

    def _keep_pause(self, frame: FrameType) -> None:
        """No: the job is not ours, and runs on when its debugger goes."""
