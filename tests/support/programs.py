"""Programs that the tests on the rig and those on the cluster both run, and their steps."""

from tests.support.workspace import line_of

# Cluster DNS may learn of host 0 only after another host has started.
FIND_LEADER = """
    import os, socket, time
    while True:
        try:
            leader = socket.gethostbyname(os.environ["MASTER_ADDR"])
            break
        except socket.gaierror:
            time.sleep(0.1)
"""
ONE_RANK = """
    import sys

    def step(rate):
        loss = rate * 2
        return loss  # here

    print("before")
    print("loss", step(21))
    print("to stderr", file=sys.stderr)
    sys.exit(3)
"""


LOSS_BY_RANK = """
    import os, time
    rank = int(os.environ["DEBUGJOB_RANK"])

    def step(learning_rate):
        loss = learning_rate * (rank + 1)
        return loss

    print("loss", step(2))
    while os.environ.get("LOOP"):
        time.sleep(0.01)
"""


# Gives its ranks the variables that torchrun would, and starts in a fraction of the time.
LAUNCHER = """
    for local in $(seq 0 $(($1 - 1))); do
        LOCAL_RANK=$local LOCAL_WORLD_SIZE=$1 RANK=$((NODE_RANK * $1 + local)) \\
            WORLD_SIZE=$((${WORLD_SIZE:-1} * $1)) python train.py &
    done
    wait
"""
MANY_RANKS = """
    import os, sys
    rank = int(os.environ["DEBUGJOB_RANK"])

    def work(step):
        value = rank * 10 + step  # first
        return value  # second

    for step in range(3):
        work(step)
    try:
        raise KeyError(rank)  # raises
    except KeyError:
        print("done", rank, "debugpy" in sys.modules)
"""


def launch(ws, *flags, hosts=2, each=2, program=MANY_RANKS):
    ws.write("launch.sh", LAUNCHER)
    return ws.write("train.py", program), ws.run(
        "--hosts", hosts, *flags, "--", "sh", "launch.sh", each
    )


FAIL = """
    import asyncio, os, sys, threading

    def fail():
        secret = "in the frame"
        raise ValueError("on purpose")  # raises

    async def fail_soon():
        fail()
"""


def start_unattended(ws, *args):
    ws.run("--detach", "--no-wait", *args).succeeds()


def inspect_crash(ws, train):
    plugin = ws.attach()
    plugin.says("crashed at train.py.*ValueError: on purpose")
    editor = ws.editor(plugin).attach(exceptions=[])
    stop = editor.stopped("exception")
    assert editor.place(stop) == (str(train), line_of(train, "# raises"))
    assert editor.locals(stop)["secret"] == "'in the frame'"
    return plugin, editor, stop
