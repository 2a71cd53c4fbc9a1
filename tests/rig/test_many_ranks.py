"""Every rank in one editor session."""

import re
import socket

import pytest

from tests.rig.pythons import on_each_python
from tests.support.command import Command
from tests.support.editor import RequestFailed
from tests.support.programs import MANY_RANKS, launch
from tests.support.waiting import eventually
from tests.support.workspace import line_of


def test_all_ranks_stop_step_and_continue_together_or_alone(ws):
    train, plugin = launch(ws)
    first, second = line_of(train, "# first"), line_of(train, "# second")
    editor = ws.editor(plugin).attach()
    stops = editor.stops(4, "entry")
    assert sorted(stops) == [0, 1, 2, 3]
    assert [stop["preserveFocusHint"] for stop in editor.bodies("stopped")] == [
        False,
        True,
        True,
        True,
    ]
    assert plugin.stdout == ""

    [breakpoint_] = editor.break_at(train, first)
    assert editor.resume(stops[0]) == {"allThreadsContinued": True}
    stops = editor.stops(4, "breakpoint")
    assert all(stop["hitBreakpointIds"] == [breakpoint_["id"]] for stop in stops.values())
    assert [editor.evaluate(stops[rank], "rank") for rank in range(4)] == ["0", "1", "2", "3"]

    stale = editor.frames(stops[3])[0]["id"]
    editor.resume(stops[3], "next", singleThread=True)
    assert editor.locals(editor.stops(1, "step")[3])["value"] == "30"
    with pytest.raises(RequestFailed, match="moved on"):
        editor.request("scopes", frameId=stale)
    rows = ws.report("ps")["ranks"]
    assert [(r["rank"], r["host"], r["state"], r["file"], r["line"]) for r in rows] == [
        (rank, rank // 2, "paused", "train.py", second if rank == 3 else first) for rank in range(4)
    ]
    assert all(row["pid"] > 1 and row["node"] and row["pod"] for row in rows)

    question = "'value' in locals()"
    expected = "ranks 0-2: False\nrank 3: True\nrank 3 differs from the majority"
    assert ws.plugin("eval", "job", question).succeeds().stdout == expected + "\n"
    assert editor.evaluate(stops[0], f"%all {question}", context="repl") == expected
    assert (
        "ranks 0-3: NameError" in (failed := ws.plugin("eval", "job", "absent")).says(".*Error")[0]
    )
    assert failed.exit_code() == 1

    editor.break_at(train)
    editor.resume(stops[1], "next")
    stops = editor.stops(4, "step")
    assert editor.place(stops[0])[1] == second
    editor.resume(stops[0])
    lines = sorted(plugin.succeeds().stdout.splitlines())
    assert lines == [f"[rank {rank}] done {rank} True" for rank in range(4)]
    assert ws.plugin("logs", "job", "--ranks", "2").succeeds().stdout == "[rank 2] done 2 True\n"
    ws.plugin("logs", "job", "--ranks", "7").fails("no rank 7", "0-3")
    ws.holds_nothing()


def test_breakpoints_of_every_kind_reach_ranks_that_start_late(ws):
    ws.write(
        "start.sh",
        "[ $NODE_RANK = 0 ] || until [ -e go ]; do sleep 0.1; done\npython train.py\n",
    )
    train = ws.write("train.py", MANY_RANKS)
    plugin = ws.run("--hosts", 2, "--", "sh", "start.sh")
    editor = ws.editor(plugin).begin()
    editor.event("initialized")
    editor.break_at(
        train,
        {"line": line_of(train, "# first"), "condition": "step == 1"},
        {"line": line_of(train, "# second"), "hitCondition": "3"},
        {"line": line_of(train, "    work(step)"), "logMessage": "step {step} of {rank}"},
    )
    editor.request(
        "setFunctionBreakpoints", breakpoints=[{"name": "work", "condition": "step == 0"}]
    )
    editor.request("setExceptionBreakpoints", filters=["raised"])
    editor.request("configurationDone")
    stop = editor.stopped("entry")

    def stops_of(rank, stop):
        found = []
        for _ in range(4):
            if stop:
                editor.resume(stop)
            stop = editor.stopped()
            assert editor.ranks()[stop["threadId"]] == rank
            found.append((stop["reason"], editor.evaluate(stop, "step")))
        editor.resume(stop)
        return found

    expected = [
        ("function breakpoint", "0"),
        ("breakpoint", "1"),
        ("breakpoint", "2"),
        ("exception", "2"),
    ]
    assert stops_of(0, stop) == expected
    plugin.says("done 0")
    ws.in_pod("touch", "src/go", host=1)
    assert stops_of(1, None) == expected, "and it skips the entry stop"
    plugin.succeeds()
    logged = [body["output"] for body in editor.bodies("output") if "step" in body["output"]]
    assert logged == [
        f"[rank {rank}] step {step} of {rank}\n" for rank in (0, 1) for step in range(3)
    ]


def test_a_subset_is_debugged_and_the_rest_pay_nothing(ws):
    program = MANY_RANKS.replace("import os, sys", "import os, sys; print('started')")
    _, plugin = launch(ws, "--ranks", "3,11", each=4, program=program)
    editor = ws.editor(plugin).attach()
    stop = editor.stopped("entry")
    assert editor.ranks() == {stop["threadId"]: 3}
    plugin.says("rank 11 cannot be found so far: the job has 0-7")
    editor.resume(stop)
    done = sorted(line for line in plugin.succeeds().stdout.splitlines() if "done" in line)
    assert done == [f"[rank {rank}] done {rank} {rank == 3}" for rank in range(8)]


def test_a_hung_or_dead_rank_blocks_no_other(ws):
    program = """
        import ctypes, os, time
        rank = int(os.environ["DEBUGJOB_RANK"])
        print("ready")
        if rank == 1:
            libc, mutex = ctypes.PyDLL(None), ctypes.create_string_buffer(64)
            libc.pthread_mutex_lock(mutex), libc.pthread_mutex_lock(mutex)  # Keeps the GIL.
        while True:
            time.sleep(0.01)  # here
    """
    train, plugin = launch(ws, program=program)
    editor = ws.editor(plugin).attach(stopOnEntry=False)
    eventually(lambda: plugin.stdout.count("ready") == 4, "all ranks")
    threads = {rank: thread for thread, rank in editor.ranks().items()}
    stuck = editor.send("stackTrace", threadId=threads[1])

    editor.request("pause", threadId=threads[0])
    stops = editor.stops(3, "pause")
    assert sorted(stops) == [0, 2, 3]
    assert editor.break_at(train, line_of(train, "# here"))[0]["verified"]
    rows = ws.report("ps")["ranks"]
    assert [row["state"] for row in rows] == ["paused", "running", "paused", "paused"]
    assert "holds the GIL" in rows[1]["call"]
    assert not editor.has_response(stuck)

    ws.in_pod("sh", "-c", f"kill -9 {rows[1]['pid']}")
    with pytest.raises(RequestFailed, match="exited"):
        editor.response(stuck)
    editor.event("thread", lambda body: body == {"reason": "exited", "threadId": threads[1]})
    editor.resume(stops[0])
    assert sorted(editor.stops(3, "breakpoint")) == [0, 2, 3]
    assert re.search(r"^1 .* exited", ws.plugin("ps", "job").succeeds().stdout, re.MULTILINE)


def test_a_shells_low_limit_on_open_files_does_not_limit_the_hosts(ws):
    ws.write("train.py", "print('done')\n")
    line = f"kubectl debugjob run -n {ws.namespace} --no-wait --hosts 4 python train.py"
    ws.commands.append(Command(["sh", "-c", f"ulimit -Sn 12 && exec {line}"], ws.folder, ws.env))
    assert ws.commands[-1].succeeds().stdout.count("done") == 4


def test_the_first_host_to_fail_gives_the_exit_code_and_its_peers_are_ended(ws):
    code = "import os, signal, sys\nos.environ['RANK'] == '1' and sys.exit(7)\nsignal.pause()"
    plugin = ws.run("--hosts", 2, "--no-wait", "--no-source", "--", "python", "-c", code)
    plugin.says("host 1: the program exited with code 7")
    assert plugin.exit_code() == 7
    ws.holds_nothing()


@pytest.mark.slow
def test_many_real_ranks_are_grouped_by_line_and_the_terminal_opens_one(ws):
    ws.write(
        "train.py",
        """
        import os
        rank = int(os.environ["LOCAL_RANK"])
        if rank == 41:
            breakpoint()
        else:
            breakpoint()
        """,
    )
    launcher = "for n in $(seq 0 65); do LOCAL_RANK=$n LOCAL_WORLD_SIZE=66 python train.py & done"
    plugin = ws.run("--ranks=all", "--", "sh", "-c", f"{launcher}; wait")
    editor = ws.editor(plugin).attach(stopOnEntry=False)
    eventually(lambda: len(editor.stopped_ranks()) == 66, "all ranks to stop")
    odd, others = (thread["name"] for thread in editor.request("threads")["threads"])
    assert odd == "rank 41 (MainThread) at train.py:4"
    assert others.endswith("at train.py:6, for ranks 0-40, 42-65")
    plugin.kill()
    ws.write("commands", "ranks\nrank 50\np rank\nq\n")
    with (ws.folder / "commands").open() as commands:
        said = ws.attach("--terminal", "--take-over", stdin=commands)
        said.says(r"for ranks 0-40, 42-65(?s:.*)\b50\n")


def test_a_pause_shows_ranks_that_are_all_blocked_and_so_does_a_step(ws):
    program = """
        import os, socket
        rank = int(os.environ["DEBUGJOB_RANK"])
        server = socket.create_server(("127.0.0.1", 0))
        print("port", server.getsockname()[1])
        server.accept()  # blocked
        print("on")
    """
    train, plugin = launch(ws, program=program)
    editor = ws.editor(plugin).attach(stopOnEntry=False)
    eventually(lambda: re.findall(r"port (\d+)\n", plugin.stdout)[3:], "all ranks")
    ports = re.findall(r"port (\d+)", plugin.stdout)

    def stand_ins():
        stops = [editor.stopped("pause") for _ in range(8)]  # The blocked threads are listed too.
        names = {each["id"]: each["name"] for each in editor.request("threads")["threads"]}
        shown = (stop for stop in stops if "in native code" in names[stop["threadId"]])
        return {editor.ranks()[stop["threadId"]]: stop for stop in shown}

    editor.request("pause", threadId=next(iter(editor.ranks())))
    stops = stand_ins()
    assert sorted(stops) == [0, 1, 2, 3]
    for rank, stop in stops.items():
        assert editor.frames(stop)[0]["line"] == line_of(train, "# blocked")
        assert editor.evaluate(stop, "rank") == str(rank)
    assert "rank 3: 3" in ws.plugin("eval", "job", "rank").succeeds().stdout

    editor.resume(stops[0], "next")
    stops = stand_ins()
    assert editor.frames(stops[0])[0]["line"] == line_of(train, "# blocked")
    for port in ports:
        socket.create_connection(("127.0.0.1", int(port))).close()
    assert "on" not in plugin.stdout
    editor.resume(stops[0])
    assert plugin.succeeds().stdout.count(" on\n") == 4


@on_each_python
@pytest.mark.parametrize("returns", ["before the step", "after the step"])
def test_a_step_of_a_blocked_rank_ends_when_its_call_returns(ws, image, returns):
    program = """
        import os, socket, sys, threading
        server = socket.create_server(("127.0.0.1", 0))
        def has_returned():
            return sys._current_frames()[threading.main_thread().ident].f_back is not None
        print("port", server.getsockname()[1])
        os.read(server.accept()[0].detach(), 1)
        print("on")  # next
    """
    train, plugin = launch(ws, "--image", image, hosts=1, each=1, program=program)
    editor = ws.editor(plugin).attach(stopOnEntry=False)
    [port] = eventually(lambda: re.findall(r"port (\d+)\n", plugin.stdout), "the port")
    with socket.create_connection(("127.0.0.1", int(port))) as connection:
        editor.request("pause", threadId=next(iter(editor.ranks())))
        stop = editor.stopped("pause")
        if returns == "before the step":
            connection.close()
            eventually(lambda: editor.evaluate(stop, "has_returned()") == "True", "the return")
        editor.resume(stop, "next")

    def has_stepped():
        [rank] = ws.report("ps")["ranks"]
        return (rank["state"], rank["line"]) == ("paused", line_of(train, "# next"))

    eventually(has_stepped, "the step")
    assert "on" not in plugin.stdout
    editor.resume(editor.stopped())
    assert "Traceback" not in plugin.succeeds().stderr


def test_a_rank_that_moves_in_a_library_is_not_shown_as_paused(ws):
    program = """
        import timeit
        print("ready")
        timeit.timeit("threading.Event().wait(0.01)", "import threading", number=10**9)
    """
    _, plugin = launch(ws, hosts=1, each=1, program=program)
    editor = ws.editor(plugin).attach(stopOnEntry=False)
    plugin.says("ready")
    editor.request("pause", threadId=next(iter(editor.ranks())))
    editor.event("output", lambda body: "has not paused yet" in body["output"])
    assert not editor.bodies("stopped")


def test_a_pause_that_no_rank_can_obey_is_explained(ws):
    program = """
        import ctypes
        libc, mutex = ctypes.PyDLL(None), ctypes.create_string_buffer(64)
        libc.pthread_mutex_lock(mutex)
        print("ready")
        libc.pthread_mutex_lock(mutex)  # Keeps the GIL.
    """
    _, plugin = launch(ws, hosts=1, each=1, program=program)
    editor = ws.editor(plugin).attach(stopOnEntry=False)
    plugin.says("ready")
    eventually(lambda: "holds the GIL" in ws.plugin("ps", "job").succeeds().stdout, "the lock")
    editor.request("pause", threadId=next(iter(editor.ranks())))
    editor.event("output", lambda body: "has not paused yet" in body["output"])
    assert not editor.bodies("stopped")
