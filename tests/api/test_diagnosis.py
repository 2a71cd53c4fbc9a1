"""The rules, on failures that need a cloud, a queue or more than one node."""

import pytest

from debugjob.diagnose.report import render
from debugjob_api.diagnosis import sampling, wordings
from debugjob_api.diagnosis.causes import CAUSES
from debugjob_api.diagnosis.survey import Survey
from debugjob_api.objects import format_time
from debugjob_api.quantities import requests_of
from tests.support.surveys import (
    NOW,
    a_job,
    a_node,
    a_pod,
    an_event,
    diagnosis,
    ended,
    first,
    in_state,
    metadata,
    unplaced,
)

GPUS = {"nvidia.com/gpu": 4, "cpu": 2}
TRACEBACK = 'Traceback (most recent call last):\n  File "train.py", line 1, in <module>\n'


def test_every_wording_has_a_cause():
    tables = [each for each in vars(wordings).values() if isinstance(each, wordings.Wordings)]
    assert {r for each in tables for r in (*each._patterns, each.otherwise)} <= CAUSES.keys()


def test_requests_are_counted_as_the_scheduler_counts_them():
    def asking(cpu, **more):
        return {"resources": {"limits": {"cpu": cpu}}, **more}

    init = [asking("500m", restartPolicy="Always"), asking(3)]
    assert requests_of({"containers": [asking(1)], "initContainers": init})["cpu"] == 3.5


@pytest.mark.parametrize(
    ("nodes", "usage", "reason", "words"),
    [
        (
            [a_node("a", cpu=8), a_node("b", "reserved", cpu=8, gpu=8)],
            {},
            "UntoleratedTaint",
            "reserved",
        ),
        ([a_node("a", cpu=8), a_node("b", cpu=1, gpu=8)], {}, "NodesTooSmall", "needs"),
        (
            [
                a_node("a", "node-role.kubernetes.io/control-plane", cpu=8, gpu=8),
                a_node("b", cpu=8, gpu=8),
            ],
            {"b": {"job/x": {"cpu": 7}}},
            "NodesBusy",
            "2 cpu, with 1 of 8 free",
        ),
        (
            [a_node("a", "node.kubernetes.io/unschedulable", cpu=8, gpu=8)],
            {},
            "NodesUnavailable",
            "cordoned",
        ),
    ],
)
def test_nodes_are_compared_on_all_constraints_together(nodes, usage, reason, words):
    finding = first(unplaced(requests=GPUS), nodes=nodes, usage=usage)
    assert finding["reason"] == reason and words in finding["summary"]


def test_a_job_whose_own_pods_hold_what_the_rest_need():
    placed = a_pod("train-1", GPUS, {"phase": "Running"}, nodeName="a")
    finding = first(unplaced(requests=GPUS), placed, nodes=[a_node("a", cpu=8, gpu=4)], usage={})
    assert (finding["reason"], finding["waitingHelps"]) == ("TooFewNodes", "no")


def test_the_control_planes_taint_is_never_the_advice():
    taint = "1 node(s) had untolerated taint {node-role.kubernetes.io/control-plane: }"
    selector = "2 node(s) didn't match Pod's node affinity/selector"
    assert (
        first(unplaced(f"0/3 nodes are available: {taint}, {selector}."))["reason"]
        == "NoMatchingNode"
    )


@pytest.mark.parametrize(
    ("event", "reason"),
    [
        (("TriggeredScaleUp", "pod triggered scale-up: [pool 0->1]"), "ScalingUp"),
        (("FailedScaleUp", "Node scale up in zones z failed: GCE quota exceeded."), "CloudQuota"),
        (
            ("FailedScheduling", "Failed to schedule pod, no instance type satisfied it"),
            "NoInstanceType",
        ),
        (
            ("NotTriggerScaleUp", "pod didn't trigger scale-up: 1 max node group size reached"),
            "AutoscalerAtLimit",
        ),
        (("NotTriggerScaleUp", "pod didn't trigger scale-up: 1 Insufficient cpu"), "Insufficient"),
    ],
)
def test_autoscalers(event, reason):
    assert first(unplaced(), events=[an_event(*event)])["reason"] == reason


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        ("insufficient unused quota for cpu in flavor spot, 4 more needed", "Queued"),
        (
            "insufficient quota for cpu in flavor spot, request > maximum capacity (9 > 8)",
            "QueueTooSmall",
        ),
        ("LocalQueue vison doesn't exist", "QueueMissing"),
        ("the moon is in the wrong phase", "NotAdmitted"),
    ],
)
def test_kueue(message, reason):
    conditions = [{"type": "QuotaReserved", "status": "False", "message": message}]
    entry = {"kind": "Workload", "metadata": metadata("w"), "status": {"conditions": conditions}}
    finding = first(subject=a_job(spec={"suspend": True}), related=[entry])
    assert finding["reason"] == reason and message in finding["summary"]


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        ("code = NotFound desc = no match for platform in manifest: not found", "WrongPlatform"),
        ("pull access denied, repository does not exist", "ImageDenied"),
        ("429 Too Many Requests", "RegistryRateLimit"),
        ("failed to resolve reference: not found", "ImageNotFound"),
        ("the registry is haunted", "ImagePullFailed"),
    ],
)
def test_the_registrys_answer_outlasts_the_back_off(answer, reason):
    pod = in_state({"waiting": {"reason": "ImagePullBackOff", "message": "Back-off pulling image"}})
    events = [
        an_event("Failed", f"Failed to pull image: {answer}"),
        an_event("Failed", "Error: ErrImagePull"),
    ]
    finding = first(pod, events=events)
    assert finding["reason"] == reason and answer in finding["summary"]


