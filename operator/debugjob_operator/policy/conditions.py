"""Conditions. Ready, Reconciling and Stalled mean what kstatus, and so Flux, takes them to."""

from debugjob_api.diagnosis.finding import Finding
from debugjob_api.names import BLOCKED_CONDITION
from debugjob_api.protocol.messages import Json
from debugjob_api.status import FINAL_PHASES, Phase, Status
from debugjob_api.times import format_time
from debugjob_operator.reports import text


def conditions(
    status: Status, blocker: Finding | None, before: list[Json], now: float
) -> list[Json]:
    phase, attach = status["phase"], status.get("attach")
    has_failed = phase in (Phase.CRASHED, Phase.FAILED, Phase.EXPIRED)
    cause = status["reason"], status["message"]
    editor = attach["holder"] if attach and "editorSince" in attach else None
    unchanged = status.get("times", {}).get("unchanged")
    wanted = {
        "Ready": (phase != Phase.PENDING and not has_failed, *cause),
        "Reconciling": (phase == Phase.PENDING, *cause),
        "Stalled": (has_failed, *cause),
        "Finished": (phase in FINAL_PHASES, *cause),
        "Attached": (True, "EditorAttached", editor) if editor else (False, "NoEditor", ""),
        BLOCKED_CONDITION: _blocked(status, blocker, before),
        "StacksUnchanged": (True, "NoRankHasMoved", f"since {unchanged}")
        if unchanged
        else (False, "NotObserved", ""),
    }
    since = {(old["type"], old["status"]): old["lastTransitionTime"] for old in before}
    return [
        {
            "type": kind,
            "status": str(holds),
            "reason": reason,
            "message": message,
            "observedGeneration": status["observedGeneration"],
            "lastTransitionTime": since.get((kind, str(holds)), format_time(now)),
        }
        for kind, (holds, reason, message) in wanted.items()
    ]


def _blocked(status: Status, blocker: Finding | None, before: list[Json]) -> tuple[bool, str, str]:
    if blocker:
        return True, blocker.reason, text(blocker.summary)
    last = next((each for each in before if each["type"] == BLOCKED_CONDITION), {})
    if status["phase"] in FINAL_PHASES and last.get("status") == "True":  # Its pods are removed.
        return True, last["reason"], last["message"]
    return False, "NothingKnown", ""
