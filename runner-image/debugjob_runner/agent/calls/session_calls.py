"""The calls that a session's agent answers. gdb's module loads at first use, to keep it small."""

from __future__ import annotations

import asyncio
import json
import zlib
from typing import TYPE_CHECKING

from debugjob_api.protocol import agent_calls as calls
from debugjob_api.protocol import reasons, replicas
from debugjob_api.protocol.messages import DesiredState
from debugjob_api.protocol.peer import Refused, Reply
from debugjob_api.protocol.relay import RelayPosition
from debugjob_api.protocol.reloads import Reloaded
from debugjob_runner.agent.calls import common_calls, exec_calls, file_calls
from debugjob_runner.agent.calls.server import DONE, Context, Handlers
from debugjob_runner.agent.session_agent import SessionAgent

if TYPE_CHECKING:
    from debugjob_runner.agent.ide.ide import Ide
    from debugjob_runner.agent.launcher.line import Line

Asked = Context[SessionAgent]
handlers: Handlers[SessionAgent] = Handlers(
    common_calls.handlers, exec_calls.handlers, file_calls.handlers
)


@handlers.of(calls.SET_DESIRED_STATE)
async def set_desired_state(asked: Asked, desired: DesiredState) -> Reply[calls.Empty]:
    asked.client.is_operator = True
    asked.agent.follow(desired)
    return DONE


@handlers.of(calls.STOP)
async def stop(asked: Asked, _request: calls.ShownProcess) -> Reply[calls.Empty]:
    holder = lease["holder"] if (lease := asked.agent.leases.current) else "the debugger"
    message = f"{holder} stopped the program from the debugger"
    asked.agent.run.end({"exitCode": None, "reason": reasons.STOPPED, "message": message})
    return DONE


@handlers.of(calls.READ_OUTPUT)
async def read_output(asked: Asked, request: calls.OutputRequest) -> Reply[calls.Offset]:
    output, wanted = asked.agent.output_of(request["run"]), request["offset"]
    if output is None:
        return Reply({"offset": wanted or 0})
    offset = output.spool.recent if wanted is None else wanted
    asked.client.has_output_to_read = True
    await output.changes.until(lambda: output.spool.end > offset or output.closed)
    start, data = output.spool.read(offset, request.get("mostBytes"), request.get("mostBehind"))
    if output.closed:
        asked.client.has_output_to_read = bool(data)
        asked.agent.host.changes.notify()
    return Reply({"offset": start}, data)


@handlers.of(calls.READ_OUTCOME)
async def read_outcome(asked: Asked, _request: calls.Empty) -> Reply[calls.Empty]:
    return Reply({}, asked.agent.run.state.outcome_file.read_bytes())


@handlers.of(calls.DISCARD_EVIDENCE)
async def discard_evidence(asked: Asked, _request: calls.Empty) -> Reply[calls.Empty]:
    await asked.agent.run.recorder.stop_uploading()
    return DONE


def _line(asked: Asked, position: RelayPosition) -> Line:
    if (launcher := asked.agent.run.program.launcher) is None:
        raise Refused("each host of this session has its own launcher")
    return launcher.line_at(position)


@handlers.of(calls.READ_RELAY)
async def read_relay(asked: Asked, request: RelayPosition) -> Reply[calls.Offset]:
    offset, data = await _line(asked, request).read(request["offset"])
    return Reply({"offset": offset}, data)


@handlers.of(calls.WRITE_RELAY)
async def write_relay(asked: Asked, request: RelayPosition) -> Reply[calls.Offset]:
    return Reply({"offset": await _line(asked, request).write(request["offset"], asked.data)})


@handlers.of(calls.READ_SOURCE_INDEX)
async def read_source_index(asked: Asked, _request: calls.Empty) -> Reply[calls.SourceDigest]:
    return Reply({"digest": asked.agent.host.source.digest}, asked.agent.host.source.index())


@handlers.of(calls.WRITE_SOURCE)
async def write_source(asked: Asked, request: calls.SourceChunk) -> Reply[calls.Empty]:
    asked.agent.host.source.write_chunk(request["upload"], request["offset"], asked.data)
    return DONE


