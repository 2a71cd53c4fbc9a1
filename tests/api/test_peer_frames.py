"""Whatever the other end sends, a connection goes on or ends. It never raises, and never hangs."""

import asyncio
import json
import struct
from unittest.mock import AsyncMock, Mock, patch

from hypothesis import example, given
from hypothesis import strategies as st

from debugjob_api.budget import Budget
from debugjob_api.cluster import agent_link
from debugjob_api.protocol import peer as protocol
from debugjob_api.protocol.messages import PROTOCOL_VERSION
from debugjob_api.protocol.peer import Disconnected, Peer, Refused, encode_frame, read_frame
from debugjob_api.protocol.tasks import Changes
from debugjob_operator.reconciler.observing import guarded_link
from debugjob_operator.reconciler.observing.guarded_link import GuardedLink, GuardedTransport
from tests.operator.scenario import session_of
from tests.support.fuzzing import damaged, json_values, mutated, seeded

STATE = {"push": "state", "body": {"protocol": PROTOCOL_VERSION, "pod": "uid"}}
MESSAGES = [
    STATE,
    {"push": "debuggerOutput", "body": {"rank": 0, "output": "x"}},
    {"re": 1, "result": {"number": 1}},
    {"re": 1, "error": "no", "code": "held"},
    {"id": 1, "op": "orders", "args": {}},
    {},
]
_TURNS = 200

frames = st.sampled_from(MESSAGES).flatmap(
    lambda message: damaged(message).map(encode_frame) | mutated(encode_frame(message, b"data"))
)


class Recording:
    """A transport that plays some bytes, and then ends."""

    def __init__(self, data):
        self._reader = asyncio.StreamReader()
        self._reader.feed_data(data)
        self._reader.feed_eof()

    async def readexactly(self, count):
        await asyncio.sleep(0)
        return await self._reader.readexactly(count)

    async def send(self, data):
        pass

    async def close(self):
        pass


async def turns_until(holds):
    """Counts turns of the loop and not seconds, as nothing here waits for the outside."""
    for _ in range(_TURNS):
        if holds():
            return
        await asyncio.sleep(0)
    raise AssertionError("it hangs")


@seeded(50)
@given(st.lists(st.tuples(st.dictionaries(st.text(max_size=3), json_values), st.binary())))
def test_frames_arrive_as_they_were_sent(sent):
    async def read():
        transport = Recording(b"".join(encode_frame(*frame) for frame in sent))
        return [await read_frame(transport) for _ in sent]

    found = asyncio.run(read())
    assert [(json.dumps(m), data) for m, data in found] == [(json.dumps(m), d) for m, d in sent]


@seeded(300)
@given(st.lists(frames, max_size=3))
@example([encode_frame({"re": 1, "result": None})])
@example([encode_frame({"re": 1, "error": [], "code": {}})])
@example([struct.pack("!II", 100_000, 0) + b"[" * 100_000])
@example([struct.pack("!II", protocol.MAX_FRAME_BYTES, 1)])
def test_a_call_gets_an_object_or_a_refusal_or_a_disconnection(sent):
    async def converse():
        peer = Peer(Recording(b"".join(sent)))
        call, running = asyncio.create_task(peer.call("x")), asyncio.create_task(peer.run())
        await turns_until(lambda: call.done() and running.done())
        assert isinstance(running.result(), str)
        try:
            assert isinstance(call.result().result, dict)
        except Refused as refusal:
            assert isinstance(refusal.code, str)
        except Disconnected:
            pass

    asyncio.run(converse())


@seeded(300)
@given(st.lists(frames, max_size=3))
@example([encode_frame({"push": "debuggerOutput", "body": []})])
@example([encode_frame({"push": "debuggerOutput", "body": {"rank": []}})])
def test_a_link_outlives_its_connection_and_says_why_that_ended(sent):
    async def converse():
        async def open_tunnel(*_):
            return Recording(encode_frame(STATE) + b"".join(sent))

        def on_push(topic, body):
            pushes.append((topic, body))
            body["rank"].bit_length()  # A reader that trusts the agent.

        pod, pushes = {"host": 0, "name": "pod", "uid": "uid"}, []
        link = agent_link.AgentLink(None, session_of(), pod, Changes())
        link.on_push = on_push
        with patch.object(agent_link.Tunnel, "open", open_tunnel):
            keeping = asyncio.create_task(link.keep_open())
            await turns_until(lambda: link.problem)
        assert not keeping.done()
        assert (link.connection, link.state["pod"]) == (None, "uid")
        assert all(isinstance(topic, str) and isinstance(body, dict) for topic, body in pushes)

    asyncio.run(converse())


def test_the_operator_does_not_parse_a_frame_that_could_fill_its_memory():
    frame = encode_frame({**STATE, "junk": [[]] * 2**20})

    async def converse():
        async def open_tunnel(*_):
            return Recording(frame)

        pod = {"host": 0, "name": "pod", "uid": "uid"}
        link = GuardedLink(None, session_of(), pod, Changes(), Budget(1, 1))
        with patch.object(agent_link.Tunnel, "open", open_tunnel):
            keeping = asyncio.create_task(link.keep_open())
            await turns_until(lambda: link.problem)
        keeping.cancel()
        return link.problem

    assert asyncio.run(converse()) == f"it sent {len(frame) - 8:,} bytes at once"


def test_a_session_is_charged_for_its_frames_and_not_for_what_ran_before_the_first():
    budget, clock = Mock(spend=AsyncMock()), Mock(**{"thread_time.return_value": 0})

    async def read_twice():
        transport = GuardedTransport(Recording(b"ab"), budget)
        for now in (5, 7):
            clock.thread_time.return_value = now
            await transport.readexactly(1)

    with patch.object(guarded_link, "time", clock):
        asyncio.run(read_twice())
    budget.spend.assert_called_once_with(2)


def test_a_frame_that_takes_longer_than_the_limit_on_silence_arrives():
    class SlowLink(Recording):
        """On a clock of its own, at 10 kB a second."""

        now = 0

        async def readexactly(self, count):
            for _ in range(0, count, 1000):
                self.now += 0.1
                await real_sleep(0)
            return await self._reader.readexactly(count)

    async def play():
        link, pushes = SlowLink(encode_frame(STATE, bytes(400_000))), []

        async def sleep(seconds):
            until = link.now + seconds
            while link.now < until:
                await real_sleep(0)

        with patch.object(protocol, "time") as clock, patch("asyncio.sleep", sleep):
            clock.monotonic = lambda: link.now
            why = await Peer(link, on_push=lambda topic, _: pushes.append(topic)).run()
        assert (why, pushes) == ("the connection was closed", ["state"])

    real_sleep = asyncio.sleep
    asyncio.run(play())
