"""A session that is brought to one phase, and is then checked against what we promise."""

import json
import time
from datetime import datetime

import pytest

from tests.cluster.paths import SHARED_FOLDER
from tests.support.waiting import eventually
from tests.support.workspace import line_of

PENDING, WAITING, RUNNING = "Pending", "WaitingForDebugger", "Running"
PAUSED, CRASHED, WARM = "Paused", "Crashed", "Warm"
PHASES = (PENDING, WAITING, RUNNING, PAUSED, CRASHED, WARM)

_DEADLINES = {
    PENDING: ("start", "scheduled"),
    WAITING: ("attach", "windowOpened"),
    RUNNING: ("session", "created"),
    PAUSED: ("unattendedPause", None),
    CRASHED: ("crashHold", None),
    WARM: ("keepWarm", "finished"),
}

PROGRAM = """
    import os, sys, time
    record, secret = "/witness/" + sys.argv[1], 41
    with open(record, "a") as file:
        file.write("ran\\n")
    if sys.argv[2] == "Crashed":  # here
        raise ValueError
    while sys.argv[2] != "Warm":
        if os.path.exists(record + ".order"):
            order = open(record + ".order").read()
            os.remove(record + ".order")
            exec(order)
        time.sleep(0.05)
"""

# Nothing inside a container can stop or kill its PID 1.
AGENT_WITHIN_REACH = {"shareProcessNamespace": True}
SIGNAL_THE_AGENT = """
import os, pathlib, signal, sys
for file in pathlib.Path("/proc").glob("[0-9]*/cmdline"):
    if b"/agent.py\\0" in file.read_bytes():
        os.kill(int(file.parent.name), getattr(signal, sys.argv[1]))
"""

in_both_modes = pytest.mark.parametrize(
    "has_operator",
    [
        pytest.param(True, id="operator"),
        pytest.param(False, id="no-operator", marks=pytest.mark.matrix),
    ],
)


def cases(*phases, quick=None):
    """All but the quick case run only under `make faults`."""
    return [pytest.param(p, marks=() if p == quick else pytest.mark.matrix) for p in phases]


def with_witness(main):
    """Mounts the folder in `main`, and returns the fields that its pod needs for that."""
    main["volumeMounts"] = [{"name": "witness", "mountPath": "/witness"}]
    main["securityContext"] = {"runAsUser": 0}
    folder = {"path": f"{SHARED_FOLDER}/witness", "type": "DirectoryOrCreate"}
    return {"volumes": [{"name": "witness", "hostPath": folder}]}


def pod_file(ws, main, pod, sidecars=()):
    """For `run --from`, which is the way to a whole template where there is no CRD."""
    containers = [{"name": "main", "image": ws.image, **main}, *sidecars]
    spec = {"containers": containers, "terminationGracePeriodSeconds": 2, **pod}
    manifest = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "original"}, "spec": spec}
    return ws.write("pod.json", json.dumps(manifest))


