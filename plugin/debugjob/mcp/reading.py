"""The tools that change nothing. Each one's docstring is what the agent reads."""

from typing import Annotated

from mcp.types import CallToolResult
from pydantic import Field

from debugjob.diagnose import report
from debugjob.errors import DebugJobError
from debugjob.mcp.desk import Caller, Desk, Name, Notes, Ranks, Timeout
from debugjob.operations.evaluate import evaluate, evaluate_in_snapshot
from debugjob.operations.logs import logs
from debugjob.operations.ps import ps
from debugjob.operations.snapshot import read_snapshot
from debugjob.operations.stacks import stacks
from debugjob.operations.status import list_sessions
from debugjob.pages import listing, snapshot, status
from debugjob.pages.ps import render_ranks
from debugjob.ranks import comparison_text, stacks_text
from debugjob.ranks.evaluation import DEFAULT_SECONDS, Reach
from debugjob.targets.finding import find_object
from debugjob.targets.session.finding import find_session
from debugjob.targets.target import StacksQuestion
from debugjob.targets.workload.ephemeral_agents import EphemeralOptions
from debugjob.targets.workload.kinds import is_foreign
from debugjob.text import values
from debugjob_api.cluster.client import Cluster
from debugjob_api.hangs.verdict import Kind
from debugjob_api.protocol.messages import Json
from debugjob_api.protocol.rank_set import ALL, name_ranks
from debugjob_api.protocol.standstill import WAIT_SECONDS

Workload = Annotated[
    str, Field(description="A session, or KIND/NAME.", pattern=r"^([\w.-]+/)?[a-z0-9][-a-z0-9.]*$")
]
_NONE_IS_SLOW_YET = (
    "A rank is called slow only after the others have waited for it for 15 to 30 s. "
    "If the job may have been slow for less, call `stacks` again later."
)


class Reading:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk

    async def list(self) -> CallToolResult:
        """List the debug sessions in the namespace."""

        async def work(cluster: Cluster, notes: Notes) -> tuple[Json, str]:
            found = await list_sessions(cluster, False, notes)
            return {"count": len(found), "table": listing.render(found, False)}, "Call `status`."

        return await self._desk.read(work)

    async def status(self, name: Name) -> CallToolResult:
        """Show a session's phase, and the cause of a crash or a hang, with its traceback."""

        async def work(cluster: Cluster, _notes: Notes) -> tuple[Json, str]:
            session = await find_session(cluster, name)
            hang, page = session.status.get("hang"), status.render(session)
            cause = hang["verdict"]["text"] if hang else session.status.get("message", "")
            next_step = "`logs` or `snapshot`" if session.is_finished else "`stacks` or `logs`"
            return {"cause": cause, "phase": session.phase, "page": page}, f"Call {next_step}."

        return await self._desk.read(work)

    async def wait(self, name: Name, caller: Caller, timeout: Timeout = 50) -> CallToolResult:
        """Wait until the job stops, crashes, hangs or ends. Ranks at one place are merged."""
        return await self._desk.wait(name, timeout, caller)

    async def logs(
        self, name: Name, ranks: Ranks = None, tail: Annotated[int, Field(ge=1, le=1000)] = 40
    ) -> CallToolResult:
        """Read the last lines that the program has printed on each host."""

        async def work(cluster: Cluster, notes: Notes) -> tuple[Json, str]:
            chosen, text = values.rank_set(ranks) if ranks else None, bytearray()
            await logs(cluster, name, text.extend, notes, ranks=chosen, tail=tail)
            return {"output": text.decode(errors="replace")}, "For one rank's, give `ranks`."

        return await self._desk.read(work)

    async def stacks(self, name: Workload, with_locals: bool = False) -> CallToolResult:
        """Say whether the job hangs or is slow, which rank is to blame, and where all ranks are.

        It watches a job that stands still for up to 20 s.
        """

        async def work(cluster: Cluster, notes: Notes) -> tuple[Json, str]:
            may_enter = self._desk.allowed.live_attach
            if is_foreign(name) and not may_enter:
                raise DebugJobError(
                    f"{name} is no session, and this would add a container to its pods",
                    "Call `diagnose`, or ask the user to give the server --allow-live-attach.",
                )
            question = StacksQuestion(WAIT_SECONDS, with_locals)
            options = EphemeralOptions(None, None, False, False, may_enter)
            found = await stacks(cluster, name, question, notes, options)
            data: Json = {"verdict": "none was reached"}
            if verdict := found["verdict"]:
                data = {"verdict": verdict["text"], "kind": verdict["kind"]}
                data |= {"odd": name_ranks(verdict["oddRanks"])} if verdict["oddRanks"] else {}
            data["stacks"] = stacks_text.render({**found, "verdict": None}, in_colour=False)
            if verdict and verdict["kind"] == Kind.MOVING and not verdict["slowRanks"]:
                return data, _NONE_IS_SLOW_YET
            return data, "Read those lines in the project. For values, call `eval`."

        return await self._desk.read(work)

    async def ps(self, name: Name, ranks: Ranks = None) -> CallToolResult:
        """List the ranks and workers, with each one's state, line, CPU and memory."""

        async def work(cluster: Cluster, _notes: Notes) -> tuple[Json, str]:
            rows = await ps(cluster, name, values.rank_set(ranks or ALL))
            return {"table": render_ranks(rows)}, "Call `stacks` for a verdict."

        return await self._desk.read(work)

    async def diagnose(self, name: Workload) -> CallToolResult:
        """Say why a session or any workload does not start or has failed, and whose fault it is."""

        async def work(cluster: Cluster, _notes: Notes) -> tuple[Json, str]:
            found = report.build(await (await find_object(cluster, name)).survey())
            data = {"cause": found["summary"], "report": report.render(found)}
            if "caveat" in found:
                return data, "Call `stacks` to see whether it hangs."
            return data, "Call `status`." if found["healthy"] else "Follow the report's remedy."

        return await self._desk.read(work)

    async def snapshot(self, name: Name, ranks: Ranks = None) -> CallToolResult:
        """Show the frames and variables that were saved at a crash, a hang or a held stop."""

        async def work(cluster: Cluster, notes: Notes) -> tuple[Json, str]:
            saved = await read_snapshot(cluster, name, values.rank_set(ranks or ALL), notes)
            return {"snapshot": snapshot.render(saved)}, "Look into a variable with `eval`."

        return await self._desk.read(work)

    async def eval(
        self,
        name: Name,
        expression: Annotated[str, Field(description="Python.", min_length=1)],
        ranks: Ranks = None,
        frame: Annotated[str | None, Field(description="FUNCTION or FILE[:LINE].")] = None,
        running: Annotated[bool, Field(description="Also ranks that are not stopped.")] = False,
    ) -> CallToolResult:
        """Evaluate an expression on every stopped rank, merge equal values, and name the odd ranks.

        After the run's end, or if the server only reads, it looks up names, attributes and indexes
        in the snapshot, and runs nothing.
        """

        async def work(cluster: Cluster, notes: Notes) -> tuple[Json, str]:
            reach = Reach(str(values.rank_set(ranks or ALL)), frame, running=running)
            ask = evaluate if self._desk.allowed.execute else evaluate_in_snapshot
            found = await ask(cluster, name, expression, reach, DEFAULT_SECONDS, notes)
            data = {"odd": name_ranks(found["differing"])} if found["differing"] else {}
            data["values"] = comparison_text.render(found, with_frames=bool(frame))
            return data, "Call `eval` again, or go on with `step`."

        return await self._desk.read(work)
