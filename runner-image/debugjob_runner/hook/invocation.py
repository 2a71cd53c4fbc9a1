"""What this Python was asked to run, and so whether it can be a rank."""

from __future__ import annotations

import os
import sys

from debugjob_runner import hook

_LAUNCHERS = {
    "accelerate",
    "accelerate-launch",
    "deepspeed",
    "deepspeed.pt",
    "ds",
    "horovodrun",
    "torchrun",
}
LAUNCHER_MODULES = (
    "accelerate.commands.",
    "deepspeed.launcher.",
    "torch.distributed.launch.",
    "torch.distributed.run.",
)
# These run the user's setup.py, so their children are no ranks either.
_INSTALLERS = {"build", "compileall", "ensurepip", "pip", "pipx", "venv", "virtualenv"}
# These may go on to run the program, as in `poetry run python train.py`.
_WRAPPERS = {"conda", "hatch", "mamba", "pdm", "pipenv", "poetry", "uv", "uvx"}
TOOLS = _LAUNCHERS | _INSTALLERS | _WRAPPERS

_OUR_PARTS = ("debugpy/", "lib/", "site/", "vendor/", "stand-ins/", "call.py", "guest.py")
OUR_FILES = (hook.CODE_PREFIX, *(f"{hook.PAYLOAD}/{part}" for part in _OUR_PARTS))
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep


def is_library(path: str) -> bool:
    return (
        "/site-packages/" in path or "/dist-packages/" in path or path.startswith(_STANDARD_LIBRARY)
    )


def is_own_code(path: str) -> bool:
    """The user's: not a library's, Python's, debugpy's or ours."""
    is_cython = path.endswith((".pyx", ".pxi"))  # Its paths are those of the library's build.
    return not (is_library(path) or is_tooling(path) or path.startswith("<frozen") or is_cython)


def is_tooling(path: str) -> bool:
    return path.startswith(OUR_FILES)


def is_inside(path: str, folder: str) -> bool:
    return absolute(path).startswith(folder + os.sep)


def absolute(path: str) -> str:
    try:
        return os.path.abspath(path)
    except FileNotFoundError:  # The current folder has been deleted.
        return path


class Invocation:
    """Exactly one of `script`, `module` and `code` is set. Standard input counts as code."""

    def __init__(self, argv: list[str], full_argv: list[str]) -> None:
        self.script = self.module = self.code = None
        if argv[0] in ("-m", "-c"):
            position = len(full_argv) - len(argv)
            operand = full_argv[position]
            previous = full_argv[position - 1]
            if not (previous.startswith("-") and previous.endswith(argv[0][1])):
                operand = operand.partition(argv[0][1])[2]  # Written as one word: -mpip.
            if argv[0] == "-m":
                self.module = operand
            else:
                self.code = operand
        elif argv[0] in ("", "-"):
            self.code = ""
        else:
            self.script = absolute(argv[0])

    @classmethod
    def of_this_process(cls) -> Invocation:
        full_argv = getattr(sys, "orig_argv", None)
        if full_argv is None:
            with open("/proc/self/cmdline", "rb") as file:
                full_argv = [os.fsdecode(word) for word in file.read().split(b"\0")[:-1]]
        return cls(getattr(sys, "argv", None) or [""], full_argv)

    @property
    def first_folder(self) -> str:
        """The one that Python is about to put in front of its search path."""
        return os.path.dirname(os.path.realpath(self.script)) if self.script else ""

    @property
    def is_launcher(self) -> bool:
        if self.module:
            return f"{self.module}.".startswith(LAUNCHER_MODULES)
        return self._tool in _LAUNCHERS

    @property
    def is_installer(self) -> bool:
        builds_for_uv = "/builds-v" in sys.prefix
        return builds_for_uv or self._tool.rstrip("0123456789.") in _INSTALLERS

    @property
    def is_wrapper(self) -> bool:
        return self._tool in _WRAPPERS

    @property
    def is_substituted(self) -> bool:
        """As in `$(python -c …)`: a script's question, and not its program."""
        if self.code is None:
            return False
        from debugjob_runner.hook import shells

        return shells.is_substituted()

    @property
    def is_snippet(self) -> bool:
        """Code in a launch script, which the editor has no file for."""
        if self.code is None:
            return False
        from debugjob_runner.hook import shells

        return shells.is_in_script_file()

    @property
    def is_console_script(self) -> bool:
        return (
            self.script is not None
            and not self.script.endswith(".py")
            and os.path.basename(os.path.dirname(self.script)) == "bin"
            and os.path.isdir(os.path.join(os.path.dirname(self.script), "..", "lib"))
        )

    @property
    def _tool(self) -> str:
        if self.module and not (os.path.isfile(f"{self.module}.py")):
            return self.module
        return os.path.basename(self.script) if self.script and self.is_console_script else ""
