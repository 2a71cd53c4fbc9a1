"""Gives the table's tensors their shapes, and then their values, as far as the time reaches."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

from debugjob_runner.hook import torch_tensors
from debugjob_runner.hook.slow_reads import InThread, SlowReads
from debugjob_runner.hook.snapshot import stored
from debugjob_runner.hook.snapshot.table import NO_ROOM, Found
from debugjob_runner.hook.tensor_statistics import Budget, Unread, is_masked
from debugjob_runner.hook.tensors import describe_tensor, library_of
from debugjob_runner.hook.unpatched import time

if TYPE_CHECKING:
    from debugjob_api.protocol.snapshot.format import Array

_MOST_ELEMENTS, _ALL_ELEMENTS = 1024, 40_000
_MOST_DIGESTED = 2**20
_DEVICE_SECONDS = 0.2
_NEAR = 2  # The cost of a variable of the user's, or of what is right inside one.
_DEEP_WEIGHT = 2**14
_OUT_OF_TIME = "the snapshot had no more time"
_STUCK = "reading it did not return in time"

_Read = tuple[dict[str, Any], Any]


class _ShapesOnly(Budget):
    reads_values = False

    def admit(self, elements: int) -> None:
        raise Unread(_OUT_OF_TIME)

    def wait_for_device(self, is_ready: Callable[[], bool]) -> None:
        raise Unread(_OUT_OF_TIME)


class _Shared(Budget):
    """A device that is stuck is waited for once, and leaves the time to the other tensors."""

    def __init__(self, seconds: float, may_be_freed: Callable[[], bool]) -> None:
        super().__init__(seconds, "")
        self.elements_left = _ALL_ELEMENTS
        self.is_torch = False
        self._may_be_freed = may_be_freed
        self._patience = _DEVICE_SECONDS

    def admit(self, elements: int) -> None:
        if time.monotonic() > self._deadline:
            raise Unread(_OUT_OF_TIME)
        if self.is_torch and self._may_be_freed():
            raise Unread("its rank was running, and FSDP may free a tensor at any moment")

    def wait_for_device(self, is_ready: Callable[[], bool]) -> None:
        began = time.monotonic()
        try:
            Budget(max(self._patience, 0.001), "").wait_for_device(is_ready)
        finally:
            self._patience -= time.monotonic() - began


def add_shapes(tensors: list[Found], seconds: float) -> None:
    deadline, budget = time.monotonic() + seconds, _ShapesOnly(0, "")
    for found in tensors:
        if time.monotonic() > deadline:
            found.entry["leftOut"] = NO_ROOM
        else:
            found.entry["array"] = cast("Array", _describe(found, budget)[0])


def add_values(
    tensors: list[Found], in_thread: InThread, seconds: float, may_be_freed: Callable[[], bool]
) -> None:
    wanted = [each for each in tensors if each.entry.get("array", {}).get("unread") == _OUT_OF_TIME]
    wanted.sort(key=_turn_of)
    budget = _Shared(seconds, may_be_freed)
    reads = SlowReads(functools.partial(_read, each, budget) for each in wanted)
    reads.run(in_thread, seconds, seconds + 0.05)
    for place, (entry, *_) in enumerate(wanted[: reads.begun]):
        if place not in reads.found:
            entry["array"]["unread"] = _STUCK
            continue
        array, elements = reads.found[place]
        entry["array"] = cast("Array", array)
        if elements is not None:
            entry["elements"] = elements


def _turn_of(found: Found) -> float:
    """Small before large, and the user's variables first unless they could take all the time."""
    return max(_size_of(found), _MOST_ELEMENTS) * (1 if found.cost < _NEAR else _DEEP_WEIGHT)


def _read(found: Found, budget: _Shared) -> _Read:
    size = _size_of(found)
    budget.digests = size <= _MOST_DIGESTED
    budget.is_torch = found.kind.is_named("torch.Tensor")
    array, plain = _describe(found, budget)
    if "nan" not in array or size > min(_MOST_ELEMENTS, budget.elements_left):
        return array, None
    try:
        elements = _elements_of(plain, array["library"])
    except Exception:
        return array, None
    if elements is None or len(elements) != size:
        return array, None
    budget.elements_left -= len(elements)
    return array, [_as_json(each) for each in elements]


def _describe(found: Found, budget: Budget) -> _Read:
    """Also returns it as a class of its library's, since the user's may replace any method."""
    _, value, kind, _ = found
    unknown = {
        "library": kind.module.partition(".")[0],
        "shape": ["?"],
        "dtype": "?",
        "device": "?",
    }
    try:
        if kind.is_named("numpy.ndarray"):
            numpy = sys.modules["numpy"]
            if kind.own_bases or not is_masked(value):
                value = numpy.ndarray.view(value, numpy.ndarray)
            if not library_of(value):
                outline = {"library": "numpy", "shape": list(value.shape), "device": "cpu"}
                return {**outline, "dtype": value.dtype.name, "unread": "it holds no numbers"}, None
        elif kind.own_bases and kind.is_named("torch.Tensor"):
            torch = sys.modules["torch"]
            with torch._C.DisableTorchFunction():
                members = (name for base in kind.own_bases for name, _ in stored.members_of(base))
                if "__torch_dispatch__" in members:
                    return _of_users_tensor(torch, value), None
                value = torch.Tensor.detach(value)
        elif kind.own_bases or not library_of(value):
            return {**unknown, "unread": "reading it would run code"}, None
        return describe_tensor(value, budget), value
    except Exception as error:
        return {**unknown, "unread": f"reading it raised {stored.name_of(type(error))}"}, None


def _of_users_tensor(torch: Any, tensor: Any) -> dict[str, Any]:
    shape, dtype, device = (
        getattr(torch.Tensor, name).__get__(tensor) for name in ("shape", "dtype", "device")
    )
    return {
        "library": "torch",
        "shape": [size if type(size) is int else "?" for size in shape],
        "dtype": str(dtype).removeprefix("torch."),
        "device": str(device),
        "unread": "reading it would run its class's code",
    }


def _elements_of(tensor: Any, library: str) -> list[Any] | None:
    if library == "torch":
        return torch_tensors.elements(tensor)
    numpy = sys.modules["numpy"]
    if library == "jax":
        if not getattr(tensor, "is_fully_addressable", False):
            return None
        with sys.modules["jax"].transfer_guard("allow"):
            tensor = numpy.asarray(tensor)
    return list(tensor.reshape(-1).tolist())


def _size_of(found: Found) -> float:
    shape = found.entry["array"]["shape"]
    return math.prod(size if isinstance(size, int) else math.inf for size in shape)


def _as_json(number: Any) -> bool | int | float | str:
    if type(number) in (bool, int):
        return cast(int, number)
    if number is None:  # It is masked.
        return repr(number)
    if isinstance(number, complex) or type(number).__name__ in ("clongdouble", "complex256"):
        return repr(complex(number))
    return float(number) if math.isfinite(number) else repr(float(number))