@handlers.of(calls.COMMIT_SOURCE)
async def commit_source(asked: Asked, request: calls.SourceChange) -> Reply[calls.Empty]:
    await asked.agent.host.source.commit(request)
    return DONE


@handlers.of(calls.SHARE_SOURCE)
async def share_source(asked: Asked, request: calls.ShareRequest) -> Reply[calls.SharedHosts]:
    copied = await asked.agent.host.source.share(request["upload"], request["hosts"])
    return Reply({"hosts": copied})


@handlers.of(calls.READ_SHARED_SOURCE)
async def read_shared_source(asked: Asked, request: calls.SharedChunk) -> Reply[calls.Empty]:
    return Reply({}, asked.agent.host.source.sharing.read(request["number"], request["offset"]))


@handlers.of(calls.NOTE_SOURCE_SHARED)
async def note_source_shared(asked: Asked, request: calls.ShareResult) -> Reply[calls.Empty]:
    asked.agent.host.source.sharing.note_copied(request["number"], request["hosts"])
    return DONE


@handlers.of(calls.PREPARE_RELOAD)
async def prepare_reload(asked: Asked, request: calls.ReloadRequest) -> Reply[calls.Empty]:
    reloads = asked.agent.run.reloads
    asked.client.at_end.append(lambda: reloads.on_client_lost(request["upload"]))
    await reloads.prepare(request)
    return DONE


@handlers.of(calls.COMMIT_RELOAD)
async def commit_reload(asked: Asked, request: calls.ReloadName) -> Reply[Reloaded]:
    return Reply(await asked.agent.run.reloads.commit(request["upload"]))


@handlers.of(calls.ABORT_RELOAD)
async def abort_reload(asked: Asked, request: calls.ReloadName) -> Reply[calls.Empty]:
    asked.agent.run.reloads.abort(request["upload"])
    return DONE


@handlers.of(calls.SAMPLE_RANKS)
async def sample_ranks(asked: Asked, request: calls.SampleRequest) -> Reply[calls.RankSamples]:
    samples = asked.agent.run.recorder.samples
    ranks = await samples.take(request["locals"], request["native"])
    return Reply({"ranks": ranks, "strays": samples.strays})


@handlers.of(calls.READ_SAMPLES)
async def read_samples(asked: Asked, _request: calls.Empty) -> Reply[calls.Empty]:
    samples = asked.agent.run.recorder.samples
    ranks = await samples.take()
    return Reply({}, zlib.compress(json.dumps([*ranks, *samples.strays]).encode()))


@handlers.of(calls.READ_SNAPSHOT)
async def read_snapshot(asked: Asked, request: calls.SnapshotRequest) -> Reply[calls.Empty]:
    run = asked.agent.run
    await run.recorder.snapshots.until_taken()
    part = run.recorder.snapshots.part
    if part is None or request["run"] != run.state.number:
        return DONE
    wanted = request.get("ranks"), request["mostBytes"], request.get("leading")
    return Reply({}, await asyncio.to_thread(part.packed, *wanted))


@handlers.of(calls.READ_CHECKS)
async def read_checks(asked: Asked, request: replicas.ChecksRequest) -> Reply[replicas.Replicas]:
    return Reply({"replicas": asked.agent.run.replicas.report(request["most"])})


@handlers.of(calls.READ_SUMS)
async def read_sums(asked: Asked, request: replicas.CheckId) -> Reply[calls.Empty]:
    return Reply({}, asked.agent.run.replicas.sums(request))


@handlers.of(calls.EXPECT_HOLD)
async def expect_hold(asked: Asked, request: replicas.CheckId) -> Reply[calls.Empty]:
    asked.agent.run.replicas.expect_hold(request)
    return DONE


@handlers.of(calls.SETTLE_CHECKS)
async def settle_checks(asked: Asked, request: replicas.Settlement) -> Reply[calls.Empty]:
    asked.agent.run.replicas.settle(request["outcomes"], asked.data)
    return DONE


