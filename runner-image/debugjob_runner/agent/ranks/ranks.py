"""The hooked Python processes of this host, and the socket on which they report."""

from __future__ import annotations

import asyncio
import logging
import os
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

from debugjob_api.protocol import collectives
from debugjob_api.protocol.messages import IncidentDetails, Json
from debugjob_api.protocol.output import STDERR, Record
from debugjob_api.protocol.peer import Refused
from debugjob_runner.agent.notes import Notes
from debugjob_runner.agent.output import Output
from debugjob_runner.agent.process_tree import ancestors
from debugjob_runner.agent.ranks import wire
from debugjob_runner.agent.ranks.faults import FaultFiles, describe_fault
from debugjob_runner.agent.ranks.lobby import Lobby
from debugjob_runner.agent.ranks.numbering import launched_rank, plain_rank
from debugjob_runner.agent.ranks.process import Hello, Process
from debugjob_runner.agent.ranks.ray_ranks import RayRanks
from debugjob_runner.agent.ranks.worker import Worker
from debugjob_runner.agent.ranks.workers import Workers
from debugjob_runner.hook import channel

SOCKET_NAME = "hook"
_ABOUT_WORKERS = ("admit", "forkedAgain", "hold", "join", "joinAsCopy", "joinAsWorker")
_REJOIN_SECONDS, _POLL_SECONDS = 30, 0.02

_log = logging.getLogger(__name__)


