"""One pod with no operator, in a namespace that has never had a session, beside the recipe."""

import os
import tempfile
import time
from pathlib import Path

from tests.benchmarks import recipe
from tests.benchmarks.measuring import ratio, wait_for_phase, workspace
from tests.benchmarks.one_rank import PAIRS
from tests.support.installing import fresh_install, sh


def _product_first_stop(ws):
    editor = ws.editor(ws.run("--no-operator", "--", "python", "train.py")).attach()
    return editor, editor.stopped()


def _seconds(first_stop, turn, scripts):
    with workspace() as ws:
        ws.env["PATH"] = os.pathsep.join([str(scripts), ws.env["PATH"]])
        ws.write("train.py", "pass\nfinished = True\n")
        wait_for_phase(turn, PAIRS)
        began = time.perf_counter()
        editor, _ = first_stop(ws)
        took = time.perf_counter() - began
        editor.disconnect(terminateDebuggee=True)
    return took


def beside_the_recipe():
    with tempfile.TemporaryDirectory() as folder:
        # The wheel has the payload packed, where a checkout packs it for each run.
        scripts = fresh_install(Path(folder), "wheel")
        sh(scripts / "python", "-m", "compileall", "-q", scripts.parent / "lib")
        ways = (_product_first_stop, recipe.first_stop)
        pairs = [[_seconds(way, turn, scripts) for way in ways] for turn in range(PAIRS)]
    yield ratio("Command to first stop, with no operator / the recipe", pairs, 1.6, aim=1.2)
