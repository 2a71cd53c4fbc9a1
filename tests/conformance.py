"""Runs modules of CPython's own test suite with the hook and without it, and compares.

`make conformance MODULES='test_sys test_os'` picks some.
"""

import asyncio
import os
import signal
import subprocess
import sys
import tempfile
from fnmatch import fnmatch
from pathlib import Path
from xml.etree import ElementTree

from tests.rig.local_agent import local_agent
from tools.packages import install_debian_packages

PYTHON = "/usr/bin/python3.11"
SUITE = Path("/usr/lib/python3.11/test/test_sys.py")
MODULES = """
    test__xxsubinterpreters test_asyncio.test_futures test_asyncio.test_tasks test_atexit test_audit
    test_builtin test_cmd_line test_cmd_line_script test_code_module test_exceptions
    test_faulthandler test_fcntl test_fork1 test_frame test_gc test_import test_importlib
    test_interpreters test_multiprocessing_main_handling test_os test_pkgutil test_posix test_runpy
    test_signal test_site test_sys test_sys_setprofile test_sys_settrace test_thread test_threading
    test_threading_local test_threadsignals test_traceback test_warnings
"""
# What docs/debugging.md lists as different, and the tests that see it.
KNOWN = {
    "the hook has a thread": [
        "*nterpreters.*IsRunning*.test_main",
        "*.test_clear_threads_states_after_fork",  # If ours begins before the child counts.
    ]
}


def command(module, report):
    return [PYTHON, "-m", "test", "--timeout=600", f"--junit-xml={report}", module]


def own_home(report):
    """Some tests write there, and the two runs go side by side."""
    report.with_suffix("").mkdir()
    return {"HOME": str(report.with_suffix(""))}


def outcomes(report):
    if not report.exists():
        return {}
    verdicts = ("error", "failure", "skipped")
    return {
        case.get("name"): next((each.tag for each in case if each.tag in verdicts), "passed")
        for case in ElementTree.parse(report).iter("testcase")
    }


async def hooked(module, report):
    quiet = ["sh", "-c", '"$@" >"$0" 2>&1', f"{report}.log"]
    async with local_agent("", env=own_home(report), endsAt=2**32) as agent:
        await agent.order(await agent.connect(), command=quiet + command(module, report))
        while not (agent.state and agent.state["result"]):
            await asyncio.sleep(0.1)
        assert agent.state["ranksSeen"], "it ran without the hook"


async def both_ways(module, folder):
    plain, ours = folder / f"{module}.plain.xml", folder / f"{module}.hooked.xml"
    silent = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "cwd": folder}
    running = await asyncio.create_subprocess_exec(
        *command(module, plain), env=os.environ | own_home(plain), **silent
    )
    await hooked(module, ours)
    await running.wait()
    return outcomes(plain), outcomes(ours)


def main(modules):
    if not SUITE.exists():
        install_debian_packages({str(SUITE): "libpython3.11-testsuite"})
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job would ignore it.
    folder = Path(tempfile.mkdtemp(prefix="conformance-"))
    total = known = unexpected = 0
    for module in modules or MODULES.split():
        plain, ours = asyncio.run(both_ways(module, folder))
        print(f"{module}: {len(plain)} tests", flush=True)
        total, unexpected = total + len(plain), unexpected + (not plain)
        for name in (name for name in plain if ours.get(name) != plain[name]):
            reason = next(
                (r for r, names in KNOWN.items() for n in names if fnmatch(name, n)), None
            )
            known, unexpected = known + bool(reason), unexpected + (not reason)
            change = f"{plain[name]}, and {ours.get(name, 'not run')} with the hook"
            print(f"  {name}: {reason or 'UNEXPECTED: ' + change}")
    print(f"{total} tests: {known} differ as documented, and {unexpected} otherwise. See {folder}")
    sys.exit(bool(unexpected))


main(sys.argv[1:])