def test_unknown_words_are_shown_and_not_guessed_at():
    finding = first(
        unplaced("0/1 nodes are available: 1 gang is not complete."), nodes=[a_node("a")]
    )
    assert (finding["reason"], finding["waitingHelps"]) == ("Unschedulable", "unknown")
    assert "gang is not complete" in finding["summary"]


def test_an_injected_container_is_named_as_such():
    message = (
        'pods "x" is forbidden: violates PodSecurity "restricted": container "spy" must set it'
    )
    subject = a_job(spec={"template": a_pod()})
    finding = first(subject=subject, events=[an_event("FailedCreate", message, "train")])
    assert "spy is not in the template" in finding["evidence"][-1]


def test_code_137_is_no_proof_and_a_preemption_comes_before_it():
    assert first(in_state(ended(137), phase="Failed"))["reason"] == "Killed"
    disruption = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
    assert (
        first(in_state(ended(137), phase="Failed", conditions=[disruption]))["reason"]
        == "Preempted"
    )


@pytest.mark.parametrize(
    ("said", "reason", "fix"),
    [
        (
            ("Evicted", "Pod ephemeral local storage usage exceeds the total limit"),
            "DiskLimit",
            "job/train",
        ),
        (
            ("UnexpectedAdmissionError", "cannot allocate unhealthy devices"),
            "DeviceUnhealthy",
            "node/a",
        ),
    ],
)
def test_pods_that_their_node_ended(said, reason, fix):
    finding = first(in_state(ended(137), phase="Failed", reason=said[0], message=said[1]))
    assert (finding["reason"], finding["fix"]) == (reason, fix)


def test_the_first_failure_comes_before_its_echoes_and_logs_are_sampled():
    pods = [in_state(ended(1, ago=100 - n), f"train-{n}", "Failed") for n in range(64)]
    sampled = sampling.first_logs(Survey(NOW, a_job(), pods=pods))
    assert [log.pod["metadata"]["name"] for log in sampled] == ["train-0", "train-1"]
    launcher = f"{TRACEBACK}torch.distributed.elastic.multiprocessing.errors.ChildFailedError:\n"
    cause = "RuntimeError: CUDA out of memory"
    logs = {
        "train-0/main": f"{TRACEBACK}RuntimeError: [gloo] Connection closed by peer\n{launcher}",
        "train-1/main": f"[rank9]: {TRACEBACK}[rank9]: {cause}\n{launcher}",
    }
    found = diagnosis(*pods, logs=logs)["findings"]
    assert [(each["reason"], len(each["pods"])) for each in found] == [
        ("AcceleratorOutOfMemory", 1),
        ("Exited", 62),
        ("PeerFailed", 1),
    ]


def test_an_earlier_boundary_comes_first():
    found = diagnosis(in_state(ended(1), "train-1", "Failed"), unplaced())["findings"]
    assert [each["boundary"] for each in found] == ["scheduling", "exits"]


def test_what_is_past_is_not_wrong():
    running = {"running": {"startedAt": format_time(NOW - 3600)}}
    pod = in_state(running, phase="Running", restarts=1, last=ended(137, 3700, "OOMKilled"))
    events = [
        an_event("FailedMount", "timed out"),
        an_event("FailedCreate", "exceeded quota: q", "train"),
    ]
    assert (
        diagnosis(pod, events=events)["summary"] == "nothing wrong: 1 pod running, after 1 restart"
    )
    done = a_job(status={"conditions": [{"type": "Complete", "status": "True"}]})
    assert diagnosis(in_state(ended(1), phase="Failed"), subject=done)["healthy"]


def test_only_a_healthy_answer_about_running_pods_says_that_they_may_hang():
    running = in_state({"running": {"startedAt": format_time(NOW - 3600)}}, phase="Running")
    found = diagnosis(running)
    assert "may still hang or be slow: kubectl debugjob stacks job/train -n " in found["caveat"]
    assert render(found).endswith(found["caveat"])
    assert "caveat" not in diagnosis(in_state(ended(0), phase="Succeeded"))
    assert "caveat" not in diagnosis(in_state(ended(1), phase="Failed"))


def test_a_job_whose_pods_are_gone():
    def failed(reason):
        return a_job(
            status={"conditions": [{"type": "Failed", "status": "True", "reason": reason}]}
        )

    assert first(subject=failed("DeadlineExceeded"))["reason"] == "DeadlineExceeded"
    assert first(subject=failed("BackoffLimitExceeded"))["reason"] == "RetriesUsedUp"
    taken = [an_event("Preempted", "Preempted by a pod on node a")]
    assert first(subject=failed("BackoffLimitExceeded"), events=taken)["reason"] == "Preempted"
    assert first()["reason"] == "NoPods"
