"""Files that were changed in the IDE, on their way back to the checkout. A stored format."""

from __future__ import annotations

import base64
import gzip
import hashlib
import io
import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

EDITS_FORMAT = "debugjob-edits-1"
_MOST_BYTES = 2**26


class Edit(NamedTuple):
    path: str
    base: str | None  # The hash of what the checkout is known to have had.
    content: bytes | None  # None if the file was deleted.


def hash_of(content: bytes | None) -> str | None:
    return None if content is None else hashlib.sha256(content).hexdigest()


def copies_of(target: Path) -> Iterator[Path]:
    """Names for the IDE's version of a file that has changed on both sides."""
    for number in itertools.count(1):
        yield target.with_name(f"{target.stem}.ide{number if number > 1 else ''}{target.suffix}")


def encode_edits(edits: list[Edit]) -> bytes:
    files = [
        {
            "path": path,
            "base": base,
            "content": None if data is None else base64.b64encode(data).decode(),
        }
        for path, base, data in edits
    ]
    return gzip.compress(json.dumps({"format": EDITS_FORMAT, "files": files}).encode(), 6)


def decode_edits(data: bytes) -> list[Edit]:
    with gzip.GzipFile(fileobj=io.BytesIO(data)) as file:
        stored = json.loads(file.read(_MOST_BYTES))
    if stored["format"] != EDITS_FORMAT:
        raise ValueError(f"they have the format {stored['format']!r}: upgrade kubectl-debugjob")
    return [
        Edit(
            str(f["path"]),
            f["base"],
            None if f["content"] is None else base64.b64decode(f["content"]),
        )
        for f in stored["files"]
    ]


def edits_url(folder: str, workload_run: int) -> str:
    return f"{folder}/run-{workload_run}/edits.json.gz"
