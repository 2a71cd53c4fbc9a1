"""`eval` on snapshots that lack things, or that were made to do harm."""

import collections
import enum
import json
import sys

import pytest
from hypothesis import given

from debugjob.editor.snapshot.threads import threads_of
from debugjob.editor.snapshot.variables import Variables
from debugjob.errors import DebugJobError
from debugjob.project.folders import Project
from debugjob.ranks.comparison_text import render
from debugjob.ranks.evaluation import Reach
from debugjob.snapshots import overview, sources
from debugjob.snapshots.evaluation import evaluate
from debugjob_api.protocol.rank_set import RankSet
from debugjob_api.protocol.snapshot.reading import Unreadable, decode
from tests.support.captures import capture_process, unhurry
from tests.support.fuzzing import damaged, seeded
from tests.support.snapshots import FILE, saved_process, snapshot_of

SECRET = "strings need --dump-locals"
ARRAY = {"library": "torch", "shape": [2, 2], "dtype": "float32", "device": "cuda:1"}
VALUES = {
    "one": {"type": "int", "literal": "1"},
    "key": {"type": "str", "text": "ids", "length": 3},
    "token": {"type": "str", "length": 5, "leftOut": SECRET},
    "long": {"type": "list", "length": 9, "items": [0], "lastItems": [1], "leftOut": "too long"},
    "small": {"type": "Tensor", "array": ARRAY, "elements": [1.0, 2.0, "nan", 4.0]},
    "large": {"type": "Tensor", "array": ARRAY},
    "pair": {"type": "tuple", "length": 2, "items": [0, 1]},
    "batch": {"type": "dict", "length": 3, "entries": [[1, 4], [2, 0], [6, 3]], "leftOut": SECRET},
    "Base": {"type": "type", "shown": "<class Base>", "attributes": {"rate": 0}, "inherits": 8},
    "whole": {"type": "Config", "attributes": {"me": 9, "gone": 99}, "inherits": 8},
    "partial": {"type": "Config", "attributes": {}, "inherits": 8, "leftOut": "too deep"},
    "module": {"type": "module", "attributes": {"EPOCHS": 0}},
}


def process_with(values, rank=0, **frame):
    process = saved_process(rank) | {"values": list(values.values()), "cut": "no room"}
    [thread] = process["threads"]
    thread["heldAt"] = 0
    thread["frames"][0] |= {"locals": {name: n for n, name in enumerate(values)}, **frame}
    return process


SNAPSHOT = snapshot_of(process_with(VALUES, globals=11))


def said(expression, snapshot=SNAPSHOT, **reach):
    return render(evaluate(snapshot, expression, Reach(**reach)))


@pytest.mark.parametrize(
    ("expression", "answer"),
    [
        ("EPOCHS", "1"),
        ("long", "[1, … 7 more, 'ids'] (left out: too long)"),
        ("long[-1][0]", "'i'"),
        ("long[4]", "(long[4] was not saved: too long)"),
        ("long[9]", "IndexError: list index out of range"),
        ("pair[one]", "'ids'"),
        ("token", f"<str of length 5> (left out: {SECRET})"),
        ("batch[token]", "1"),
        ("pair[token]", f"(token was not saved: {SECRET})"),
        ("batch['label']", f"(batch['label'] was not saved: {SECRET})"),
        ("batch['labels']", "KeyError: 'labels'"),
        ("batch[1, 'ids'][0]", "1"),
        ("batch[key].shape", "torch.Size([2, 2])"),
        ("small.shape[-1]", "2"),
        ("small[-1]", "torch float32 (2,) on cuda:1, range [4, 4], 1 NaN, values [nan, 4.0]"),
        ("small[0, 1]", "torch float32 () on cuda:1, range [2, 2], 0 NaN, values [2.0]"),
        ("large[0]", "(large[0] was not saved: only small tensors have their elements saved)"),
        ("large[0, 2]", "IndexError: index 2 is out of bounds for dimension 1 with size 2"),
        ("whole.me.me.rate", "1"),
        ("whole.gone.x", "(whole.gone was not saved: no room)"),
        ("partial.rate", "(partial.rate was not saved: too deep)"),
        ("pair.size", "AttributeError: 'tuple' object has no attribute 'size'"),
        ("absent", "NameError: name 'absent' is not defined"),
    ],
)
def test_what_was_left_out_is_told_from_what_did_not_exist(expression, answer):
    assert said(expression) == f"rank 0: {answer}"


def test_a_global_never_answers_for_a_local_that_was_left_out():
    snapshot = snapshot_of(process_with(VALUES, globals=11, leftOut="too many"))
    assert said("EPOCHS", snapshot) == "rank 0: (EPOCHS was not saved: too many)"


@pytest.mark.parametrize(
    "expression",
    [
        *("len(pair)", "one + 1", "pair[:1]", "pair[print(1)]", "[x for x in pair]", "one = 2"),
        *(
            "f'{one}'",
            "one; one",
            "",
            "pair[",
            "\0",
            "pair[-'a']",
            "(" * 900,
            "whole" + ".me" * 500,
        ),
    ],
    ids=lambda text: repr(text[:20]),
)
def test_all_else_is_refused(expression):
    with pytest.raises(DebugJobError, match="only names, attributes and indexes"):
        said(expression)


def test_a_rank_that_was_left_out_has_no_other_ranks_values():
    gap = {"ranks": "1-2", "why": "no room without --bucket", "sameStackAs": 0}
    snapshot = SNAPSHOT | {"leftOut": [gap]}
    why = "not saved: no room without --bucket; the stack was that of rank 0"
    assert said("one", snapshot) == f"rank 0: 1\nranks 1-2: ({why})"
    assert said("one", snapshot, ranks="2") == f"rank 2: ({why})"
    [thread], variables = threads_of(snapshot, RankSet("2")), Variables()
    assert (thread.name, thread.stack[0].data["line"]) == ("rank 2 (not saved)", 2)
    for scope in variables.scopes(thread.stack[0]):
        assert [row["name"] for row in variables.of(scope["variablesReference"])] == ["(not saved)"]