class Ranks:
    def __init__(self, host: int, hosts: int, notes: Notes, output: Output | None) -> None:
        """With no `output`, the ranks' output is not ours to carry."""
        self.host, self.hosts = host, hosts
        self.notes, self.changes = notes, notes.changes
        self.processes: dict[int, Process] = {}
        self.family = Workers(host, self.processes, notes, output)
        self.workers = self.family.by_id
        self.lobby = Lobby(self._serve)
        self.sees_workers = output is not None
        self.has_breakpoints = False
        self.on_file_loaded: Callable[[str], None] = lambda _path: None
        self.on_condition_raised: Callable[[str, str], None] = lambda _breakpoint, _error: None
        self.seen: set[int] = set()
        self.ray = RayRanks(self.processes, self.seen, notes, output, self._remove)
        self.has_lost_one = False
        self.has_one_left = False  # A rank of this program has exited, or is about to.
        self.arrivals: asyncio.Queue[Process] = asyncio.Queue()
        self.on_hold: Callable[[Process, int, Json], None]
        self.on_command_end: Callable[[bool], Awaitable[None]]  # With whether it has failed.
        self.on_new_program: Callable[[], None]
        self.on_fault: Callable[[int, IncidentDetails], object]
        self.on_record: Callable[[int, collectives.Record], None] = lambda _rank, _record: None
        self.number_of: Callable[[Hello], int | None] = self._number
        self.on_mismatch: Callable[[], None] = lambda: None
        self.handlers: dict[str, Callable[[Process, Json], None]] = {}  # Of other kinds of message.
        self._output = output
        if output:
            output.on_mismatch = lambda: self.on_mismatch()
        self._is_paused = False
        self._paused_at: float | None = None

    async def listen(self, folder: Path) -> None:
        self._folder, path = folder, folder / SOCKET_NAME
        self._server = await asyncio.start_unix_server(self._serve, path, backlog=1024)
        os.chmod(path, 0o666)  # The command may switch to another user.
        if self.sees_workers:
            self.lobby.listen(f"{path}{channel.LOBBY_SUFFIX}")

    def close(self) -> None:
        self.lobby.close()
        self._server.close()
        self.family.errors.clear()

    def with_workers(self) -> list[Process]:
        return [*self.processes.values(), *self.workers.values()]

    def note_pauses(self) -> None:
        """After every change. A worker that waits for debugpy to load is paused too."""
        was_paused = self._is_paused
        self._is_paused = any(each.is_paused for each in self.with_workers()) or any(
            each.wants_debugger for each in self.workers.values()
        )
        if was_paused or self._is_paused:
            self._paused_at = time.monotonic()

    def note_remote_start(self, client: int) -> None:
        """That process has had a command started on some host, which a launcher does."""
        above = ancestors(client)
        for each in self.processes.values():
            is_placed = launched_rank(each.placement, self.host, self.hosts) is not None
            if each.pid in above and each.rank is not None and not is_placed:
                self._make_launcher(each)
        self._note_if_new_program()

    def find(self, process_id: int) -> Process:
        if process := self._known(process_id):
            return process
        raise Refused("that rank has exited")

    def _known(self, process_id: int) -> Process | None:
        return self.processes.get(process_id) or self.workers.get(process_id)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        process: Process | None = None
        try:
            async for message in wire.messages(reader):
                if message["kind"] in _ABOUT_WORKERS:
                    await self.lobby.admit()
                if message["kind"] == "join":
                    process = self._join(_hello(message), writer)
                elif message["kind"] in ("joinAsWorker", "forked", "forkedAgain"):
                    process = self.family.join(message, writer, self._folder)
                elif message["kind"] == "joinAsCopy":
                    process = self.family.join_copy(message, writer)
                elif message["kind"] == "sincePause":
                    self.note_pauses()
                    since = self._paused_at and time.monotonic() - self._paused_at
                    writer.write(channel.encode({"seconds": since}))
                elif message["kind"] == "ray":
                    writer.write(channel.encode({"isDone": self.ray.answer(message)}))
                elif message["kind"] == "rejoin":
                    if not (process := self._known(message["process"])):
                        break
                    process.rejoin(writer)
                elif process:
                    self._on_message(process, message)
                else:
                    self._on_news(message)
            writer.close()
            for _ in range(int(_REJOIN_SECONDS / _POLL_SECONDS)):
                if not (process and process.writer is writer and process.may_rejoin):
                    break
                await asyncio.sleep(_POLL_SECONDS)
        finally:
            writer.close()
            if process and process.writer is writer:
                self._remove(process)

    def _on_message(self, process: Process, message: Json) -> None:
        if message["kind"] == "reply":
            process.on_reply(message)
        elif message["kind"] == "finishing":
            process.is_finishing = True
            self.has_one_left |= not isinstance(process, Worker)
            if process.engine or not isinstance(process, Worker):
                self.changes.notify()
        elif message["kind"] == "record":
            if process.rank is not None and message["record"]:
                process.record = message["record"]
                self.on_record(process.rank, message["record"])
        elif message["kind"] == "endsChild":
            self.family.errors.excuse(message["pid"])
        elif message["kind"] == "hold":
            self.on_hold(process, message["thread"], message["details"])
        elif message["kind"] in self.handlers:
            self.handlers[message["kind"]](process, message)
        elif isinstance(process, Worker):
            self.family.on_message(process, message)
        elif message["kind"] == "incident":
            self.on_fault(process.rank or 0, message["details"])
        else:
            self._on_news(message)

    def _remove(self, process: Process) -> None:
        if isinstance(process, Worker):
            self.family.remove(process)
        elif self.processes.pop(process.id, None):
            _log.info("%s has %s", process.name, "finished" if process.is_finishing else "died")
            process.on_exit()
            self._report_fault(process)
            self.has_lost_one |= not process.is_finishing
            self.has_one_left = True
            self.ray.note_exit(process)
            self.changes.notify()

    def _report_fault(self, process: Process) -> None:
        if (text := process.fault_files.take_fault()) and self._output:
            label = process.rank if process.pipes else None
            stderr = self._output.last_words(process.pipes)
            self._output.write(Record(STDERR, label, text.encode()[: 2**16]))
            self.on_fault(process.rank or 0, describe_fault(text, stderr))

    def _on_news(self, message: Json) -> None:
        if message["kind"] == "notice":
            self.notes.add_notice(message["text"])
        elif message["kind"] == "fileLoaded":
            self.on_file_loaded(message["path"])
        elif message["kind"] == "conditionRaised":
            self.on_condition_raised(message["breakpoint"], message["error"])
        elif message["kind"] == "adjustment":
            self.notes.add_adjustment(message["text"])
        elif message["kind"] == "dropCopy":
            self.family.errors.drop(message["process"])
        elif message["kind"] == "launching" and message["process"] in self.processes:
            self._make_launcher(self.processes[message["process"]])

    def _make_launcher(self, launcher: Process) -> None:
        _log.info("%s turns out to be a launcher", launcher.name)
        self.seen.discard(launcher.rank)
        launcher.rank = None
        for pipe in launcher.pipes:
            pipe.rank = None
        self.changes.notify()

    def _join(self, hello: Hello, writer: asyncio.StreamWriter) -> Process | None:
        for earlier in [each for each in self.processes.values() if each.pid == hello.pid]:
            earlier.is_finishing = True  # It has replaced itself.
            self._remove(earlier)
        rank = self.number_of(hello)
        if rank is None:
            writer.write(channel.encode({"rank": None}))
            return None
        self.family.forget(hello.pid)  # A child of `torch.multiprocessing.spawn` was a worker.
        process = Process(rank, hello, writer, FaultFiles(self._folder))
        output = self._output
        agent_pipes = [pipe.inode for pipe in output.pipes] if output else []
        launched = launched_rank(hello.placement, self.host, self.hosts)
        is_one_of_many = self.hosts > 1 or launched is not None
        pipes = output.open_rank_pipes(process.id, rank) if output and is_one_of_many else {}
        process.pipes = [pipe for _, pipe in pipes.values()]
        paths = {stream: path for stream, (path, _) in pipes.items()}
        process.tell(
            "welcome",
            rank=rank,
            process=process.id,
            pipes=paths,
            agentPipes=agent_pipes,
            agentPid=os.getpid(),
            faultFiles=process.fault_files.prefix,
        )
        self._note_if_new_program()
        self.processes[process.id] = process
        _log.info("rank %s has joined, with pid %s", rank, process.pid)
        self.seen.add(rank)
        self.arrivals.put_nowait(process)
        self.changes.notify()
        return process

    def _note_if_new_program(self) -> None:
        if all(each.rank is None for each in self.processes.values()):
            self.has_lost_one = self.has_one_left = False
            self.family.errors.clear()
            self.on_new_program()

    def _number(self, hello: Hello) -> int | None:
        if self.ray.decides(hello):
            return self.ray.number(hello)
        launched = launched_rank(hello.placement, self.host, self.hosts)
        taken = {each.rank for each in self.processes.values() if each.rank is not None}
        if hello.parent:
            # Of a rank's children, only those that it placed anew are ranks themselves.
            parent = self.processes.get(hello.parent)
            is_placed_anew = parent is not None and parent.placement != hello.placement
            if parent and is_placed_anew and launched is not None and launched == parent.rank:
                self._make_launcher(parent)  # One that we did not know by name.
                return launched
            return launched if is_placed_anew and launched not in taken else None
        if launched is not None:
            return None if launched in taken else launched
        return plain_rank(hello.placement, self.host, self.hosts, taken)


def _hello(join: Json) -> Hello:
    return Hello(
        join["pid"], join["parent"], join["placement"], join["code"], join.get("mayRejoin", False)
    )
