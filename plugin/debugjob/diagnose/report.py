"""A diagnosis as `-o json` prints it, and as text."""

from typing import NotRequired, TypedDict

from debugjob.diagnose.masking import Masker
from debugjob.targets.workload.kinds import is_copyable
from debugjob_api import names
from debugjob_api.diagnosis import verdict
from debugjob_api.diagnosis.causes import Waiting
from debugjob_api.diagnosis.finding import Finding
from debugjob_api.diagnosis.survey import Survey
from debugjob_api.objects import format_time, is_selection, labels_of, name_of, title_of
from debugjob_api.phrases import counted, some
from debugjob_api.protocol.messages import Json
from debugjob_api.session import Session
from debugjob_api.status import Phase

WAITING: dict[str, str] = {
    Waiting.HELPS: "Waiting will help.",
    Waiting.MAY_HELP: "Waiting may help.",
    Waiting.USELESS: "Waiting will not help.",
    Waiting.UNKNOWN: "Whether waiting can help is not known.",
}
_OTHERS_SHOWN = 5


class StatedFinding(TypedDict):
    boundary: str
    reason: str
    blame: str
    summary: str
    evidence: list[str]
    pods: list[str]
    fix: str
    remedy: str
    waitingHelps: str
    prevention: str


class Diagnosis(TypedDict):
    workload: str
    namespace: str
    time: str
    healthy: bool
    summary: str
    findings: list[StatedFinding]
    unseen: list[str]
    caveat: NotRequired[str]


def build(survey: Survey) -> Diagnosis:
    findings = [_described(each, survey) for each in verdict.findings_of(survey)]
    report: Diagnosis = {
        "workload": title_of(survey.subject),
        "namespace": survey.subject["metadata"]["namespace"],
        "time": format_time(survey.time),
        "healthy": not findings,
        "summary": findings[0]["summary"]
        if findings
        else f"nothing wrong: {verdict.state_of(survey)}",
        "findings": findings,
        "unseen": survey.unseen,
    }
    if not findings and " running" in report["summary"]:
        report["caveat"] = (
            "That is what Kubernetes sees. The program may still hang or be slow: "
            f"kubectl debugjob stacks {report['workload']} -n {report['namespace']}"
        )
    masked: Diagnosis = _masker_for(survey).data(report)
    return masked


def _masker_for(survey: Survey) -> Masker:
    """It knows the secrets and the names that an archive's masker would, so that both agree."""
    unlike = {str(pod["metadata"].get("generateName")): pod for pod in survey.pods}
    bodies = [*survey.owners, survey.subject, *survey.controllers, *survey.related]
    public = [
        *map(name_of, survey.pods),
        *(pod["spec"].get("nodeName", "") for pod in survey.pods),
        *(event["involvedObject"].get("name", "") for event in survey.events),
        *(holder for each in (survey.usage or {}).values() for holder in each),
    ]
    masker = Masker()
    masker.learn([*bodies, *unlike.values(), *(survey.nodes or [])], public)
    return masker


def _described(finding: Finding, survey: Survey) -> StatedFinding:
    lineage, namespace = _lineage(finding, survey), survey.subject["metadata"]["namespace"]
    blanks = {**_blanks(lineage, namespace), "node": finding.node or "NODE"}
    top = title_of(lineage[-1]) if is_selection(survey.subject) else survey.top
    return {
        "boundary": str(finding.boundary),
        "reason": finding.reason,
        "blame": str(finding.cause.blame),
        "summary": finding.summary,
        "evidence": finding.evidence,
        "pods": sorted(finding.pods),
        "fix": finding.fix or top,
        "remedy": finding.cause.remedy.format(**blanks),
        "waitingHelps": str(finding.cause.waiting),
        "prevention": finding.cause.prevention.format(**blanks),
    }


def _lineage(finding: Finding, survey: Survey) -> list[Json]:
    """What the finding is about, and its owners. The topmost is last."""
    subject = survey.subject
    if finding.pods and not (is_copyable(subject) or subject["kind"] == names.KIND):
        return survey.lineage_of(min(finding.pods))
    return [subject, *survey.owners]


def _blanks(lineage: list[Json], namespace: str) -> dict[str, str]:
    """For commands in the advice. They name only what their verb accepts."""
    usable = (each for each in reversed(lineage) if is_copyable(each) or each["kind"] == names.KIND)
    known = next(usable, lineage[0])
    is_session = known["kind"] == names.KIND
    if session := name_of(known) if is_session else labels_of(known).get(names.SESSION_LABEL):
        is_held = is_session and "spec" in known and Session(known).phase == Phase.CRASHED
        debug = f"Look at the held crash: kubectl debugjob attach {session}"
        debug = debug if is_held else f"Debug it again: kubectl debugjob rerun {session}"
    else:
        original = title_of(known) if is_copyable(known) else "pod/NAME"
        debug = f"Stop at the failure in a copy: kubectl debugjob run --from {original}"
    return {
        "known": title_of(known),
        "name": name_of(known),
        "namespace": namespace,
        "debug": f"{debug} -n {namespace}",
    }


def render(report: Diagnosis) -> str:
    lines = [f"{report['workload']}: {report['summary']}"]
    if report["findings"]:
        first, *others = report["findings"]
        pods = f"{len(first['pods']):,}: {some(first['pods'])}" if first["pods"] else None
        facts = {
            "Failed at": f"{first['boundary']} ({first['reason']})",
            "Blame": first["blame"],
            "Pods": pods,
            "Evidence": "\n".join(first["evidence"]),
            "Fix": f"{first['fix']}\n{first['remedy']}",
            "Waiting": WAITING[first["waitingHelps"]],
            "Next time": first["prevention"],
        }
        lines += ["", *(_labelled(label, text) for label, text in facts.items() if text)]
        if others:
            lines += ["", _labelled("Also", "\n".join(_others(others)))]
    if "caveat" in report:
        lines.append(report["caveat"])
    if report["unseen"]:
        lines += ["", _labelled("Not seen", "\n".join(report["unseen"]))]
    return "\n".join(lines)


def _others(findings: list[StatedFinding]) -> list[str]:
    lines = [
        f"{each['boundary']}: {each['summary']}"
        + (f" ({counted(len(each['pods']), 'pod')})" if each["pods"] else "")
        + f"; blame: {each['blame']}"
        for each in findings[:_OTHERS_SHOWN]
    ]
    more = len(findings) - _OTHERS_SHOWN
    return lines + [f"{more:,} more, with -o json"] * (more > 0)


def _labelled(label: str, text: str) -> str:
    return f"{label + ':':<11}" + text.replace("\n", "\n" + " " * 11)
