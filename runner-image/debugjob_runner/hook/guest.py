"""Being a rank for a while, in a process that started without the hook.

It sets no variable, takes no signal and holds no crash. When its visitor goes, so does the tracing.
"""

from __future__ import annotations

import os
import sys
import threading
import time

from debugjob_runner.hook import rank
from debugjob_runner.hook.channel import Channel
from debugjob_runner.hook.hidden_threads import start_thread

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_PAUSE_SECONDS = 1
_is_inside = threading.Lock()


def enter(payload: str) -> None:
    if _is_inside.acquire(blocking=False):
        start_thread(lambda: _stay(payload))


def _stay(payload: str) -> None:
    programs_hook = sys.breakpointhook
    try:
        guest = _Guest(Channel(os.path.join(payload, "hook")), threading.main_thread().ident)
        try:
            rank.prepare(payload, guest)
            guest.channel.send("join", pid=os.getpid(), parent=0, placement={}, code=None)
            if guest.channel.receive()["rank"] is not None:
                guest.listen()
            if guest.debugger:
                guest.debugger.withdraw()
        finally:
            guest.debugger = None
            guest.channel.close()
    except OSError:
        pass
    finally:
        sys.breakpointhook = programs_hook
        _is_inside.release()


class _Guest(rank.Rank):
    def _obey(self, message: dict[str, Any]) -> None:
        if message["kind"] == "leave":
            raise ConnectionError
        if message["kind"] != "go":
            super()._obey(message)
        if message["kind"] == "retrace":  # It follows every pause.
            self._in_hidden_thread(self._show_if_blocked)

    def _show_if_blocked(self) -> None:
        time.sleep(_PAUSE_SECONDS)
        if self.debugger:
            self.debugger.stand_in_for(threading.main_thread())
