"""Image volumes, and the init container in their place. DEBUGJOB_TEST_NODE picks a failing node."""

from contextlib import contextmanager

import pytest

from tests.cluster import access
from tests.cluster.images import image_for
from tests.cluster.leader_worker_set import leader_worker_sets
from tests.cluster.native.process import VARIANT_FILE
from tests.support.operator import chart_values, restart_operator
from tests.support.programs import FIND_LEADER
from tests.support.waiting import eventually

NODE = VARIANT_FILE.read_text() if VARIANT_FILE.exists() else "image-volumes"
with_volumes = pytest.mark.skipif(NODE != "image-volumes", reason="the node has no image volumes")

HOSTS = f"""{FIND_LEADER}
    print("ran", os.environ["RANK"])
"""
NOT_ON_HOST_1 = """
    !object.spec.volumes.exists(v, has(v.image)) || !object.metadata.name.matches('-run1-(0-)?1')
"""


@contextmanager
def policy(ws, resource, operation, expression, is_in_force):
    """Admission for this namespace alone."""
    group, _, plural = resource.rpartition("/")
    name = f"{ws.namespace}-{plural}"
    rule = {"apiGroups": [group], "apiVersions": ["v1"], "resources": [plural]}
    constraints = {
        "resourceRules": [{**rule, "operations": [operation]}],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": ws.namespace}},
    }
    rules = {"validations": [{"expression": expression, "message": "not here"}]}
    specs = {
        "ValidatingAdmissionPolicy": {"matchConstraints": constraints, **rules},
        "ValidatingAdmissionPolicyBinding": {"policyName": name, "validationActions": ["Deny"]},
    }
    about = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": name}}
    try:
        access.apply(*({**about, "kind": kind, "spec": spec} for kind, spec in specs.items()))
        eventually(lambda: "not here" in is_in_force().stderr, "the policy to be in force")
        yield
    finally:
        access.kubectl("delete", ",".join(specs), name, "--ignore-not-found")


def refusing_host_1(ws):
    volumes = '{"spec": {"volumes": [{"name": "v", "image": {"reference": "any"}}]}}'
    probe = ("run", "p-run1-1", "--image=any", f"--overrides={volumes}", "--dry-run=server")
    return policy(ws, "pods", "CREATE", NOT_ON_HOST_1, lambda: ws.kubectl(*probe, check=False))


def ways(ws, name="job"):
    pods = [p for p in ws.pods() if p["metadata"]["labels"]["debugjob.dev/session"] == name]
    return {"init container" if "initContainers" in p["spec"] else "volume" for p in pods}


def failure(ws, name="job"):
    found = [c for c in ws.status(name)["conditions"] if c["type"] == "ImageVolumeFailed"]
    return found[0] if found else None


def stop_on_two_hosts(ws, *flags, name="job"):
    ws.write("train.py", HOSTS)
    plugin = ws.run("--hosts=2", *flags, "--", "python", "train.py", name=name)
    editor = ws.editor(plugin, name).attach()
    stops = editor.stops(2, "entry")
    used = ways(ws, name)
    editor.resume(stops[0])
    assert sorted(plugin.succeeds().stdout.splitlines()) == ["[rank 0] ran 0", "[rank 1] ran 1"]
    return used