class Subject:
    def __init__(self, ws, witness, phase, flags=(), main=None, pod=None, **spec):
        self.ws, self.phase, self.flags = ws, phase, flags
        self.plugin = self.editor = self.stop = None
        self._witness = witness
        self._train = ws.write("train.py", PROGRAM)
        main = dict(main or {})
        pod = {**with_witness(main), "terminationGracePeriodSeconds": 2, **(pod or {})}
        if phase == WARM:
            spec = {"waitForDebugger": False, "timeouts": {"keepWarm": "1h"}, **spec}
        command = "python", "train.py", ws.namespace, phase
        self._create(command, main, pod, spec)
        self._reach(phase)

    def _create(self, command, main, pod, spec):
        self.ws.apply(self.ws.manifest(*command, main=main, pod=pod, **{"source": {}, **spec}))

    def _reach(self, phase):
        if phase == PENDING:
            self.ws.status_when(lambda status: status["reason"] == "WaitingForSource")
            return
        if phase == WARM:
            if self.ws.has_operator:  # Else `run` has uploaded the source.
                self.ws.attach(*self.flags).succeeds()
            self.ws.status_when(lambda status: "warmUntil" in status["times"])
            return
        self.plugin = self.ws.attach(*self.flags)
        self.plugin.says("press F5")
        if phase != WAITING:
            self._attach_editor(with_breakpoint=phase == PAUSED)
            eventually(self.runs, "the program to start")
        if phase in (PAUSED, CRASHED):
            self.stop = self.editor.stopped()
        self.ws.phase(phase)

    def _attach_editor(self, with_breakpoint):
        breakpoints = {self._train: [line_of(self._train, "# here")]} if with_breakpoint else {}
        self.editor = self.ws.editor(self.plugin).attach(breakpoints, stopOnEntry=False)

    def runs(self):
        return self._witness.read(self.ws.namespace).count("ran")

    def execute(self, code):
        """In the rank, wherever it is."""
        if self.stop:
            frame = self.editor.frames(self.stop)[0]["id"]
            self.editor.send("evaluate", expression=code, frameId=frame, context="repl")
        else:
            self._witness.write(f"{self.ws.namespace}.order", code)

    def limit(self, **timeouts):
        change = json.dumps({"spec": {"timeouts": timeouts}})
        self.ws.kubectl("patch", "debugsession/job", "--type=merge", "-p", change)

    def generation(self):
        return self.ws.get("debugsession/job")["metadata"]["generation"]

    def delete(self):
        self.ws.kubectl("delete", "debugsession/job")

    def keep_reconciling(self):
        """For what only a reconciler that stays can notice."""

    def limit_from_now(self, seconds, phase=None):
        """Moves the deadline that applies once the plugin has gone."""
        limit, counts_from = _DEADLINES[phase or self.phase]
        since = self.ws.status()["times"].get(counts_from)
        passed = time.time() - datetime.fromisoformat(since).timestamp() if since else 0
        self.limit(**{limit: f"{round(passed + seconds)}s"})
        generation = self.generation()
        self.ws.status_when(lambda status: status["observedGeneration"] == generation)

    def has_program(self):
        commands = self.ws.in_pod("sh", "-c", "cat /proc/[0-9]*/cmdline")
        return commands.count("train.py") > 1  # The agent has it among its arguments.

    def leave(self):
        """The plugin is killed. `carries_on` then returns with another."""
        if self.plugin:
            self.plugin.kill()
        self.plugin = self.editor = self.stop = None

    def carries_on(self):
        """As if nothing had happened: from where it was to its end."""
        if self.phase == WARM:
            assert "warmUntil" in self.ws.phase("Succeeded")["times"]
            self.limit(keepWarm="0")
        else:
            self.ws.status_when(
                lambda s: s["phase"] == self.phase and "stopped" not in s["message"]
            )
            self.finish()
        status = self.ws.phase("Failed" if self.phase == CRASHED else "Succeeded")
        assert status["exitCode"] == (self.phase == CRASHED)
        self.leaves_nothing(runs=1)

    def finish(self):
        self.plugin = self.plugin or self.ws.attach(*self.flags)
        if not self.editor:
            self._attach_editor(with_breakpoint=self.phase in (PENDING, WAITING))
        if self.phase != RUNNING:
            stop, self.stop = self.stop or self.editor.stopped(), None
            assert self.editor.evaluate(stop, "secret") == "41"
            self.editor.resume(stop)
        self.execute("sys.exit(0)")
        assert self.plugin.exit_code() == (self.phase == CRASHED), self.plugin

    def ends(self, phase, *reasons, runs=None):
        """With this result, unless the run was already over."""
        if self.phase == WARM:
            self.ws.status_when(lambda status: "released" in status["times"])
            self.ws.phase("Succeeded")
        else:
            assert self.ws.phase(phase)["reason"] in reasons
            assert not self.plugin or self.plugin.exit_code() != 0
        self.leaves_nothing(runs=runs or self.phase not in (PENDING, WAITING))

    def leaves_nothing(self, runs):
        self.ws.holds_nothing()
        self.delete()
        eventually(lambda: not self.ws.objects(), self.ws.objects)
        assert self.runs() == runs


class SubjectWithNoOperator(Subject):
    def _create(self, command, main, pod, spec):
        ws, flags = self.ws, ["--no-wait", "--keep-warm", "1h"] * (self.phase == WARM)
        if "evidence" in spec:
            flags += ["--bucket", spec["evidence"]["bucket"], "--dump-every", "1s"]
        is_late = f"/witness/{ws.namespace}.late"
        if self.phase == PENDING:  # `run` has to be gone before it can upload the source.
            waiting = ["sh", "-c", f"until [ -e {is_late} ]; do sleep 0.1; done"]
            pod["initContainers"] = [{"name": "wait", "image": ws.image, "command": waiting}]
            with_witness(pod["initContainers"][0])
        file = pod_file(ws, {**main, "command": list(command)}, pod)
        plugin = ws.run("--from", file, "--source", ".", "--detach", *flags)
        if self.phase == PENDING:
            eventually(lambda: ws.recorded().get("pods"), "the pod")
            plugin.kill()
            self._witness.write(f"{ws.namespace}.late", "")
        else:
            plugin.succeeds()

    def limit(self, **timeouts):
        session = json.loads(self.ws.record()["data"]["session.json"])
        session["spec"]["timeouts"] |= timeouts
        session["metadata"]["generation"] += 1
        change = {"data": {"session.json": json.dumps(session)}}
        self.ws.api.patch("configmaps", self.ws.namespace, "debugjob-session-job", change)

    def generation(self):
        return json.loads(self.ws.record()["data"]["session.json"])["metadata"]["generation"]

    def delete(self):
        self.ws.plugin("delete", "job", "--keep-evidence").succeeds()

    def keep_reconciling(self):
        if not (self.plugin and self.plugin.process.poll() is None):
            self.ws.plugin("logs", "job", "--follow")
