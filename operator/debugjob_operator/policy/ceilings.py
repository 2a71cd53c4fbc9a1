"""What a session gets of the time that it asks for."""

from debugjob_api.protocol.durations import format_duration
from debugjob_api.session import Session
from debugjob_operator.settings import Settings

_NAMES = {
    "session": "session timeout",
    "crashHold": "crash hold",
    "unattendedPause": "pause timeout",
    "keepWarm": "warm time",
    "idle": "IDE's idle timeout",
}


def granted(session: Session, settings: Settings, name: str) -> int:
    """`name` is a key of spec.timeouts, or `idle`."""
    return under_ceiling(_asked(session, name), settings, name)


def under_ceiling(seconds: int, settings: Settings, name: str) -> int:
    ceiling = {
        "session": settings.longest_session,
        "crashHold": settings.longest_hold,
        "unattendedPause": settings.longest_hold,
        "keepWarm": settings.longest_warm,
        "idle": settings.longest_idle,
    }[name]
    return seconds if ceiling is None else min(seconds, ceiling)


def cuts(session: Session, settings: Settings) -> list[str]:
    return [
        f"the {title} is cut to the operator's ceiling of {format_duration(seconds)}"
        for name, title in _NAMES.items()
        if (seconds := granted(session, settings, name)) < _asked(session, name)
    ]


def _asked(session: Session, name: str) -> int:
    if name == "idle":
        return session.ide_idle_seconds if "ide" in session.spec else 0
    return session.timeout(name)
