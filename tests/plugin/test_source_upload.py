"""The archive on its way to the pods. The agents are stand-ins that keep what they are sent."""

import asyncio
import io
import random
import tempfile

import pytest

from debugjob import terminal
from debugjob.attachment.source_sending import Sender
from debugjob.attachment.source_upload import _push
from debugjob.project.folders import find_project
from debugjob.project.upload import indexed, packed
from debugjob_api.protocol import bundle
from debugjob_api.protocol.agent_calls import COMMIT_SOURCE, WRITE_SOURCE
from debugjob_api.protocol.peer import Reply
from tests.operator.scenario import session_of


class AgentStandIn:
    def __init__(self, host, scratch):
        self.host, self.state = host, None
        self.scratch, self.received, self.litter = scratch, io.BytesIO(), []

    async def ask_until_answered(self, question):
        await asyncio.sleep(0)  # The other host's turn.
        self.litter += self.scratch.iterdir()
        if question.call is WRITE_SOURCE:
            self.received.seek(question.request["offset"])
            self.received.write(question.data)
        return Reply({"digest": None})


@pytest.mark.parametrize("is_first_run", [True, False])
def test_a_kill_during_an_upload_would_leave_no_file(tmp_path, monkeypatch, is_first_run):
    for name in ("project", "scratch"):
        (tmp_path / name).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))
    (tmp_path / "project/weights").write_bytes(random.Random(0).randbytes(2**20))
    project = find_project(tmp_path, tmp_path / "project")
    agents = [AgentStandIn(host, tmp_path / "scratch") for host in range(2)]

    async def push(upload):
        sender = Sender(upload, session_of)
        await asyncio.gather(*(_push(agent, sender, print) for agent in agents))

    with packed(project, terminal) as upload:
        asyncio.run(push(upload if is_first_run else indexed(project, terminal)))
    for host, agent in enumerate(agents):
        assert agent.litter == []
        agent.received.seek(0)
        bundle.unpack(agent.received, tmp_path / f"host-{host}", upload.digest)


def test_the_index_of_what_was_sent_is_not_read_back(tmp_path):
    agent, project = AgentStandIn(0, tmp_path), find_project(tmp_path, tmp_path)

    def push():
        upload, said = indexed(project, terminal), {}
        asyncio.run(_push(agent, Sender(upload, session_of), said.__setitem__))
        agent.state = {"source": upload.digest}
        return said[0]

    for name in ("a.py", "b.py"):
        (tmp_path / name).write_text(name)
    assert push().startswith("2 changed, 0 removed")
    (tmp_path / "a.py").unlink()
    assert push().startswith("0 changed, 1 removed")
    agent.state = {"source": "sha256:of-another-plugin"}  # The stand-in's own index is empty.
    assert push().startswith("1 changed, 0 removed")


def test_what_was_sent_is_told_if_the_run_starts_before_the_commit_is_answered(tmp_path):
    class Starting(AgentStandIn):
        async def ask_until_answered(self, question):
            if question.call is COMMIT_SOURCE:
                raise asyncio.CancelledError
            return await super().ask_until_answered(question)

    (tmp_path / "a.py").write_text("a")
    sender, said = Sender(indexed(find_project(tmp_path, tmp_path), terminal), session_of), {}
    with pytest.raises(asyncio.CancelledError):
        asyncio.run(_push(Starting(0, tmp_path), sender, said.__setitem__))
    assert said[0].startswith("1 changed, 0 removed")
