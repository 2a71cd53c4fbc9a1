"""What `status` prints."""

import shlex

from debugjob.ranks.odd_first import odd_first
from debugjob.targets.session.outcome import NEXT_STEPS, while_attached
from debugjob.text.tables import age, table, time_until
from debugjob_api.protocol import artifacts, reasons
from debugjob_api.protocol import incident_kinds as kinds
from debugjob_api.protocol.durations import format_duration
from debugjob_api.protocol.rank_set import RankSet, name_process, name_ranks
from debugjob_api.scale import MANY_HOSTS
from debugjob_api.session import Session
from debugjob_api.status import (
    Attach,
    DeadlineKind,
    IncidentStatus,
    LastDump,
    Phase,
    PodStatus,
    SnapshotState,
)
from debugjob_api.steps import Timer

_AT_DEADLINE: dict[str, str] = {
    DeadlineKind.START: "the session expires, unless the command has started",
    DeadlineKind.ATTACH_WINDOW: "the attach window ends, and the program runs undebugged",
    DeadlineKind.UNATTENDED_PAUSE: "the session expires, unless an editor attaches",
    DeadlineKind.HOLD: "the hold ends, unless an editor attaches",
    DeadlineKind.SESSION: "the session expires",
    DeadlineKind.WARM: "its warm pods are freed, unless it is rerun",
    DeadlineKind.DELETION: "the session and its logs are deleted",
}
_AT_ALARMS_DEADLINE: dict[str, str] = {
    DeadlineKind.HOLD: "the run fails, unless an editor attaches"
}
_AT_ALARM = "Look at it with `eval`, or with `attach`, from which you can continue."
_MOST_GROUPS, _MOST_INCIDENTS = 10, 2  # Of a large job.
_POD_HEADER = ("HOST", "POD", "NODE", "STATE", "RANKS", "PAUSED", "EXIT", "MESSAGE")
_POD_FIELDS = ("host", "name", "node", "state", "ranks", "pausedRanks", "exitCode", "message")


def render(session: Session) -> str:
    status = session.status
    deadline, workload = status.get("deadline"), status.get("workload")
    unchanged = status.get("times", {}).get(Timer.UNCHANGED)
    hang, reason = status.get("hang"), status.get("reason", "")
    is_at_alarm = reason in kinds.ALARMS and not session.is_finished
    at_deadline = {**_AT_DEADLINE, **(_AT_ALARMS_DEADLINE if is_at_alarm else {})}
    facts = {
        "Name": f"{session.name} (namespace {session.namespace}, run {session.run})",
        "Phase": _phase(session),
        "Stale": session.stale_because
        and f"all this is as it was last recorded, and may have changed: {session.stale_because}",
        "Hung": hang and f"found {age(hang['time'])} ago: {hang['verdict']['text']}",
        "Next step": _AT_ALARM if is_at_alarm else NEXT_STEPS.get(reason),
        "Exit code": status.get("exitCode"),
        "Command": shlex.join(session.command),
        "Image": session.container["image"],
        "Workload": workload and f"{workload['kind']} {workload['name']}",
        "Operator": _operator(session),
        "Owner": session.owner,
        "Age": age(session.body["metadata"]["creationTimestamp"]),
        "Attached": None if session.is_finished else _attached(status.get("attach")),
        "Unchanged": unchanged and f"no rank has moved for {age(unchanged)}; see `stacks`",
        "Snapshot": _snapshot(session),
        "Evidence": session.bucket_folder,
        "Artifacts": _artifacts(session),
        "Deadline": deadline
        and f"in {time_until(deadline['time'])}, "
        + at_deadline.get(deadline["kind"], deadline["kind"]),
    }
    parts = ["\n".join(f"{k + ':':<11}{v}" for k, v in facts.items() if v is not None)]
    incidents = status.get("incidents", [])
    if len(session.pods) > MANY_HOSTS:
        parts.append(_pods_by_state(session.pods))
        incidents = incidents[:_MOST_INCIDENTS]
    elif session.pods:
        rows = [[pod.get(key) for key in _POD_FIELDS] for pod in session.pods]
        parts.append(table(_POD_HEADER, rows))
    parts += [_incident(each) for each in incidents]
    if later := status.get("incidents", [])[len(incidents) :]:
        parts.append(f"More of {name_ranks(each['rank'] for each in later)}: see -o yaml.")
    dump = status.get("lastDump")
    if dump and (unchanged or hang or (session.is_finished and session.phase != Phase.SUCCEEDED)):
        parts.append(_last_dump(dump))
    elif status.get("reason") == reasons.OUT_OF_MEMORY:
        parts.append("There is no stack dump: the memory ran out before the first.")
    for title, notes in (
        (
            "Earlier runs",
            [f"{r['run']}  {r['phase']}: {r['message']}" for r in status.get("earlierRuns", [])],
        ),
        (
            "Changes in the IDE that have not come back (see `pull`, and `pull --all`)",
            session.unpulled_edits,
        ),
        ("Warnings", status.get("notices")),
        ("Changed for debugging", status.get("adjustments")),
    ):
        if notes:
            parts.append("\n  ".join([f"{title}:", *notes]))
    return "\n\n".join(parts)


