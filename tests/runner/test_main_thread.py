"""Work that the hook gives to the main thread."""

import subprocess

from tests.rig.pythons import on_each_python, python
from tests.support.waiting import PATIENCE_SECONDS
from tools.paths import REPO

PROGRAM = """
import sys, threading, time
from debugjob_runner.hook.main_thread import call_on_main_thread

done = []

def note(word):
    done.append((word, threading.current_thread().name))

def give(work):
    giver = threading.Thread(target=call_on_main_thread, args=[work])
    giver.start()
    giver.join()

def first():
    give(lambda: note("second"))
    sys.settrace(lambda *_: None)
    time.sleep(0)  # Python notices a pending call as it takes the GIL.
    note("first")

call_on_main_thread(first)
while len(done) < 2:
    time.sleep(0)
give(lambda: note("third"))
while len(done) < 3:
    time.sleep(0)
print(done)
"""


@on_each_python
def test_work_that_comes_during_other_work_does_not_hang_a_traced_program(version):
    ran = subprocess.run(
        [python(version), "-c", PROGRAM],
        env={"PYTHONPATH": f"{REPO / 'runner-image'}:{REPO / 'crds'}"},
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
    )
    expected = [(word, "MainThread") for word in ("first", "second", "third")]
    assert (ran.stdout, ran.stderr) == (f"{expected}\n", "")
