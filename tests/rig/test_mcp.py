"""`mcp`, as the official SDK's client uses it."""

import asyncio
import json
import subprocess

import pytest

from tests.rig.local_agent import in_event_loop
from tests.support.coding_agent import ToolFailed, coding_agent
from tests.support.command import Command

TRAIN = """
    import os
    from model import scale

    rank = int(os.environ["RANK"])
    for step in range(2):
        factor = scale(rank)
        print(rank, step, factor, flush=True)
"""
MODEL = "def scale(rank):\n    return {}\n"
READING = {"list", "status", "wait", "logs", "stacks", "ps", "diagnose", "snapshot", "eval"}


@in_event_loop
async def test_an_agent_finds_a_bug_on_one_rank_of_four_mends_it_and_cleans_up(ws):
    train = ws.write("train.py", TRAIN)
    ws.write("model.py", MODEL.format("0.0 if rank == 2 else 0.25"))
    async with coding_agent(ws, "--allow-execute") as call:
        command = ["python", "train.py"]
        await call("run", name="job", command=command, hosts=4, breakpoints=["train.py:7"])
        found = await call.stop_of_all(await call("wait", name="job"))
        [stop] = found["stops"]
        assert (stop["who"], stop["file"], stop["line"]) == ("ranks 0-3", str(train), 7)
        assert ws.get("debugsessions", "job")["spec"]["timeouts"]["session"] == "30m"

        factors, ranks = await asyncio.gather(
            call("eval", name="job", expression="factor"),
            call("eval", name="job", expression="rank"),
        )
        assert factors["odd"] == "rank 2" and "rank 2: 0.0" in factors["values"]
        assert "rank 3: 3" in ranks["values"]

        ws.write("model.py", MODEL.format("0.25"))
        assert "replaced in model.py: scale" in (await call("reload", name="job"))["report"]
        await call.stop_of_all(await call("step", name="job", how="continue"))
        mended = await call("eval", name="job", expression="step, factor")
        assert mended == {"values": "ranks 0-3: (1, 0.25)"}

        [refused] = (await call("set_breakpoints", name="job", breakpoints=["no.py:1"]))[
            "breakpoints"
        ]
        assert refused.startswith("no.py:1: not set")
        ended = await call.stop_of_all(await call("step", name="job", how="continue"))
        assert (ended["state"], ended["exitCode"]) == ("ended", 0)
        assert "2 1 0.25" in (await call("logs", name="job", ranks="2"))["output"]
        await call("delete", name="job")
    assert not ws.status()


@in_event_loop
async def test_by_default_it_only_reads_and_runs_nothing_even_for_eval(ws):
    train = ws.write("train.py", "batch = [1, 2, 3]\nprint('x' * 100_000)\nbatch[7]\n")
    ws.run("--no-wait", "--detach", "--", "python", "train.py").succeeds()
    async with coding_agent(ws) as call:
        tools = (await call.client.list_tools()).tools
        assert {tool.name for tool in tools if tool.annotations.read_only_hint} == READING
        assert len(tools) == len(READING)
        assert (await call.stop_of_all(await call("wait", name="job")))["state"] == "stopped"
        ws.status_when(lambda status: "snapshot" in status)
        status = await call("status", name="job")
        assert "IndexError" in status["cause"] and str(train) in status["page"]
        assert "batch = [1, 2, 3]" in (await call("snapshot", name="job"))["snapshot"]
        assert (await call("eval", name="job", expression="batch[1]"))["values"] == "rank 0: 2"
        assert "characters left out" in (await call("logs", name="job"))["output"]
        assert "IndexError" in (await call("diagnose", name="job"))["cause"]
        for tool, arguments, problem in (
            ("eval", {"name": "job", "expression": "open('ran', 'w')"}, "snapshot"),
            ("delete", {"name": "job"}, "Unknown tool"),
            ("stacks", {"name": "job/production"}, "--allow-live-attach"),
            ("status", {"name": "jbo"}, "Did you mean job"),
            ("status", {"name": "../x"}, "pattern"),
            ("logs", {"name": "job", "ranks": "first"}, "not a rank"),
            ("status", {"name": "other"}, "(?s)kubectl debugjob .*call the tool VERB"),
            ("wait", {"name": "job", "timeout": 1e9}, "less than or equal"),
        ):
            with pytest.raises(ToolFailed, match=problem):
                await call(tool, **arguments)
        assert (await call("list"))["count"] == 1 and call.largest_answer < 8000
    assert "ran" not in ws.in_pod("ls", "src").split()


