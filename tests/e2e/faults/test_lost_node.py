"""A node dies, or is cut off. Kubernetes takes most of a minute to notice, so runs share that."""

import json
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.cluster import nodes
from tests.cluster.images import image_for
from tests.e2e import test_live_attach as live
from tests.e2e.faults.left_alone import LeftAlone
from tests.support.identities import kubeconfig_with
from tests.support.waiting import eventually
from tests.support.workloads import container, job, template
from tests.support.workspace import line_of

pytestmark = [pytest.mark.alone, pytest.mark.matrix]

PROMPT_SECONDS = 28  # The API server would give up on the node after 30.
PEER_GONE = "raise RuntimeError('Connection closed by peer [10.0.0.1]:29500')"
SOON_EVICTED = [
    {
        "key": f"node.kubernetes.io/{taint}",
        "operator": "Exists",
        "effect": "NoExecute",
        "tolerationSeconds": 1,
    }
    for taint in ("unreachable", "not-ready")
]
# With no operator and no DNS, hosts wait 10 minutes for a silent one, and not 90 s.
PATIENT = {"dnsPolicy": "None", "dnsConfig": {"nameservers": ["127.0.0.1"]}}
AWAIT_ORDER = "while not os.path.exists(record + '.again.order'): time.sleep(0.1)"
TRAIN = """
import time, torch, torch.distributed as dist
dist.init_process_group('gloo')
print('training', flush=True)
while True:
    dist.all_reduce(torch.ones(1))
    time.sleep(0.5)
"""
FAULTS = pytest.mark.parametrize("fault", [nodes.cut_link, nodes.lost_node])


class Run(LeftAlone):
    """Of two hosts, of which `far` is on the second node. Its user may not read nodes."""

    def __init__(self, ws, witness, *flags, **pod):
        ws.spread()
        super().__init__(ws, witness, "--no-wait", *flags, pod=pod)

    def started(self):
        super().started()
        status = self.ws.ranks_started_on(self.hosts)
        host_on = {pod["node"]: pod["host"] for pod in status["pods"]}
        self.near, self.far = (host_on[node] for node in nodes.node_names())
        self.node = nodes.node_names()[1]
        self.user = kubeconfig_with(self.ws, "edit", *["debugjob-user"] * self.ws.has_operator)
        self._pods = [pod["name"] for pod in status["pods"]]
        return self

    def ask(self, verb, *args):
        asked = self.ws.plugin(verb, "job", *args, env=self.user)
        asked.exit_code(PROMPT_SECONDS)
        return asked

    def report(self, verb, *args):
        return json.loads(self.ask(verb, *args, "-o", "json").stdout)

    def answers_about_the_rest(self):
        def logs():
            asked = self.ask("logs").succeeds()
            assert "hello" in asked.stdout and f"node {self.node}" in asked.stderr

        def stacks():
            found = self.report("stacks", "--hung-after", "1s")
            assert f"node {self.node}" in found["verdict"]["text"]
            assert [each["ranks"] for each in found["stacks"]] == [[self.near]]

        def execute():
            self.ask("exec", "--host", self.far, "--", "true").fails(f"node {self.node}")

        return [logs, stacks, execute]

    def other_verbs(self):
        node = f"node {self.node}"
        return [
            lambda: self.ask("ps").succeeds().says("not-answering"),
            lambda: self.ask("collect").succeeds(),
            lambda: self.ask("eval", "secret", "--running").says("41"),
            lambda: self.ask("extend", "1m").succeeds(),
            lambda: self.ask("reload").fails(node),
            lambda: self.ask("gdb", "--batch", "-ex", "bt").fails(node),
            lambda: self.ws.plugin("cp", "job:train.py", "copy.py", "--host", self.far).fails(node),
        ]

    def blames_the_node(self):
        assert_blames(self.report("diagnose"), self.node)

    def ends_for_the_node(self):
        status = self.ws.phase("Failed")
        assert status["reason"] == "PodLost" and f"node {self.node}" in status["message"], status
        self.blames_the_node()
        eventually(lambda: self.has_ended(self.near), "the other host's end")

    def pod(self, host):
        return self._pods[host]

    def ran_once(self):
        self.ws.holds_nothing()
        assert self.runs() == [1, 1]


