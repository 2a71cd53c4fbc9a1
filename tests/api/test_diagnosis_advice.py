"""That a finding names the right thing to fix, in a command that can be pasted."""

from debugjob.diagnosing import report
from tests.support.snapshots import (
    a_job,
    a_node,
    a_pod,
    an_event,
    diagnosis,
    ended,
    first,
    in_state,
    metadata,
    running,
    unplaced,
)


def test_a_failed_hook_is_named():
    pod = in_state(ended(137), phase="Failed")
    pod["spec"]["containers"][0]["lifecycle"] = {"postStart": {"exec": {"command": ["warm", "up"]}}}
    events = [an_event("FailedPostStartHook", "PostStartHook failed")]
    finding = first(pod, events=events)
    assert "postStart hook" in finding["summary"] and "The hook: warm up" in finding["evidence"]
    assert first(in_state(ended(1), phase="Failed"), events=events)["reason"] == "Exited"


def test_a_job_bound_to_a_node_that_is_gone():
    def failed(**spec):
        ending = {"type": "Failed", "status": "True", "reason": "BackoffLimitExceeded"}
        return a_job(spec={"template": a_pod(**spec)}, status={"conditions": [ending]})

    job = failed(nodeName="gone", restartPolicy="Never")
    finding = first(subject=job, nodes=[a_node("a")])
    assert finding["reason"] == "NodeMissing" and "node/gone" in finding["summary"]
    hidden = first(subject=job)
    assert "nodeName: gone" in hidden["evidence"][-1] and "Never" not in hidden["prevention"]
    assert "Never" in first(subject=failed(restartPolicy="OnFailure"))["prevention"]


def test_a_claim_made_from_a_template_is_fixed_in_its_owner():
    def fix_for(name):
        volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]
        pod = unplaced("pod has unbound immediate PersistentVolumeClaims", volumes=volumes)
        pod["metadata"]["ownerReferences"][0]["kind"] = "StatefulSet"
        claim = {
            "kind": "PersistentVolumeClaim",
            "metadata": metadata(name),
            "spec": {},
            "status": {},
        }
        event = an_event("ProvisioningFailed", 'storageclass.storage.k8s.io "x" not found', name)
        return first(pod, subject=a_job(kind="StatefulSet"), related=[claim], events=[event])["fix"]

    assert fix_for("data-train-0") == "statefulset/train"
    assert fix_for("shared") == "persistentvolumeclaim/shared"


def test_commands_name_the_namespace():
    healthy = diagnosis(in_state(running(60), phase="Running"))
    assert report.render(healthy).endswith("stacks job/train -n team")
    assert first(in_state(ended(1), phase="Failed"))["remedy"].endswith("job/train -n team")
