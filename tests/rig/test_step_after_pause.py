"""A pause takes hold wherever the program is, also in a frame that is just returning."""

import re
import socket

import pytest

from tests.rig.pythons import on_each_python
from tests.support.programs import launch
from tests.support.waiting import eventually

PROGRAM = """
    import socket, threading
    server = socket.create_server(("127.0.0.1", 0))
    def wait():
        print("port", server.getsockname()[1])
        return server.{call}()
    def main():
        wait()
        print("threads", [each.name for each in threading.enumerate() if "Dummy" in each.name])
    main()
"""
HAS_RETURNED = "threading.main_thread().additional_info.is_in_wait_loop"


@on_each_python
@pytest.mark.parametrize(
    ("call", "step"),
    [
        pytest.param("accept", "next", id="next-in a library"),
        pytest.param("_accept", "next", id="next-in native code"),
        pytest.param("accept", "stepOut", id="out-in a library", marks=pytest.mark.slow),
        pytest.param("_accept", "stepOut", id="out-in native code", marks=pytest.mark.slow),
    ],
)
def test_a_step_stops_in_the_caller_and_no_thread_of_ours_is_seen(ws, image, call, step):
    _, plugin = launch(ws, "--image", image, hosts=1, each=1, program=PROGRAM.format(call=call))
    editor = ws.editor(plugin).attach(stopOnEntry=False)
    port = plugin.says(r"port (\d+)\n")[1]
    # By then it is in the call.
    eventually(
        lambda: re.search("accept", ws.plugin("stacks", "job").succeeds().stdout), "the call"
    )
    editor.request("pause", threadId=next(iter(editor.ranks())))
    stand_in = editor.stopped("pause")
    socket.create_connection(("127.0.0.1", int(port))).close()
    eventually(lambda: editor.evaluate(stand_in, HAS_RETURNED) == "True", "the return")
    editor.resume(stand_in, "next")
    stop = editor.stopped("pause")
    assert editor.frames(stop)[0]["name"] == "wait"

    editor.resume(stop, step)
    stop = editor.stopped("step")
    assert editor.frames(stop)[0]["name"] == "main"
    assert [each["name"] for each in editor.request("threads")["threads"]] == [
        "rank 0 (MainThread)"
    ]
    editor.resume(stop)
    assert "threads []" in plugin.succeeds().stdout
