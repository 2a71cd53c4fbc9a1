"""LeaderWorkerSets, accelerators and queues.

Stand-ins: tests/cluster plays the LeaderWorkerSet controller where it cannot be installed, the
accelerators are only numbers on the node, and a test suspends a Job as Kueue would.
"""

import json

import pytest

from tests.cluster import access
from tests.cluster.accelerators import fake_accelerators
from tests.cluster.leader_worker_set import leader_worker_sets
from tests.support.programs import FIND_LEADER
from tests.support.waiting import eventually

pytestmark = pytest.mark.xdist_group("workloads")

LWS = ["--workload", "LeaderWorkerSet"]
PEERS = f"""{FIND_LEADER}
    os.mkdir("/debugjob/ran")
    print(os.environ["RANK"], "of", os.environ["WORLD_SIZE"], os.environ.get("TPU_WORKER_ID"))
"""
TPU_LABELS = {
    "cloud.google.com/gke-tpu-accelerator": "tpu-v5-lite-podslice",
    "cloud.google.com/gke-tpu-topology": "4x4",
    "cloud.google.com/gke-nodepool": "slice-a",
}


def test_without_leader_worker_set_it_is_refused_and_a_tpu_slice_gets_a_job(ws):
    ws.run(*LWS, "--no-source", "python").fails(
        "LeaderWorkerSet is not installed", "--workload Job"
    )
    assert ws.objects() == []
    ws.apply(ws.manifest("python", workload="LeaderWorkerSet"))
    assert ws.phase("Failed")["reason"] == "WorkloadNotInstalled"
    plan = ws.run("--accelerator", "tpu-v5e-16", "--no-source", "--dry-run", "-o", "json", "python")
    assert json.loads(plan.succeeds().stdout)["spec"]["workload"] == "Job"


def test_an_accelerator_is_requested_and_then_freed_for_the_next_session(ws):
    with fake_accelerators("nvidia.com/gpu", 4, {"cloud.google.com/gke-accelerator": "nvidia-l4"}):
        flags = ["--no-source", "--accelerator", "l4x4"]
        first = ws.run(*flags, "--", "python", "-c", "print('first')")
        editor = ws.editor(first).attach()
        stop = editor.stopped("entry")
        annotations = ws.pods()[0]["metadata"]["annotations"]
        assert annotations["karpenter.sh/do-not-disrupt"] == "true"
        assert annotations["cluster-autoscaler.kubernetes.io/safe-to-evict"] == "false"
        second = ws.run(*flags, "--no-wait", "--", "python", "-c", "print('second')", name="next")
        second.says("Insufficient nvidia.com/gpu")
        rows = [line.split() for line in ws.plugin("list").succeeds().stdout.splitlines()]
        held = rows[0].index("ACCELERATORS")
        assert {row[0]: row[held] for row in rows[1:]} == {"job": "4xgpu", "next": "-"}
        editor.resume(stop)
        assert (first.succeeds().stdout, second.succeeds().stdout) == ("first\n", "second\n")


def test_a_tpu_slice_is_not_shared_by_two_sessions(ws):
    flags = ["--no-source", "--accelerator", "tpu-v6e-8", "--workload", "Job", "--detach"]
    labels = {**TPU_LABELS, "cloud.google.com/gke-tpu-accelerator": "tpu-v6e-slice"}
    labels["cloud.google.com/gke-tpu-topology"] = "2x4"
    with fake_accelerators("google.com/tpu", 16, labels):
        ws.run(*flags, "--", "python", "-c", "pass").succeeds()
        ws.status_when(lambda status: sum("node" in pod for pod in status.get("pods", [])) == 2)
        ws.run(*flags, "--", "python", "-c", "pass", name="next").succeeds()
        status = ws.status_when(lambda status: status.get("reason") == "Unschedulable", "next")
        assert "anti-affinity rules" in status["message"]


def test_a_queued_session_says_so_and_its_window_has_not_started(ws):
    gated = {"schedulingGates": [{"name": "kueue.x-k8s.io/admission"}]}
    ws.apply(
        ws.manifest(
            "python", "-c", "print('ran')", pod=gated, queue="team", timeouts={"attach": "1s"}
        )
    )
    plugin = ws.attach()
    plugin.says("queued in team; the attach window has not started")
    assert ws.get("job/job-run1")["metadata"]["labels"]["kueue.x-k8s.io/queue-name"] == "team"

    for suspend in (True, False):
        ws.kubectl("patch", "job/job-run1", "-p", json.dumps({"spec": {"suspend": suspend}}))
        status = ws.status_when(lambda status, suspend=suspend: bool(status["pods"]) != suspend)
        assert (status["reason"], status["deadline"]["kind"]) == ("Queued", "Session")
    ws.kubectl(
        "patch",
        "pod",
        status["pods"][0]["name"],
        "--type=merge",
        "-p",
        '{"spec":{"schedulingGates":[]}}',
    )
    assert plugin.succeeds().stdout == "ran\n"


