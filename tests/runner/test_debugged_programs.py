"""What a pause and a held crash survive, with the real hook and debugpy on each Python."""

import asyncio
import subprocess
import sys

import pytest

from tests.rig import pythons
from tests.rig.local_agent import in_event_loop
from tests.rig.local_job import local_job
from tests.rig.pythons import on_each_python
from tools.packages import install_debian_packages

pytestmark = pythons.needs_pythons


# A stand-in for torchrun, which kills its ranks as soon as it notices that one has failed.
LAUNCHER = """
import os, subprocess, sys, time
place = lambda n: {**os.environ, "LOCAL_RANK": str(n), "LOCAL_WORLD_SIZE": "2"}
ranks = [subprocess.Popen(sys.argv[1:], env=place(n)) for n in range(2)]
while not any(rank.poll() for rank in ranks):
    time.sleep(0.5)
[rank.kill() for rank in ranks]
sys.exit(3)
"""

# A stand-in for Yama, which only records who may trace.
RECORD_PRCTL = """
#include <stdio.h>
int prctl(int option, unsigned long tracer) { return printf("%x %lu\\n", option, tracer) < 0; }
"""


def job_on(version, code, **settings):
    folder = pythons.packages(version)
    env = {"PYTHONPATH": str(folder), **settings.pop("env", {})}
    return local_job(code, [pythons.python(version)], env=env, debugpy_folder=folder, **settings)


@on_each_python
@pytest.mark.parametrize("patch", ["gevent.monkey.patch_all", "eventlet.monkey_patch"])
@in_event_loop
async def test_a_crash_among_green_threads_is_held_and_then_ends(version, patch):
    code = f"import {patch.rpartition('.')[0]}\n{patch}()\nstep = 7\nraise ValueError"
    async with job_on(version, code, crashHold=600) as job:
        assert (await job.held())["line"] == 4
        assert await job.evaluate("step") == [{"rank": 0, "text": "7"}]
        await job.debug()
        [notice] = (await job.until(lambda state: state["notices"]))["notices"]
        assert "cannot start once threads are green" in notice
        await job.agent.order(job.peer, holdsOver=True)
        assert (await job.result())["exitCode"] == 1


@on_each_python
@pytest.mark.parametrize("patch", ["gevent.monkey.patch_all", "eventlet.monkey_patch"])
@in_event_loop
async def test_a_debugger_that_was_there_first_works_among_green_threads(version, patch):
    code = f"import {patch.rpartition('.')[0]}\n{patch}()\nstep = 7\nstep / 0  # here"
    async with job_on(version, code, stop_at=["# here"], crashHold=600) as job:
        for reason in ("breakpoint", "exception"):
            assert (await job.stopped())[0]["stop"]["event"]["reason"] == reason
            assert await job.evaluate("step") == [{"rank": 0, "text": "7"}]
            await job.resume()
        assert (await job.result())["exitCode"] == 1
        assert (await job.output()).count("Traceback") == 1


@on_each_python
@in_event_loop
async def test_a_crash_under_mocks_is_shown_without_running_the_programs_files(version):
    code = """
        import os, time
        from unittest import mock
        for name in ("queue", "code", "json", "hashlib", "traceback", "reprlib"):
            open(f"{os.path.dirname(__file__)}/{name}.py", "w").write("print('ran', __name__)")
        mock.patch("time.monotonic", side_effect=AssertionError).start()
        os.closerange(3, 65536)
        def fail(step):
            mock.patch.stopall()
            raise ValueError
        fail(7)
    """
    async with job_on(version, code, crashHold=600) as job:
        await job.held()
        assert await job.evaluate("step") == [{"rank": 0, "text": "7"}]
        await job.debug()
        [rank] = await job.stopped()
        thread = rank["stop"]["event"]["threadId"]
        about = await job.request(rank, "exceptionInfo", threadId=thread)
        frames = (await job.request(rank, "stackTrace", threadId=thread))["body"]["stackFrames"]
        assert about["body"]["exceptionId"] == "ValueError"
        assert [frame["name"] for frame in frames] == ["fail", "<module>"]
        await job.resume()
        ran = [line for line in (await job.output()).splitlines() if line.startswith("ran")]
        assert ran == []


@on_each_python
@in_event_loop
async def test_a_debugged_program_keeps_its_signals_its_mocks_and_its_threads(version):
    code = """
        import os, signal, threading
        from unittest import mock
        clocks = [mock.patch(f"time.{name}").start() for name in ("time", "monotonic", "sleep")]
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR2})
        os.kill(os.getpid(), signal.SIGUSR2)  # here
        print(signal.sigwait({signal.SIGUSR2}).name)
        print(sum(clock.call_count for clock in clocks), len(threading.enumerate()))
    """
    async with job_on(version, code, stop_at=["# here"]) as job:
        await job.stopped()
        await job.evaluate("1")
        await job.resume()
        assert await job.output() == "SIGUSR2\n0 1\n"


@on_each_python
@in_event_loop
async def test_a_pause_outlives_a_huge_answer_and_expressions_that_never_return(version):
    code = """
        import threading, time
        def spin():
            while True:
                pass
        def work(step):
            print("went on", step)  # here
        work(1)
        threading.Thread(target=work, args=[2]).start()
    """
    async with job_on(version, code, stop_at=["# here"]) as job:
        [rank] = await job.stopped()
        frame = (await job.top_frame(rank))["id"]
        huge = await job.request(
            rank, "evaluate", expression="'x' * 70_000_000", frameId=frame, context="clipboard"
        )
        assert "ask for a slice" in huge["message"]
        for step, endless in ((1, "time.sleep(1e6)"), (2, "spin()")):
            await job.stopped()
            await job.evaluate("0")  # So that the time limit is not spent on imports.
            [answer] = await job.evaluate(endless, timeout=0.5)
            assert answer["skipped"] == "no answer in 0.5 s, so it was interrupted"
            assert await job.evaluate("step") == [{"rank": 0, "text": str(step)}]
            await job.resume()
        assert await job.output() == "went on 1\nwent on 2\n"


