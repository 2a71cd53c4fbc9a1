"""Where a run stands, as a script or a coding agent is told."""

from collections.abc import Iterable
from typing import Literal, NotRequired, TypedDict

from debugjob.editor.console.position import is_own, place, usual_depth
from debugjob_api.objects import parse_time
from debugjob_api.phrases import some
from debugjob_api.protocol import incident_kinds as kinds
from debugjob_api.protocol.messages import Incident, Json
from debugjob_api.protocol.rank_set import name_ranks
from debugjob_api.session import Session
from debugjob_api.status import Phase
from debugjob_api.steps import Timer

_MOST_FRAMES = 8
_ROUNDING_SECONDS = 0.002


class Stop(TypedDict):
    """Of all ranks, or workers, that stand at one place for one reason."""

    who: str
    reason: str
    exception: NotRequired[str]
    file: str  # On this machine, if it is one of the project's.
    line: int
    function: str
    stack: list[str]  # The user's own frames, innermost first.


class Standing(TypedDict):
    state: Literal["starting", "running", "stopped", "hung", "ended"]
    message: str
    exitCode: NotRequired[int]
    stops: list[Stop]  # Exceptions first, and then the smallest group.
    running: NotRequired[str]  # Who has not stopped, while others have.


def standing_of(session: Session) -> Standing:
    """As far as status tells."""
    status = session.status
    found = Standing(state="running", message=status.get("message", "it is new"), stops=[])
    if session.is_finished:
        found["state"] = "ended"
        if "exitCode" in status:
            found["exitCode"] = status["exitCode"]
    elif "hang" in status:
        found["state"], found["message"] = "hung", status["hang"]["verdict"]["text"]
    elif not session.has_passed_gate:
        found["state"] = "starting"
    return found


def cause_of_stop(session: Session, holds: list[Incident], stops: Iterable[Json]) -> str | None:
    """From status, which weighs all hosts' errors. None if it is behind, or they are to end."""
    # An exception with no hold is just being let go.
    if not holds and all(each["reason"] != "exception" for each in stops):
        return "it waits for you"
    if session.time_of(Timer.HOLDS_OVER):  # As for errors that only follow from a rank's exit.
        return None
    status = session.status
    told = [parse_time(each["time"]) for each in status.get("incidents", []) if each["held"]]
    is_current = any(abs(at - hold["time"]) < _ROUNDING_SECONDS for at in told for hold in holds)
    is_about_them = session.phase == Phase.CRASHED or status.get("reason") in kinds.STOPS
    return status["message"] if is_current and is_about_them else None


def describe_stop(event: Json, frames: list[Json]) -> Stop:
    here: Json = (
        frames[usual_depth(frames)] if frames else {"source": {"path": ""}, "line": 0, "name": ""}
    )
    stop = Stop(
        who="",
        reason=event["reason"],
        file=here["source"]["path"],
        line=here["line"],
        function=here["name"],
        stack=[place(frame) for frame in frames if is_own(frame)][:_MOST_FRAMES],
    )
    if event["reason"] == "exception":
        stop["exception"] = f"{event.get('text')}: {event.get('description')}"
    return stop


def name_owners(owners: list[str], groups: dict[str, str]) -> str:
    ranks = [int(each[5:]) for each in owners if each[5:].isdecimal() and each not in groups]
    others = [
        groups.get(each, each) for each in owners if each in groups or not each[5:].isdecimal()
    ]
    return some([name_ranks(ranks)] * bool(ranks) + others, 6)
