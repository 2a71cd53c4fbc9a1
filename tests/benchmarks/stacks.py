"""`stacks`: sampling real pods, and merging recorded stacks."""

import asyncio
import random
import time

from debugjob.ranks import stacks, stacks_text
from debugjob.targets.sampling import sample_once
from debugjob.targets.session.agents import hosts_of, linked
from debugjob_api.cluster.client import connect
from debugjob_api.cluster.login import KubeFlags
from debugjob_api.hangs.slow_ranks import Slowness
from debugjob_api.hangs.verdict import judge
from debugjob_api.session import Session
from tests.benchmarks.measuring import ratio, seconds, workspace
from tests.cluster.paths import KUBECONFIG
from tests.support.paces import simulated
from tests.support.samples import ALL_REDUCE, own, sample_of
from tests.support.waiting import eventually
from tests.support.workloads import container, job, template

HOSTS = 16


async def _sample_seconds(session):
    """With the opening of every tunnel, and without Python's start and the kubeconfig."""
    async with connect(KubeFlags(kubeconfig=str(KUBECONFIG))) as cluster:
        began = time.perf_counter()
        async with linked(cluster, session) as links:
            samples = await sample_once(links, hosts_of(session))
            took = time.perf_counter() - began
    assert [len(sample["threads"]) for sample in samples] == [1] * HOSTS
    return took


def sixteen_pods():
    with workspace() as ws:
        code = "import os, signal; print(os.getpid()); signal.pause()"
        main = {"securityContext": {"runAsUser": 0, "capabilities": {"add": ["SYS_PTRACE"]}}}
        ws.apply(ws.manifest("python", "-c", code, main=main, hosts=HOSTS, waitForDebugger=False))
        ws.ranks_started_on(HOSTS)
        ws.kubectl("wait", "--for=condition=Ready", "pods", "--all", "--timeout=120s")
        rows = eventually(lambda: ws.report("ps")["ranks"], "the ranks")
        session = Session(ws.get("debugsession/job"))

        def by_hand():
            for row in rows:
                dump = ["/debugjob/bin/py-spy", "dump", "--pid", str(row["pid"])]
                assert "<module>" in ws.kubectl("exec", row["pod"], "--", *dump).stdout

        pairs = [(asyncio.run(_sample_seconds(session)), seconds(by_hand)) for _ in range(5)]
    yield ratio("One sample of 16 pods / kubectl exec with py-spy", pairs, 0.25)


def among_other_pods():
    """The others wait at a scheduling gate, as no node here could run them."""
    code = "import time\nwhile True: print(flush=True); time.sleep(0.05)"
    with workspace() as alone, workspace() as crowded:
        other = template(
            container(crowded.image, code), schedulingGates=[{"name": "example.com/never"}]
        )
        for number in range(1000):
            metadata = {"name": f"other-{number}", "labels": {"app": f"other-{number % 50}"}}
            crowded.api.create("pods", crowded.namespace, {**other, "metadata": metadata})
        for ws in (alone, crowded):
            ws.apply(job("train", template(container(ws.image, code), labels={"app": "train"}), 2))
            ws.kubectl("wait", "--for=jsonpath={.status.ready}=2", "job/train", "--timeout=120s")

        def time_in(ws):
            def work():
                found = ws.report("stacks", "app=train", name="-l")
                assert {rank for each in found["stacks"] for rank in each["ranks"]} == {0, 1}

            return seconds(work)

        # The first of each adds the containers, and waits for the kubelet.
        _, *pairs = [(time_in(crowded), time_in(alone)) for _ in range(10)]
        for number in range(1000):  # One request for all would run out of time.
            crowded.api.delete("pods", crowded.namespace, f"other-{number}")
    yield ratio("stacks -l among 1,000 other pods / among none", pairs, 1.2)


def _recorded(count):
    """One rank in ten has a stack of its own, so that the groups grow with the ranks too."""
    chance = random.Random(0)
    common = [own(line, f"layer{line}") for line in range(30)]
    return [
        sample_of(rank, *common, own(rank if chance.random() < 0.1 else 0), ALL_REDUCE)
        for rank in range(count)
    ]


def merging():
    def time_for(samples):
        def work():
            stacks_text.render(stacks.build("job", "live", samples, judge(samples, 10)), False)

        return min(seconds(work) for _ in range(3))

    large, small = _recorded(4096), _recorded(410)
    pairs = [(time_for(large), time_for(small)) for _ in range(7)]
    yield ratio("Merging 4,096 stacks / 410", pairs, 12)


def slow_ranks():
    def time_for(samples):
        return min(seconds(lambda: Slowness(samples)) for _ in range(3))

    large, small = (
        simulated(count, 120, lambda rank, *_: 1.5 if rank % 100 == 1 else 0.5)
        for count in (4096, 410)
    )
    assert len(Slowness(large).slow) == 41
    pairs = [(time_for(large), time_for(small)) for _ in range(5)]
    yield ratio("Finding the slow among 4,096 ranks / 410", pairs, 12)
