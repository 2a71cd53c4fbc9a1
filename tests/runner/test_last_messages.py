"""What a process has said just before its end."""

import asyncio
import socket

from debugjob_runner.agent.ranks import wire
from debugjob_runner.agent.ranks.faults import FaultFiles
from debugjob_runner.agent.ranks.worker import Worker
from debugjob_runner.hook import channel
from tests.rig.local_agent import in_event_loop


@in_event_loop
async def test_they_are_read_though_the_agent_has_written_to_it_since():
    ours, theirs = socket.socketpair()
    reader, writer = await asyncio.open_unix_connection(sock=ours)
    worker = Worker(0, 0, writer, FaultFiles(None))
    with theirs:
        theirs.sendall(channel.encode({"kind": "dying"}))
    worker.tell("sample")
    assert [message async for message in wire.messages(reader)] == [{"kind": "dying"}]
    writer.close()
