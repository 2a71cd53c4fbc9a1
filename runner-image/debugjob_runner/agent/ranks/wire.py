"""Reads what hooks send: messages, and from a fork that is dying, faulthandler's text."""

from __future__ import annotations

import asyncio
import marshal
import select
from collections.abc import AsyncIterator

from debugjob_api.protocol.messages import Json
from debugjob_runner.hook.channel import LENGTH_BYTES

_MOST_MESSAGE_BYTES = 2**22
_FAULT = b"Fatal Python error"[:LENGTH_BYTES]


async def messages(reader: asyncio.StreamReader) -> AsyncIterator[Json]:
    try:
        while (start := await reader.readexactly(LENGTH_BYTES)) != _FAULT:
            if (length := int.from_bytes(start, "big")) > _MOST_MESSAGE_BYTES:
                return
            yield marshal.loads(await reader.readexactly(length))
        while start:
            yield {"kind": "fault", "text": start}
            start = await reader.read(2**16)
    except (EOFError, OSError, ValueError):
        return


def has_hung_up(descriptor: int) -> bool:
    poll = select.poll()
    poll.register(descriptor, select.POLLHUP)
    return bool(poll.poll(0))


def split(data: bytes) -> list[Json] | None:
    """None unless it is nothing but whole messages."""
    found = []
    while data:
        end = LENGTH_BYTES + int.from_bytes(data[:LENGTH_BYTES], "big")
        try:
            found.append(marshal.loads(data[LENGTH_BYTES:end] if end <= len(data) else b""))
        except (EOFError, ValueError):
            return None
        data = data[end:]
    return found
