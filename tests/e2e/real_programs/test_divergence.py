"""`--stop-on divergence` with real PyTorch, Transformers and Lightning."""

from pathlib import Path

import pytest

from tests.cluster.images import image_for
from tests.support.workspace import line_of

pytestmark = [pytest.mark.frameworks, pytest.mark.xdist_group("ml")]

CASES = Path(__file__).with_name("divergence_cases.py")


def run(ws, *args, stop_on="divergence", name="job", image="frameworks"):
    flags = "--no-wait", "--image", image_for(image), "--stop-on", stop_on
    return ws.run(*flags, *args, name=name)


def torchrun(ranks):
    return "--", "torchrun", "--standalone", f"--nproc-per-node={ranks}"


def held(ws, ranks):
    """The cause. The other replicas are held with it."""
    ws.phase("Paused")
    status = ws.status_when(lambda status: len(status.get("incidents", [])) == ranks)
    incident = status["incidents"][0]
    assert [each["echo"] for each in status["incidents"]] == [False] + [True] * (ranks - 1)
    assert (status["reason"], incident["kind"]) == ("Divergence", "Divergence")
    return incident


def test_healthy_training_is_not_stopped_nor_changed(ws):
    ws.write("cases.py", CASES.read_text())
    watched = run(ws, *torchrun(4), "cases.py", "healthy").succeeds(300).stdout
    notices = [each for each in ws.status()["notices"] if "--stop-on" in each or "Error(" in each]
    expected = "are shards, or each", "first 0.bias: nothing", "local SGD lets", "under no_sync()"
    assert [[words for words in expected if words in each] for each in notices] == [
        [words] for words in expected
    ], notices
    plain = run(ws, *torchrun(4), "cases.py", "healthy", stop_on="none", name="plain")
    assert sorted(plain.succeeds(300).stdout.splitlines()) == sorted(watched.splitlines())


def test_each_way_to_drift_is_found(ws):
    ws.write("cases.py", CASES.read_text())
    plugin = run(ws, *torchrun(4), "cases.py", "drift")
    editor = ws.editor(plugin).attach()
    for words, odd, parameter, step, copies in (
        ("rank 2 diverged from ranks 0-1, 3", "2", "2.weight", 4, 4),
        ("rank 2 diverged from ranks 0, 3", "2", "2.weight", 4, 3),
        ("rank 2 diverged", "2", "2.weight", 4, 4),
        ("rank 2 diverged", "2", "2.weight", 8, 4),  # It took four steps in `join`.
        ("rank 2 diverged", "2", "2.weight", 4, 4),
        ("rank 2 diverged", "2", "2.weight", 4, 4),
        ("ranks 0 and 2 diverged", None, "2.weight", 4, 2),
        ("Step 4 was taken under no_sync()", None, "0.weight", 4, 4),
    ):
        stop = editor.stops(copies, "breakpoint")[2 if odd else 0]
        found = ws.status_when(lambda status: words in status["message"])["incidents"][0]  # noqa: B023
        assert (found.get("oddRanks"), found["parameter"]) == (odd, parameter), found
        assert found["lastEqualStep"] < step <= found["step"], found
        editor.resume(stop)
        ws.status_when(lambda status: found not in status["incidents"])  # noqa: B023
    plugin.succeeds(300)


TOY = """
    import sys, time, torch, torch.distributed as dist

    def main(steps, pause):
        dist.init_process_group("gloo")
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 2))
        optimizer = torch.optim.SGD(model.parameters(), 0.01)
        for step in range(1, steps + 1):
            model(torch.randn(3, 4)).sum().backward()
            if (dist.get_rank(), step) == (3, 29):
                model.module.bias.grad[0] += 1
            optimizer.step()  # steps
            optimizer.zero_grad()
            time.sleep(pause)

    NAME = "toy"
    main(int(sys.argv[1]), float(sys.argv[2]))
"""


def test_on_two_hosts_it_is_held_in_the_loop(ws):
    train = ws.write("train.py", TOY)
    launch = "--", "torchrun", "--nproc-per-node=2", "train.py", "100000", "0.05"
    run(ws, "--hosts", "2", *launch, stop_on="nan,divergence", image="ml")
    found = held(ws, 4)
    assert (found["rank"], found["host"], found["parameter"]) == (3, 1, "bias")
    assert found["lastEqualStep"] < 29 <= found["step"]
    assert found["location"] == f"train.py:{line_of(train, '# steps')}"
    for asked, answer in (
        ("diverged_parameter is model.module.bias", "ranks 0-3: True"),
        ("step", "ranks 0-3: "),
        ("diverged_parameter[0].item()", "rank 3 differs"),
    ):
        assert answer in ws.plugin("eval", "job", asked).succeeds().stdout
    ws.change_spec(timeouts={"crashHold": "1s"})
    assert ws.status_when(lambda status: status["phase"] != "Paused")["reason"] == "Divergence"
    ws.holds_nothing()


