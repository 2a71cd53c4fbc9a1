"""The real plugin and operator with a large job, whose hosts are stand-ins."""

import os
import re

import pytest

from tests.fleet.fleet import Fleet
from tests.rig.local_agent import in_event_loop
from tests.support.coding_agent import coding_agent
from tests.support.editor import RequestFailed
from tests.support.waiting import eventually

HOSTS, ODD = 40, 213
OTHERS = "ranks 0-212, 214-319"


@pytest.fixture
def fleet(rig):
    fleet = Fleet(delay=0)
    fleet.odd_rank = ODD
    rig.add_image("fleet", fleet)
    return fleet


def run(ws, *flags, hosts=HOSTS):
    ws.write("train.py", "pass\n" * 20)
    return ws.run("--image=fleet", "--hosts", hosts, *flags, "--", "python", "train.py")


def stopped_everywhere(ws):
    plugin = run(ws, "--ranks=all")
    editor = ws.editor(plugin).attach({ws.folder / "train.py": [8]}, stopOnEntry=False)
    eventually(lambda: len(editor.stopped_ranks()) == HOSTS * 8, "all ranks to stop")
    return editor


def running(ws, hosts=HOSTS):
    plugin = run(ws, "--no-wait", hosts=hosts)
    ws.ranks_started_on(hosts)
    return plugin


def test_the_source_leaves_once_for_a_run_and_once_for_a_rerun(ws, fleet):
    def upload(name):
        (ws.folder / name).write_bytes(data := os.urandom(300_000))
        return lambda: all(
            (h.source.root / name).read_bytes() == data for h in fleet.hosts.values()
        )

    is_everywhere = upload("first.bin")
    running(ws)
    assert is_everywhere() and 300_000 < fleet.bytes_from_plugin < 310_000
    is_everywhere = upload("second.bin")
    ws.rerun("-v", 1).succeeds()
    assert is_everywhere() and 600_000 < fleet.bytes_from_plugin < 620_000


def test_the_editor_and_every_page_lead_with_the_odd_rank(ws, fleet):
    editor = stopped_everywhere(ws)

    def names():
        return [thread["name"] for thread in editor.request("threads")["threads"]]

    def console(line):
        return editor.request("evaluate", expression=line, context="repl")["result"]

    odd, others = names()
    assert odd == f"rank {ODD} (MainThread) at train.py:9"
    assert others.endswith(f"at train.py:8, for {OTHERS}")
    assert console("%open 300-301") == "showing ranks 300-301"
    [thread] = [thread for thread, rank in editor.ranks().items() if rank == 301]
    stop = editor.event("stopped", lambda body: body["threadId"] == thread)
    assert editor.evaluate(stop, "rank") == "301"
    with pytest.raises(RequestFailed, match="no such rank"):
        console("%open 999")
    console("%close")
    assert len(names()) == 2

    def page(verb, *words):
        lines = ws.plugin(verb, "job", *words).succeeds().stdout.splitlines()
        assert len(lines) < 25 and max(map(len, lines)) < 200, lines
        return lines

    assert page("eval", "loss")[:2] == [f"rank {ODD}: nan", f"{OTHERS}: 0.25"]
    assert "308 other values" in page("eval", "rank")[-1]
    assert page("stacks")[0] == f"rank {ODD}: MainThread"
    assert re.match(rf"{ODD} +26 .* train.py:9", page("ps")[1])
    assert [line.split()[0] for line in page("ps", "--ranks=7-8")] == ["RANK", "7", "8"]
    ws.status_when(lambda status: all(pod["state"] == "Paused" for pod in status["pods"]))
    assert "hosts 0-39: Paused; ranks 0-319 paused" in page("status")
    html = ws.plugin("stacks", "job", "-o", "html").succeeds().stdout
    assert html.index(f"<h3>rank {ODD}</h3>") < html.index(f"<h3>{OTHERS}</h3>")


def test_a_flood_is_merged_and_says_so_and_a_rare_line_is_kept(ws, fleet):
    plugin = running(ws)
    fleet.print(lambda rank: "".join(f"step {n}: loss 0.{rank}\n" for n in range(300)))
    fleet.print(lambda rank: "disk is full\n" * (rank == ODD) + "done\n")
    plugin.says(rf"\[rank {ODD}\] disk is full")
    plugin.says("the ranks print more than can be read")
    plugin.says(r"\([\d,]+ more lines\)")
    assert plugin.stdout.count("\n") < 320 * 300 / 10


@pytest.mark.slow
def test_a_silent_host_is_named_and_the_rest_are_answered(ws, fleet):
    running(ws)
    fleet.hosts[3].extra_delay = 3600
    report = ws.report("eval", "loss", "--running", "--timeout=1h")
    assert [each["host"] for each in report["unreachable"]] == [3]
    assert sum(len(group["ranks"]) for group in report["groups"]) == (HOSTS - 1) * 8


@pytest.mark.slow
def test_a_hang_is_named_while_tunnels_drop_and_the_api_server_answers_429(ws, fleet):
    with fleet.faults():
        running(ws, hosts=128)
        fleet.hang(ODD)
        assert ws.status_when(lambda status: "hang" in status)["hang"]["verdict"]["oddRanks"] == [
            ODD
        ]
        report = ws.report("stacks")
    seen = {rank for stack in report["stacks"] for rank in stack["ranks"]}
    missing = {rank for gap in report["missing"] for rank in gap["ranks"]}
    assert seen | missing == set(range(1024)) and len(seen) > 900
    assert report["verdict"]["oddRanks"] == [ODD] or ODD in missing


@pytest.mark.slow
def test_tunnels_that_drop_together_do_not_return_together(ws, fleet):
    running(ws, hosts=128).kill()
    fleet.opened_at.clear()
    fleet.drop_tunnels(1)
    eventually(lambda: len(fleet.opened_at) >= 128, "the operator's tunnels")
    assert max(fleet.opened_at) - min(fleet.opened_at) > 1


@pytest.mark.slow
@in_event_loop
async def test_a_tools_answer_for_4096_ranks_is_short(ws, fleet):
    fleet.ranks_a_host = 64
    ws.write("train.py", "pass\n" * 20)
    async with coding_agent(ws, "--allow-execute") as call:
        job = {"name": "job", "command": ["python", "train.py"], "image": "fleet", "hosts": 64}
        await call("run", **job, ranks="all", breakpoints=["train.py:8"])
        found = await call.stop_of_all(await call("wait", name="job"))
        assert [stop["who"] for stop in found["stops"]] == [f"rank {ODD}", "ranks 0-212, 214-4095"]
        assert (await call("eval", name="job", expression="loss"))["odd"] == f"rank {ODD}"
        await call("eval", name="job", expression="rank")
        for tool in ("status", "stacks", "ps"):
            await call(tool, name="job")
        assert call.largest_answer < 4000
