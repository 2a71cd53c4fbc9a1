"""What the platform team has set, through the chart."""

import os
from collections.abc import Callable
from dataclasses import dataclass

from debugjob_api.protocol.durations import parse_duration


@dataclass(frozen=True)
class Settings:
    runner_image: str
    longest_session: int = 7 * 86400
    longest_hold: int | None = None
    longest_warm: int | None = None
    longest_idle: int | None = None
    most_hosts: int | None = None
    ide_image: str | None = None
    own_namespace: str | None = None
    health_endpoint: str | None = None

    @classmethod
    def from_environment(cls) -> "Settings":
        if not os.environ.get("DEBUGJOB_RUNNER_IMAGE"):
            raise ValueError("DEBUGJOB_RUNNER_IMAGE must name the runner image")
        return cls(
            runner_image=os.environ["DEBUGJOB_RUNNER_IMAGE"],
            longest_session=parse_duration(os.environ.get("DEBUGJOB_LONGEST_SESSION", "7d")),
            longest_hold=_optional("DEBUGJOB_LONGEST_HOLD", parse_duration),
            longest_warm=_optional("DEBUGJOB_LONGEST_WARM", parse_duration),
            longest_idle=_optional("DEBUGJOB_LONGEST_IDLE", parse_duration),
            most_hosts=_optional("DEBUGJOB_MOST_HOSTS", int),
            ide_image=os.environ.get("DEBUGJOB_IDE_IMAGE") or None,
            own_namespace=os.environ.get("DEBUGJOB_OPERATOR_NAMESPACE"),
            health_endpoint=os.environ.get("DEBUGJOB_HEALTH_ENDPOINT"),
        )


def _optional(variable: str, parse: Callable[[str], int]) -> int | None:
    try:
        return parse(text) if (text := os.environ.get(variable)) else None
    except ValueError as error:
        raise ValueError(f"{variable}: {error}") from error
