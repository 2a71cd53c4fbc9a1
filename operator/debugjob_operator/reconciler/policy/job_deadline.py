"""The Job's own deadline where no operator watches. It frees pods that no agent can end.

It is short until the command starts, for a pod that is never scheduled or cannot pull its image.
The reconciler keeps moving it, so it passes only once that has gone.
"""

import math

from debugjob_api.objects import parse_time
from debugjob_api.protocol.artifacts import ARTIFACT_SECONDS
from debugjob_api.protocol.messages import Json
from debugjob_api.session import Session
from debugjob_api.steps import Step
from debugjob_operator.reconciler.policy.runs import AFTER_SYNTAX_ERROR_SECONDS
from debugjob_operator.reconciler.policy.timeouts import granted
from debugjob_operator.reconciler.settings import Settings

# Kubernetes deletes the pods with their logs, so agents and the reconciler get time to act first.
_START_MARGIN_SECONDS, _END_MARGIN_SECONDS, _LEAVING_SECONDS = 40, 180, 90


def seconds_to_start(session: Session) -> int:
    timeouts = session.spec.timeouts
    return min(timeouts.start, timeouts.session) + _START_MARGIN_SECONDS


def new_deadline(session: Session, job: Json, settings: Settings, now: float) -> int | None:
    """Its `activeDeadlineSeconds`, or None if that is to stay."""
    current = job["spec"].get("activeDeadlineSeconds")
    if current is None or job["spec"].get("suspend"):
        return None  # A queue's Job counts anew from when it is admitted.
    began = parse_time(
        job.get("status", {}).get("startTime") or job["metadata"]["creationTimestamp"]
    )
    if released := session.time_of(Step.RELEASED):  # The plugin leaves, and may never return.
        wanted = max(math.ceil(released + _LEAVING_SECONDS + _saving_seconds(session) - began), 1)
        return wanted if wanted < current else None
    if session.has_started:
        wanted = max(math.ceil(_last_moment(session, settings) - began), 1)
        return None if wanted == current else wanted
    # Never shorter, as another plugin may just have started the command.
    seconds, scheduled = seconds_to_start(session), session.time_of(Step.SCHEDULED)
    wanted = math.ceil((scheduled or now) + seconds - began)
    return (
        wanted if wanted - current > (_START_MARGIN_SECONDS if scheduled else seconds) / 2 else None
    )


def _last_moment(session: Session, settings: Settings) -> float:
    timeouts, created = granted(session, settings), session.time_of(Step.CREATED)
    assert created is not None
    warm = max(timeouts.keep_warm, AFTER_SYNTAX_ERROR_SECONDS if session.run > 1 else 0)
    return created + timeouts.session + warm + _saving_seconds(session) + _END_MARGIN_SECONDS


def _saving_seconds(session: Session) -> int:
    return ARTIFACT_SECONDS if session.spec.artifacts else 0
