"""`gdb --batch` on eight MPI tasks, beside the same gdb on one after another."""

from tests.benchmarks.measuring import ratio, seconds, workspace
from tests.cluster.images import image_for
from tests.support.native import SUM, compiled_with_mpi

GDB = "/debugjob/state/gdb"
ONE_BY_HAND = [f"{GDB}/lib/ld.so", "--library-path", f"{GDB}/lib", f"{GDB}/gdb", "-nx", "--batch"]


def eight_backtraces():
    with workspace() as ws:
        compiled_with_mpi(ws, "app", SUM, "-g")
        command = ("mpirun", "--oversubscribe", "-n", 8, "./app", "/never")
        ws.run("--image", image_for("ml"), "--no-wait", "--", *command).says(r"(joined\n){8}")
        pod, pids = ws.status()["pods"][0]["name"], ws.in_pod("pgrep", "-x", "app").split()

        def together():
            assert (
                "[ranks 0-7]" in ws.plugin("gdb", "job", "--batch", "-ex", "bt").succeeds().stdout
            )

        def an_exec_each():
            for pid in pids:
                shown = ws.kubectl("exec", pod, "--", *ONE_BY_HAND, "-p", pid, "-ex", "bt").stdout
                assert "in main" in shown

        def one_exec():
            loop = f"for pid in {' '.join(pids)}; do {' '.join(ONE_BY_HAND)} -p $pid -ex bt; done"
            assert ws.kubectl("exec", pod, "--", "sh", "-c", loop).stdout.count("in main") == 8

        together()  # Unpacks gdb.
        rounds = [[seconds(way) for way in (together, an_exec_each, one_exec)] for _ in range(7)]
    yield ratio("8 backtraces / gdb on each, a kubectl exec each", [r[:2] for r in rounds], 0.7)
    yield ratio("8 backtraces / gdb on each, in one kubectl exec", [r[::2] for r in rounds], 0.7)
