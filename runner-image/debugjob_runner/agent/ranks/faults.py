"""The agent's side of faulthandler: the stacks of a rank whose GIL is stuck, or that has died."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import os
import re
from pathlib import Path

from debugjob_api.protocol.aborts import ABORTED, last_abort
from debugjob_api.protocol.messages import IncidentDetails
from debugjob_api.protocol.stacks import Frame
from debugjob_runner.hook import DUMP_SIGNAL, DUMP_SUFFIX, FAULT_SUFFIX, THREADS_SUFFIX
from debugjob_runner.hook.children import starts_process
from debugjob_runner.hook.invocation import is_own_code, is_tooling

_FRAME = re.compile(r'^  File "(.*)", line (\d+) in (.*)$', re.MULTILINE)
_STANDARD_LIBRARY = re.compile(r"/lib(64)?/python3[\d.]*t?/")  # It may not be the agent's.
_ESCAPE = re.compile(r"\\(?:x([0-9a-f]{2})|u([0-9a-f]{4}))")
_FAULTING_STACK = re.compile(r"^(?:Current thread|Stack ).*?(?:\n\n|\Z)", re.MULTILINE | re.DOTALL)
_SIGNALS = {
    "Segmentation fault": "SIGSEGV",
    "Floating point exception": "SIGFPE",
    "Floating-point exception": "SIGFPE",
    "Illegal instruction": "SIGILL",
    "Bus error": "SIGBUS",
    "Aborted": "SIGABRT",
}
_TGKILL = {"x86_64": 234, "aarch64": 131}
_MOST_BYTES = 2**18
_MOST_THREADS = 64
_ONE_THREAD_SECONDS = 0.2
_numbers = itertools.count(1)


class FaultFiles:
    """A process's, which its forks share but for the one of faults."""

    def __init__(self, folder: Path | None) -> None:
        """With no folder, there are none."""
        self.prefix = f"{folder or os.devnull}/process-{next(_numbers)}"
        self._users = 1
        self._dumping = asyncio.Lock()
        for suffix in (DUMP_SUFFIX, FAULT_SUFFIX, THREADS_SUFFIX) if folder else ():
            with contextlib.suppress(OSError):
                # Not by pathlib, which interns each name: in Python 3.12, for good.
                os.close(os.open(self.prefix + suffix, os.O_CREAT | os.O_WRONLY))
                os.chmod(self.prefix + suffix, 0o666)  # The command may switch to another user.

    def share(self) -> FaultFiles:
        self._users += 1
        return self

    def take_fault(self) -> str:
        """Once the process has gone."""
        text = self._read_fault()
        self.give_up()
        return text

    def give_up(self) -> None:
        self._users -= 1
        for suffix in () if self._users else (DUMP_SUFFIX, FAULT_SUFFIX, THREADS_SUFFIX):
            with contextlib.suppress(OSError):
                os.unlink(self.prefix + suffix)

    async def dump_threads(self, pid: int, only_main: bool = False) -> dict[int, list[Frame]]:
        """By thread id. One thread at a time, as they all write to one file."""
        stacks = {}
        async with self._dumping:
            # Kept open, as the file is removed if the process ends right after its dump.
            with contextlib.suppress(OSError), open(self.prefix + DUMP_SUFFIX, "r+b") as dump:
                tids = self._python_threads(pid) if self._can_dump(pid) else []
                for tid in [pid] if only_main and tids else tids[:_MOST_THREADS]:
                    dump.truncate(0)
                    _signal_thread(pid, tid)
                    if frames := parse_frames(await _finished_dump(dump.fileno())):
                        stacks[tid] = frames
        return stacks

    def _can_dump(self, pid: int) -> bool:
        """If the program has closed our file, the dump could land in one of its own."""
        if not handles_dump_signal(pid):
            return False
        name = "/" + os.path.basename(self.prefix) + DUMP_SUFFIX
        try:
            for number in reversed(os.listdir(f"/proc/{pid}/fd")):
                with contextlib.suppress(FileNotFoundError):
                    if os.readlink(f"/proc/{pid}/fd/{number}").endswith(name):
                        return True
        except PermissionError:  # It is another user's.
            return True
        return False

    def _python_threads(self, pid: int) -> list[int]:
        tids = sorted(int(name) for name in os.listdir(f"/proc/{pid}/task"))
        with open(self.prefix + THREADS_SUFFIX, "rb") as marks:
            return [t for t in tids if t == pid or os.pread(marks.fileno(), 1, t) == b"\1"]

    def _read_fault(self) -> str:
        try:
            with open(self.prefix + FAULT_SUFFIX, "rb") as file:
                return file.read(_MOST_BYTES).decode(errors="replace")
        except OSError:
            return ""


def handles_dump_signal(pid: int) -> bool:
    """A program that has reset its handlers would die of the signal."""
    try:
        with open(f"/proc/{pid}/status", "rb") as file:
            caught = re.search(rb"SigCgt:\s*(\w+)", file.read())
    except OSError:
        return False
    return bool(caught and int(caught[1], 16) >> (DUMP_SIGNAL - 1) & 1)


async def _finished_dump(descriptor: int) -> str:
    last = b""
    for _ in range(int(_ONE_THREAD_SECONDS / 0.01)):
        await asyncio.sleep(0.01)
        if (text := os.pread(descriptor, _MOST_BYTES, 0)) == last and text.endswith(b"\n"):
            break
        last = text
    return last.decode(errors="replace")


def _signal_thread(pid: int, tid: int) -> None:
    try:
        import ctypes

        ctypes.CDLL(None).syscall(_TGKILL[os.uname().machine], pid, tid, DUMP_SIGNAL)
    except (ImportError, KeyError):
        if tid == pid:  # The kernel prefers the main thread.
            os.kill(pid, DUMP_SIGNAL)


def parse_frames(text: str) -> list[Frame]:
    """From faulthandler's text, which escapes all that is not ASCII."""
    frames: list[Frame] = []
    for escaped, line, function in reversed(_FRAME.findall(text)):
        file = _ESCAPE.sub(lambda match: chr(int(match[1] or match[2], 16)), escaped)
        if not is_tooling(file):
            own = is_own_code(file) and not _STANDARD_LIBRARY.search(file)
            frames.append(
                {"file": file, "line": int(line), "function": function, "own": own, "age": 0}
            )
    return frames


def without_inherited(frames: list[Frame]) -> list[Frame]:
    """A forked worker's stack begins with that of its parent at the fork."""
    starts = [n for n, each in enumerate(frames) if starts_process(each["file"], each["function"])]
    return frames[max(starts, default=0) :]


def describe_fault(text: str, stderr: str, is_worker: bool = False) -> IncidentDetails:
    cause = text.partition("Fatal Python error: ")[2].partition("\n")[0]
    summary = f"{_SIGNALS[cause]} ({cause})" if cause in _SIGNALS else cause
    words = last_abort(stderr) if cause == "Aborted" else None
    summary = ABORTED + words if words else summary
    faulting = _FAULTING_STACK.search(text)
    stack = faulting[0] if faulting else text
    frames = parse_frames(stack)
    frames = without_inherited(frames) if is_worker else frames
    place = next((frame for frame in reversed(frames) if frame["own"]), None)
    return {
        "kind": "Signal",
        "summary": summary or "a fatal signal",
        "file": place["file"] if place else "",
        "line": place["line"] if place else 0,
        "traceback": stack.strip()[:8000],
    }
