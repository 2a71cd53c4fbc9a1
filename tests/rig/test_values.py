"""Values in the editor, the terminal and `eval`: of library frames, running ranks and workers."""

import re
import sys

from tests.support.waiting import eventually
from tests.support.workspace import line_of

STATE = """
    import numpy, os
    rank = int(os.environ["RANK"])
    def step():
        state = {"w": numpy.arange(20.0).reshape(4, 5), "b": numpy.zeros(2), "epoch": 3}
        state["b"][0] = numpy.nan if rank == 1 else 0
        w, huge, names = state["w"], numpy.broadcast_to(1.0, (2**20, 2**20)), ["a", "b"]
        return rank  # here
    step()
"""
IN_A_LIBRARY = """
    import json
    def hook(pairs):
        return json.loads(text)
    text = "[1, oops]"
    json.loads('{"a": 1}', object_pairs_hook=hook)
"""
BUSY_RANKS = """
    import ctypes, os, threading
    def step(rank):
        loss = rank * 10
        if rank == 1:
            threading.Event().wait()
        if rank == 2:
            print("stuck", flush=True)
            ctypes.PyDLL(None).read(os.pipe()[0], ctypes.create_string_buffer(1), 1)
        raise ValueError
    step(int(os.environ["RANK"]))
"""
BAD_SAMPLE = """
    import multiprocessing
    def parse(record):
        label = record["label"]
        return int(label)
    def main():
        epoch = 4
        with multiprocessing.Pool(1) as pool:
            pool.map(parse, [{"label": "1"}, {"label": "cat"}])
    if __name__ == "__main__":
        main()
"""


def text_of(ws, *args):
    return ws.plugin("eval", "job", *args).succeeds().stdout.rstrip("\n")


def in_terminal(ws, commands):
    with ws.write("commands.txt", commands).open() as pipe:
        plugin = ws.attach("--terminal", stdin=pipe)
        plugin.exit_code()
    return plugin.stdout


def test_the_editor_and_eval_give_the_same_summary(ws):
    train = ws.write("train.py", STATE)
    plugin = ws.run("--hosts", 2, "--", sys.executable, "train.py")
    editor = ws.editor(plugin).attach({train: [line_of(train, "# here")]}, stopOnEntry=False)
    stop = editor.stops(2, "breakpoint")[1]

    summary = "numpy float64 (4, 5) on cpu, range [0, 19], 0 NaN"
    pane = editor.locals(stop)
    assert text_of(ws, "w") == f"ranks 0-1: {summary}"
    assert {editor.evaluate(stop, "w", each) for each in ("watch", "hover", "repl")} == {summary}
    assert (pane["w"], pane["names"]) == (summary, "['a', 'b']")
    assert pane["state"].startswith(f"dict with 3 leaves: ['w']: {summary}; ['b']: numpy")
    assert "(1048576, 1048576) on cpu (values not read: too large" in pane["huge"]
    assert editor.evaluate(stop, "w", "clipboard").startswith("array([[ 0.,  1.,")
    assert "(values not read: out of time; raise --timeout)" in text_of(
        ws, "huge", "--timeout", "5s", "--ranks", 0
    )

    assert text_of(ws, "state", "--ranks", 1) == f"rank 1: {editor.evaluate(stop, 'state')}"
    assert text_of(ws, "state").splitlines() == [
        "ranks 0-1: dict with 3 leaves",
        f"  ['w']: {summary}",
        "  ['b']:",
        "    rank 0: numpy float64 (2,) on cpu, range [0, 0], 0 NaN, values [0.0, 0.0]",
        "    rank 1: numpy float64 (2,) on cpu, range [0, 0], 1 NaN, values [nan, 0.0]",
        "  ['epoch']: 3",
        "rank 1 differs from the others in ['b']",
    ]
    report = ws.report("eval", "state")
    assert report["differing"] == [1]
    assert report["groups"][0]["text"].startswith("{'w': array([[ 0.,")
    assert text_of(ws, "rank, 'rank' in dir()", "--frame", "<module>").startswith(
        "rank 0: (0, True)"
    )
    assert text_of(ws, "'@LINE@'") == "ranks 0-1: '@LINE@'"


