"""Puts the IDE's edits into the checkout, and never over a change that was made here."""

import itertools
import os
import tempfile
from pathlib import Path, PurePosixPath

from debugjob_api.protocol.edits import Edit, copies_of, hash_of


def has_arrived(edit: Edit, root: Path) -> bool:
    target = _target(edit, root)
    if edit.content is None or target is None:
        return True
    copies = itertools.takewhile(os.path.lexists, copies_of(target))
    return any(_read(path) == edit.content for path in (target, *copies))


def bring_back(edit: Edit, root: Path) -> str | None:
    """Returns what there is to say about it, beyond that it has come."""
    target = _target(edit, root)
    if target is None:
        return f"{edit.path} is not written, as it would be outside the project or in .git"
    if edit.content is None:
        return f"{edit.path} was deleted in the IDE, and is kept here" if target.exists() else None
    if has_arrived(edit, root):
        return None
    if hash_of(_read(target)) == edit.base and not target.is_dir():
        _write(target, edit.content)
        return None
    copy = next(path for path in copies_of(target) if not os.path.lexists(path))
    _write(copy, edit.content)
    return f"{edit.path} has changed here too: yours is kept, and the IDE's is {copy.name}"


def _target(edit: Edit, root: Path) -> Path | None:
    """The path comes from the pod, where any code may have run."""
    parts = PurePosixPath(edit.path).parts
    if not parts or "\0" in edit.path or edit.path.startswith("/"):
        return None
    real, real_root = Path(os.path.realpath(root.joinpath(*parts))), root.resolve()
    is_inside = real.is_relative_to(real_root) and real != real_root
    return (
        real
        if is_inside and ".git" not in map(str.lower, real.relative_to(real_root).parts)
        else None
    )


def _read(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists():
        path.write_bytes(content)
        return
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".debugjob-", delete=False) as draft:
        draft.write(content)
    os.chmod(draft.name, path.stat().st_mode)
    os.replace(draft.name, path)