@in_event_loop
async def test_pause_interrupts_the_editors_expression_that_continue_waits_for():
    code = "import os, time\nprint('went on')  # here"
    async with local_job(code, stop_at=["# here"]) as job:
        [rank] = await job.stopped()
        frame, began = (await job.top_frame(rank))["id"], job.script.with_name("began")
        expression = f"os.mkdir({str(began)!r}), time.sleep(1e6)"
        asking = asyncio.ensure_future(
            job.request(rank, "evaluate", expression=expression, frameId=frame, context="repl")
        )
        while not began.exists():
            await asyncio.sleep(0.01)
        await job.resume()
        await job.call("debug.pause", process=rank["id"])
        assert not (await asking)["success"]


@on_each_python
@in_event_loop
async def test_a_pause_outlives_debugpy(version):
    code = "import os\nstep = 7\nprint('went on')  # here\nprint('end')  # there"
    async with job_on(version, code, stop_at=["# here", "# there"]) as job:
        await job.stopped()
        await job.evaluate("__import__('pydevd').get_global_debugger().writer.sock.shutdown(2)")
        assert (await job.held())["summary"] == "a pause whose debugger has died"
        [rank] = await job.stopped()
        assert (await job.top_frame(rank))["line"] == 3
        await job.resume()
        [rank] = await job.stopped()
        while (await job.top_frame(rank))["line"] == 3:  # Its breakpoint is new to this debugpy.
            await job.resume()
            [rank] = await job.stopped()
        await job.resume()
        assert await job.output() == "went on\nend\n"


@on_each_python
@in_event_loop
async def test_a_stop_that_comes_after_debugpys_end_dials_no_other_debugger(version):
    code = """
        import pydevd
        print('began')  # here
        pydevd.get_global_debugger().dispose_and_kill_all_pydevd_threads()
        breakpoint()
        print('went on')
    """
    async with job_on(version, code, stop_at=["# here"]) as job:
        await job.stopped()
        await job.resume()
        assert await job.output() == "began\nwent on\n"
        notices = (await job.agent.until(lambda state: state["notices"]))["notices"]
        assert notices == ["breakpoint() did not stop: RuntimeError('debugpy has ended')"]


@pytest.mark.parametrize("leave", ["sys.exit(3)", "os._exit(3)"])
@in_event_loop
async def test_a_paused_rank_outlives_a_peer_that_exits(leave, tmp_path):
    code = f"""
        import os, sys, time
        if os.environ["LOCAL_RANK"] == "1":
            while not os.path.exists({str(tmp_path / "go")!r}):
                time.sleep(0.01)
            {leave}
        step = 7  # here
        step = 8
        time.sleep(1e6)
    """
    launcher = [sys.executable, "-I", "-c", LAUNCHER, sys.executable]
    async with local_job(code, launcher, stop_at=["# here"]) as job:
        [rank] = await job.stopped()
        (tmp_path / "go").mkdir()
        await job.until(lambda state: state["rankLost"] or len(state["processes"]) == 1)
        with open(f"/proc/{rank['pid']}/stat") as status:
            parent = status.read().rpartition(")")[2].split()[1]
        await job.evaluate("0")
        assert b"(stopped)" in subprocess.check_output(["cat", f"/proc/{parent}/status"])
        await job.resume("next")
        await job.stopped()
        assert await job.evaluate("step") == [{"rank": 0, "text": "7"}]
        await job.resume()
        assert (await job.result())["exitCode"] == 3


@on_each_python
@in_event_loop
async def test_a_rank_lets_the_agents_tools_trace_it_from_its_start(version, tmp_path):
    install_debian_packages({"gcc": "gcc"})
    compile = ["gcc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "yama.so"]
    subprocess.run(compile, input=RECORD_PRCTL.encode(), check=True)
    command = ["env", f"LD_PRELOAD={tmp_path}/yama.so", pythons.python(version)]
    async with local_job("", command) as job:
        assert await job.output() == f"59616d61 {job.agent.process.pid}\n"


@pytest.mark.parametrize("image_has_a_copy", [False, True])
@in_event_loop
async def test_shipped_code_comes_after_the_standard_library_and_before_the_images(
    image_has_a_copy, tmp_path
):
    files = {"project/secrets.py": "", "project/abc.py": "1/0", "project/mine.py": "by = 'us'"}
    files |= {"image/mine.py" if image_has_a_copy else "image/other.py": "by = 'image'"}
    files |= {"project/scripts/train.py": "import secrets, mine\nprint(secrets.choice([mine.by]))"}
    for path, text in files.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text)
    env = {"PYTHONPATH": str(tmp_path / "image")}
    command = [sys.executable, "scripts/train.py"]
    async with local_job("", command, project=tmp_path / "project", env=env) as job:
        assert await job.output() == "us\n"


@in_event_loop
async def test_a_child_without_the_hook_finds_shipped_code_and_is_no_rank(tmp_path):
    (tmp_path / "mine.py").write_text("import signal\nprint('found', flush=True)\nsignal.pause()")
    code = "import os, sys\nos.chdir('/')\nos.execv(sys.executable, ['python', '-S', '-m', 'mine'])"
    async with local_job(code, project=tmp_path) as job:
        assert b"found" in (await job.peer.call("output.read", {"run": 1, "offset": 0})).data
        await job.until(lambda state: not state["processes"])
