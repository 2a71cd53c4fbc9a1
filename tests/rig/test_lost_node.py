"""What the verbs make of a lost node. tests/e2e/faults/test_lost_node.py loses a real one."""

import pytest

from tests.support.workspace import line_of

TRAIN = """
    import time
    secret = 41
    print("hello", flush=True)
    while secret:
        time.sleep(0.05)  # loop
"""


@pytest.fixture(params=["ws", pytest.param("no_operator_ws", marks=pytest.mark.slow)])
def job(request):
    ws = request.getfixturevalue(request.param)
    ws.write("train.py", TRAIN)
    ws.run("--detach", "--no-wait", "--hosts", 2, "python", "train.py").succeeds()
    ws.ranks_started_on(2)
    return ws


def test_the_verbs_name_the_node_and_the_other_host_is_debugged_until_it_is_back(job):
    with job.cut_link(host=0) as node:  # The one that grants the lease.
        loss = f"lost contact with node {node}"
        job.status_when(lambda status: status["reason"] == "NodeLost")
        verdict = job.report("stacks", "--hung-after", "1s")["verdict"]
        assert (verdict["kind"], verdict["oddRanks"]) == ("NodeLost", [0])
        assert verdict["text"].startswith(loss)
        assert job.report("diagnose")["findings"][0]["fix"] == f"node/{node}"
        job.plugin("exec", "job", "--", "true").fails(loss)
        job.plugin("ps", "job", "-o", "hostpids").fails(loss)

        plugin, train = job.attach(), job.folder / "train.py"
        editor = job.editor(plugin).attach({train: [line_of(train, "# loop")]})
        assert editor.evaluate(editor.stopped("breakpoint"), "secret") == "41"
        plugin.says(loss)
    plugin.says(f"in contact with node {node} again")
    assert editor.evaluate(editor.stopped("breakpoint"), "secret") == "41"
    assert job.plugin("logs", "job").succeeds().stdout.count("hello") == 2


def test_a_rerun_leaves_the_pod_behind(job):
    before = {pod["uid"] for pod in job.status()["pods"]}
    with job.cut_link(host=1):
        plugin = job.attach()
        plugin.says("warning: lost contact")
        job.rerun().succeeds()
        plugin.says(r"run 2(.|\n)*running; to debug it")
        assert "in contact" not in plugin.stderr
        assert not before & {pod["uid"] for pod in job.status()["pods"]}
