"""Ranks stop one by one, as debugpy starts in each. A late one is waited for, or named."""

import json
import os
import signal
import subprocess
from contextlib import suppress

import pytest

TRAIN = """
    import multiprocessing
    def parse(label):
        return int(label)
    if __name__ == "__main__":
        with multiprocessing.Pool(1) as pool:
            pool.map(parse, ["cat"])
"""
SCRIPT = """
    import json, os, signal, sys, debugjob

    [job] = debugjob.sessions()
    with job.debugger() as debugger:
        while (early := debugger.wait(0.1))["state"] != "stopped":
            pass
        os.kill(int(sys.argv[1]), signal.SIGCONT)
        print(json.dumps([early, debugger.wait()]))
"""


@pytest.fixture
def slow_rank(ws):
    """The pid of a rank that is held with its worker, and does nothing until SIGCONT."""
    ws.write("train.py", TRAIN)
    ws.run("--detach", "--no-wait", "python", "train.py").succeeds()
    ws.phase("Crashed")
    pid = ws.report("ps")["ranks"][0]["pid"]
    os.kill(pid, signal.SIGSTOP)
    yield pid
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGCONT)


def list_ranks(ws):
    plugin = ws.attach("--terminal", stdin=subprocess.PIPE)
    plugin.process.stdin.write(b"ranks\n")
    plugin.process.stdin.flush()
    return plugin


def test_the_terminal_waits_for_it(ws, slow_rank):
    plugin = list_ranks(ws)
    ws.status_when(lambda status: "editorSince" in status.get("attach", {}))
    os.kill(slow_rank, signal.SIGCONT)
    plugin.says("> rank 0/worker 0: train.py:3 in parse")
    assert "  rank 0: train.py:6 in <module>\n" in plugin.stdout


@pytest.mark.slow
def test_the_terminal_gives_up_and_says_that_it_is_held(ws, slow_rank):
    plugin = list_ranks(ws)
    plugin.says("> rank 0/worker 0: train.py:3 in parse\n  rank 0: held, and debugpy has not")
    assert "running" not in plugin.stdout


def test_a_script_is_told_of_it_or_waits_for_it(ws, slow_rank):
    said = ws.python(str(ws.write("script.py", SCRIPT)), str(slow_rank)).succeeds().stdout
    early, late = json.loads(said)
    assert [stop["who"] for stop in early["stops"]] == ["rank 0/worker 0"]
    assert early["message"].endswith("; rank 0: held, and debugpy has not stopped there yet")
    assert [stop["who"] for stop in late["stops"]] == ["rank 0/worker 0", "rank 0"]
    assert "running" not in early | late


def test_the_terminal_waits_for_a_host_that_is_slow_to_its_first_line(ws):
    ws.write("train.py", "step = 1\n")
    command = 'test "$DEBUGJOB_HOST" = 1 || sleep 3; python train.py'
    with ws.write("commands.txt", "p 6 * 7\n").open() as pipe:
        plugin = ws.run(
            "--terminal", "--hosts", 2, "--", "sh", "-c", command, stdin=pipe
        ).succeeds()
    assert plugin.stdout.startswith("ranks 0-1 stopped (entry)\n")
