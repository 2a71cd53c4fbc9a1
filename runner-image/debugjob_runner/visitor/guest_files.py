"""The folder in the visited container that holds the hook and debugpy for as long as we stay."""

from __future__ import annotations

import os
import shutil

from debugjob_api.protocol.peer import Refused
from debugjob_runner.visitor import container
from debugjob_runner.visitor.spy import PAYLOAD

# The same at every visit, as the modules that an earlier one loaded look for their siblings there.
FOLDER_NAME = ".debugjob-guest"
_PLACES = ("/tmp", "/var/tmp", "/dev/shm")

# For any version of Python, and silent: a stuck rank may come to it long after we have left.
_BOOT = """\
try: exec(compile(open({file!r}).read(), {file!r}, "exec"), {{"payload": {folder!r}}})
except Exception: pass
"""


class GuestFiles:
    def __init__(self, pid: int) -> None:
        # A descriptor, as the way through /proc would end with that process.
        self.root = f"/proc/self/fd/{os.open(container.root_of(pid), os.O_PATH)}"
        self.folder = self._make_folder()
        self.path = self.root + self.folder
        self.boot_code = _BOOT.format(file=f"{self.folder}/guest.py", folder=self.folder)

    def fill(self, version: tuple[int, ...] | None) -> None:
        trees = (
            ["py39", "current"] if version is None else ["py39" if version < (3, 10) else "current"]
        )
        try:
            shutil.copy(f"{PAYLOAD}/guest.py", self.path)
            for part in ("lib", *(f"debugpy/{tree}" for tree in trees)):
                if not os.path.exists(f"{self.path}/{part}"):
                    shutil.copytree(f"{PAYLOAD}/{part}", f"{self.path}/{part}")
        except OSError as error:
            self.remove()
            raise Refused(f"debugpy cannot be copied to {self.folder}: {error}"[:300]) from error

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)

    def _make_folder(self) -> str:
        for place in _PLACES:
            path = f"{self.root}{place}/{FOLDER_NAME}"
            if not os.path.islink(self.root + place) and os.access(self.root + place, os.W_OK):
                shutil.rmtree(path, ignore_errors=True)
                try:
                    os.mkdir(path, 0o755)
                except OSError:
                    continue
                return f"{place}/{FOLDER_NAME}"
        raise Refused(f"the container has no writable folder among {', '.join(_PLACES)}")
