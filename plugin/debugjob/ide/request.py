"""What `--ide` was given beside it."""

from dataclasses import dataclass, field
from pathlib import Path

from debugjob.errors import DebugJobError


@dataclass(frozen=True)
class IdeRequest:
    extensions: list[str] = field(default_factory=list)
    settings: str | None = None
    password_hash: Path | None = None
    https: bool = False
    certificate: Path | None = None
    key: Path | None = None


def ide_request(
    is_wanted: bool, request: IdeRequest, has_other_flags: object = False
) -> IdeRequest | None:
    if not is_wanted and (request != IdeRequest() or has_other_flags):
        raise DebugJobError("some of these flags are for the IDE", "Add --ide.")
    return request if is_wanted else None
