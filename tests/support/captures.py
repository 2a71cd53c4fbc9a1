"""Takes a snapshot of a frame in this process, as the hook does, and finds values in it."""

import json
import queue
import sys
import threading
import zlib

from debugjob_api.protocol.snapshot.format import parse_literal, to_json, value_at
from debugjob_api.protocol.snapshot.reading import MISSHAPEN, decode
from debugjob_runner.hook.hidden_threads import start_thread
from debugjob_runner.hook.holding import Held
from debugjob_runner.hook.snapshot import capture
from tests.support.snapshots import saved_process, snapshot_of
from tests.support.waiting import PATIENCE_SECONDS


class Saved:
    """A saved value. `.name` and `[key]` lead on, and `+saved` is its entry."""

    def __init__(self, process, entry):
        self._process, self._entry = process, entry

    def __pos__(self):
        return self._entry

    def _at(self, ref):
        return Saved(self._process, value_at(self._process, ref))

    def __getattr__(self, name):
        if name in self._entry.get("attributes", {}):
            return self._at(self._entry["attributes"][name])
        if self._entry.get("keysAreAttributes"):
            return self[name]
        return getattr(self._at(self._entry["inherits"]), name)

    def __getitem__(self, key):
        entry = self._entry
        if "entries" in entry:
            return {plain(self._at(k)): self._at(v) for k, v in entry["entries"]}[key]
        return self._at((entry["items"] + entry.get("lastItems", []))[key])


def plain(saved):
    """The number, the text or the tuple, or else the type's name."""
    entry = +saved
    if entry["type"] == "tuple":
        return tuple(plain(saved[place]) for place in range(entry["length"]))
    return (
        parse_literal(entry["literal"]) if "literal" in entry else entry.get("text", entry["type"])
    )


def variables_of(process, thread=0):
    """Those of the frame in which `eval` lands, and then its globals."""
    thread = process["threads"][thread]
    frame = thread["frames"][thread.get("heldAt", -1)]
    attributes = frame.get("locals", {}) | thread.get("extras", {})
    return Saved(process, {"attributes": attributes, "inherits": frame.get("globals")})


def capture_process(frame, has_text=False, error=None):
    this = threading.get_ident()
    held, answers = {this: Held(frame, error)}, queue.SimpleQueue()
    start_thread(lambda: answers.put(capture.capture(held, this, False, has_text, start_thread)))
    answer = answers.get(timeout=PATIENCE_SECONDS)
    lines = zlib.decompress(answer.pop("values")).splitlines()
    process = {**saved_process(), **answer, "values": list(map(json.loads, lines))}
    [read] = decode(to_json(snapshot_of(process)))["processes"]
    pairs = zip(process["values"], read["values"], strict=True)
    assert not [written for written, value in pairs if value.get("leftOut") == MISSHAPEN]
    return read


def captured(has_text=False):
    """The caller's variables."""
    return variables_of(capture_process(sys._getframe(1), has_text))


def unhurry(monkeypatch):
    """So that a busy machine leaves nothing out."""
    for name in ("_WALKED_BY", "_SHAPES_BY", "_VALUES_BY", "_REPRS_BY"):
        monkeypatch.setattr(capture, name, 60)
