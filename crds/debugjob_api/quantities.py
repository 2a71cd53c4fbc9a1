"""Kubernetes' quantities, and how much of a node a pod takes."""

import re
from collections import Counter

from debugjob_api.protocol.messages import Json

_QUANTITY = re.compile(r"(\+?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,2})?)([KMGTPE]i|[numkMGTPE])?")
_SUFFIXES = {"n": 1e-9, "u": 1e-6, "m": 1e-3, "": 1.0}
_SUFFIXES |= {letter: 1e3**power for power, letter in enumerate("kMGTPE", 1)}
_SUFFIXES |= {f"{letter}i": 1024.0**power for power, letter in enumerate("KMGTPE", 1)}


def parse_quantity(quantity: object) -> float:
    """Not the `kubernetes` package's, which takes a second to import."""
    if not (match := _QUANTITY.fullmatch(str(quantity))):
        raise ValueError(f"{quantity!r} is not a quantity")
    return float(match[1]) * _SUFFIXES[match[2] or ""]


def format_quantity(resource: str, amount: float) -> str:
    if resource in ("memory", "ephemeral-storage") or resource.startswith("hugepages"):
        for suffix in ("Ti", "Gi", "Mi"):
            if amount >= _SUFFIXES[suffix]:
                return f"{round(amount / _SUFFIXES[suffix], 1):g}{suffix}"
    return f"{round(amount, 3):g}"


def requests_of(spec: Json) -> dict[str, float]:
    """As the scheduler counts: init containers take turns, and sidecars stay."""
    lasting: Counter[str] = Counter()
    peak: Counter[str] = Counter()
    for container in spec.get("initContainers") or []:
        if container.get("restartPolicy") == "Always":
            lasting += _amounts(container)
        else:
            peak |= lasting + _amounts(container)
    for container in spec.get("containers") or []:
        lasting += _amounts(container)
    total = Counter({**(lasting | peak), **_parsed((spec.get("resources") or {}).get("requests"))})
    return {**(total + _parsed(spec.get("overhead"))), "pods": 1}


def _amounts(container: Json) -> Counter[str]:
    resources = container.get("resources") or {}
    return _parsed({**(resources.get("limits") or {}), **(resources.get("requests") or {})})


def _parsed(amounts: Json | None) -> Counter[str]:
    return Counter({name: parse_quantity(amount) for name, amount in (amounts or {}).items()})