def test_the_frames_of_a_library(ws):
    ws.write("train.py", IN_A_LIBRARY)
    ws.run("--detach", "--no-wait", "python", "train.py").succeeds()
    ws.phase("Crashed")
    assert text_of(ws, "pairs") == "rank 0: [('a', 1)]"
    for frame in ("0", "raw_decode", "json/decoder.py", "decoder.py:raw_decode"):
        found = text_of(ws, "s", "--frame", frame)
        assert re.fullmatch(r"rank 0: '\[1, oops\]'\n.* at decoder.py:\d+ in raw_decode", found)
    absent = ws.plugin("eval", "job", "s", "--frame", "forward")
    assert absent.exit_code() == 1
    assert re.search(
        r"no frame 'forward', but these:\n  0  decoder.py.*\n  3  train.py:3", absent.stdout, re.S
    )

    said = in_terminal(
        ws, "bt\nbt own\ndown 9\np s\nall idx\ndown\nup own\nup\np s\nup own\nup own\n"
    )
    for expected in (
        r"  train.py:5 in <module>\n(  json/.*\n){3}> train.py:3 in hook\n(  json/.*\n){3}",
        r"bt own\n  train.py:5 in <module>\n> train.py:3 in hook\n\(",
        r"down 9\n> .*decoder.py:\d+ in raw_decode\n.*raise JSONDecodeError",
        r"p s\n'\[1, oops\]'\n\(rank 0\) all idx\nrank 0: 0\n",
        r"down\n\*\*\* this is the innermost frame\n\(rank 0\) up own\n> train.py:3 in hook",
        r"p s\n'{\"a\": 1}'\n\(rank 0\) up own\n> train.py:5",
        r"up own\n\*\*\* this is the outermost frame of yours",
    ):
        assert re.search(expected, said), said


def test_ranks_that_wait_or_hold_the_gil_beside_a_stopped_one(ws):
    ws.write("train.py", BUSY_RANKS)
    ws.run("--no-wait", "--hosts", 3, "python", "train.py").says("stuck")
    ws.phase("Crashed")
    assert text_of(ws, "loss") == "rank 0: 0\nranks 1-2: (not paused)"
    waiting = "rank 1: read while running, at train.py:5 in step, inside wait"
    eventually(lambda: waiting in text_of(ws, "loss", "--running", "--ranks", 1), waiting)

    assert text_of(ws, "loss", "--running", "--timeout", "2s").splitlines() == [
        "rank 0: 0",
        "rank 1: 10",
        "rank 2: (it ran no Python for 2 s: native code holds its GIL, or the process is stopped; "
        "`stacks` shows where)",
        "rank 0: stopped, and read at train.py:9 in step",
        waiting,
    ]
    [frame] = ws.report("eval", "self", "--running", "--ranks", 1, "--frame", "wait")["frames"]
    assert (frame["ranks"], frame["running"], frame["function"]) == ([1], True, "wait")
    endless = "[0 for _ in iter(int, 1) if False]"
    ws.plugin("eval", "job", endless, "--running", "--ranks", 1, "--timeout", "1s").says(
        "no answer in 1 s, so it was interrupted"
    )
    ws.plugin("eval", "job", "loss", "--ranks", 1).fails("none of those is paused", "--running")
    ws.plugin("eval", "job", "loss", "--allow-collectives").fails("ranks 1-2 would not join")
    ws.plugin("eval", "job", "loss", "--allow-collectives", "--ranks", 0).fails("every rank")


def test_the_bad_sample_of_a_worker_that_crashed(ws):
    ws.write("train.py", BAD_SAMPLE)
    ws.run("--detach", "--no-wait", "python", "train.py").succeeds()
    ws.phase("Crashed")
    assert text_of(ws, "record") == "rank 0/worker 0: {'label': 'cat'}"
    assert text_of(ws, "epoch") == "rank 0: 4"
    assert text_of(ws, "1") == "rank 0/worker 0: 1\nrank 0: 1"
    assert text_of(ws, "1", "--worker", "none") == "rank 0: 1"
    report = ws.report("eval", "record", "--worker", 0)
    assert (report["groups"], report["workers"][0]["text"]) == ([], "{'label': 'cat'}")
    ws.plugin("eval", "job", "1", "--worker", 7).fails("has no worker 7")
    ws.plugin("eval", "job", "1", "--worker", "rank 0/worker 0").fails("--ranks 1 --worker 0")

    said = in_terminal(ws, "p record\nranks\nrank 0\np epoch\nrank 0/0\nrank 0/worker 5\n")
    for expected in (
        "rank 0/worker 0 raised ValueError",
        "(rank 0/worker 0) p record\n{'label': 'cat'}",
        "> rank 0/worker 0: train.py:4 in parse",
        "(rank 0) p epoch\n4\n(rank 0) rank 0/0\n> train.py:4 in parse",
        "*** rank 0/worker 5 is not stopped",
    ):
        assert expected in said


def test_the_terminal_stops_and_steps_in_a_worker(ws):
    ws.write("train.py", BAD_SAMPLE.replace("cat", "2"))
    commands = "b 3\nc\np record\nall record\nn\nc\np record\ncl\nc\n"
    with ws.write("commands.txt", commands).open() as pipe:
        said = ws.run("--terminal", "python", "train.py", stdin=pipe).succeeds().stdout
    for expected in (
        "rank 0/worker 0 stopped (breakpoint)\n> train.py:3 in parse",
        "all record\nrank 0/worker 0: {'label': '1'}\nrank 0: (not paused)",
        "(rank 0/worker 0) n\n> train.py:4 in parse",
        "(rank 0/worker 0) p record\n{'label': '2'}",
    ):
        assert expected in said