@in_event_loop
async def test_it_leaves_a_persons_session_alone_and_asks_for_no_accelerator(ws):
    ws.write("train.py", "answer = 42\n")
    editor = ws.editor(ws.run("--", "python", "train.py")).attach()
    stop = editor.stopped("entry")
    ws.status_when(lambda status: "attach" in status)
    async with coding_agent(ws, "--allow-execute") as call:
        for tool in ("attach", "reload", "rerun", "delete"):
            with pytest.raises(ToolFailed, match="is debugging job"):
                await call(tool, name="job")
        with pytest.raises(ToolFailed, match="not attached"):
            await call("step", name="job")
        with pytest.raises(ToolFailed, match="do not name h100x8"):
            await call("run", command=["python", "train.py"], accelerator="h100x8")
    assert editor.evaluate(stop, "6 * 7") == "42" and len(ws.get("debugsessions")["items"]) == 1


@in_event_loop
async def test_waiting_reports_progress_a_rerun_keeps_breakpoints_and_leaving_keeps_the_pause(ws):
    ws.write("train.py", "import time\ntime.sleep(3600)\nversion = 1\n")
    async with coding_agent(ws, "--allow-execute") as call:
        await call("run", name="job", command=["python", "train.py"], breakpoints=["train.py:3"])
        await asyncio.to_thread(ws.phase, "Running")
        while not call.progress:
            assert (await call("wait", name="job", timeout=3))["state"] in ("starting", "running")
        ws.write("train.py", "import time\nversion = 2\nprint(version)\n")
        await call("rerun", name="job")
        [stop] = (await call.stop_of_all(await call("wait", name="job")))["stops"]
        assert stop["line"] == 3
    ws.status_when(lambda status: "attach" not in status and status["phase"] == "Paused")
    assert ws.plugin("eval", "job", "version").succeeds().stdout == "rank 0: 2\n"


@in_event_loop
async def test_a_moving_job_is_not_taken_for_one_with_no_slow_rank(ws):
    ws.write("train.py", "import time\nwhile True:\n    time.sleep(0.01)\n")
    ws.run("--no-wait", "--detach", "--", "python", "train.py").succeeds()
    async with coding_agent(ws) as call:
        await asyncio.to_thread(ws.phase, "Running")
        while (await call("stacks", name="job")).get("kind") != "Moving":
            pass
        assert "call `stacks` again" in call.next_step


def test_only_the_protocol_reaches_standard_output_even_after_nonsense(ws):
    client = {"name": "test", "version": "1"}
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
    messages = [
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": {"name": "list", "arguments": {}}},
    ]
    lines = ["nonsense", *(json.dumps({"jsonrpc": "2.0", **each}) for each in messages)]
    argv = ["kubectl", "debugjob", "mcp", "-v", "6", "--kubeconfig", "missing"]
    ws.commands.append(server := Command(argv, ws.folder, ws.env, stdin=subprocess.PIPE))
    with server.process.stdin as requests:
        requests.write("".join(f"{line}\n" for line in lines).encode())
        requests.flush()
        server.says("there is no kubeconfig")
    answers = [json.loads(line) for line in server.succeeds().stdout.splitlines()]
    assert answers[-1]["id"] == 2 and answers[-1]["result"]["isError"]


# Each step's stop comes while status still tells of the one before.
ALARMS = """
    import sys
    from debugjob_runner.hook import stops
    for step in range(3):
        stops.stop_at(sys._getframe(), f"NaN in step {step}", "NaN", {"step": step})
    {}["label"]
"""


@in_event_loop
async def test_a_held_stop_is_told_with_its_own_cause(ws):
    ws.write("train.py", ALARMS)
    async with coding_agent(ws, "--allow-execute") as call:
        await call("run", name="job", command=["python", "train.py"], stop_on="nan")
        found = await call.stop_of_all(await call("wait", name="job"))
        for step in range(3):
            assert f"NaN in step {step}" in found["message"]
            found = await call.stop_of_all(await call("step", name="job", how="continue"))
        assert found["message"] == "rank 0 crashed at train.py:5: KeyError: 'label'"
        await call.stop_of_all(await call("step", name="job", how="continue"))
        with pytest.raises(ToolFailed, match="the run has ended"):
            await call("step", name="job")
