"""The hosts of a session that share one pod template, and the names that they have in DNS."""

from dataclasses import dataclass
from string import ascii_lowercase

from debugjob_api import names
from debugjob_api.protocol.messages import Json


@dataclass(frozen=True)
class HostGroup:
    index: int
    first: int
    count: int
    template: Json
    container: Json  # The one that is debugged.

    def job_name(self, workload: str) -> str:
        """A Job has one template, so each group has a Job of its own."""
        return workload + (f"-{ascii_lowercase[self.index]}" if self.index else "")

    def host_name(self, workload: str, kind: str, host: int) -> str:
        if kind == names.JOB:
            return f"{self.job_name(workload)}-{host - self.first}"
        return f"{workload}-0-{host}" if host else f"{workload}-0"


def host_groups(spec: Json) -> list[HostGroup]:
    entries = [{**spec, "firstHost": 0}, *spec.get("groups", [])]
    ends = [*(entry["firstHost"] for entry in entries[1:]), spec["hosts"]]
    return [
        HostGroup(n, each["firstHost"], end - each["firstHost"], each["template"], _debugged(each))
        for n, (each, end) in enumerate(zip(entries, ends, strict=True))
    ]


def group_of(groups: list[HostGroup], host: int) -> HostGroup:
    return next(group for group in reversed(groups) if group.first <= host)


def _debugged(entry: Json) -> Json:
    annotations = entry["template"].get("metadata", {}).get("annotations", {})
    name = entry.get("container") or annotations.get(names.DEFAULT_CONTAINER_ANNOTATION)
    containers: list[Json] = entry["template"]["spec"]["containers"]
    return next((each for each in containers if each["name"] == name), containers[0])