@pytest.mark.slow
class TestWithLeaderWorkerSet:
    @pytest.fixture(scope="class", autouse=True)
    @staticmethod
    def installed():
        with leader_worker_sets():
            yield

    def test_a_tpu_slice_is_debugged_runs_once_and_leaves_only_its_logs(self, ws):
        train = ws.write("train.py", PEERS)
        with fake_accelerators("google.com/tpu", 16, TPU_LABELS):
            plugin = ws.run("--accelerator", "tpu-v5litepod-16", "--", "python", "train.py")
            editor = ws.editor(plugin).attach()
            stops = editor.stops(4, "entry")
            assert editor.place(stops[3]) == (str(train), 1)
            assert ws.status()["workload"]["kind"] == "LeaderWorkerSet"
            editor.resume(stops[0])
            expected = [f"[rank {n}] {n} of 4 {n}" for n in range(4)]
            assert sorted(plugin.succeeds().stdout.splitlines()) == expected
            eventually(lambda: not ws.pods(), "the pods to go")
        assert ws.plugin("logs", "job").succeeds().stdout.splitlines() == expected
        assert ws.plugin("logs", "job", "--ranks", "1").succeeds().stdout == expected[1] + "\n"

    def test_a_replacement_pod_never_runs_the_command(self, ws):
        ws.write("train.py", PEERS)
        ws.spread()
        plugin = ws.run(*LWS, "--hosts", 2, "--", "python", "train.py")
        editor = ws.editor(plugin).attach()
        stops = editor.stops(2, "entry")
        lost = ws.status()["pods"][1]
        ws.kubectl("delete", "pod", lost["name"])
        plugin.says(f"host 1: pod {lost['name']} was deleted")
        eventually(lambda: len(ws.pods()) == 2, "the replacement")
        ws.kubectl("wait", "--for=condition=Ready", f"pod/{lost['name']}")

        assert ws.status()["pods"][1]["uid"] == lost["uid"]
        assert "src" not in ws.in_pod("ls", "/debugjob", host=1)
        editor.resume(stops[0])
        plugin.fails("was deleted")
        assert "1 of 2" not in plugin.stdout
        eventually(lambda: not ws.pods(), "the pods to go")

    def test_the_uninstall_hook_ends_it_and_leaves_a_job_alone(self, ws):
        ws.apply(ws.manifest("python", "-c", "pass", name="plain"))
        code = "print('ran', flush=True); import signal; signal.pause()"
        plugin = ws.run(*LWS, "--no-wait", "--keep-warm", "1h", "--no-source", "python", "-c", code)
        plugin.says("ran")
        settings = {"DEBUGJOB_NAMESPACES": ws.namespace, "DEBUGJOB_RUNNER_IMAGE": ws.image}
        ws.env |= settings
        ws.python("-m", "debugjob_operator.uninstall").succeeds()
        assert ws.get("leaderworkersets")["items"] == []
        plugin.fails("the operator was uninstalled")
        assert ws.plugin("logs", "job").succeeds().stdout == "ran\n"
        ws.phase("WaitingForDebugger", "plain")

    def test_a_failure_keeps_its_exit_code(self, ws):
        assert (
            ws.run(*LWS, "--no-wait", "--no-source", "--", "python", "-c", "exit(9)").exit_code()
            == 9
        )

    def test_a_release_without_restart_policy_none_is_too_old(self, ws):
        crd = "crd/leaderworkersets.leaderworkerset.x-k8s.io"
        steps = ["spec", "leaderWorkerTemplate", "restartPolicy"]
        path = "/spec/versions/0/schema/openAPIV3Schema" + "".join(
            f"/properties/{s}" for s in steps
        )
        old = {
            "op": "add",
            "path": f"{path}/enum",
            "value": ["Default", "RecreateGroupOnPodRestart"],
        }
        access.kubectl("patch", crd, "--type=json", "-p", json.dumps([old]))
        published = "--raw=/openapi/v3/apis/leaderworkerset.x-k8s.io/v1"
        eventually(
            lambda: '"RecreateGroupOnPodRestart"]' in access.kubectl("get", published).stdout,
            "the schema",
        )
        ws.run(*LWS, "--no-source", "python").fails("too old", "0.4")
