"""A snapshot opens only if it is whole, of a known version, and of the declared types."""

import gzip
import json
import math

import pytest

from debugjob_api.protocol.snapshot.format import encode, parse_literal, value_at
from debugjob_api.protocol.snapshot.reading import MISSHAPEN, TooLarge, TooNew, Unreadable, decode
from tests.support.snapshots import saved_process, snapshot_of

ARRAY = {"library": "torch", "shape": [2], "dtype": "int64", "device": "cpu"}


def test_it_opens_packed_or_not_and_with_fields_of_a_later_release():
    snapshot = {**snapshot_of(saved_process()), "later": [1]}
    assert decode(encode(snapshot)) == decode(json.dumps(snapshot).encode()) == snapshot


def test_a_newer_format_is_told_from_damage():
    with pytest.raises(TooNew, match="debugjob-snapshot-2"):
        decode(b'{"format": "debugjob-snapshot-2"}')


def test_a_bomb_is_refused():
    with pytest.raises(TooLarge, match="more than 1 MiB"):
        decode(gzip.compress(b" " * 2**22), most_bytes=2**20)


def test_every_cut_is_damage():
    whole = encode(snapshot_of(saved_process()))
    for data in [b"[" * 100_000, b"[]", b'{"format": 1}', *(whole[:n] for n in range(len(whole)))]:
        with pytest.raises(Unreadable, match="is damaged"):
            decode(data)


@pytest.mark.parametrize(
    "value",
    [
        {},
        {"type": 1},
        {"type": "int", "literal": "__import__('os')"},
        {"type": "list", "items": ["0"], "length": 1},
        {"type": "list", "items": [0, 0], "length": 1},
        {"type": "dict", "entries": [[0]]},
        {"type": "Tensor", "array": ARRAY, "elements": [1]},
        {"type": "Tensor", "array": ARRAY, "elements": [1, "x"]},
        {"type": "Tensor", "array": {**ARRAY, "min": "1"}},
        {"type": "T", "shown": "x" * 2**20},  # Any number of others could refer to it.
        None,
    ],
)
def test_a_misshapen_value_is_left_out_and_costs_no_other(value):
    sound = {"type": "int", "literal": "1"}
    snapshot = snapshot_of({**saved_process(), "values": [value, sound]})
    [process] = decode(json.dumps(snapshot).encode())["processes"]
    assert process["values"] == [{"type": "", "leftOut": MISSHAPEN}, sound]


@pytest.mark.parametrize("fields", [{"values": {}}, {"rank": -1}, {"time": math.nan}])
def test_a_misshapen_process_is_damage(fields):
    with pytest.raises(Unreadable, match="is damaged"):
        decode(json.dumps(snapshot_of(saved_process() | fields)).encode())


def test_numbers_come_back_as_they_were():
    for number in (None, True, -3, 10**40, 1e22, -0.0, -math.inf, math.nan, 1 - 2j):
        assert repr(parse_literal(repr(number))) == repr(number)
    assert parse_literal(hex(-(10**5000))) == -(10**5000)


def test_a_value_beyond_a_cut_table_says_why():
    process = {**saved_process(), "cut": "there was no room"}
    assert value_at(process, 1) == {"type": "", "leftOut": "there was no room"}