@handlers.of(calls.LIST_TASKS)
async def list_tasks(asked: Asked, _request: calls.Empty) -> Reply[calls.TaskList]:
    native, ranks = asked.agent.run.native, asked.agent.debugging.ranks
    return Reply({"tasks": native.listing(), "seen": sorted(native.seen | ranks.seen)})


@handlers.of(calls.READ_STREAM)
async def read_stream(asked: Asked, request: calls.StreamId) -> Reply[calls.Empty]:
    return Reply({}, await asked.client.streams.find(request["stream"]).read())


@handlers.of(calls.WRITE_STREAM)
async def write_stream(asked: Asked, request: calls.StreamId) -> Reply[calls.Empty]:
    asked.client.streams.find(request["stream"]).write(asked.data)
    return DONE


@handlers.of(calls.CLOSE_STREAM)
async def close_stream(asked: Asked, request: calls.StreamId) -> Reply[calls.Empty]:
    asked.client.streams.find(request["stream"]).close()
    return DONE


@handlers.of(calls.START_GDB)
async def start_gdb(asked: Asked, request: calls.GdbRequest) -> Reply[calls.StreamId]:
    from debugjob_runner.agent.native import gdb

    stream = await gdb.start(asked.agent.host, asked.agent.run.native, asked.agent.folder, request)
    return Reply({"stream": asked.client.streams.add(stream)})


@handlers.of(calls.STORE_GDB_SOURCES)
async def store_gdb_sources(asked: Asked, _request: calls.Empty) -> Reply[calls.Empty]:
    from debugjob_runner.agent.native import gdb

    await asyncio.to_thread(gdb.store_sources, asked.agent.host, asked.data)
    return DONE


@handlers.of(calls.NOTE_GDB_ATTACHED)
async def note_gdb_attached(asked: Asked, request: calls.RankNumbers) -> Reply[calls.Empty]:
    asked.agent.run.native.note_gdbs(request["ranks"])
    return DONE


def _ide(asked: Asked) -> Ide:
    if asked.agent.ide is None:
        raise Refused("this session has no IDE")
    return asked.agent.ide


@handlers.of(calls.START_IDE)
async def start_ide(asked: Asked, request: calls.IdeRequest) -> Reply[calls.IdeAccess]:
    return Reply(await _ide(asked).start(request))


@handlers.of(calls.ACCEPT_IDE_EDITOR)
async def accept_ide_editor(asked: Asked, _request: calls.Empty) -> Reply[calls.StreamId]:
    return Reply({"stream": asked.client.streams.add(await _ide(asked).next_editor())})


@handlers.of(calls.READ_EDITS)
async def read_edits(asked: Asked, request: calls.EditsRequest) -> Reply[calls.EditNames]:
    return await _ide(asked).offer_edits(request.get("mostBytes"))


@handlers.of(calls.READ_RETURNED_FILES)
async def read_returned_files(asked: Asked, request: calls.Paths) -> Reply[calls.ReturnedFiles]:
    return await asyncio.to_thread(_ide(asked).returned_files, request["paths"])


@handlers.of(calls.NOTE_EDITS_RETURNED)
async def note_edits_returned(asked: Asked, request: calls.EditsReceipt) -> Reply[calls.Empty]:
    await _ide(asked).take_as_returned(request["hashes"], request.get("saved", request["hashes"]))
    return DONE


@handlers.of(calls.TELL_IDE)
async def tell_ide(asked: Asked, request: calls.IdeMessage) -> Reply[calls.Empty]:
    _ide(asked).tell(request["text"], bool(request.get("isWarning")))
    return DONE


@handlers.of(calls.WRITE_EXTENSION)
async def write_extension(asked: Asked, request: calls.Offset) -> Reply[calls.Empty]:
    _ide(asked).write_extension(request["offset"], asked.data)
    return DONE


@handlers.of(calls.INSTALL_EXTENSION)
async def install_extension(asked: Asked, _request: calls.Empty) -> Reply[calls.Empty]:
    await _ide(asked).install_extension()
    return DONE
