"""Nobody gets more through the operator than they have themselves."""

import json
import subprocess

from tests.cluster import access
from tests.cluster.paths import REPO
from tests.support.identities import kubeconfig_with
from tests.support.workloads import container, job, template

SCAN = """
import socket, sys
address = "{address}"
print([port for port in range(1, 65536) if not socket.socket().connect_ex((address, port))])
"""


def test_only_someone_who_may_create_the_workload_may_decide_what_runs(ws):
    train = ws.write("train.py", "print('ran')\n")
    borrower = kubeconfig_with(ws, "debugjob-user", name="borrower")
    ws.run("python", "train.py", env=borrower).fails("a session is a Job", "administrator")
    assert ws.objects() == []

    user = kubeconfig_with(ws, "debugjob-user", rules=[("create", "jobs")])
    plugin = ws.run("python", "train.py", env=user)
    editor = ws.editor(plugin).attach()
    stop = editor.stopped("entry")
    assert editor.place(stop) == (str(train), 1)

    def refusal(name, *args, **options):
        account = f"--as=system:serviceaccount:{ws.namespace}:{name}"
        return ws.kubectl(account, *args, "--dry-run=server", check=False, **options).stderr

    def patch(spec):
        change = json.dumps({"spec": spec})
        return refusal("borrower", "patch", "debugsession/job", "--type=merge", "-p", change)

    for spec in ({"run": 2}, {"command": ["env"]}, {"source": None}, {"requirements": ["x"]}):
        assert "a session is a Job" in patch(spec), spec
    assert patch({"timeouts": {"session": "0"}}) == ""
    group = json.dumps(ws.manifest("true", name="group", workload="LeaderWorkerSet"))
    assert "a session is a LeaderWorkerSet" in refusal("user", "create", "-f", "-", input=group)

    viewer = kubeconfig_with(ws, "debugjob-viewer", name="viewer")
    ws.plugin("status", "job", env=viewer).succeeds().says("job")
    ws.attach(env=viewer).fails("pods/portforward")
    editor.resume(stop)
    assert plugin.succeeds().stdout == "ran\n"
    assert ws.plugin("logs", "job", env=viewer).succeeds().stdout == "ran\n"


def test_another_pod_finds_only_the_programs_own_port_open(ws):
    ws.write("train.py", "import socket\nown = socket.create_server(('', 8000))\npass\n")
    editor = ws.editor(ws.run("python", "train.py"))
    editor.attach({ws.folder / "train.py": [3]}, stopOnEntry=False).stopped("breakpoint")
    scan = SCAN.format(address=ws.pods()[0]["status"]["podIP"])
    ws.apply(job("neighbour", template(container(ws.image, scan))))
    ws.kubectl("wait", "--for=condition=Complete", "job/neighbour", "--timeout=150s")
    assert ws.kubectl("logs", "job/neighbour").stdout == "[8000]\n"


def test_the_chart_refuses_a_misspelt_value_and_has_the_policy_unless_told_not_to():
    def render(value):
        argv = ["helm", "template", REPO / "helm/debugjob", "--set", value]
        return subprocess.run(argv, env=access.environment(), capture_output=True, text=True)

    assert "enable" in render("admission.enable=false").stderr
    assert "ValidatingAdmissionPolicy" in render("admission=null").stdout
    without = render("admission.enabled=false").stdout
    assert "Deployment" in without
    assert "ValidatingAdmissionPolicy" not in without
