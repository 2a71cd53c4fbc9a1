"""Who is held, and has no stop in the editor yet: debugpy has to start in each of them first."""

import time
from collections.abc import Container

from debugjob.editor.mux.control import Control
from debugjob.editor.mux.ids import Owner
from debugjob.editor.mux.processes import name_of, order
from debugjob_api.protocol.messages import Json

_PATIENCE_SECONDS = 15


class LateStops:
    def __init__(self, control: Control) -> None:
        self._control = control
        self._since: dict[Owner, float] = {}

    def report(self, unannounced: Container[Owner]) -> Json:
        """One that never stops, as its GIL is held, is worth one wait and not one at each stop."""
        late = {
            owner: process
            for link, process in (*self._control.processes(), *self._control.workers())
            if process["held"] and process["selected"] and not process["frozen"]
            for owner in [Owner(link.host, process["id"])]
            if process["debugger"] != "failed" and (not process["stop"] or owner in unannounced)
        }
        now = time.monotonic()
        self._since = {owner: self._since.get(owner, now) for owner in late}
        return {
            "owners": [name_of(process) for process in sorted(late.values(), key=order)],
            "areDue": any(now < since + _PATIENCE_SECONDS for since in self._since.values()),
        }
