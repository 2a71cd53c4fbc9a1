"""Stops that are sure to come, as debugpy starts on its own in each rank and worker."""

import time
from collections.abc import Container

from debugjob.editor.mux.control import Control
from debugjob.editor.mux.ids import Owner
from debugjob.editor.mux.processes import name_of, order
from debugjob_api.protocol.messages import Json, ProcessState

_PATIENCE_SECONDS = 15


class LateStops:
    def __init__(self, control: Control) -> None:
        self._control = control
        self._since: dict[object, float] = {}

    def report(self, unannounced: Container[Owner]) -> Json:
        """One that never stops, as its GIL is held, is worth one wait and not one at each stop."""
        held, are_starting = self._held(unannounced), self._are_ranks_starting()
        awaited: list[object] = [*held]
        if are_starting and self._is_any_at_entry():
            awaited.append(self._control.job.run)
        now = time.monotonic()
        self._since = {each: self._since.get(each, now) for each in awaited}
        return {
            "held": [name_of(process) for process in sorted(held.values(), key=order)],
            "areStarting": are_starting,
            "areDue": any(now < since + _PATIENCE_SECONDS for since in self._since.values()),
        }

    def _held(self, unannounced: Container[Owner]) -> dict[Owner, ProcessState]:
        return {
            owner: process
            for link, process in (*self._control.processes(), *self._control.workers())
            if process["held"] and process["selected"] and not process["frozen"]
            for owner in [Owner(link.host, process["id"])]
            if process["debugger"] != "failed" and (not process["stop"] or owner in unannounced)
        }

    def _are_ranks_starting(self) -> bool:
        """Some host has yet to start its ranks, or a rank that is not held its debugpy."""
        job, states = self._control.job, [link.state for link in self._control.links if link.state]
        live = [state["processes"] for state in states if not state["result"]]
        return (
            job.has_ranks_on_every_host and not (len(states) == job.hosts and all(live))
        ) or any(
            each["selected"] and not each["held"] and each["debugger"] in ("off", "starting")
            for processes in live
            for each in processes
        )

    def _is_any_at_entry(self) -> bool:
        stops = (process["stop"] for _, process in self._control.processes())
        return any(stop and stop["event"]["reason"] == "entry" for stop in stops)
