"""With no operator, a reconciler may come hours late. It has to find what really happened."""

import json
from dataclasses import replace

import pytest

from debugjob_api.objects import format_time, parse_time
from debugjob_operator.reconciler.manifests.workloads import workload_manifests
from debugjob_operator.reconciler.policy.decide import decide
from debugjob_operator.reconciler.policy.job_deadline import new_deadline
from debugjob_runner.agent.unattended.termination_message import termination_message
from tests.operator.scenario import SETTINGS, START, Scenario, session_of

DAYS = 3 * 86400  # Past every deadline.
PEER_GONE = "RuntimeError: Connection closed by peer [10.0.0.1]:29500"


def incident(rank, at, summary="ValueError: bad batch", **changes):
    details = {"kind": "Exception", "summary": summary, "file": "train.py", "line": 7}
    return {"rank": rank, "time": START + at, "held": False, "traceback": "tb", **details} | changes


def result(reason, code):
    return {"exitCode": code, "reason": reason, "message": f"{reason} with {code}"}


def last_state(reason, code, at, incidents=(), notices=(), **unattended):
    times = {"windowOpenedAt": START + 1, "gateOpenedAt": START + 2, "endedAt": START + at}
    return {
        "run": 1,
        "result": result(reason, code),
        "incidents": list(incidents),
        "notices": list(notices),
        "ranksSeen": "0",
        "unattended": {"address": "10.0.0.1", "succeededHosts": "", **times, **unattended},
    }


class Unattended(Scenario):
    settings = replace(SETTINGS, has_operator=False)

    def detach(self):
        """The plugin leaves once the command has started, before the gate opens."""
        self.hear()
        self.hear(started=True)
        self.reports = {}
        return self

    def end(self, host, reason, code, at, incidents=(), **unattended):
        message = termination_message(last_state(reason, code, at, incidents, **unattended), 3072)
        self.terminate(host, code, at, message=message)

    def terminate(self, host, code, at, **ended):
        ended |= {"exitCode": code, "finishedAt": format_time(START + at)}
        [pod] = [each for each in self.pods if each["metadata"]["uid"] == f"uid-{host}"]
        pod["status"]["phase"] = "Failed" if code else "Succeeded"
        pod["status"]["containerStatuses"] = [{"name": "main", "state": {"terminated": ended}}]

    def remove(self, *hosts, **job_status):
        uids = [f"uid-{host}" for host in hosts]
        self.pods = [each for each in self.pods if each["metadata"]["uid"] not in uids]
        self.workload["status"] = job_status

    def comes_late(self):
        status = self.reconcile(after=DAYS)
        assert self.desired["end"] and "released" in status["times"]
        return status["phase"], status["reason"], status.get("exitCode")

    @property
    def message(self):
        return self.session.status["message"]


def job_failed(reason, message=""):
    return [{"type": "Failed", "status": "True", "reason": reason, "message": message}]


def test_a_success_is_dated_when_it_happened_and_is_not_deleted_unseen():
    run = Unattended(hosts=2, deleteAfter="2h").detach()
    run.end(0, "Completed", 0, at=50)
    run.end(1, "Completed", 0, at=60)
    assert run.comes_late() == ("Succeeded", "Completed", 0)
    status = run.session.status
    times = {step: parse_time(at) - START for step, at in status["times"].items()}
    assert (times["gateOpened"], times["finished"]) == (2, 60)
    assert parse_time(status["deadline"]["time"]) == run.now + 7200


@pytest.mark.parametrize(
    "sibling",
    [
        {"reason": "HostFailed", "code": 143, "at": 1900},
        {"reason": "Error", "code": 1, "at": 20, "incidents": [incident(0, 9, PEER_GONE)]},
        {"reason": "Error", "code": 7, "at": 20},
        {"reason": "Completed", "code": 0, "at": 20},
    ],
    ids=["ended", "secondary", "failed-during-the-hold", "succeeded"],
)
def test_the_crash_is_blamed_and_no_sibling(sibling):
    run = Unattended(hosts=2).detach()
    run.end(0, **sibling)
    run.end(1, "Error", 3, at=1810, incidents=[incident(1, 10)])
    assert run.comes_late() == ("Failed", "Error", 3)
    assert run.message.startswith("rank 1 crashed at train.py:7: ValueError: bad batch")
    assert run.session.status["incidents"][0]["traceback"] == "tb"