@pytest.mark.parametrize("first", [VALUES["one"], VALUES["large"]])
def test_a_rank_with_less_room_does_not_seem_to_differ(first):
    whole = {"type": "list", "length": 2, "items": [0, 0]}
    lists = [whole, whole, whole | {"items": [0], "leftOut": "no room"}, whole | {"items": [0, 9]}]
    processes = [process_with({"first": first, "x": x}, rank) for rank, x in enumerate(lists)]
    for odd in processes[2:]:
        report = evaluate(snapshot_of(*processes[:2], odd), "x", Reach())
        assert (report["differing"], report["differences"]) == ([], [])
        assert "left out: no room" in render(report)


def test_values_that_share_their_parts_without_end_give_a_bounded_answer():
    doubling = {f"v{n}": {"type": "list", "length": 9, "items": [n + 1] * 9} for n in range(5000)}
    for last in (VALUES["one"], VALUES["large"]):
        snapshot = snapshot_of(process_with(doubling | {"last": last}))
        for name in ("v0", "v4990"):
            answer = said(name, snapshot)
            assert "too large" in answer and len(answer) < 10_000


def test_a_misshapen_value_says_so():
    stored = snapshot_of(process_with({"x": {"type": 1}}))
    answer = said("x", decode(json.dumps(stored).encode()))
    assert answer == "rank 0: (x was not saved: what was saved of it cannot be read)"


def test_frames_keep_their_numbers_past_those_that_were_left_out():
    process = process_with(VALUES)
    [thread] = process["threads"]
    outer = thread["frames"][0] | {"locals": {"one": 1}}
    thread |= {"frames": [outer, *thread["frames"]], "heldAt": 1, "omitted": 7, "omittedAt": 1}
    assert said("one", snapshot_of(process), frame="8") == "rank 0: 'ids'"
    assert "7 in the middle, which were not saved" in said("one", snapshot_of(process), frame="1")


@seeded(150)
@given(damaged(SNAPSHOT | {"leftOut": [{"ranks": "1", "why": "", "sameStackAs": 0}]}))
def test_whatever_passes_for_a_snapshot_can_be_read(stored):
    try:
        snapshot = decode(json.dumps(stored).encode())
    except Unreadable:
        return
    assert "snapshot" in overview.heading(snapshot)[0]
    for expression in [*VALUES, "batch['ids'][1, 0]", "long[-1][0]", "small.shape", "whole.rate"]:
        assert (
            json.dumps(report := evaluate(snapshot, expression, Reach())) and render(report) >= ""
        )
    variables = Variables()
    for frame in (frame for each in threads_of(snapshot, RankSet("all")) for frame in each.stack):
        rows = variables.scopes(frame)
        for _ in range(3):
            references = filter(None, [row["variablesReference"] for row in rows])
            rows = [row for reference in references for row in variables.of(reference)]
        assert all(row["value"].isprintable() for row in rows)


@pytest.mark.parametrize(
    ("content", "is_same"),
    [
        ("# coding: utf-8\nx = 'é'\n".encode(), True),
        ("# coding: utf-8\r\nx = 'é'".encode("utf-8-sig"), True),
        (b"# coding: utf-8\nx = 'e'\n", False),
        (b"\xff\xfe\0", False),
    ],
)
def test_a_local_file_is_used_only_if_it_is_the_same_and_in_the_project(tmp_path, content, is_same):
    project = Project(tmp_path / "project", ".", tmp_path, [])
    project.root.mkdir()
    outside = [str(tmp_path / "other.py"), "../other.py", "/debugjob/src/../other.py"]
    source = {"isWhole": True, "excerpts": [{"firstLine": 1, "text": "# coding: utf-8\nx = 'é'\n"}]}
    snapshot = SNAPSHOT | {"sources": dict.fromkeys([FILE, *outside], source)}
    for file in (project.root / "train.py", tmp_path / "other.py"):
        file.write_bytes(content)
    found = [sources.local_copy(snapshot, file, project) for file in [FILE, *outside]]
    assert found == [project.root / "train.py" if is_same else None, None, None, None]


def test_excerpts_keep_their_line_numbers_and_lose_their_escape_codes():
    source = {"isWhole": False, "excerpts": [{"firstLine": 2, "text": "a = '\x1b[2J'\n"}]}
    lines = sources.text_of(SNAPSHOT | {"sources": {FILE: source}}, FILE, 3).splitlines()
    assert lines == ["# (this line was not saved)", "a = '?[2J'", "# (this line was not saved)"]


def test_what_an_object_stores_is_not_given_for_what_its_code_would_compute(monkeypatch):
    class Shifted(list):
        def __getitem__(self, index):
            return super().__getitem__(index + 1)

    class Scaled:
        def __init__(self):
            vars(self)["rate"] = 1

        @property
        def rate(self):
            return 2

    unhurry(monkeypatch)
    shifted, scaled, counts = Shifted([1, 2]), Scaled(), collections.Counter()  # noqa: F841
    mode, error = enum.Enum("Mode", "TRAIN EVAL").EVAL, OSError(28, "full")  # noqa: F841
    snapshot = snapshot_of(capture_process(sys._getframe()))
    for expression in ("shifted[0]", "scaled.rate", "counts[3]"):
        assert f"({expression} was not saved" in said(expression, snapshot)
    assert said("mode.value", snapshot).startswith("rank 0: 2")
    assert said("error.args[0]", snapshot).startswith("rank 0: 28")
