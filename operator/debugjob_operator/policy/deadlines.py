"""The time limits that apply to a session as it stands."""

from debugjob_api.protocol import reasons
from debugjob_api.protocol.durations import format_duration
from debugjob_api.protocol.messages import Result
from debugjob_api.session import Session
from debugjob_api.status import DeadlineKind
from debugjob_operator.policy.ceilings import granted
from debugjob_operator.settings import Settings


def deadlines(session: Session, settings: Settings) -> dict[DeadlineKind, float]:
    found = {}

    def add(kind: DeadlineKind, step: str, seconds: int | None, until: str = "") -> None:
        since = session.time_of(step)
        if since is not None and seconds is not None and not session.time_of(until):
            found[kind] = since + seconds

    if session.is_finished:
        add(DeadlineKind.WARM, "warmUntil", 0)
        add(DeadlineKind.DELETION, "released", session.delete_after)
    else:
        add(DeadlineKind.SESSION, "created", granted(session, settings, "session"))
        add(DeadlineKind.START, "scheduled", session.timeout("start"), until="started")
        add(DeadlineKind.ATTACH_WINDOW, "windowOpened", session.timeout("attach"), "gateOpened")
        add(DeadlineKind.HOLD, "holdEnds", 0)  # The agents keep this one themselves.
        add(
            DeadlineKind.UNATTENDED_PAUSE,
            "unattended",
            granted(session, settings, "unattendedPause"),
        )
    return found


def expiry(session: Session, settings: Settings, now: float) -> Result | None:
    passed = {kind for kind, at in deadlines(session, settings).items() if at <= now}
    stalled = "" if session.time_of("started") else f": {session.status.get('message')}"
    if session.timeout("session") == 0:
        reason, message = reasons.CANCELLED, "the run was cancelled"
    elif DeadlineKind.START in passed:
        reason, limit = reasons.START_TIMEOUT, format_duration(session.timeout("start"))
        message = f"the command could not start within {limit}{stalled}"
    elif DeadlineKind.UNATTENDED_PAUSE in passed:
        reason = reasons.PAUSE_TIMEOUT
        limit = format_duration(granted(session, settings, "unattendedPause"))
        message = f"the program was paused for {limit} with no editor attached"
    elif DeadlineKind.SESSION in passed:
        reason = reasons.SESSION_TIMEOUT
        limit = format_duration(granted(session, settings, "session"))
        message = f"the session reached its limit of {limit}{stalled}"
    else:
        return None
    return {"exitCode": None, "reason": reason, "message": message}