def test_a_host_that_was_killed_for_its_memory_is_blamed_though_it_left_no_word():
    run = Unattended(hosts=2).detach()
    run.end(0, "Error", 1, at=11, incidents=[incident(0, 9, PEER_GONE)])
    run.terminate(1, 137, at=12, reason="OOMKilled")
    assert run.comes_late() == ("Failed", "OutOfMemory", 137)


@pytest.mark.parametrize(("reason", "phase"), [("NaN", "Failed"), ("PauseTimeout", "Expired")])
def test_a_run_that_its_agent_has_ended_has_no_exit_code(reason, phase):
    run = Unattended(hosts=2).detach()
    run.end(0, "HostFailed", 143, at=99)
    run.end(1, reason, 143, at=100)
    assert run.comes_late() == (phase, reason, None)


def test_the_job_tells_of_pods_that_have_gone():
    run = Unattended(hosts=2).detach()
    run.remove(0, 1, completedIndexes="0,1")
    assert run.comes_late() == ("Succeeded", "Completed", 0)

    run = Unattended().detach()
    said = (
        "Container main for pod team/pod-0 failed with exit code 3 matching FailJob rule at index 1"
    )
    run.remove(0, conditions=job_failed("PodFailurePolicy", said))
    assert run.comes_late() == ("Failed", "OutcomeUnknown", 3)
    assert "the cause could not be seen" in run.message


@pytest.mark.parametrize("left", ["job", "overdue-job", "nothing"])
def test_what_nothing_tells_of_is_not_guessed(left):
    run = Unattended(hosts=2).detach()
    run.remove(0, 1, conditions=job_failed("DeadlineExceeded") if left == "overdue-job" else [])
    run.workload = None if left == "nothing" else run.workload
    assert run.comes_late() == ("Failed", "OutcomeUnknown", None)
    assert "could not be seen" in run.message


@pytest.mark.parametrize(("reason", "code"), [("PodLost", None), ("OutOfMemory", 137)])
def test_a_sibling_tells_of_a_pod_that_has_gone(reason, code):
    run = Unattended(hosts=2).detach()
    heard = {"host": 1, "time": START + 10, "result": result(reason, code)}
    run.end(0, "HostFailed", 143, at=40, failedHost=heard)
    run.remove(1, failedIndexes="0,1")
    assert run.comes_late() == ("Failed", reason, code)
    assert run.message.startswith("host 1: ")


def test_a_host_that_succeeded_and_has_gone_ends_no_other():
    """Its sidecar was killed, so the Job counts it as failed."""
    run = Unattended(hosts=2).detach()
    run.remove(0, failedIndexes="0")
    run.now += 3600
    status = run.hear(1, started=True, releases_gate=True, succeeded_hosts="0")
    assert (status["phase"], status["pods"][0]["state"]) == ("Running", "Succeeded")


def test_a_late_look_ends_no_crash_that_is_held_or_may_be():
    run = Unattended(hosts=2).detach()
    run.end(0, "StartTimeout", 1, at=20)
    assert not run.reconcile(after=600)["times"].get("finished")
    held = incident(1, 10, held=True)
    assert run.hear(1, started=True, incidents=(held,))["phase"] == "Crashed"
    assert run.desired["end"] is None and not run.desired["holdsOver"]


@pytest.mark.parametrize("are_recorded", [True, False])
def test_pods_that_the_jobs_deadline_has_removed_before_the_start_are_not_lost(are_recorded):
    run = Unattended(hosts=2)
    pods, run.pods = run.pods, run.pods if are_recorded else []
    run.reconcile()
    run.remove(*range(len(pods)), conditions=job_failed("DeadlineExceeded"), failedIndexes="0,1")
    assert run.comes_late() == ("Expired", "StartTimeout", None)
    assert not run.desired["start"]