def _pods_by_state(pods: list[PodStatus]) -> str:
    """The first pod of each group speaks for it."""
    groups: dict[object, list[PodStatus]] = {}
    for pod in pods:
        are_all_paused = pod.get("pausedRanks") == pod.get("ranks")
        key = pod["state"], pod.get("reason"), pod.get("exitCode"), are_all_paused
        groups.setdefault(key, []).append(pod)
    shown, rest = odd_first(groups.values(), len, _MOST_GROUPS)
    lines = []
    for first, *others in shown:
        alike = [first, *others]
        paused = {n for pod in alike for n in _numbers(pod.get("pausedRanks"))}
        facts = [first["state"], f"exit code {first['exitCode']}" if "exitCode" in first else ""]
        facts += [f"{name_ranks(paused)} paused" if paused else "", first.get("message", "")]
        where = "" if others else f" (pod {first['name']}, node {first.get('node', 'none')})"
        hosts = name_ranks((pod["host"] for pod in alike), "host")
        lines.append(f"{hosts}{where}: {'; '.join(filter(None, facts))}")
    if hosts_left := [pod["host"] for alike in rest for pod in alike]:
        lines.append(f"{name_ranks(hosts_left, 'host')}: in other states; see -o yaml")
    return "\n".join(lines)


def _numbers(ranks: str | None) -> set[int]:
    return RankSet(ranks).numbers() if ranks else set()


def _operator(session: Session) -> str | None:
    if not session.is_record:
        return None
    if session.is_finished:
        return "none"
    if session.has_started:
        return f"none; only {while_attached(session)}"
    limit = format_duration(session.spec.timeouts.start)
    return f"none; its command starts only once you attach, and its pods wait {limit} for that"


def _snapshot(session: Session) -> str | None:
    snapshot = session.status.get("snapshot")
    if snapshot is None:
        return None
    cause = snapshot["cause"]
    what = f"{cause['kind']}, {age(cause['time'])} ago"
    if snapshot["state"] == SnapshotState.LOST:
        return f"not stored ({what}): {snapshot.get('message')}"
    if ranks := snapshot.get("ranks"):
        what = f"of {name_ranks(RankSet(ranks).numbers())} ({what})"
    else:
        place = "being saved" if snapshot["state"] == SnapshotState.SAVING else "in its pods"
        what = f"{place} ({what})"
    when = "" if session.is_finished else "once the run has ended, "
    where = f"{session.name} -n {session.namespace}"
    return f"{what}; {when}open it with `kubectl debugjob attach {where}`, or read it with `eval`"


def _artifacts(session: Session) -> str | None:
    paths, bucket = ", ".join(session.spec.artifacts), session.spec.evidence_bucket
    if not (paths and bucket):
        return paths or None
    folder = artifacts.bucket_folder(bucket, session.namespace, session.name, session.uid)
    return f"{paths} -> {folder}/run-{session.run}/"


def _incident(incident: IncidentStatus) -> str:
    cause = f"worker {incident['causedBy']}'s" if "causedBy" in incident else "another"
    labels = [
        f"{age(incident['time'])} ago",
        *([f"an echo of {cause} failure"] if incident["echo"] else []),
        *(["held"] if incident["held"] else []),
    ]
    who = name_process(incident["rank"], incident.get("worker")).capitalize()
    heading = f"{who} ({', '.join(labels)}): {incident['summary']}"
    return "\n  ".join([heading, *incident.get("traceback", "").splitlines()])


def _last_dump(dump: LastDump) -> str:
    lines = [f"The last stack dump, {age(dump['time'])} ago:"]
    for stack in dump["stacks"]:
        lines.append(f"  {name_ranks(RankSet(stack['ranks']).numbers())}")
        lines += [f"    {frame}" for frame in stack["frames"]]
    for each in dump.get("workerStacks", []):
        lines += [f"  {each['workers']}", *(f"    {frame}" for frame in each["frames"])]
    return "\n".join(lines)


def _attached(attach: Attach | None) -> str:
    if attach is None:
        return "nobody"
    if "editorSince" in attach:
        return f"{attach['holder']}, with an editor for {age(attach['editorSince'])}"
    return f"{attach['holder']} for {age(attach['since'])}, with no editor"


def _phase(session: Session) -> str:
    message = session.status.get("message", "no operator has seen it yet")
    return session.phase if message == session.phase.lower() else f"{session.phase}: {message}"
