"""Waits for a stop, shows it, and takes commands until one lets the program go on."""

import asyncio
import signal
import sys
from collections.abc import Callable
from contextlib import suppress

from debugjob.editor.console.client import Client, is_worker
from debugjob.editor.console.commands import Commands
from debugjob.editor.console.keyboard import open_keyboard
from debugjob.text.printable import printable
from debugjob_api.protocol.messages import Json
from debugjob_api.protocol.peer import Refused
from debugjob_api.protocol.rank_set import name_ranks
from debugjob_api.protocol.tasks import Tasks

_OTHER_RANKS_SECONDS = 2.0
_REPEATED = ("n", "s", "r", "c", "next", "step")


async def debug_in_terminal(
    port: int, write: Callable[[str], None], leave: Callable[[], object], is_snapshot: bool = False
) -> None:
    """`leave` ends the attach, and keeps a pause."""

    def show_output(body: Json) -> None:
        if not body["output"].startswith("debugjob: "):  # Those are on this terminal already.
            write(printable(body["output"]))

    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    client, tasks = Client(writer, show_output), Tasks()
    tasks.start(client.read(reader))
    try:
        commands = Commands(client, is_snapshot)
        await _attach(client, tasks)
        await _Console(client, commands, tasks, write, leave).converse()
    except Refused:
        pass  # The run has ended, and the attach says why.
    finally:
        tasks.cancel()
        writer.close()


async def _attach(client: Client, tasks: Tasks) -> None:
    await client.request("initialize", clientID="debugjob", adapterID="debugpy")
    attaching = tasks.start(client.request("attach"))
    attaching.add_done_callback(lambda task: task.cancelled() or task.exception())
    await client.changes.until(lambda: client.is_initialized or client.is_over)
    await client.request("setExceptionBreakpoints", filters=["uncaught"])
    await client.request("configurationDone")
    await attaching


class _Console:
    def __init__(
        self,
        client: Client,
        commands: Commands,
        tasks: Tasks,
        write: Callable[[str], None],
        leave: Callable[[], object],
    ) -> None:
        self._client, self._commands, self._tasks = client, commands, tasks
        self._write, self._leave = write, leave
        self._keyboard = open_keyboard(commands.complete, write)
        self._is_pausing = False
        self._last_line = ""

    async def converse(self) -> None:
        client, commands = self._client, self._commands
        if self._keyboard.is_interactive and commands.is_snapshot:
            self._print("Type h for help.")
        elif self._keyboard.is_interactive and sys.platform != "win32":
            asyncio.get_running_loop().add_signal_handler(signal.SIGINT, self._interrupt)
            self._print("Type h for help. Ctrl-C pauses the program.")
        if not await client.changes.until(lambda: client.stops, _OTHER_RANKS_SECONDS / 4):
            await self._pause_if_late()
        while not commands.has_left:
            await client.changes.until(
                lambda: client.stops or client.has_run_ended or client.is_over
            )
            if client.is_over:
                return
            with suppress(Refused):  # The rank has gone again.
                if client.stops and not commands.position.is_current:
                    await self._show_stop()
            await self._take_command()

    async def _pause_if_late(self) -> None:
        """A program that is already running would give no prompt to set a breakpoint at."""
        await self._client.late_stops()
        if (
            not (await self._client.request("debugjobWillStop"))["atEntry"]
            and not self._client.stops
        ):
            await self._client.request("pause", threadId=0)

    async def _show_stop(self) -> None:
        client, position = self._client, self._commands.position
        self._is_pausing = False
        await client.late_stops()
        while await self._are_more_stops_due():
            if not await client.changes.after(client.changes.count, _OTHER_RANKS_SECONDS):
                break
        stops = await position.stops_by_owner()
        if not stops:
            return
        owner = _owner_to_show(stops, position.owner, self._commands.is_stepping)
        owner = next(iter(stops)) if self._commands.is_snapshot else owner  # The culprit.
        await position.go_to(owner, stop := stops[owner])
        ranks = [int(each[5:]) for each in stops if each[5:].isdecimal() and not is_worker(owner)]
        if stop["reason"] == "exception":
            self._print(printable(f"{owner} raised {stop.get('text')}: {stop.get('description')}"))
        elif stop["reason"] != "step" and not self._commands.is_snapshot:
            groups = await client.groups()
            who = groups.get(owner, owner) if groups or not ranks else name_ranks(ranks)
            self._print(printable(f"{who} stopped ({stop['reason']})"))
        self._print(await position.describe())

    async def _are_more_stops_due(self) -> bool:
        """Ranks stop together. A worker stops alone."""
        position = self._commands.position
        stopped, owners = await position.stops_by_owner(), (await self._client.owners()).values()
        if self._commands.is_stepping and position.owner in set(owners) - set(stopped):
            return True
        ranks = {owner for owner in owners if not is_worker(owner)}
        return bool(ranks & set(stopped) and ranks - set(stopped))

    async def _take_command(self) -> None:
        client, position = self._client, self._commands.position
        prompt = printable(f"({position.owner}) ") if position.is_current else "(ended) "
        typing = self._tasks.start(self._keyboard.next_line(prompt))
        ending = self._tasks.start(client.changes.until(lambda: client.is_over))
        await asyncio.wait([typing, ending], return_when=asyncio.FIRST_COMPLETED)
        ending.cancel()
        if not typing.done():
            typing.cancel()
        elif (line := typing.result()) is not None:
            await self._run(line)
        elif self._keyboard.is_interactive:
            self._leave()
            await asyncio.Event().wait()
        else:  # The end of a pipe lets the program finish.
            await self._commands.leave(ends_program=False)

    async def _run(self, line: str) -> None:
        if self._keyboard.is_interactive and not line.strip() and self._last_line in _REPEATED:
            line = self._last_line
        self._last_line = line.strip()
        try:
            # A `rerun` from another terminal may have moved the program since the prompt was shown.
            if self._client.stops and not self._commands.position.is_current:
                await self._show_stop()
            answer = await self._commands.run(line)
        except Refused as refusal:
            answer = printable(f"*** {refusal}")
        if answer:
            self._print(answer)

    def _interrupt(self) -> None:
        """A second Ctrl-C leaves, for a program that does not stop."""
        if self._is_pausing:
            self._leave()
            return
        self._is_pausing = True
        self._print("\npausing; press Ctrl-C again to leave")
        pausing = self._tasks.start(self._client.request("pause", threadId=0))
        pausing.add_done_callback(lambda task: task.cancelled() or task.exception())

    def _print(self, line: str) -> None:
        self._write(f"{line}\n")


def _owner_to_show(stops: dict[str, Json], current: str, is_stepping: bool) -> str:
    first = next(iter(stops))
    if is_stepping and current in stops and stops[current]["reason"] == "step":
        crashed = [owner for owner in stops if stops[owner]["reason"] == "exception"]
        return crashed[0] if crashed else current
    if stops[first]["reason"] == "exception":
        # A rank only raises its worker's error again.
        own = (owner for owner in stops if owner.startswith(f"{first}/"))
        return next((owner for owner in own if stops[owner]["reason"] == "exception"), first)
    lowest = min(stops, key=lambda owner: (len(owner), owner))  # Rank 2 before rank 10.
    return current if current in stops else lowest
