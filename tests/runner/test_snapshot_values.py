"""What the hook saves of a frame's variables, and what it leaves alone."""

# ruff: noqa: F841

import collections
import dataclasses
import enum
import gc
import json
import math
import secrets
import sys
import threading
import types
import weakref

import numpy
import pytest

from debugjob_api.protocol.snapshot.format import to_json
from debugjob_runner.hook import hidden_threads
from tests.support.captures import Saved, capture_process, captured, plain, unhurry, variables_of
from tests.support.waiting import eventually

RATE = 0.25
Pair = collections.namedtuple("Pair", "left right")


@pytest.fixture(autouse=True)
def _unhurried(monkeypatch):
    unhurry(monkeypatch)


def test_numbers_keep_their_values_and_types():
    numbers = [None, True, -(10**30), 10**5000, math.nan, -math.inf, -0.0, 1j, numpy.float32(1.5)]
    vast = 1 << 10**6
    saved = captured()
    found = [plain(saved.numbers[place]) for place in range(len(numbers))]
    assert found[:4] == numbers[:4]
    assert list(map(repr, found[4:])) == ["nan", "-inf", "-0.0", "1j", "1.5"]
    assert (+saved.numbers[-1])["type"] == "float32"
    assert +saved.vast == {"type": "int", "leftOut": "it has 1,000,001 bits"}
    assert plain(saved.RATE) == RATE


def test_attributes_and_indexes_are_reached_as_the_program_reaches_them():
    class Base:
        momentum = 0.9

        @property
        def computed(self):
            return 1

    @dataclasses.dataclass(slots=True)
    class Config(Base):
        lr: float

    class Dotted(dict):
        __getattr__ = dict.__getitem__

    cfg, dotted, pair = Config(0.1), Dotted(depth=4), Pair(1, 2)
    mode = enum.Enum("Mode", "EVAL").EVAL
    table = collections.UserDict({(0, "head"): collections.deque([7]), 3: {5}})
    losses = [float(step) for step in range(50_000)]
    saved = captured()
    assert (plain(saved.cfg.lr), plain(saved.cfg.momentum)) == (0.1, 0.9)
    assert "runs no code" in (+saved.cfg.computed)["leftOut"]
    assert (plain(saved.dotted.depth), plain(saved.pair.right), plain(saved.pair[0])) == (4, 2, 1)
    assert (+saved.mode)["shown"] == "Mode.EVAL"
    assert plain(saved.table[0, "head"][0]) == 7
    assert (+saved.table[3])["isUnordered"]
    assert (plain(saved.losses[999]), plain(saved.losses[-1])) == (999, 49_999)
    assert (+saved.losses)["leftOut"] == "only 1,020 of its 50,000 items are saved"


def test_a_small_array_keeps_its_values_and_a_large_one_its_figures():
    batch = {"idx": numpy.array([[3, 4], [5, 6]]).T, "bad": numpy.array([math.nan, -math.inf, 1])}
    large, words = numpy.arange(10**6, dtype="float32"), numpy.array(["top secret"])
    large[5] = math.nan
    saved = captured()
    assert (+saved.batch["idx"])["elements"] == [3, 5, 4, 6]
    assert (+saved.batch["bad"])["elements"] == ["nan", "-inf", 1]
    array = (+saved.large)["array"]
    assert (array["shape"], array["nan"], array["max"]) == ([10**6], 1, 999_999)
    assert "elements" not in +saved.large
    assert (+saved.words)["array"]["unread"] == "it holds no numbers"


@pytest.mark.parametrize("code", "?" + numpy.typecodes["AllInteger"] + numpy.typecodes["AllFloat"])
def test_an_array_of_any_kind_of_number_is_read_back(code):
    array = numpy.array([1, 0, 1], dtype=code)
    masked = numpy.ma.array(array, mask=[False, True, False])
    saved = captured()
    whole, rest = (+saved.array)["array"], (+saved.masked)["array"]
    assert (whole["min"], whole["max"], rest["min"]) == (0, 1, 1)
    assert (+saved.array)["elements"][0] == ("(1+0j)" if array.dtype.kind == "c" else 1)


def test_no_code_of_the_users_runs():
    calls = []

    def spy(name, result=None):
        return lambda *_, **__: calls.append(name) or result

    special = "repr str len iter bool getattr getitem index float eq contains reversed dir call"
    spies = {f"__{name}__": spy(name) for name in special.split()}
    spies |= {name: spy(name) for name in ("items", "keys", "values", "tolist", "view", "item")}
    spies |= {name: property(spy(name)) for name in ("__class__", "shape", "dtype", "__name__")}
    spies |= {"__getattribute__": spy("getattribute"), "__hash__": spy("hash", 1)}
    meta = type("Meta", (type,), {k: v for k, v in spies.items() if k != "__call__"})
    bases = (object, dict, list, tuple, set, str, bytes, int, float, collections.OrderedDict)
    things = [meta("Spy", (base,), spies)() for base in (*bases, collections.deque, Exception)]
    things.append(numpy.ones(2).view(type("Spied", (numpy.ndarray,), spies)))
    things.append(type("Lazy", (), {"__dict__": property(spy("dict"))})())
    things.append(type("LazyModule", (types.ModuleType,), spies)("lazy"))
    things += [collections.OrderedDict({things[0]: 1}), types.MappingProxyType(things[1])]
    things += [type(things[0]), (calls.append(each) for each in "generator")]
    calls.clear()
    process = capture_process(sys._getframe())
    assert calls == []
    saved = variables_of(process)
    assert (+saved.things[12])["elements"] == [1, 1]
    assert not [each for each in process["values"] if "raised" in each.get("leftOut", "")]


