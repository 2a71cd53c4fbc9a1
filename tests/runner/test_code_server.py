import asyncio

import pytest

from debugjob_runner.agent import process_tree
from debugjob_runner.agent.ide import code_server
from tests.support.waiting import eventually

# A stand-in for node, which starts slowly. The real one runs in tests/e2e.
SLOW_NODE = """#!/bin/sh
echo $$ >> "$DEBUGJOB_IDE_FOLDER/pids"
exec sleep 600
"""


@pytest.fixture
def server(tmp_path, monkeypatch):
    (node := tmp_path / "bin/node").parent.mkdir()
    node.write_text(SLOW_NODE)
    node.chmod(0o755)
    monkeypatch.setattr(code_server, "IDE_ROOT", str(tmp_path))
    monkeypatch.setattr(code_server, "container_environment", lambda: {"PATH": "/usr/bin:/bin"})
    server = code_server.CodeServer(tmp_path, tmp_path / "data", str(tmp_path))
    yield server
    server.stop()


def test_a_start_whose_tunnel_drops_leaves_no_server_beside_the_next(server, tmp_path):
    pids = tmp_path / "pids"
    pids.touch()

    async def cut_off_start():
        call = asyncio.ensure_future(server.start(str(tmp_path), None, None))
        pid = await asyncio.to_thread(eventually, pids.read_text, "code-server to start")
        call.cancel()
        await asyncio.wait([call])
        return int(pid)

    pid = asyncio.run(cut_off_start())
    eventually(lambda: not process_tree.is_alive(pid), "the half-started server to end")
