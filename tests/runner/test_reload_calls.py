"""The two steps of a reload on one host, with a client that leaves between them."""

import asyncio
import io
import sys

import pytest

from debugjob_api.protocol.bundle import pack
from debugjob_api.protocol.peer import Disconnected, Refused
from tests.rig.local_agent import in_event_loop
from tests.rig.local_job import local_job
from tests.support.waiting import eventually

PROGRAM = "def word():\n    return {!r}\nbreakpoint()\n"
HOLDING = {"holdAtBreakpoints": True, "hosts": 2}
NO_PATIENCE = "import debugjob_runner.agent.reloading.reloads as r; r._RETURN_SECONDS = 0"
REPORT_AT_ONCE = "import debugjob_api.protocol.tasks as t; t._OWNERS_TURN_SECONDS = 0"
SLOW_AND_BROKEN = """
import pathlib, time
(began := pathlib.Path({began!r})).touch()
while began.exists():
    time.sleep(0.01)
raise ValueError("broken")
"""


async def prepare(job, peer, project, name, word, imports=""):
    (project / "own.py").write_text(imports + PROGRAM.format(word))
    archive = io.BytesIO()
    digest = pack(project, sorted(p.name for p in project.glob("*.py")), archive).digest
    await peer.call("source.write", {"upload": name, "offset": 0}, archive.getvalue())
    change = {"upload": name, "base": job.agent.state["source"], "digest": digest, "removed": []}
    await peer.call("reload.prepare", {**change, "run": 1})


@in_event_loop
async def test_nothing_changes_until_the_commit_which_can_be_repeated(tmp_path):
    (tmp_path / "own.py").write_text(PROGRAM.format("old"))
    settings = {"config": HOLDING, "crashHold": 600, "prelude": NO_PATIENCE}
    async with local_job("", [sys.executable, "own.py"], project=tmp_path, **settings) as job:

        async def in_force():
            [answer] = await job.evaluate("word(), open(__file__).read().split()[3]")
            return answer["text"]

        await job.held()
        leaving = await job.agent.connect()
        await prepare(job, leaving, tmp_path, "a", "lost")
        with pytest.raises(Refused, match="another reload is under way"):
            await prepare(job, job.peer, tmp_path, "b", "new")
        leaving.end("its plugin was killed")
        await job.until(lambda state: "host 0 has not taken it" in "".join(state["notices"]))
        with pytest.raises(Refused, match="no longer prepared"):
            await job.call("reload.commit", upload="a")

        await prepare(job, job.peer, tmp_path, "c", "new")
        assert await in_force() == repr(("old", "'old'"))
        first = await job.call("reload.commit", upload="c")
        assert await job.call("reload.commit", upload="c") == first
        assert await in_force() == repr(("new", "'new'"))


@in_event_loop
async def test_a_refusal_whose_client_has_left_is_no_fault_of_the_agent(tmp_path):
    (project := tmp_path / "project").mkdir()
    (project / "own.py").write_text(PROGRAM.format("old"))
    (project / "slow.py").write_text(SLOW_AND_BROKEN.format(began=str(began := tmp_path / "began")))
    settings = {"config": HOLDING, "crashHold": 600, "prelude": REPORT_AT_ONCE}
    async with local_job("", [sys.executable, "own.py"], project=project, **settings) as job:
        await job.held()
        leaving = await job.agent.connect()
        call = asyncio.ensure_future(prepare(job, leaving, project, "a", "lost", "import slow\n"))
        await asyncio.to_thread(eventually, began.exists, "the new import to begin")
        leaving.end("its user pressed Ctrl-C")
        with pytest.raises(Disconnected):
            await call
        await job.call("reload.abort", upload="a")
        began.unlink()

        await prepare(job, job.peer, project, "b", "new")
        before = job.agent.state["source"]
        await job.call("reload.commit", upload="b")
        await job.until(lambda state: state["source"] != before)
        assert job.agent.state["notices"] == []
