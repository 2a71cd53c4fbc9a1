"""The hook's connection to the agent."""

import subprocess

from tests.rig.pythons import environment, on_each_python, python
from tests.support.waiting import PATIENCE_SECONDS
from tools.paths import REPO

PROGRAM = """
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


@on_each_python
def test_threads_send_at_once_under_eventlet(version):
    ran = subprocess.run(
        [python(version), "-c", PROGRAM, REPO / "runner-image", REPO / "crds"],
        env=environment(version),
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
    )
    assert ran.stdout == f"{[True] * 4}\n", ran.stderr
