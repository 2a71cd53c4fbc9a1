"""One end of a connection between an agent and a client: calls, pushes and heartbeats.

A frame is two 32-bit lengths, a JSON object and raw bytes. The object is a call (`id`, `op`,
`args`), a reply (`re`, then `result` or `error`), a push (`push`, `body`) or empty: a heartbeat.
"""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import json
import logging
import struct
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

from debugjob_api.protocol.messages import Json
from debugjob_api.protocol.tasks import Tasks

HEARTBEAT_SECONDS = 3.0
SILENCE_SECONDS = 15.0
MAX_FRAME_BYTES = 16 * 2**20
_PIECE_BYTES = 2**13  # Each is a sign of life, however long its frame takes.
_LARGEST_PIECE_BYTES, _QUICK_SECONDS = 2**17, 0.05  # On a fast link, small ones cost too much.
_LENGTHS = struct.Struct("!II")

T = TypeVar("T")
RequestT = TypeVar("RequestT")
ResultT = TypeVar("ResultT")

_requests = logging.getLogger("debugjob_api.requests")


class Disconnected(Exception):
    """The connection is gone. A call that was in flight may or may not have taken effect."""


class Refused(Exception):
    """The other end understood a call, and said no."""

    def __init__(self, message: str, code: str = "refused") -> None:
        super().__init__(message)
        self.code = code


async def outlast_caller(task: asyncio.Future[T]) -> T:
    """Awaits a handler's work, which goes on if the connection drops."""

    def report_only_faults(_task: object) -> None:
        with contextlib.suppress(Refused, asyncio.CancelledError):
            task.result()

    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        task.add_done_callback(report_only_faults)
        raise


@dataclass(frozen=True)
class Call(Generic[RequestT, ResultT]):
    """The declaration of a call. They are all in agent_calls.py."""

    name: str
    request: type[RequestT]
    result: type[ResultT]
    needs_lease: bool = False  # The debugger's.
    is_checked: bool = False  # The agent remembers the request, so it refuses a malformed one.
    is_repeatable: bool = False  # `ask_all` may put it again after a drop.

    def __call__(self, request: RequestT, data: bytes = b"") -> Question[ResultT]:
        """Not an argument of `ask`, where mypy could not check a dict literal against its type."""
        return Question(self, request, data)


@dataclass(frozen=True)
class Question(Generic[ResultT]):
    """A call with its request, ready to be put to one agent or to many."""

    call: Call[Any, ResultT]
    request: object
    data: bytes


@dataclass(frozen=True)
class Reply(Generic[ResultT]):
    result: ResultT
    data: bytes = b""


class Transport(Protocol):
    async def readexactly(self, count: int) -> bytes: ...
    async def send(self, data: bytes) -> None: ...
    async def close(self) -> None: ...