@with_volumes
def test_a_restricted_pod_mounts_the_image_and_another_python_caches_its_bytecode(ws):
    ws.kubectl("label", "namespace", ws.namespace, "pod-security.kubernetes.io/enforce=restricted")
    security = {
        "runAsNonRoot": True,
        "runAsUser": 1234,
        "readOnlyRootFilesystem": True,
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    main = {"image": image_for("python3.14"), "securityContext": security}
    ws.apply(ws.manifest("python", "-c", "breakpoint()", main=main))
    ws.editor(ws.attach()).attach().stopped()
    assert (ways(ws), failure(ws)) == ({"volume"}, None)
    assert ws.in_pod("find", "/debugjob", "-name", "pydevd.cpython-314.pyc")
    assert "py-spy" in ws.in_pod("/debugjob/bin/py-spy", "--version")


@with_volumes
@pytest.mark.slow
@pytest.mark.alone
def test_a_payload_that_cannot_be_copied_is_named(ws):
    volumes = [{"name": "in-the-way", "configMap": {"name": "kube-root-ca.crt"}}]
    main = {"volumeMounts": [{"name": "in-the-way", "mountPath": "/debugjob/site"}]}
    with chart_values("sessions.imageVolumes=always"):
        ws.apply(ws.manifest("python", "-V", main=main, pod={"volumes": volumes}))
        assert "could not be filled from the image volume" in ws.phase("Failed")["message"]


@with_volumes
@pytest.mark.slow
def test_when_one_host_is_refused_all_fall_back_and_the_next_session_does_not_try(ws):
    with refusing_host_1(ws):
        assert stop_on_two_hosts(ws) == {"init container"}
        assert failure(ws)["reason"] == "Refused" and "not here" in failure(ws)["message"]
        ws.posts_events("ImageVolumeFailed")
        ws.apply(ws.manifest("python", name="next"))
        assert eventually(lambda: ways(ws, "next"), "its pod") == {"init container"}
        assert failure(ws, "next") is None


@with_volumes
@pytest.mark.slow
def test_a_mistake_in_the_template_is_reported_and_not_held_against_the_nodes(ws):
    ws.apply(ws.manifest("python", main={"workingDir": "/etc/passwd"}))
    assert "/etc/passwd" in ws.phase("Failed")["message"]
    assert failure(ws)["reason"] == "NodeFailed"
    assert stop_on_two_hosts(ws, name="next") == {"volume"}


@with_volumes
@pytest.mark.slow
@pytest.mark.alone
def test_the_fallback_and_its_memory_survive_a_restart_of_the_operator(ws):
    ws.kubectl("create", "job", "probe", f"--image={ws.image}", "--", "true")
    probe = ("delete", "job", "probe", "--dry-run=server")
    ws.write("train.py", HOSTS)
    with refusing_host_1(ws):
        with policy(ws, "batch/jobs", "DELETE", "false", lambda: ws.kubectl(*probe, check=False)):
            plugin = ws.run("--hosts=2", "--no-wait", "--", "python", "train.py")
            plugin.says("an image volume has failed")
            restart_operator()
            assert (ways(ws), plugin.stdout) == ({"volume"}, "")
        assert sorted(plugin.succeeds().stdout.splitlines()) == ["[rank 0] ran 0", "[rank 1] ran 1"]
        restart_operator()
        assert stop_on_two_hosts(ws, name="next") == {"init container"}
        assert failure(ws, "next") is None


@with_volumes
@pytest.mark.slow
@pytest.mark.alone
def test_a_leader_worker_set_falls_back_too(ws):
    with leader_worker_sets(), refusing_host_1(ws):
        assert stop_on_two_hosts(ws, "--workload=LeaderWorkerSet") == {"init container"}
        assert failure(ws)["reason"] == "Refused"
        assert "ran 1" in eventually(lambda: ws.plugin("logs", "job").succeeds().stdout, "the logs")


@with_volumes
@pytest.mark.slow
@pytest.mark.alone
def test_the_chart_forces_either_way(ws):
    with chart_values("sessions.imageVolumes=never"):
        assert stop_on_two_hosts(ws, name="never") == {"init container"}
    with chart_values("sessions.imageVolumes=always"):
        flags = "--keep-entrypoint", f"--image={image_for('entrypoint')}"
        assert stop_on_two_hosts(ws, *flags, name="always") == {"volume"}
        with refusing_host_1(ws):
            ws.run("--hosts=2", "--", "python", "train.py").says(
                "set sessions.imageVolumes to auto"
            )
            assert failure(ws) is None


@with_volumes
@pytest.mark.slow
@pytest.mark.alone
def test_a_runner_image_that_cannot_be_pulled_is_named(ws):
    with chart_values("runner.image=localhost/missing:1"):
        plugin = ws.run("--no-source", "--", "python", "-V")
        plugin.says("the image localhost/missing:1 cannot be pulled")
        assert failure(ws)["reason"] == "NotPulled"


@pytest.mark.skipif(NODE == "image-volumes", reason="the node has image volumes")
@pytest.mark.alone
def test_on_a_node_without_them_only_the_first_session_tries(ws):
    with chart_values("sessions.imageVolumes=always"):
        ws.run("--no-source", "python", name="forced").says("set sessions.imageVolumes to auto")
        ws.kubectl("delete", "debugsessions", "--all")
    assert stop_on_two_hosts(ws) == {"init container"}
    said = {"old-containerd": "failed to mkdir", "no-kubelet-gate": "no volume plugin"}.get(NODE)
    assert said in failure(ws)["message"] if said else failure(ws) is None
    assert stop_on_two_hosts(ws, name="next") == {"init container"}
    assert failure(ws, "next") is None
