"""What `--stop-on` costs two ranks on gloo: the real agent and hook, on this machine."""

import asyncio
import json
from subprocess import DEVNULL

from tests.benchmarks.collectives import TORCHRUN
from tests.benchmarks.measuring import ratio, scaled
from tests.rig import pythons
from tests.rig.local_job import local_job

# Each watched rank takes turns with a plain one, so that the two jobs meet the same noise.
PROGRAM = """
    import json, os, subprocess, sys, time, torch, torch.distributed as dist
    from torch import nn

    rank, is_plain = int(os.environ["RANK"]), bool(sys.argv[1:])
    for watch in ("nan", "divergence"):
        assert (f"debugjob_runner.hook.training.{watch}" in sys.modules) != is_plain
    dist.init_process_group("gloo", f"file://{__file__}.{is_plain}", rank=rank, world_size=2)
    torch.manual_seed(0)
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(128, 4, 512, batch_first=True), 4)
    model = nn.Sequential(nn.Embedding(1000, 128), encoder, nn.Linear(128, 1000))
    model = nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.AdamW(model.parameters())
    loader = torch.utils.data.DataLoader(torch.randint(1000, (3 * 16, 64)), 16)

    def timed(detects_anomalies=False):
        dist.barrier()
        began = time.perf_counter()
        with torch.autograd.set_detect_anomaly(detects_anomalies):
            for tokens in loader:
                optimizer.zero_grad()
                logits = model(tokens).flatten(0, 1)
                nn.functional.cross_entropy(logits, tokens.flatten()).backward()
                optimizer.step()
        return (time.perf_counter() - began) / len(loader)

    if is_plain:
        for order in sys.stdin:
            print("took", timed(json.loads(order)), flush=True)
        sys.exit()

    plain = subprocess.Popen(
        [sys.executable, "-I", __file__, "plain"], text=True, stdin=-1, stdout=-1
    )

    def theirs(detects_anomalies=False):
        print(json.dumps(detects_anomalies), file=plain.stdin, flush=True)
        # Some releases of gloo print too.
        return next(float(line[5:]) for line in plain.stdout if line.startswith("took "))

    timed(), theirs()
    spans = []
    # Turns are summed into spans, or the median would leave out the steps that take a checksum.
    for _ in range(int(os.environ["SPANS"])):
        turns = [(timed(), theirs()) if n % 2 else (theirs(), timed())[::-1] for n in range(8)]
        spans.append([*(sum(side) / 8 for side in zip(*turns)), theirs(True)])
    plain.stdin.close()
    plain.wait()
    if rank == 0:
        print("spans", json.dumps(spans))
"""


async def _spans():
    command = pythons.with_torch(), *TORCHRUN
    env = {"GLOO_SOCKET_IFNAME": "lo", "SPANS": str(scaled(9))}
    config = {"stopOn": ["nan", "divergence"]}
    async with local_job(PROGRAM, command, env=env, stdout=DEVNULL, config=config) as job:
        output = await job.output()
    assert "spans [" in output, output
    return json.loads(output.partition("spans ")[2].splitlines()[0])


def watched_training():
    spans = asyncio.run(_spans())
    title = "A transformer's step, --stop-on nan,divergence / "
    yield ratio(f"{title}plain", [(ours, plain) for ours, plain, _ in spans], 1.05)
    yield ratio(f"{title}anomaly", [(ours, anomaly) for ours, _, anomaly in spans], 1)