def assert_blames(diagnosis, node):
    first = diagnosis["findings"][0]
    assert (first["reason"], first["fix"]) == ("NodeLost", f"node/{node}"), diagnosis
    assert node in first["summary"]


def together(checks):
    with ThreadPoolExecutor(len(checks)) as pool:
        for done in [pool.submit(check) for check in checks]:
            done.result()


@pytest.fixture
def start(workspaces, witness):
    """Starts a run with the operator, and one with none."""

    def both(*flags, **changes):
        runs = [Run(workspaces(has), witness, *flags, **changes) for has in (True, False)]
        return [run.started() for run in runs]

    return both


@FAULTS
def test_runs_that_wait_for_the_node(start, ws, fault):
    runs, user = start(**PATIENT), kubeconfig_with(ws, "edit")
    for run in runs:
        run.execute(run.near, "print('hello', flush=True)\n" + AWAIT_ORDER)
        eventually(lambda run=run: "hello" in run.log(run.near), "its output")
    following = [runs[0].ws.plugin("logs", "job", "--follow")]  # The other comes late.
    ws.spread()
    ws.apply(job("plain", template(container(ws.image, "import time; time.sleep(999)")), hosts=2))
    eventually(lambda: ws.get("job/plain")["status"].get("ready") == 2, "the Job's pods")

    def plain(verb, *flags):
        asked = ws.plugin(verb, "job/plain", *flags, "-o", "json", env=user)
        return json.loads(asked.succeeds(PROMPT_SECONDS).stdout)

    def stacks_of_plain():
        found = plain("stacks", "--hung-after", "1s")
        assert f"node {node}" in found["verdict"]["text"] and len(found["stacks"]) == 1
        assert found["verdict"]["kind"] in ("Unclear", "NodeLost"), found

    checks = [stacks_of_plain, *(check for run in runs for check in run.answers_about_the_rest())]
    with fault() as node:
        began = time.time()
        together(checks)  # While Kubernetes knows nothing.
        runs[0].ws.status_when(lambda status: status["reason"] == "NodeLost")
        assert time.time() - began < 60
        following.append(runs[1].ws.plugin("logs", "job", "--follow"))
        together(checks)
        assert_blames(plain("diagnose"), node)
        assert plain("stacks", "--hung-after", "1s")["verdict"]["kind"] == "NodeLost"
        for run in runs:
            assert run.report("status")["status"]["reason"] == "NodeLost"
            assert run.report("stacks", "--hung-after", "1s")["verdict"]["kind"] == "NodeLost"
            run.blames_the_node()
            together(run.other_verbs())
    for run, logs in zip(runs, following, strict=True):
        if fault is nodes.lost_node:
            run.ends_for_the_node()
        else:
            run.execute(run.far, "print('back')")
            run.execute(f"{run.near}.again", "pass")
            run.ws.phase("Succeeded")
            logs.says("back")
        assert logs.succeeds().stdout.count("hello") == 1
        run.ran_once()


def test_runs_that_end_for_want_of_the_node(start, ws, workspaces, witness):
    left_alone = Run(workspaces(False), witness).started()
    crashing, exiting = start(), start("--crash-hold", "0s")
    evicted = start(tolerations=SOON_EVICTED)
    far = {**nodes.on_node(nodes.node_names()[1]), "tolerations": SOON_EVICTED}
    ws.apply(job("plain", template(container(ws.image, "import time; time.sleep(999)"), **far)))
    eventually(lambda: ws.get("job/plain")["status"].get("ready"), "the Job's pod")
    attached = ws.attach("--yes", name="job/plain")
    attached.says("press F5")
    with nodes.cut_link() as node:
        for run in (*crashing, *exiting):
            run.execute(run.near, PEER_GONE)
        crashing[0].ws.phase("Crashed")
        for run in (crashing[0], exiting[0], evicted[0], crashing[1], exiting[1], evicted[1]):
            eventually(lambda run=run: run.ws.status()["phase"] == "Failed", "the run's end")
            run.ends_for_the_node()
        attached.fails(f"lost contact with node {node}")
        eventually(lambda: left_alone.has_ended(left_alone.near), "a host to give the other up")
        left_alone.ends_for_the_node()
        for run in evicted:
            assert len(run.ws.pods()) <= 2  # No replacement.
            run.ask("delete").succeeds()
    for run in (*crashing, *exiting, *evicted, left_alone):
        run.ran_once()


