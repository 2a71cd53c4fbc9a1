"""Applies every rule, folds equal pods together, and puts the first failure first."""

import re
from collections import Counter
from collections.abc import Iterator

from debugjob_api import names
from debugjob_api.diagnosis import controllers, exits, running, starting
from debugjob_api.diagnosis.causes import Boundary
from debugjob_api.diagnosis.finding import Finding, counted
from debugjob_api.diagnosis.snapshot import Snapshot
from debugjob_api.objects import container_statuses, name_of
from debugjob_api.protocol.messages import Json

_ORDER = list(Boundary)
_KINDS_OF_EXIT_READ, _LOGS_OF_EACH = 3, 2


def findings_of(snapshot: Snapshot) -> list[Finding]:
    subject = snapshot.subject
    if subject["kind"] == names.KIND and (ended := controllers.of_session(subject)):
        return [ended]
    if controllers.has_succeeded(subject):
        return []
    found = _fold(list(_of_pods(snapshot)))
    above = [subject, *snapshot.controllers]
    missing = filter(None, (controllers.missing_pods(body, snapshot) for body in above))
    found += _fold(list(missing))
    endings = [each for body in above if (each := controllers.ending(body, snapshot))]
    # That a Job has failed is no news once its pods have said why.
    found += [each for each in endings if each.reason == "DeadlineExceeded" or not found][-1:]
    if not (found or snapshot.pods) and (idle := controllers.no_pods(snapshot)):
        found.append(idle)
    return sorted(found, key=_precedence)


def logs_to_read(snapshot: Snapshot) -> list[tuple[Json, Json]]:
    """A bounded sample of pods, with a container's status: the first to end in each way."""
    alike: dict[tuple[str, int], list[tuple[float, str, Json, Json]]] = {}
    for pod in _pods_that_matter(snapshot):
        for status in running.failed_containers(pod, snapshot)[:1]:
            ended = exits.last_end(status) or {}
            entry = exits.end_time(ended), name_of(pod), pod, status
            alike.setdefault((status["name"], ended["exitCode"]), []).append(entry)
    groups = [sorted(each, key=lambda entry: entry[:2]) for each in alike.values()]
    groups.sort(key=lambda group: group[0][:2])
    return [entry[2:] for each in groups[:_KINDS_OF_EXIT_READ] for entry in each[:_LOGS_OF_EACH]]


def state_of(snapshot: Snapshot) -> str:
    """For a workload with no findings."""
    if not snapshot.pods:
        if controllers.is_idle(snapshot):
            return "nothing is meant to run at present"
        is_done = any(map(controllers.has_succeeded, [snapshot.subject, *snapshot.controllers]))
        return "it has finished" if is_done else "it has no pods yet"
    phases = Counter(pod.get("status", {}).get("phase", "Pending") for pod in snapshot.pods)
    words = {"Pending": "starting"}
    parts = [f"{counted(n, 'pod')} {words.get(k, k.lower())}" for k, n in sorted(phases.items())]
    restarts = sum(s.get("restartCount", 0) for p in snapshot.pods for s in container_statuses(p))
    return ", ".join(parts) + (f", after {counted(restarts, 'restart')}" if restarts else "")


def _pods_that_matter(snapshot: Snapshot) -> list[Json]:
    """Not the failed pods of a Job that went on to succeed, or that a Deployment has replaced."""
    settled = set()
    for body in (snapshot.subject, *snapshot.controllers):
        is_whole = body["kind"] == "ReplicaSet" and (
            body.get("status", {}).get("readyReplicas", 0) >= body["spec"].get("replicas", 1)
        )
        for child in snapshot.children_of(body):
            has_failed = child.get("status", {}).get("phase") == "Failed"
            if has_failed and (is_whole or controllers.has_succeeded(body)):
                settled.add(child["metadata"]["uid"])
    return [pod for pod in snapshot.pods if pod["metadata"]["uid"] not in settled]


def _of_pods(snapshot: Snapshot) -> Iterator[Finding]:
    for pod in _pods_that_matter(snapshot):
        finding = running.taken_by_node(pod, snapshot)
        if not finding and "deletionTimestamp" not in pod["metadata"]:
            finding = starting.of_pod(pod, snapshot) or running.of_pod(pod, snapshot)
        if finding:
            finding.pods = [name_of(pod)]
            yield finding


def _fold(findings: list[Finding]) -> list[Finding]:
    groups: dict[tuple[str, str], list[Finding]] = {}
    for finding in sorted(findings, key=lambda each: (not each.log_was_read, each.time)):
        summary = finding.summary.replace(finding.pods[0], "") if finding.pods else finding.summary
        likeness = finding.exit + re.sub(r"[0-9a-f-]{8,}|\d+", "", summary)
        groups.setdefault((finding.reason, likeness), []).append(finding)
    folded: list[Finding] = []
    for first, *rest in groups.values():
        first.pods += [name for each in rest for name in each.pods]
        read = [each for each in folded if each.log_was_read and each.exit == first.exit]
        if first.exit and not first.log_was_read and len(read) == 1:
            read[0].pods += first.pods
            read[0].evidence.append(
                f"{counted(len(first.pods), 'more pod')} ended alike; logs not read."
            )
        else:
            folded.append(first)
    return folded


def _precedence(finding: Finding) -> tuple[int, bool, float, int]:
    """Once pods run, the boundaries no longer follow each other, and the clock decides."""
    position = _ORDER.index(finding.boundary)
    stage = min(position, _ORDER.index(Boundary.EXITS))
    return stage, finding.reason == "PeerFailed", finding.time, position
