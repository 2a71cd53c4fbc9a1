"""A scripted coding agent, with real PyTorch on two hosts. The rig has the other tests of `mcp`."""

import pytest

from tests.cluster.images import image_for
from tests.rig.local_agent import in_event_loop
from tests.support.coding_agent import coding_agent
from tests.support.waiting import eventually
from tests.support.workspace import line_of

pytestmark = pytest.mark.xdist_group("ml")

TRAIN = """
    import torch, torch.distributed as dist
    from data import batch_for

    dist.init_process_group("gloo")
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 1, bias=False))
    for step in range(2):
        batch = batch_for(dist.get_rank())
        model.zero_grad()  # here
        model(batch).sum().backward()
        print("step", step, model.module.weight.grad.tolist(), flush=True)
    dist.destroy_process_group()
"""
DATA = "import torch\n\ndef batch_for(rank):\n    return torch.ones(1, 2) * {}\n"


@in_event_loop
async def test_an_agent_finds_a_nan_on_one_rank_of_four_mends_it_and_frees_the_pods(ws):
    train = ws.write("train.py", TRAIN)
    ws.write("data.py", DATA.format("(rank - 2) / (rank - 2)"))
    line = line_of(train, "# here")
    async with coding_agent(ws, "--allow-execute") as call:
        job = {"name": "job", "image": image_for("ml"), "hosts": 2}
        command = ["torchrun", "--nproc-per-node", "2", "train.py"]
        await call("run", **job, command=command, breakpoints=[f"train.py:{line}"])
        [stop] = (await call.stop_of_all(await call("wait", name="job")))["stops"]
        assert (stop["who"], stop["file"], stop["line"]) == ("ranks 0-3", str(train), line)
        found = await call("eval", name="job", expression="batch")
        assert found["odd"] == "rank 2" and "2 NaN" in found["values"]

        ws.write("data.py", DATA.format("1"))
        assert "replaced in data.py: batch_for" in (await call("reload", name="job"))["report"]
        await call("set_breakpoints", name="job", breakpoints=[])
        ended = await call.stop_of_all(await call("step", name="job", how="continue"))
        assert (ended["state"], ended["exitCode"]) == ("ended", 0)
        output = (await call("logs", name="job", ranks="0"))["output"]
        assert "step 0 [[nan, nan]]" in output and "step 1 [[1.0, 1.0]]" in output
        await call("delete", name="job")
    assert not ws.status()
    eventually(lambda: not ws.get("pods")["items"], "its pods to go")


MISMATCH = """
    import torch, torch.distributed as dist
    dist.init_process_group("gloo")
    dist.all_reduce(torch.ones(30 if dist.get_rank() else 2))
"""


@in_event_loop
async def test_waiting_names_a_mismatch_and_not_the_peers_lost_connection(ws):
    ws.write("train.py", MISMATCH)
    async with coding_agent(ws, "--allow-execute") as call:
        command = ["torchrun", "--nproc-per-node", "2", "train.py"]
        await call("run", name="job", image=image_for("ml"), command=command)
        found = await call.stop_of_all(await call("wait", name="job"))
        assert "gloo aborted rank 0 for it" in found["message"]
        # Rank 1 is held only if its error came first. Either way, the answer has to last.
        assert (await call("wait", name="job"))["state"] == found["state"]