@FAULTS
def test_editors_go_on_with_the_other_ranks(start, workspaces, fault):
    """In jobs that we did not start, by both ways in, and in sessions."""
    runs, attached = start(**PATIENT), []
    for is_by_exec in (False, True):
        ws = workspaces()
        ws.spread()
        train = live.start(ws, live.COUNTING, hosts=2)
        plugin, editor = live.attach(ws, env=kubeconfig_with(ws, "edit") if is_by_exec else {})
        stops = editor.attach({train: [line_of(train, "# stop")]}).stops(2, "breakpoint")
        pods = ws.get("pods")["items"]
        near = [pod["spec"]["nodeName"] for pod in pods].index(nodes.node_names()[0])
        steps = editor.evaluate(stops[1 - near], "steps")
        attached.append((ws, plugin, editor, stops[near], stops[1 - near], steps))
    with fault() as node:
        for _, plugin, editor, near, _, _ in attached:
            assert int(editor.evaluate(near, "steps")) > 0
            plugin.says(f"lost contact with node {node}")
        for run in runs:
            plugin = run.ws.attach()
            plugin.says(f"lost contact with node {node}")
            train = run.ws.folder / "train.py"
            breakpoints = {train: [line_of(train, "time.sleep")]}
            editor = run.ws.editor(plugin).attach(breakpoints, stopOnEntry=False)
            assert editor.evaluate(editor.stopped("breakpoint"), "secret") == "41"
            assert "proxy" not in plugin.stderr
            run.ask("rerun").succeeds()
            eventually(lambda run=run: run.runs() == [2, 2], "the second run")
            assert node not in [pod["node"] for pod in run.ws.status()["pods"]]
    for ws, plugin, editor, _, far, steps in attached:
        if fault is nodes.cut_link:
            plugin.says(f"in contact with node {node} again")
            assert editor.evaluate(far, "steps") == steps
            plugin.process.send_signal(signal.SIGINT)
            plugin.says("which runs on")
            live.finishes_right(ws)
        else:
            plugin.exit_code()  # Its Job has failed.
            assert "Traceback" not in plugin.stderr
    for run in runs:
        eventually(lambda run=run: len(run.ws.pods()) == 2, "the end of the first run's pods")
        assert run.runs() == [2, 2]


def test_a_collective_is_hung_on_the_node_and_goes_on_when_it_is_back(start):
    runs = start("--image", image_for("ml"))
    for run in runs:
        for host in (0, 1):
            run.execute(host, TRAIN)
        run.ws.plugin("logs", "job", "--follow").says("training")  # It reconciles, too.
    with nodes.cut_link() as node:
        for run in runs:
            hang = run.ws.status_when(lambda status: "hang" in status)["hang"]
            assert (hang["reason"], hang["verdict"]["oddRanks"]) == ("NodeLost", [run.far])
            assert f"node {node}" in hang["verdict"]["text"]
            verdict = run.report("stacks", "--hung-after", "1s")["verdict"]
            assert verdict["kind"] == "NodeLost" and "all_reduce" in verdict["text"]
            run.blames_the_node()
    for run in runs:
        run.ws.status_when(lambda status: status["reason"] == "Running" and "hang" not in status)
        assert run.runs() == [1, 1]


def test_a_node_that_is_back_from_a_boot_before_anyone_has_missed_it(start):
    runs = start()
    with nodes.lost_node():
        pass
    for run in runs:
        run.ends_for_the_node()
        run.ran_once()
