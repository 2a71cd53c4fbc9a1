"""One pod, beside the hand-made recipe."""

import time

from tests.benchmarks import recipe
from tests.benchmarks.measuring import (
    amount,
    ratio,
    request_seconds,
    resident_megabytes,
    wait_for_phase,
    workspace,
)

PAIRS = 21


def _product_first_stop(ws):
    editor = ws.editor(ws.run("--", "python", "train.py")).attach()
    return editor, editor.stopped()


def beside_the_recipe():
    starts, requests, agent_memory = [], [], []
    for turn in range(PAIRS):
        start_pair, request_pair = [], []
        for first_stop in (_product_first_stop, recipe.first_stop):
            with workspace() as ws:
                ws.write("train.py", "pass\nfinished = True\n")
                wait_for_phase(turn, PAIRS)
                began = time.perf_counter()
                editor, stop = first_stop(ws)
                start_pair.append(time.perf_counter() - began)
                request_pair.append(request_seconds(editor, stop, 30))
                if first_stop is _product_first_stop:
                    agent_memory.append(resident_megabytes(ws.in_pod("cat", "/proc/1/status")))
                editor.disconnect(terminateDebuggee=True)
        starts.append(start_pair)
        requests.append(request_pair)
    yield ratio("Command to first stop / the recipe", starts, 1.1, aim=0.9)
    yield ratio("One debugger request / the recipe", requests, 0.2, aim=0.07)
    yield amount("Agent memory (resident, largest)", max(agent_memory), 30, "MB")