class StreamTransport:
    """A transport over an asyncio stream."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer
        self._draining = asyncio.Lock()  # Before 3.10, two drains at once fail an assertion.

    async def readexactly(self, count: int) -> bytes:
        return await self._reader.readexactly(count)

    async def send(self, data: bytes) -> None:
        self._writer.write(data)
        async with self._draining:
            await self._writer.drain()

    async def close(self) -> None:
        self._writer.close()


CallHandler = Callable[[str, Json, bytes], Awaitable[Reply[Any]]]
PushHandler = Callable[[str, Json], None]


def encode_frame(message: Json, data: bytes = b"") -> bytes:
    text = json.dumps(message, separators=(",", ":")).encode()
    if len(text) + len(data) > MAX_FRAME_BYTES:
        raise Refused(f"the message is larger than {MAX_FRAME_BYTES // 2**20} MiB")
    return _LENGTHS.pack(len(text), len(data)) + text + data


async def read_frame(
    transport: Transport,
    on_progress: Callable[[], None] = lambda: None,
    most_bytes: int = MAX_FRAME_BYTES,
) -> tuple[Json, bytes]:
    text_length, data_length = _LENGTHS.unpack(await transport.readexactly(_LENGTHS.size))
    if text_length + data_length > most_bytes:
        raise ConnectionError(f"it sent {text_length + data_length:,} bytes at once")
    pieces = []
    left, size = text_length + data_length, _PIECE_BYTES
    while left:
        on_progress()
        began = time.monotonic()
        pieces.append(await transport.readexactly(min(left, size)))
        left -= len(pieces[-1])
        is_quick = time.monotonic() - began < _QUICK_SECONDS
        size = min(2 * size, _LARGEST_PIECE_BYTES) if is_quick else _PIECE_BYTES
    payload = b"".join(pieces)
    message = json.loads(payload[:text_length])
    if not isinstance(message, dict):
        raise ValueError("frame holds no object")
    return message, payload[text_length:]


def _field(message: Json, name: str, kind: type[T]) -> T:
    value = message.get(name)
    if not isinstance(value, kind):
        raise ValueError(f"its {name} is no {kind.__name__}")
    return value


class Peer:
    def __init__(
        self,
        transport: Transport,
        on_call: CallHandler | None = None,
        on_push: PushHandler | None = None,
        most_bytes: int = MAX_FRAME_BYTES,
        is_one_of_many: bool = False,
    ) -> None:
        self._transport = transport
        self._is_one_of_many = is_one_of_many
        self._most_bytes = most_bytes  # Of a frame that it reads.
        self._on_call = on_call
        self._on_push = on_push
        self._ids = itertools.count(1)
        self._waiting: dict[int, asyncio.Future[Reply[Any]]] = {}
        self._tasks = Tasks()
        self._last_heard = time.monotonic()
        self._ended: asyncio.Future[str] = asyncio.get_running_loop().create_future()

    async def run(self) -> str:
        """Serves the connection until it ends, and returns why it did."""
        self._tasks.start(self._read())
        self._tasks.start(self._send_heartbeats())
        self._tasks.start(self._notice_silence())
        try:
            return await asyncio.shield(self._ended)
        finally:
            self.end("closed")
            self._tasks.cancel()
            await self._transport.close()

    def end(self, why: str) -> None:
        if not self._ended.done():
            self._ended.set_result(why)
        for waiter in self._waiting.values():
            if not waiter.done():
                waiter.set_exception(Disconnected(why))

    async def ask(self, question: Question[ResultT]) -> Reply[ResultT]:
        name, began, outcome = question.call.name, time.monotonic(), "given up"
        try:
            reply: Reply[ResultT] = await self.call(name, question.request, question.data)
            outcome = "answered"
            return reply
        except Refused as refusal:  # Not its message, which may repeat the arguments.
            outcome = f"refused ({refusal.code[:20]!r})"
            raise
        except Disconnected:
            outcome = "disconnected"
            raise
        finally:
            _requests.debug("agent %s: %s in %.3f s", name, outcome, time.monotonic() - began)

    async def call(self, op: str, args: object = None, data: bytes = b"") -> Reply[Any]:
        """The untyped exchange beneath `ask`."""
        call_id = next(self._ids)
        waiter: asyncio.Future[Reply[Any]] = asyncio.get_running_loop().create_future()
        self._waiting[call_id] = waiter
        try:
            await self._send({"id": call_id, "op": op, "args": args or {}}, data)
            return await waiter
        finally:
            del self._waiting[call_id]

    async def push(self, topic: str, body: Any) -> None:
        await self._send({"push": topic, "body": body})

    async def _send(self, message: Json, data: bytes = b"") -> None:
        if self._ended.done():
            self.end(self._ended.result())
            return
        try:
            await self._transport.send(encode_frame(message, data))
        except OSError as error:
            self.end(str(error))

    async def _read(self) -> None:
        try:
            while True:
                message, data = await read_frame(
                    self._transport, self._note_heard, self._most_bytes
                )
                self._note_heard()
                self._dispatch(message, data)
        except EOFError:
            self.end("the connection was closed")
        except OSError as error:
            self.end(str(error))
        except Exception as error:  # Or nobody would read on, and every call would wait.
            self.end(f"a message was not understood: {error!r}")

    def _note_heard(self) -> None:
        self._last_heard = time.monotonic()

    def _dispatch(self, message: Json, data: bytes) -> None:
        if "op" in message:
            self._tasks.start(self._answer(message["id"], message["op"], message["args"], data))
        elif "push" in message and self._on_push:
            self._on_push(_field(message, "push", str), _field(message, "body", dict))
        elif (waiter := self._waiting.get(message.get("re", 0))) and not waiter.done():
            if "error" in message:
                why, code = _field(message, "error", str), _field(message, "code", str)
                waiter.set_exception(Refused(why, code))
            else:
                waiter.set_result(Reply(_field(message, "result", dict), data))

    async def _answer(self, call_id: int, op: str, args: Json, data: bytes) -> None:
        try:
            if self._on_call is None:
                raise Refused("this end takes no calls")
            reply = await self._on_call(op, args, data)
            await self._send({"re": call_id, "result": reply.result}, reply.data)
        except Refused as refusal:
            await self._send({"re": call_id, "error": str(refusal), "code": refusal.code})
        except Exception as error:  # One bad call must not take down the pod's PID 1.
            await self._send({"re": call_id, "error": f"{op}: {error!r}", "code": "internal"})

    async def _send_heartbeats(self) -> None:
        while True:
            await asyncio.sleep(HEARTBEAT_SECONDS * (2 if self._is_one_of_many else 1))
            await self._send({})

    async def _notice_silence(self) -> None:
        while (left := self._last_heard + SILENCE_SECONDS - time.monotonic()) > 0:
            await asyncio.sleep(left)
        self.end(f"nothing heard for {SILENCE_SECONDS:.0f} s")