def test_a_program_that_has_ended_is_held_as_python_exits(ws):
    train = ws.write("train.py", TOY)
    plugin = run(ws, *torchrun(4), "train.py", "29", "0")
    found = held(ws, 4)
    assert (found["rank"], found["step"]) == (3, 29) and "its globals" in found["summary"]
    editor = ws.editor(plugin).attach()
    stop = editor.stops(4, "breakpoint")[3]
    assert editor.place(stop) == (str(train), line_of(train, "# steps"))
    assert editor.evaluate(stop, "NAME") == "'toy'"
    editor.resume(stop)
    plugin.succeeds()
    assert not ws.status().get("notices")


def test_hosts_that_each_run_a_job_of_their_own_are_not_compared_with_each_other(ws):
    ws.write("train.py", TOY)
    alone = *torchrun(2), "--nnodes=1", "--node-rank=0"
    run(ws, "--hosts", "2", *alone, "train.py", "20", "0").succeeds()
    assert not ws.status().get("notices")


def test_a_checksum_sees_every_bit_and_no_layout(ws):
    ws.write("sums.py", CHECKSUMS)
    assert run(ws, "python", "sums.py").succeeds().stdout == "all is well\n"


CHECKSUMS = """
    import itertools, random, torch
    from debugjob_runner.hook.training.divergence import checksums

    def sum_of(tensor):
        return checksums.finish([checksums.fold(tensor)])

    random.seed(0), torch.manual_seed(0)
    kinds = torch.float32, torch.bfloat16, torch.float64, torch.complex64, torch.float8_e4m3fn
    for kind, shape in itertools.product(kinds, [(1, 1), (7, 3), (33, 77), (128, 256)]):
        whole = torch.randn(shape).to(kind)
        shifted = torch.empty(whole.numel() + 1, dtype=kind)[1:].view(shape).copy_(whole)
        assert sum_of(shifted) == sum_of(whole.T.contiguous().T) == sum_of(whole), (kind, shape)
        for _ in range(30):
            data = whole.clone().view(-1).view(torch.uint8)
            data[random.randrange(len(data))] ^= 1 << random.randrange(8)
            assert sum_of(data.view(kind)) != sum_of(whole), (kind, shape)
    whole = torch.randn(128, 256)
    assert len({sum_of(each) for each in (whole, -whole, whole.flip(0), whole[:0])}) == 4
    print("all is well")
"""
TRAINER = """
    import os, time, torch, transformers

    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.head = torch.nn.Linear(4, 1)
        def forward(self, x, labels):
            return {"loss": (self.head(x) - labels).square().mean()}

    class Nudge(transformers.TrainerCallback):
        def on_step_end(self, args, state, control, model, **_):
            time.sleep(0.05)
            if (os.environ["RANK"], state.global_step) == ("1", 5):
                model.head.bias.data += 1

    data = [{"x": torch.randn(4), "labels": torch.randn(1)} for _ in range(60)]
    args = transformers.TrainingArguments(
        "out", use_cpu=True, max_steps=5000, gradient_accumulation_steps=2, save_strategy="no",
        report_to=[], ddp_backend="gloo", disable_tqdm=True,
    )
    transformers.Trainer(Model(), args, train_dataset=data, callbacks=[Nudge()]).train()  # trains
"""
LIGHTNING = """
    import time, lightning, torch

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.head = torch.nn.Linear(4, 1)
        def training_step(self, batch):
            time.sleep(0.02)
            if (self.global_rank, self.global_step) == (1, 5):
                self.head.bias.data += 1
            return self.head(batch).square().mean()
        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters())

    trainer = lightning.Trainer(
        accelerator="cpu", devices=3, strategy="ddp", accumulate_grad_batches=2, max_steps=5000,
        barebones=True,
    )
    trainer.fit(Model(), torch.utils.data.DataLoader(torch.randn(60, 4), 2))  # trains
"""


@pytest.mark.parametrize(
    ("program", "launch"),
    [(TRAINER, torchrun(3)), (LIGHTNING, ["python"])],
    ids=["Trainer", "Lightning"],
)
def test_under_a_framework(ws, program, launch):
    train = ws.write("train.py", program)
    run(ws, *launch, "train.py")
    found = held(ws, 3)
    assert (found["oddRanks"], found["parameter"]) == ("1", "head.bias")
    assert found["lastEqualStep"] < 6 <= found["step"]
    assert found["location"] == f"train.py:{line_of(train, '# trains')}"
