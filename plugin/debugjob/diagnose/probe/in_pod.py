"""Runs in the probe's pod, as `python3 -c`, on whichever Python 3.7 or later the image has."""

from __future__ import annotations

import contextlib
import errno
import json
import os
import socket
import ssl
import sys
import tempfile
import threading
import time
import urllib.error
import urllib.parse
import urllib.request
from typing import Callable

MARKER = "debugjob-probe "
_OWN_FILES = ".debugjob-probe-"
_CONNECT_SECONDS, _ALL_SECONDS = 5, 20
_OUTCOMES = {
    errno.ECONNREFUSED: "refused",
    errno.ECONNRESET: "refused",
    errno.ETIMEDOUT: "timeout",
    errno.ENETUNREACH: "unreachable",
    errno.EHOSTUNREACH: "unreachable",
    errno.EACCES: "denied",
    errno.EPERM: "denied",
    errno.EROFS: "read-only",
    errno.ENOSPC: "full",
    errno.EDQUOT: "full",
}


def look_up(name: str) -> str:
    return ", ".join(sorted({str(each[4][0]) for each in socket.getaddrinfo(name, None)}))


def connect(address: str) -> str:
    place = urllib.parse.urlsplit("//" + address)
    with socket.create_connection((place.hostname, place.port or 0), _CONNECT_SECONDS) as peer:
        return f"connected to {peer.getpeername()[0]}"


def fetch(url: str) -> str:
    with urllib.request.urlopen(url, timeout=_CONNECT_SECONDS) as response:
        return f"HTTP {response.status}"


def read(path: str) -> str:
    if not os.path.isdir(path):
        with open(path, "rb") as file:
            file.read(1)
        return "the file can be read"
    with os.scandir(path) as entries:
        for _, entry in zip(range(100), entries):
            if entry.name.startswith(_OWN_FILES) or not entry.is_file():
                continue
            with contextlib.suppress(FileNotFoundError):  # The job may remove its files meanwhile.
                return read(entry.path) and f"listed, and read from {entry.name}"
    return "listed; no file at its top"


def write(path: str) -> str:
    if not os.path.isdir(path):
        os.close(os.open(path, os.O_WRONLY))
        return "the file can be opened for writing"
    with tempfile.NamedTemporaryFile(prefix=_OWN_FILES, dir=path) as file:
        file.write(b"probe")
        file.flush()
        os.fsync(file.fileno())
    return "a file was written, and removed"


def outcome_of(error: BaseException) -> tuple[str, str]:
    if isinstance(error, urllib.error.HTTPError):
        return "http-error", f"reached, and it answers HTTP {error.code}"
    if isinstance(error, urllib.error.URLError) and isinstance(error.reason, BaseException):
        return outcome_of(error.reason)
    if isinstance(error, socket.gaierror):
        is_silent = error.errno == socket.EAI_AGAIN
        return "lookup-failed", "DNS gave no answer" if is_silent else "DNS has no such name"
    if isinstance(error, socket.timeout):
        return "timeout", f"no answer in {_CONNECT_SECONDS} s"
    if isinstance(error, ssl.SSLError):
        return "tls-failed", str(error)
    number = getattr(error, "errno", None) or 0
    return _OUTCOMES.get(number, "failed"), os.strerror(number) if number else repr(error)


def main() -> None:
    if sys.platform == "win32":  # The plugin imports this file, and only a pod runs it.
        return
    checks: dict[str, Callable[[str], str]] = {"dns": look_up, "connect": connect, "fetch": fetch}
    checks.update(read=read, write=write)
    silence = {"outcome": "timeout", "detail": f"no answer in {_ALL_SECONDS} s"}
    results = [{"check": c, "target": t, **silence} for c, t in json.loads(sys.argv[1])]

    def attempt(result: dict[str, str]) -> None:
        try:
            outcome, detail = "ok", checks[result["check"]](result["target"])
        except Exception as error:
            outcome, detail = outcome_of(error)
        result.update(outcome=outcome, detail=detail)

    # In threads, as a dead mount never returns.
    threads = [threading.Thread(target=attempt, args=(each,), daemon=True) for each in results]
    deadline = time.monotonic() + _ALL_SECONDS
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(deadline - time.monotonic(), 0))
    print(MARKER + json.dumps({"user": os.getuid(), "checks": results}), flush=True)
    os._exit(0)


if __name__ == "__main__":
    main()
