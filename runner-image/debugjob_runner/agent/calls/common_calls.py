"""The calls that every agent answers: mostly what the multiplexer asks on the editor's behalf."""

from __future__ import annotations

import asyncio
import os

from debugjob_api.protocol import agent_calls as calls
from debugjob_api.protocol import incident_kinds as kinds
from debugjob_api.protocol.messages import Json
from debugjob_api.protocol.peer import Refused, Reply
from debugjob_api.protocol.rank_set import RankSet
from debugjob_api.protocol.tools import MissingTools, ToolPiece
from debugjob_runner.agent.calls.server import DONE, Agent, Context, Handlers
from debugjob_runner.agent.debugging.engines import with_refusals
from debugjob_runner.agent.debugging.evaluation import evaluate_all

_MOST_FILE_BYTES = 2**21
_EVALUATING = (
    "It goes on once the expression that it is evaluating returns. Pause interrupts that.\n"
)

Asked = Context[Agent]
handlers: Handlers[Agent] = Handlers()


@handlers.of(calls.PING)
async def ping(_asked: Asked, _request: calls.Empty) -> Reply[calls.Empty]:
    return DONE


@handlers.of(calls.READ_LOG)
async def read_log(asked: Asked, _request: calls.Empty) -> Reply[calls.Empty]:
    return Reply({}, asked.log.read())


@handlers.of(calls.LIST_MISSING_TOOLS)
async def list_missing_tools(asked: Asked, _request: calls.Empty) -> Reply[MissingTools]:
    return Reply({"machine": os.uname().machine, "names": asked.agent.tools.missing()})


@handlers.of(calls.WRITE_TOOL)
async def write_tool(asked: Asked, piece: ToolPiece) -> Reply[calls.Empty]:
    await asyncio.to_thread(asked.client.uploads.write, asked.agent.tools, piece, asked.data)
    return DONE


@handlers.of(calls.EVALUATE)
async def evaluate(asked: Asked, request: calls.EvaluationRequest) -> Reply[calls.Evaluations]:
    return Reply({"answers": await evaluate_all(asked.agent.debugging.ranks, request)})


@handlers.of(calls.ACQUIRE_LEASE)
async def acquire_lease(asked: Asked, request: calls.LeaseRequest) -> Reply[calls.LeaseNumber]:
    leases, before, number = asked.agent.leases, asked.agent.leases.current, request.get("number")
    holder, token = request["holder"], request["token"]
    if number is None:
        number = leases.acquire(asked.client, holder, token, request["takeOver"])
    else:
        leases.present(asked.client, holder, token, number)
    if before and before["number"] != number:
        asked.agent.debugging.editor.on_client_lost()
    return Reply({"number": number})


@handlers.of(calls.READ_DEBUG_SETTINGS)
async def read_settings(asked: Asked, _request: calls.Empty) -> Reply[calls.Configuration]:
    return Reply({"settings": asked.agent.debugging.editor.settings})


@handlers.of(calls.EXPECT_EDITOR)
async def expect_editor(asked: Asked, request: calls.ExpectedRanks) -> Reply[calls.Empty]:
    asked.agent.debugging.gate.expect_editor(RankSet(request["ranks"]))
    return DONE


@handlers.of(calls.CONFIGURE)
async def configure(asked: Asked, request: calls.Configuration) -> Reply[calls.Verdicts]:
    """Answers with each breakpoint's verdict: verified if any rank here has verified it."""
    debugging, settings, root = asked.agent.debugging, request["settings"], asked.agent.root
    await debugging.configure(settings)
    verdicts = {}
    for key, group in settings["breakpoints"].items() if settings else ():
        answers = [
            engine.verdicts[key]
            for _, engine in debugging.engines.ready()
            if engine.breakpoints.get(key) == group
        ]
        path = group["arguments"].get("source", {}).get("path")
        # With no rank here yet, a breakpoint is as good as its file.
        guess = {"verified": path is None or os.path.isfile(root + path), "isGuess": True}
        count = len(group["ids"])
        guesses = with_refusals(group, [guess] * count)[:count]
        verdicts[key] = [
            max(options, key=lambda verdict: verdict["verified"])
            for options in zip(*answers or [guesses])
        ]
    return Reply({"verdicts": verdicts})


@handlers.of(calls.SEND_DAP_REQUEST)
async def send_dap_request(asked: Asked, request: calls.DapRequest) -> Reply[Json]:
    process = asked.agent.debugging.ranks.find(request["process"])
    if not process.engine:
        raise Refused(f"{process.name} is not being debugged")
    return Reply(await process.engine.send(request["command"], request["arguments"]))


@handlers.of(calls.RESUME)
async def resume(asked: Asked, request: calls.ResumeRequest) -> Reply[calls.Empty]:
    debugging = asked.agent.debugging
    command, is_group = request["command"], request["group"]
    if is_group and command == "continue":
        debugging.editor.has_passed_entry = True
    for process, engine in debugging.engines.ready():
        is_named = process.id == request["process"]
        if (is_group or is_named) and engine.is_evaluating:
            debugging.editor.on_output(process, {"category": "important", "output": _EVALUATING})
        if (is_group or is_named) and process.held and engine.stop:
            # There is no next line after a crash.
            if process.held[1]["kind"] in kinds.STOPS:
                engine.resume(command)
            debugging.holds.release_shown(process)
        elif (is_group or is_named) and command != "continue" and engine.is_stood_in_for:
            debugging.engines.step_blocked(process, engine)
        elif is_named and engine.stop:
            engine.resume(command, request["arguments"])
        elif is_group and (engine.stop or (engine.pause_pending and command == "continue")):
            engine.resume(command)
    return DONE


@handlers.of(calls.PAUSE)
async def pause(asked: Asked, request: calls.ShownProcess) -> Reply[calls.Empty]:
    debugging, chosen = asked.agent.debugging, []
    for process, engine in debugging.engines.ready():
        is_rank = process.rank is not None and debugging.editor.selects(process)
        if engine.is_evaluating and not engine.stop:
            process.tell("interrupt", evaluation=None)
        if (is_rank or process.id == request["process"]) and not process.held:
            chosen.append((process, engine))
    debugging.engines.pause(chosen)
    return DONE


@handlers.of(calls.READ_FILE)
async def read_file(asked: Asked, request: calls.FileRequest) -> Reply[calls.FileContent]:
    """Source that the editor has no copy of: a library's, the image's, or that of `python -c`."""
    agent, path = asked.agent, request["path"]
    if path == "<string>" and (code := agent.debugging.ranks.find(request["process"]).inline_code):
        return Reply({"content": code})
    try:
        with open(agent.root + os.path.join(agent.folder, path), "rb") as file:
            return Reply({"content": file.read(_MOST_FILE_BYTES).decode(errors="replace")})
    except OSError as error:
        raise Refused(f"{path} cannot be read in the pod: {error.strerror}") from error
