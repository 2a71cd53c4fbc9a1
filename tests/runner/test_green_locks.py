"""eventlet makes each RLock that it finds green, and a green lock wakes no other real thread."""

import subprocess

from tests.rig.pythons import environment, on_each_python, python
from tests.support.waiting import PATIENCE_SECONDS
from tools.paths import REPO

SENDING = """
import _socket, _thread, os, sys
sys.path[:0] = sys.argv[1:]
from debugjob_runner.hook.channel import Channel, encode

start, text = _thread.start_new_thread, "x" * 2**20
agent = _socket.socket(_socket.AF_UNIX)
agent.bind(address := f"\\0test-{os.getpid()}")
agent.listen()
channel, received = Channel(address), open(agent._accept()[0], "rb")

import eventlet
eventlet.monkey_patch()
for _ in range(4):
    start(channel.send, ("sample",), {"text": text})
message = encode({"kind": "sample", "text": text})
print([len(received.read(len(message))) == len(message) for _ in range(4)], flush=True)
os._exit(0)
"""

WATCHING = """
import _thread, os, sys, time
sys.path[:0] = sys.argv[1:]
from debugjob_runner.hook.breakpoints.watch import watch

start, sleep, ends = _thread.start_new_thread, time.sleep, [_thread.allocate_lock() for _ in "abcd"]

def change(end):
    with watch.awake(), watch.awake():
        sleep(0.05)  # For the others to queue up.
    end.release()

import eventlet
eventlet.monkey_patch()
for end in ends:
    end.acquire()
    start(change, (end,))
for end in ends:
    end.acquire()
print("done", flush=True)
os._exit(0)
"""


def run(version, program):
    return subprocess.run(
        [python(version), "-c", program, REPO / "runner-image", REPO / "crds"],
        env=environment(version),
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
    )


@on_each_python
def test_threads_send_at_once(version):
    ran = run(version, SENDING)
    assert ran.stdout == f"{[True] * 4}\n", ran.stderr


@on_each_python
def test_threads_change_breakpoints_at_once(version):
    ran = run(version, WATCHING)
    assert ran.stdout == "done\n", ran.stderr
