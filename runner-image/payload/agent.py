"""Starts the agent from the payload's folder."""

import contextlib
import gc
import json
import os
import socket
import sys

gc.disable()  # Collections would be a sixth of the time that imports take.
payload = os.path.dirname(os.path.abspath(__file__))
sys.path.insert(0, os.path.join(payload, "lib"))
# The agent speaks only on loopback, and OpenSSL would be a fifth of its memory.
sys.modules["ssl"] = None  # type: ignore[assignment]

config = json.loads(os.environ["DEBUGJOB_AGENT_CONFIG"])
# Before the imports, so that tunnels open meanwhile, and are not tried again and again.
listening = socket.create_server(("127.0.0.1", config["port"]))

from debugjob_runner import hook  # noqa: E402

# Then from_volume.sh is still copying what the ranks will load.
is_on_volume = payload.startswith("/debugjob-image/")
if is_on_volume:
    hook.PAYLOAD = payload = config["workDir"]

from debugjob_runner.agent.main import main  # noqa: E402

if is_on_volume:
    with contextlib.suppress(ChildProcessError):  # The shell has seen it end.
        os.wait()
    if not os.path.exists(f"{payload}/.filled"):
        sys.exit(126)

gc.enable()
main(config, listening, payload, sys.argv[1:])
