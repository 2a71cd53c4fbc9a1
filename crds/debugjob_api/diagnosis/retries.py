"""Failed pods that their controller has got over."""

from debugjob_api import names
from debugjob_api.diagnosis import controllers, exits, running
from debugjob_api.diagnosis.snapshot import Snapshot
from debugjob_api.objects import annotations_of, container_statuses
from debugjob_api.protocol.messages import Json
from debugjob_api.times import parse_time


def pods_that_matter(snapshot: Snapshot) -> list[Json]:
    """Not the failed pods of a Job that went on to succeed, or that have long been replaced."""
    settled = replaced(snapshot, running.RECOVERED_SECONDS)
    for body in (snapshot.subject, *snapshot.controllers):
        is_whole = body["kind"] == "ReplicaSet" and (
            body.get("status", {}).get("readyReplicas", 0) >= body["spec"].get("replicas", 1)
        )
        if is_whole or controllers.has_succeeded(body):
            settled |= {pod["metadata"]["uid"] for pod in _failed(snapshot.children_of(body))}
    return [pod for pod in snapshot.pods if pod["metadata"]["uid"] not in settled]


def replaced(snapshot: Snapshot, seconds: float = 0) -> set[str]:
    """The uids of Jobs' failed pods whose successor has succeeded, or has run for so long."""
    found = set()
    for job in (snapshot.subject, *snapshot.controllers):
        if job["kind"] != "Job" or controllers.failure_of(job):
            continue
        pods = [each for each in snapshot.children_of(job) if each["kind"] == "Pod"]
        latest: dict[str | None, float] = {}
        for pod in pods:
            began = _start_of(pod)
            if began and (controllers.has_succeeded(pod) or snapshot.time - began >= seconds):
                latest[_index(pod)] = max(began, latest.get(_index(pod), 0))
        for pod in _failed(pods):
            if latest.get(_index(pod), 0) >= _end_of(pod):
                found.add(pod["metadata"]["uid"])
    return found


def _failed(pods: list[Json]) -> list[Json]:
    return [pod for pod in pods if pod.get("status", {}).get("phase") == "Failed"]


def _index(pod: Json) -> str | None:
    return annotations_of(pod).get(names.JOB_INDEX)


def _start_of(pod: Json) -> float:
    """Zero unless it runs or has succeeded."""
    status = pod.get("status", {})
    state = {"Running": "running", "Succeeded": "terminated"}.get(status.get("phase"))
    stamps = [
        s["state"].get(state, {}).get("startedAt") for s in status.get("containerStatuses", [])
    ]
    return max(map(parse_time, stamps), default=0) if all(stamps) else 0


def _end_of(pod: Json) -> float:
    ends = [exits.end_time(exits.last_end(each) or {}) for each in container_statuses(pod)]
    return max([parse_time(pod["metadata"]["creationTimestamp"]), *ends])
