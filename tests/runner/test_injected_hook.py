"""`attach` on a child process, with the real injection, hook and debugpy. The test is the agent."""

import asyncio
import json
import marshal
import os
import platform
import signal
import socket
import subprocess
import sys
import tempfile
import textwrap
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import debugpy
import pytest

from debugjob_api.protocol import dap
from debugjob_api.protocol.peer import Refused
from debugjob_runner.ephemeral import container, hook_files, injection, tracee
from debugjob_runner.hook import channel
from tests.rig.pythons import needs_pythons, python
from tests.support.waiting import PATIENCE_SECONDS, eventually
from tools.paths import REPO

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="injection needs x86-64")

PYTHON = os.environ.get("DEBUGJOB_TEST_PYTHON", sys.executable)
ENV = {"PYDEVD_USE_CYTHON": "NO"}  # The real payload has none.
# It evaluates each line that it is sent.
PROGRAM = """
import os, sys
{}
print("started", flush=True)
for line in sys.stdin:
    print(eval(line), flush=True)
"""


class Job:
    def __init__(self, folder, stack, code):
        self.script, self._stack = folder / "job.py", stack
        self.script.write_text(PROGRAM.format(textwrap.dedent(code)))
        # Apart from the answers, or a wait for one of those would swallow a traceback.
        self._errors = folder / "errors"
        errors = stack.enter_context(self._errors.open("w"))
        stack.callback(lambda: print(self._errors.read_text(), file=sys.stderr))
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": errors}
        self.process = stack.enter_context(
            subprocess.Popen([PYTHON, self.script], cwd=folder, env=ENV, text=True, **pipes)
        )
        stack.callback(self.process.kill)
        self.pid = self.process.pid
        assert self.process.stdout.readline() == "started\n"
        self._is_reading()

    def _is_reading(self):
        """Or an injection would be a pending call, which waits for the next line."""
        eventually(lambda: self.pid in injection._waiting_threads(self.pid), "it to read")

    def ask(self, expression):
        print(expression, file=self.process.stdin, flush=True)
        return self.process.stdout.readline().strip()

    def attach(self):
        self._is_reading()
        agent = Agent(self)
        self._stack.callback(agent.vanish)
        return agent

    def is_left(self):
        eventually(
            lambda: (
                self.ask("sys.modules['debugjob_runner.hook.guest']._is_inside.locked()") == "False"
            ),
            "the hook to go",
        )

    def ends_well(self):
        assert self.process.communicate(timeout=PATIENCE_SECONDS)[0] == ""
        assert self._errors.read_text() == ""
        assert self.process.returncode == 0


class Agent:
    def __init__(self, job, inject=lambda files, pid: injection.inject(pid, files.boot_code)):
        self._job, self._stack = job, ExitStack()
        files = hook_files.HookFiles(job.pid)
        self._stack.callback(files.remove)
        folder = Path(files.folder)
        (folder / "guest.py").symlink_to(REPO / "runner-image/payload/guest.py")
        (folder / "lib").symlink_to(REPO / "runner-image")
        (folder / "debugpy").mkdir()
        for tree in ("current", "py39"):
            (folder / "debugpy" / tree).symlink_to(Path(debugpy.__file__).parents[1])
        with socket.create_server(str(folder / "hook"), family=socket.AF_UNIX) as listener:
            inject(files, job.pid)
            self._hook = self._accept(listener)
        assert self.hear()["kind"] == "join"
        self.tell(rank=0)

    def _accept(self, listener):
        listener.settimeout(PATIENCE_SECONDS)
        with listener.accept()[0] as connection:
            connection.settimeout(PATIENCE_SECONDS)
            return self._stack.enter_context(connection.makefile("rwb"))

    def tell(self, **message):
        self._hook.write(channel.encode(message))
        self._hook.flush()

    def hear(self):
        length = int.from_bytes(self._hook.read(channel.LENGTH_BYTES), "big")
        return marshal.loads(self._hook.read(length))

    def invite(self):
        self._listener = self._stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        self.tell(kind="arm", id=1, port=self._listener.getsockname()[1])

    def configure(self):
        self._engine = self._accept(self._listener)
        self.request("initialize", adapterID="debugpy")
        self.request("attach")

    def arm(self, marker=None, **tests):
        self.invite()
        self.configure()
        if marker:
            lines = enumerate(self._job.script.read_text().splitlines(), 1)
            breakpoints = [{"line": number, **tests} for number, line in lines if marker in line]
            source = {"path": str(self._job.script)}
            self.request("setBreakpoints", source=source, breakpoints=breakpoints)
        self.request("configurationDone")
        assert "error" not in self.hear()
        self.tell(kind="retrace")
        return self

    def send(self, command, **arguments):
        request = {"seq": 1, "type": "request", "command": command, "arguments": arguments}
        self._engine.write(dap.encode(request))
        self._engine.flush()

    def request(self, command, **arguments):
        self.send(command, **arguments)
        assert self.wait_for("command", command)["success"]

    def wait_for(self, key, value):
        while True:
            length = int(self._engine.readline().partition(b":")[2])
            message = json.loads(self._engine.read(length + 2))
            if message.get(key) == value:
                return message

    def lose_engine(self):
        self._engine.close()

    def vanish(self):
        self._stack.close()


