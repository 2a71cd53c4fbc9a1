"""Gathers the ranks' samples and has them judged, for as long as agents say that they stand still.

What it finds is only a cache. After a restart it looks again, and until then status stands.
"""

import asyncio
import json
import os
import sys
import time
from collections.abc import Callable
from subprocess import DEVNULL, PIPE
from weakref import WeakKeyDictionary

from debugjob_api.budget import Budget
from debugjob_api.protocol.agent_calls import READ_SAMPLES
from debugjob_api.protocol.peer import Refused
from debugjob_api.protocol.tasks import Tasks
from debugjob_api.session import Session
from debugjob_api.status import FINAL_POD_STATES
from debugjob_operator.reconciler import judge
from debugjob_operator.reconciler.observed import Observed
from debugjob_operator.reconciler.observing.guarded_link import GuardedLink, GuardedLinks
from debugjob_operator.reconciler.policy.hangs import Suspicion, suspicion
from debugjob_operator.reconciler.reports import Judgement, read_judgement

_SETTLE_SECONDS = 2.5  # Ranks that began to wait together are reported within one sampling.
_CONFIRM_SECONDS = 2.5
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 5, 120
_ANSWER_SECONDS = 20
_JUDGE_SECONDS = 3 * judge.CPU_SECONDS
_MOST_BYTES = 16 * 2**20  # Of all hosts' samples, compressed.

# One at a time, as each may take much of the operator's memory. The Python API has several loops.
_judging: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Lock] = WeakKeyDictionary()


class HangWatch:
    def __init__(self, links: GuardedLinks, on_news: Callable[[], None]) -> None:
        self._links, self._on_news = links, on_news
        self._suspicion: Suspicion | None = None
        self._judgement: Judgement | None = None
        self._sampled_at = 0.0
        self._tasks = Tasks()
        # Waits that come and go while another rank works are a slow job's daily life.
        self._looks = {True: Budget(1 / 5, at_once=4), False: Budget(1 / 60, at_once=2)}
        self._seconds = Budget(per_second=0.1, at_once=judge.CPU_SECONDS)

    def judgement_of(self, observed: Observed) -> Judgement | None:
        """None until the standstill that the agents now report has been judged."""
        present = suspicion(observed.session, observed)
        if present != self._suspicion:
            self.stop()
            self._suspicion, self._judgement = present, None
            if present:
                self._tasks.start(self._watch(observed.session, present))
        return self._judgement

    def stop(self) -> None:
        self._tasks.cancel()

    async def _watch(self, session: Session, why: Suspicion) -> None:
        heard_at = max((link.standstill_heard_at for link in self._links), default=0)
        await asyncio.sleep(heard_at + _SETTLE_SECONDS - time.monotonic())
        looks = self._looks[why.is_whole]
        await looks.spend(0)  # Charged after the wait, which the next change may cut short.
        looks.charge(1)
        pause, is_hung = _FIRST_PAUSE_SECONDS, "hang" in session.status
        while True:
            found = await self._look(session, why)
            # The hosts are not sampled at one instant, and a rank can miss one sampling.
            if found and found.is_hang != is_hung:
                await asyncio.sleep(self._sampled_at + _CONFIRM_SECONDS - time.monotonic())
                first, found = found, await self._look(session, why)
                if found and found.is_hang and not (is_hung or _agree(first, found)):
                    found = None
            if found:
                self._judgement = found
                is_hung = is_hung if found.problem else found.is_hang
                self._on_news()
            is_settled = found and found.is_hang
            await asyncio.sleep(_LONGEST_PAUSE_SECONDS if is_settled else pause)
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)

    async def _look(self, session: Session, why: Suspicion) -> Judgement | None:
        """None if a host could not be heard."""
        await self._seconds.spend(0)
        links, share = {link.uid: link for link in self._links}, _MOST_BYTES // session.hosts
        alive = [pod for pod in session.pods if pod["state"] not in FINAL_POD_STATES]
        answers = await asyncio.gather(*(_ask(links.get(pod["uid"]), share) for pod in alive))
        self._sampled_at = time.monotonic()
        if None in answers:
            return None
        if b"" in answers:
            return Judgement(problem="a host's samples are too large, or were refused")
        packed = {pod["host"]: data for pod, data in zip(alive, answers, strict=True) if data}
        question: judge.Question = {
            "hosts": [
                {
                    "host": pod["host"],
                    "size": len(packed.get(pod["host"], b"")),
                    "ranks": pod.get("ranks", ""),
                }
                for pod in session.pods
            ],
            "overdueAfter": session.spec.hung_after if why.is_overdue else None,
        }
        async with _judging.setdefault(asyncio.get_running_loop(), asyncio.Lock()):
            began = time.monotonic()
            try:
                return await ask_judge(question, b"".join(packed.values()))
            finally:
                self._seconds.charge(time.monotonic() - began)


def _agree(first: Judgement, second: Judgement) -> bool:
    return first.is_hang == second.is_hang and first.odd_ranks == second.odd_ranks


async def _ask(link: GuardedLink | None, most_bytes: int) -> bytes | None:
    if link is None:
        return None
    try:
        asking = link.ask_until_answered(READ_SAMPLES({}))
        data = (await asyncio.wait_for(asking, _ANSWER_SECONDS)).data
    except TimeoutError:
        return None
    except Refused:
        return b""
    return data if len(data) <= most_bytes else b""


async def ask_judge(question: judge.Question, samples: bytes) -> Judgement:
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    argv = [sys.executable, "-P", "-m", judge.__name__]
    try:
        process = await asyncio.create_subprocess_exec(
            *argv, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, env=environment
        )
    except OSError as error:
        return Judgement(problem=f"no process could be started to judge it: {error.strerror}")
    try:
        asked = process.communicate(json.dumps(question).encode() + b"\n" + samples)
        said, _ = await asyncio.wait_for(asked, _JUDGE_SECONDS)
    except TimeoutError:
        said = b""
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
    return read_judgement(said)
