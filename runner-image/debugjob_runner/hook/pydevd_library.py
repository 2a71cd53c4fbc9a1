"""Gives debugpy's engine a clock, locks and queues that the program cannot mock or make green."""

from __future__ import annotations

import queue
import sys
import threading
from types import FunctionType, ModuleType
from typing import Any

from debugjob_runner.hook import unpatched
from debugjob_runner.hook.reentrant_lock import reentrant_lock

_main_thread = threading.main_thread()


class _Overlay(ModuleType):
    """A module with some names replaced. What debugpy patches in it reaches the real one."""

    def __init__(self, module: ModuleType, **replaced: object) -> None:
        super().__init__(module.__name__)
        vars(self).update(replaced, _real=module)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._real, name, value)


def refuse_green_threads() -> None:
    """debugpy's own threads would be green too, and never get a turn."""
    if _are_threads_green():
        raise RuntimeError("it cannot start once threads are green; `eval` and `stacks` work")


def replace_library() -> None:
    """Before the engine is made, since its events and queues last."""
    lock = unpatched.thread.allocate_lock
    names = dict(vars(threading), _allocate_lock=lock, Lock=lock, _time=unpatched.time.monotonic)
    names["RLock"] = reentrant_lock
    for kind in (threading.Condition, threading.Event):
        names[kind.__name__] = _copy(kind, names)
    ours = {name: names[name] for name in ("Condition", "Event", "Lock", "RLock")}
    threads = _Overlay(threading, **ours, current_thread=current_thread)
    queues = dict(vars(queue), threading=threads, time=unpatched.time.monotonic)
    replacements = {
        id(threading): threads,
        id(threading.Event): ours["Event"],
        id(threading.current_thread): current_thread,
        id(queue): _Overlay(queue, Queue=_copy(queue.Queue, queues)),
        id(sys.modules["time"]): unpatched.time,
        id(sys.modules["_thread"]): _Overlay(sys.modules["_thread"], allocate_lock=lock),
    }
    for name, module in list(sys.modules.items()):
        # pydev_monkey patches the real modules, for the program's threads.
        if name.lstrip("_").startswith("pydev") and not name.endswith("pydev_monkey"):
            namespace = vars(module)
            for key, value in list(namespace.items()):
                namespace[key] = replacements.get(id(value), value)
    # Only where threads are looked for: elsewhere, debugpy rewrites the code of `enumerate`.
    for name in ("pydevd_thread_lifecycle", "pydevd_utils"):
        namespace = vars(sys.modules[f"_pydevd_bundle.{name}"])
        namespace["threading"] = _Overlay(threads, enumerate=_enumerate)


def prepare_for_green_threads(engine: Any) -> None:
    # Its timer's thread starts at the first use, when it might be a green one.
    engine.timeout_tracker.call_on_timeout(0, lambda: None)
    has_threads = engine.has_user_threads_alive

    def has_threads_or_gives_up() -> bool:
        """Python waits for the thread that asks, which would never see a green main thread end."""
        if _are_threads_green() and engine.check_alive_thread:
            engine.check_alive_thread.do_kill_pydev_thread()
            return True
        return bool(has_threads())

    engine.has_user_threads_alive = has_threads_or_gives_up


def current_thread() -> threading.Thread:
    """Among green threads, `threading` no longer knows the real ones by their ids."""
    if _are_threads_green():
        for each in (_main_thread, *_own_threads()):
            if each.native_id == unpatched.thread.get_native_id():
                return each
    return threading.current_thread()


def unlist(thread: threading.Thread) -> None:
    """As `Thread._delete`, which asks for its id again, and raises once that is a green one."""
    threading._active.pop(thread.ident, None)  # type: ignore[attr-defined]


def _enumerate() -> list[threading.Thread]:
    threads = threading.enumerate()
    is_lost = _are_threads_green() and _main_thread not in threads
    return [_main_thread, *threads] if is_lost else threads


def _own_threads() -> list[threading.Thread]:
    engine = sys.modules["pydevd"].get_global_debugger()
    return list(engine.created_pydb_daemon_threads) if engine else []


def _are_threads_green() -> bool:
    return str(threading.get_ident.__module__).startswith(("gevent", "eventlet"))


def _copy(kind: type, global_names: dict[str, Any]) -> type:
    methods = {
        name: FunctionType(each.__code__, global_names, name, each.__defaults__, each.__closure__)
        for name, each in vars(kind).items()
        if isinstance(each, FunctionType)
    }
    return type(kind.__name__, (), methods)