@pytest.fixture
def folder(monkeypatch):
    # Not pytest's folder: the path of a Unix socket has to be short.
    with tempfile.TemporaryDirectory() as name:
        monkeypatch.setattr(hook_files, "_PLACES", (name,))
        yield Path(name)


@pytest.fixture
def start(folder):
    with ExitStack() as stack:
        yield lambda code="": Job(folder, stack, code)


FORKING = """
    def in_child(work):
        if not (child := os.fork()):
            __import__("_signal").alarm(20)
            os._exit(int(not work()))
        return os.waitpid(child, 0)[1]
"""


def test_the_programs_names_and_files_are_left_alone(start, folder):
    for name in ("code", "queue", "token"):
        (folder / f"{name}.py").write_text("print('ran', end=' ')")
    job = start("compile = open = exec = Exception = print")
    agent = job.attach().arm()
    assert job.ask("__import__('code').__file__") == f"ran {folder}/code.py"
    agent.vanish()
    job.is_left()
    assert job.ask("__import__('queue').__file__") == f"ran {folder}/queue.py"
    assert "debugjob" not in job.ask("sys.meta_path")
    job.ends_well()


def test_a_child_that_is_forked_during_our_imports_can_import(start):
    job = start(
        FORKING
        + """
    import _thread
    parent, gate, held = os.getpid(), _thread.allocate_lock(), []
    gate.acquire()

    def hold_import(event, arguments):
        if event == "import" and arguments[0] == "json.scanner" and os.getpid() == parent:
            held.append(gate)
            gate.acquire()

    sys.addaudithook(hold_import)
    """
    )
    agent = job.attach()
    agent.invite()
    eventually(lambda: job.ask("len(held)") == "1", "the import of json")
    assert job.ask("in_child(lambda: __import__('json').decoder.JSONDecoder().decode('1'))") == "0"
    job.ask("gate.release()")
    agent.configure()
    agent.vanish()
    job.ends_well()


@pytest.mark.parametrize("is_configured", [False, True])
def test_an_agent_that_goes_while_debugpy_starts_leaves_nothing_running(start, is_configured):
    job = start("import threading")
    agent = job.attach()
    agent.invite()
    agent.configure()
    if is_configured:
        agent.send("configurationDone")
    agent.vanish()
    eventually(lambda: len(os.listdir(f"/proc/{job.pid}/task")) == 1, "our threads to end")
    assert job.ask("sys.gettrace(), len(threading.enumerate())") == "(None, 1)"
    job.attach().arm()
    assert job.ask("sum(not each.daemon for each in threading._active.values())") == "1"
    job.ends_well()


def test_a_thread_that_threading_does_not_know_is_not_listed_afterwards(start):
    job = start(
        "import _thread, threading, time; _thread.start_new_thread(lambda: time.sleep(600), ())"
    )
    job.attach().arm().vanish()
    job.is_left()
    eventually(lambda: job.ask("len(threading.enumerate())") == "1", "only main to be listed")


def test_a_child_is_untraced_though_debugpy_has_lost_its_client(start):
    job = start(FORKING)
    job.attach().arm().lose_engine()
    eventually(lambda: job.ask("sys.modules['pydevd'].get_global_debugger()") == "None", "its end")
    assert job.ask("in_child(lambda: sys.gettrace() is None)") == "0"
    job.ends_well()


def test_no_thread_stays_traced_and_the_next_attach_stops_them_again(start):
    job = start("""
        import threading, time
        tracers = {}

        def work(name):
            while True:
                tracers[name] = sys.gettrace()  # stop
                time.sleep(0.01)

        def begin(name):
            threading.Thread(target=work, args=(name,), daemon=True).start()

        begin("before")
    """)
    for number in range(2):
        agent = job.attach().arm()
        job.ask(f"begin({number})")
        agent.vanish()
        job.is_left()
        agent = job.attach().arm("# stop")
        agent.wait_for("event", "stopped")
        agent.vanish()
        job.is_left()
        look = "len(tracers), any(tracers.values()), sys.gettrace()"
        eventually(lambda: job.ask(look) == f"({number + 2}, False, None)", "the tracing to end")  # noqa: B023
    job.ends_well()


def test_a_thread_that_comes_to_stop_after_the_agent_has_gone_runs_on_untraced(start):
    job = start("from threading import current_thread")
    agent = job.attach().arm()
    debugger = "sys.modules['debugjob_runner.hook.breakpoints'].the_watch.listener.debugger"
    job.ask(f"(debugger := {debugger})")
    agent.vanish()
    job.is_left()
    assert job.ask("debugger.stand_in._pause(sys._getframe()), sys.gettrace()") == "(None, None)"
    assert job.ask("sys.modules['pydevd'].get_global_debugger()") == "None"
    # As if it had got past the last check, just as the agent went.
    job.ask("debugger._engine.set_suspend(current_thread(), 111)")
    job.attach().arm()
    assert job.ask("current_thread().additional_info.pydev_state") == "1"  # It is running.
    job.ends_well()