def test_pods_that_have_ended_before_their_job_was_recorded_are_not_lost():
    run = Unattended(hosts=2)
    for host in range(2):
        run.end(host, "StartTimeout", 1, at=1810, gateOpenedAt=None)
    run.workload["status"] = {"failedIndexes": "0,1"}
    assert run.comes_late() == ("Expired", "StartTimeout", None)


def test_a_termination_message_fits_whatever_was_raised_and_keeps_the_cause():
    long = {"traceback": "é\n" * 4000 + "the end", "summary": "ValueError: " + "é" * 800}
    incidents = [incident(0, 1, PEER_GONE), *(incident(n, 1 + n, **long) for n in range(1, 30))]
    for room in (4096, 2048):
        message = termination_message(last_state("Error", 1, 50, incidents, ["n" * 999] * 20), room)
        assert len(message.encode()) <= room
        assert json.loads(message)["incidents"][0]["rank"] == 1


@pytest.mark.parametrize(("ranks", "depth"), [(1, 8), (8, 2)])
def test_a_run_that_expired_unseen_still_has_the_innermost_frames_of_every_rank(ranks, depth):
    stacks = [
        {"ranks": str(rank), "frames": [f"{'a' * 99}.py:{n} in f{rank}" for n in range(8)]}
        for rank in range(ranks)
    ]
    state = last_state("SessionTimeout", 143, 50) | {"lastDump": {"time": START, "stacks": stacks}}
    run = Unattended().detach()
    run.terminate(0, 143, 50, message=termination_message(state, 3072))
    assert run.comes_late()[0] == "Expired"
    kept = [each | {"frames": each["frames"][-depth:]} for each in stacks]
    assert run.session.status["lastDump"]["stacks"] == kept


def test_the_jobs_deadline_is_short_until_the_start_and_then_follows_the_sessions():
    run = Unattended(timeouts={"start": "10m", "session": "2h"})
    [job] = workload_manifests(run.session, run.settings, START)
    job["metadata"]["creationTimestamp"] = format_time(START)

    def moved():
        if seconds := new_deadline(run.session, job, run.settings, run.now):
            job["spec"]["activeDeadlineSeconds"] = seconds
            assert new_deadline(run.session, job, run.settings, run.now + 1) is None
        return job["spec"]["activeDeadlineSeconds"]

    node = run.pods[0]["spec"].pop("nodeName")
    run.reconcile()
    assert moved() == 640
    run.reconcile(after=400)
    assert moved() == 1040
    run.pods[0]["spec"]["nodeName"] = node
    run.reconcile(after=100)
    stale = run.session
    assert moved() == 1140
    run.detach()
    assert moved() == 7380
    assert new_deadline(stale, job, run.settings, run.now) is None
    run.change_spec(timeouts={"session": "3h"})
    assert moved() == 10980
    run.change_spec(timeouts={"session": "0"})
    run.reconcile()
    assert run.session.is_released
    assert moved() == run.now - START + 90


def test_an_operators_job_gets_none_of_this():
    session = session_of(hosts=2)
    session.body["spec"]["template"]["spec"]["containers"].append({"name": "side", "image": "i"})
    [job] = workload_manifests(session, SETTINGS, START)
    for word in ('"unattended"', "podFailurePolicy", "Probe", "podIP"):
        assert word not in json.dumps(job).replace("\\", "")
    assert "activeDeadlineSeconds" not in job["spec"]


@pytest.mark.parametrize(
    ("problem", "said"),
    [
        ("error forwarding port 17871 to pod a: dial tcp4: connection refused", "not listening"),
        ("error dialing backend: dial tcp 10.0.0.1:10250: connection refused", "dialing backend"),
    ],
)
def test_an_agent_that_is_slow_to_start_is_told_from_a_node_out_of_reach(problem, said):
    run = Unattended()
    run.reconcile()
    state = {"running": {"startedAt": format_time(START)}}
    run.pods[0]["status"]["containerStatuses"] = [{"name": "main", "state": state}]
    observed = replace(run.observed, problems={"uid-0": problem})
    assert said in decide(observed, run.settings, START + 20)["pods"][0]["message"]
