"""The code-server process. It listens on loopback, and its password is only ever in a file."""

from __future__ import annotations

import asyncio
import json
import os
import re
import secrets
import signal
import subprocess
from pathlib import Path

from debugjob_api.protocol.messages import IDE_ROOT, Json
from debugjob_api.protocol.peer import Refused
from debugjob_runner.agent import process_tree
from debugjob_runner.agent.program.environment import container_environment
from debugjob_runner.agent.streams import reader_of

_START_SECONDS, _INSTALL_SECONDS = 120, 120
_ADDRESS = re.compile(r"listening on http://127\.0\.0\.1:(\d+)")
_WRONG_LIBRARY = (
    "code-server needs glibc 2.28 or later, and this image has an older one, or musl as Alpine has"
)
_LOCKED = {
    "bind-addr": "127.0.0.1:0",
    "auth": "password",
    "disable-telemetry": True,
    "disable-update-check": True,
    "disable-workspace-trust": True,
    "disable-getting-started-override": True,
    "app-name": "debugjob",
}
_LOGIN_WORDS = {
    "LOGIN_PASSWORD": "The password is in the terminal that printed this address.",
    "LOGIN_USING_HASHED_PASSWORD": "Use the password of which you gave the hash.",
}
# These come after the user's own.
_SETTINGS = {
    "files.autoSave": "afterDelay",  # Or an edit could be lost with the tab.
    "telemetry.telemetryLevel": "off",
    "extensions.autoCheckUpdates": False,
    "extensions.autoUpdate": False,
    "workbench.startupEditor": "none",
    "workbench.secondarySideBar.defaultVisibility": "hidden",
    "chat.disableAIFeatures": True,
    "remote.autoForwardPorts": False,
}


class CodeServer:
    def __init__(self, folder: Path, data: Path, payload: str) -> None:
        self.port = 0
        self.password: str | None = None
        self.pid = 0
        self._folder, self._data, self._payload = folder, data, payload
        self._reading: asyncio.Future[None] | None = None

    async def start(self, root: str, password_hash: str | None, settings: str | None) -> None:
        self.password = None if password_hash else secrets.token_urlsafe(18)
        try:
            self._write_settings(settings)
        except OSError as error:
            raise Refused(
                f"the IDE's settings cannot be written in {self._data}: {error}"
            ) from error
        secret = (
            {"hashed-password": password_hash} if password_hash else {"password": self.password}
        )
        self._write(words := self._folder / "words.json", json.dumps(_LOGIN_WORDS))
        process = self._spawn(secret, f"--i18n={words}", root)
        self.pid, said = process.pid, ""
        try:
            output = await reader_of(process.stdout)
            while not (found := _ADDRESS.search(said)):
                if not (line := await asyncio.wait_for(output.readline(), _START_SECONDS)):
                    raise Refused(
                        _WRONG_LIBRARY if "GLIBC_" in said else f"code-server ended: {said[-400:]}"
                    )
                said += line.decode(errors="replace")
        except asyncio.TimeoutError:
            self.stop()
            raise Refused(f"code-server did not start in {_START_SECONDS} s") from None
        except asyncio.CancelledError:
            self.stop()  # Its client has gone, and starts another if it comes back.
            raise
        self.port = int(found[1])
        self._reading = asyncio.ensure_future(self._until_it_ends(output))

    async def install(self, package: Path) -> None:
        process = self._spawn({}, "--force", f"--install-extension={package}")
        output = await reader_of(process.stdout)
        said = (await asyncio.wait_for(output.read(), _INSTALL_SECONDS)).decode(errors="replace")
        if "successfully installed" not in said:
            lines = [line for line in said.splitlines() if line.strip()]
            lines = [line for line in lines if "Failed Installing" not in line]
            why = next((line for line in lines if "rror" in line), "".join(lines[-1:]))
            raise Refused(why[:300])

    def stop(self) -> None:
        if self.pid:
            family = process_tree.descendants_in(process_tree.family(), self.pid)
            process_tree.send([self.pid, *family], signal.SIGKILL)
        self.port = self.pid = 0

    def _write_settings(self, given: str | None) -> None:
        own, ours = self._data / "User/settings.json", dict(_SETTINGS)
        if given is not None:
            self._write(own, given)
        if not (own.exists() and b'"window.title"' in own.read_bytes()):
            # Otherwise the tabs of all sessions would have the same name.
            ours["window.title"] = "${dirty}${activeEditorShort}${separator}" + os.uname().nodename
        self._write(self._data / "Machine/settings.json", json.dumps(ours))

    async def _until_it_ends(self, output: asyncio.StreamReader) -> None:
        pid = self.pid
        while await output.read(2**16):
            pass
        if pid == self.pid:
            self.port = self.pid = 0

    def _spawn(self, secret: Json, *options: str) -> subprocess.Popen[bytes]:
        config = {
            **_LOCKED,
            "user-data-dir": str(self._data),
            "extensions-dir": str(self._data / "extensions"),
            "session-socket": str(self._folder / "session"),
            **secret,
            "cookie-suffix": secrets.token_hex(4),  # Browsers share cookies between ports.
        }
        path = self._folder / ("config.yaml" if secret else "install.yaml")
        self._write(path, json.dumps(config))
        script = f"{IDE_ROOT}/{'serve.js' if secret else 'code-server'}"
        argv = [f"{IDE_ROOT}/bin/node", script, f"--config={path}", *options]
        try:
            process = subprocess.Popen(
                argv,
                env=self._environment(),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        except OSError as error:  # A missing loader looks like a missing program.
            raise Refused(_WRONG_LIBRARY if os.path.exists(argv[0]) else str(error)) from error
        process_tree.spare(process.pid)
        return process

    def _environment(self) -> dict[str, str]:
        environment = container_environment()
        # code-server would take the job's own for its settings.
        for name in ("PASSWORD", "HASHED_PASSWORD", "PORT", "CODE_SERVER_HOST", "NODE_OPTIONS"):
            environment.pop(name, None)
        environment |= {"DEBUGJOB_IDE_FOLDER": str(self._folder), "EXTENSIONS_GALLERY": "{}"}
        for name, usual in (("HOME", "/"), ("TMPDIR", "/tmp")):
            if not os.access(environment.get(name, usual), os.W_OK):
                environment[name] = str(self._folder)
        shells = (environment.get("SHELL", ""), "/bin/bash", "/bin/sh", str(self._folder / "sh"))
        if not (self._folder / "sh").is_symlink():
            (self._folder / "sh").symlink_to(f"{self._payload}/bin/busybox")
        return {**environment, "SHELL": next(filter(os.path.isfile, shells))}

    def _write(self, path: Path, text: str) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(path, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(text)