def test_a_condition_stops_a_running_thread_at_each_attach_and_changes_no_code(start):
    job = start("""
        import threading, time
        latest, wanted, tracer = 0, None, None

        def note(step):
            global latest, tracer
            latest, tracer = step, sys.gettrace()  # stop

        def work():
            for step in range(10**9):
                note(step)
                time.sleep(0.001)

        compiled = note.__code__
        threading.Thread(target=work, daemon=True).start()
    """)
    for _ in range(2):
        agent = job.attach().arm("# stop", condition="step == wanted")
        eventually(lambda: "pydevd" not in job.ask("tracer"), "debugpy to sleep")
        assert job.ask("note.__code__ is compiled") == "True"
        wanted = int(job.ask("(wanted := latest + 200)"))
        thread = agent.wait_for("event", "stopped")["body"]["threadId"]
        agent.send("stackTrace", threadId=thread)
        frame = agent.wait_for("command", "stackTrace")["body"]["stackFrames"][0]
        agent.send("evaluate", expression="step", frameId=frame["id"])
        assert agent.wait_for("command", "evaluate")["body"]["result"] == str(wanted)
        agent.vanish()
        job.is_left()
        look = "latest > wanted, tracer, sys.gettrace()"
        eventually(lambda: job.ask(look) == "(True, None, None)", "the tracing to end")  # noqa: B023
    job.ends_well()


def test_a_second_agent_is_refused_until_the_first_has_gone(start, folder):
    job = start()
    (folder / hook_files.FOLDER_NAME / "abandoned").mkdir(parents=True)
    first = job.attach()
    with pytest.raises(Refused, match="already attached"):
        job.attach()
    assert (folder / hook_files.FOLDER_NAME / "hook").exists()
    first.vanish()
    job.is_left()
    job.attach()
    job.ends_well()


NATIVE = """
    import ctypes, threading
    libc, mutex = ctypes.CDLL(None), ctypes.create_string_buffer(64)

    def address(name):
        return ctypes.cast(getattr(libc, name), ctypes.c_void_p).value
"""


def test_a_call_outlasts_a_stop_signal_which_still_stops_the_job(start):
    job = start(NATIVE)
    kill = int(job.ask("address('kill')"))
    with tracee.borrowed(job.pid) as thread:
        assert thread.call(kill, job.pid, signal.SIGSTOP) == 0
    eventually(lambda: "\nState:\tT" in container.read(job.pid, "status"), "it to stop")
    job.process.send_signal(signal.SIGCONT)
    assert job.ask("1 + 1") == "2"
    job.ends_well()


def test_a_slow_call_is_finished_and_only_a_wait_for_a_lock_is_given_up(start, monkeypatch):
    job = start(NATIVE)
    job.ask("libc.pthread_mutex_lock(mutex)")
    sleep, lock = (int(job.ask(f"address({name!r})")) for name in ("usleep", "pthread_mutex_lock"))
    mutex = int(job.ask("ctypes.addressof(mutex)"))
    with tracee.borrowed(job.pid) as thread:
        monkeypatch.setattr(tracee, "_SECONDS", 0.05)
        assert thread.call(sleep, 200_000) == 0
        with pytest.raises(tracee.TraceError, match="stays taken"):
            thread.call(lock, mutex)
    assert job.ask("1 + 1") == "2"
    job.ends_well()


def test_a_thread_that_waits_for_a_lock_is_borrowed_last(start):
    job = start(NATIVE)
    job.ask("libc.pthread_mutex_lock(mutex)")
    waits = ("libc.pthread_mutex_lock(mutex)", "threading.Event().wait()", "libc.pause()")
    begin = "(t := threading.Thread(target=lambda: {}, daemon=True)).start() or t.native_id"
    tids = [int(job.ask(begin.format(wait))) for wait in waits]
    safest_first = [job.pid, *reversed(tids)]
    eventually(lambda: injection._waiting_threads(job.pid) == safest_first, "that order")


@needs_pythons
def test_python_314_lets_the_hook_in_on_any_cpu(start, monkeypatch):
    """The CPU's name is a stand-in: nothing of x86-64's takes part."""
    monkeypatch.setitem(globals(), "PYTHON", str(python("3.14")))
    monkeypatch.setattr(hook_files.os, "uname", lambda: SimpleNamespace(machine="aarch64"))
    monkeypatch.setattr(container, "is_inside", lambda: True)
    job = start()

    def inject(files, pid):
        assert asyncio.run(files.inject(pid)) == ""
        assert job.ask("1") == "1"  # Its main thread has to run Python.

    agent = Agent(job, inject).arm()
    assert "debugjob_runner.hook.guest" in job.ask("list(sys.modules)")
    agent.vanish()
    job.is_left()
    job.ends_well()