def test_text_needs_the_flag_and_so_does_a_key_that_is_no_name():
    token = "q" + secrets.token_hex(12)
    password, email = "".join(reversed("2taglebraw")), "".join(reversed("ved.xq@zyxwv"))
    keys = {token: 1, password: 2, email: 3, token.encode(): 4, (token, 1): 5, "4" * 16: 6}
    config = json.loads('{"warmup_steps": 7, "loss/train": 8, "layers.0.weight": 9, "layer2": 10}')
    held = [
        token,
        bytearray(token.encode()),
        ValueError(token),
        types.SimpleNamespace(**{token: 1}),
    ]
    name = "warmup_steps"
    for _ in range(2):  # The first look must not teach the second any word.
        process = capture_process(sys._getframe())
        assert not [s for s in (token, password, email, "4" * 16) if s.encode() in to_json(process)]
    saved = variables_of(process)
    assert [plain(saved.config[key]) for key in config] == [7, 8, 9, 10]
    assert ((+saved.name)["length"], "text" in +saved.name) == (12, False)
    assert "--dump-locals" in (+saved.keys)["leftOut"]
    saved = captured(has_text=True)
    assert (plain(saved.held[1]), plain(saved.keys[password])) == (token, 2)


def test_cyclic_deep_and_huge_values_are_bounded_and_starve_no_variable():
    cycle, deep = [], []
    cycle.append(cycle)
    for _ in range(2000):
        deep = [deep]
    wide = [[[float(n + m) for n in range(300)] for m in range(30)] for _ in range(30)]
    text = "x" * 10**7
    model = types.SimpleNamespace(layers=[types.SimpleNamespace(weight=numpy.ones(3))])
    process = capture_process(sys._getframe(), has_text=True)
    saved = variables_of(process)
    assert +saved.cycle[0] is +saved.cycle
    assert (+saved.model.layers[0].weight)["elements"] == [1, 1, 1]
    assert (+saved.text)["leftOut"] == "only its first 4,000 are saved"
    assert len(to_json(process)) < 3 * 2**20
    inner = saved.deep
    while "items" in +inner:
        inner = inner[0]
    assert "no more room" in (+inner)["leftOut"]


def test_a_repr_that_hangs_is_left_out_and_stopped():
    ended = threading.Event()

    class Spins:
        def __repr__(self):
            try:
                while True:
                    pass
            finally:
                ended.set()

    @dataclasses.dataclass
    class Point:
        place: object

    spins, point, heavy = Spins(), Point(3), Point([0] * 10**6)
    process = capture_process(sys._getframe(), has_text=True)
    saved = variables_of(process)
    assert "too slow" in (+saved.spins)["shown"]
    assert process["missing"] == ["the repr of a Spins was left out: its repr is too slow"]
    assert (+saved.point)["shown"].endswith("Point(place=3)")
    assert "shown" not in +saved.heavy
    eventually(ended.is_set, "the repr's end")


def test_a_crash_has_its_chain_with_the_variables_of_each():
    def load(row):
        raise KeyError("no such row")

    def step(number):
        try:
            load(number + 1)
        except KeyError as error:
            raise ValueError("bad batch") from error

    with pytest.raises(ValueError, match="bad batch") as caught:
        step(4)
    frame = caught.tb.tb_next.tb_frame
    process = capture_process(frame, error=caught.value)
    first, cause = process["threads"][0]["exceptions"]
    assert (first["message"], cause["type"], cause["link"]) == ("bad batch", "KeyError", "cause")
    assert plain(variables_of(process).number) == 4
    assert plain(Saved(process, {"attributes": cause["frames"][-1]["locals"]}).row) == 5


def test_nothing_is_kept_alive_in_a_thread_that_goes_on():
    is_waiting, may_go_on, alive = threading.Event(), threading.Event(), []

    def train():
        batch = numpy.ones(3)
        reference = weakref.ref(batch)
        is_waiting.set()
        may_go_on.wait()
        alive.append(batch.size)
        del batch
        alive.append(reference() is not None)

    thread = threading.Thread(target=train, name="trainer")
    thread.start()
    is_waiting.wait()
    gc.disable()
    try:
        process = capture_process(sys._getframe())
        eventually(lambda: not hidden_threads._ours, "our threads' end")
    finally:
        may_go_on.set()
        thread.join()
        gc.enable()
    [saved] = [each for each in process["threads"] if each["name"] == "trainer"]
    assert "batch" in next(each for each in saved["frames"] if each["own"])["locals"]
    assert alive == [3, False]
