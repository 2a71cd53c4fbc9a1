"""Snapshots of real PyTorch ranks, read after their pods have gone."""

import re

import pytest

from tests.cluster.images import image_for

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("ml")]

SHARDED = """
    import torch, torch.distributed as dist
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard

    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = torch.nn.ModuleList(torch.nn.Linear(8, 8) for _ in range(2))

        def forward(self, batch):
            hidden = self.layers[0](batch["x"])
            if batch["idx"][1] == 31:
                raise ValueError("bad sample")
            return self.layers[1](hidden).sum()

    dist.init_process_group("gloo")
    model, mesh = Model(), init_device_mesh("cpu", (2,))
    for each in (*model.layers, model):
        fully_shard(each, mesh=mesh)
    for step in range(9):
        idx = torch.tensor([0, 10 * step + dist.get_rank()])
        model({"x": torch.ones(2, 8), "idx": idx}).backward()
"""


def test_each_rank_of_a_sharded_model_is_read_as_it_was_at_the_crash(ws):
    ws.write("train.py", SHARDED)
    launch = "python", "-m", "torch.distributed.run", "--nproc-per-node=2", "train.py"
    plugin = ws.run("--no-wait", "--crash-hold", "0", "--image", image_for("ml"), "--", *launch)
    assert plugin.exit_code(200) == 1
    status = ws.status_when(lambda status: "released" in status["times"])
    assert (status["snapshot"]["state"], status["snapshot"]["ranks"]) == ("Stored", "0-1")
    ws.kubectl("delete", "jobs,pods", "--all")

    def value(expression):
        return ws.plugin("eval", "job", expression).succeeds().stdout

    assert re.findall(r"values \[(\d+)]", value('batch["idx"][1]')) == ["30", "31"]
    assert "local shard (4, 8), range" in value("self.layers[0].weight")
    assert value("step").startswith("ranks 0-1: 3\n")


EVERY_DTYPE = """
    import jax.numpy as jnp, torch

    NAMES = "bool uint8 int8 uint32 int64 float8_e4m3fn bfloat16 float16 float32 complex64".split()

    def step():
        of_torch = [torch.tensor([1, 0, 1]).to(getattr(torch, name)) for name in NAMES]
        of_jax = [jnp.array([1, 0, 1]).astype(name) for name in NAMES]
        raise ValueError("bad sample")

    step()
"""


def test_masks_and_tensors_of_other_dtypes_are_read_back(ws):
    ws.write("train.py", EVERY_DTYPE)
    options = "--no-wait", "--crash-hold", "0", "--image", image_for("ml")
    assert ws.run(*options, "--", "python", "train.py").exit_code(200) == 1
    ws.status_when(lambda status: "released" in status["times"])
    for name in ("of_torch", "of_jax"):
        answer = ws.plugin("eval", "job", name).succeeds().stdout
        assert answer.count("range [0, 1]") == 10, answer
