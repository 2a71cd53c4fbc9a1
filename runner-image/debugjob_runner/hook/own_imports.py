"""Keeps our imports from harming the program that runs beside them.

The program's own `code.py` must not run because debugpy wants the standard library's. And a child
that is forked meanwhile must not wait for an import whose thread it has not inherited. The child is
repaired, rather than the fork delayed, as a busy program can stretch our imports to many seconds.

Live attach loads this first, so it imports only what every Python has loaded already.
"""

import _frozen_importlib
import os
import sys
from _frozen_importlib_external import PathFinder
from _thread import get_ident

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from typing import Any

_importers: set[int] = set()
_shadowed: set[str] = set()
_programs_list: "list[Any]" = []  # Its `sys.meta_path`, to which it may hold a reference.


class Guarded:
    """Within it, this thread and debugpy's get the standard library's own modules."""

    def __enter__(self) -> None:
        self._is_nested = get_ident() in _importers
        _importers.add(get_ident())
        if _finder not in sys.meta_path:
            _programs_list[:] = [sys.meta_path]
        # A new list each time, or a thread that is going through it could skip a finder.
        finders = [each for each in sys.meta_path if each is not _finder]
        finders.insert(finders.index(PathFinder) if PathFinder in finders else 0, _finder)
        sys.meta_path = finders

    def __exit__(self, *_error: object) -> None:
        if not self._is_nested:
            _importers.discard(get_ident())
            _stop_guarding()


def _stop_guarding() -> None:
    give_names_back()
    if not _importers:
        finders = [each for each in sys.meta_path if each is not _finder]
        sys.meta_path = next((each for each in _programs_list if each == finders), finders)


def give_names_back() -> None:
    """The program's next `import code` gets its own file. debugpy keeps the module that it has."""
    while _shadowed:
        _forget(_shadowed.pop())


def forget_modules_shadowed_in(folder: str, before: set[str]) -> None:
    """For those that we loaded before Python put the script's folder on its search path."""
    loaded = {name.partition(".")[0] for name in set(sys.modules) - before}
    try:  # debugpy may trace by now, which makes a search for each of its imports slow.
        loaded &= {name.partition(".")[0] for name in os.listdir(folder or ".")}
    except OSError:
        return
    for name in loaded - {*sys.builtin_module_names, "debugjob_runner"}:
        if (spec := PathFinder.find_spec(name, [folder])) and spec.origin:
            _forget(name)


class _StandardFinder:
    def find_spec(self, name: str, path: object, _target: object = None) -> "ModuleSpec | None":
        if path is not None or get_ident() not in _our_threads():
            return None
        standard = PathFinder.find_spec(name, standard_folders())
        usual = standard and PathFinder.find_spec(name)
        if standard and usual and usual.origin != standard.origin:
            _shadowed.add(name)
        if standard and name == "typing":
            _make_readers_wait(standard.loader)
        return standard


def _make_readers_wait(loader: "Any") -> None:
    """`dataclasses` takes `typing` from `sys.modules` with no import, so it may be half loaded."""

    def exec_module(module: "Any") -> None:
        def when_loaded(name: str) -> object:
            __import__(module.__name__)  # In another thread, this waits for ours.
            if name not in vars(module):
                raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
            return vars(module)[name]

        del loader.exec_module
        module.__getattr__ = when_loaded
        try:
            loader.exec_module(module)
        finally:
            if module.__getattr__ is when_loaded:
                del module.__getattr__

    loader.exec_module = exec_module


def standard_folders() -> list[str]:
    extensions = [each for each in sys.path if str(each).endswith("/lib-dynload")]
    return [os.__file__.rpartition("/")[0], *extensions]


def _our_threads() -> set[int]:
    threads = getattr(sys.modules.get("threading"), "_active", {}).copy()
    return _importers | {n for n in threads if hasattr(threads[n], "is_pydev_daemon_thread")}


def _forget(package: str) -> None:
    for name in list(sys.modules):
        if f"{name}.".startswith(f"{package}."):
            sys.modules.pop(name, None)


def _drop_unfinished_imports() -> None:
    """In a forked child, which imports them anew if it wants them."""
    if not _importers:
        return
    locks = _frozen_importlib._module_locks  # type: ignore[attr-defined]
    for name, reference in list(locks.items()):
        owner = getattr(reference(), "owner", None)
        if owner != get_ident():
            locks.pop(name, None)
            is_unfinished = getattr(
                getattr(sys.modules.get(name), "__spec__", 0), "_initializing", 0
            )
            if is_unfinished or (owner and _is_unbound(name)):
                _forget(name)
    _importers.clear()
    _stop_guarding()


def _is_unbound(name: str) -> bool:
    """An import's last step makes the module an attribute of its package."""
    package, _, child = name.rpartition(".")
    return package in sys.modules and child not in vars(sys.modules[package])


_finder = _StandardFinder()
os.register_at_fork(after_in_child=_drop_unfinished_imports)
