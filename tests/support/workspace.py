"""A user's project folder and namespace, and the installed plugin, driven through kubectl."""

import json
import secrets
import subprocess
import sys
import textwrap
from pathlib import Path

from tests.cluster import access, nodes
from tests.support.api_client import client_for
from tests.support.command import Command
from tests.support.editor import Editor, launch_entry
from tests.support.waiting import PATIENCE_SECONDS, eventually
from tools.commands import run
from tools.paths import BIN

NAME = "job"


class Workspace:
    def __init__(self, folder, env=None, start=subprocess.Popen, has_operator=True):
        """On the test cluster, unless `env` names another kubeconfig."""
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.namespace = f"test-{secrets.token_hex(4)}"
        self._own_env = env or access.environment()  # A test may change `env` to another user's.
        self.env = {**self._own_env, "DEBUGJOB_NO_TTY_CHECK": "1"}
        self.api = client_for(self.env["KUBECONFIG"])
        self.start = start
        self.has_operator = has_operator
        self.run_flags = [] if has_operator else ["--no-operator"]
        self.commands = []
        self._editors = []
        self.api.create("namespaces", None, {"metadata": {"name": self.namespace}})
        # Pods are refused until this exists, and Kubernetes makes it only a moment later.
        self.api.create("serviceaccounts", self.namespace, {"metadata": {"name": "default"}})

    @property
    def image(self):
        return self.env["DEBUGJOB_IMAGE"]

    def spread(self):
        """The hosts of each session or Job that starts here from now on are on both nodes."""
        nodes.spread(self.namespace)

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        return path

    def plugin(self, verb, *args, cwd=None, env=None, **options):
        argv = ["kubectl", "debugjob", verb, "-n", self.namespace, *map(str, args)]
        env = {**self.env, **(env or {})}
        self.commands.append(Command(argv, cwd or self.folder, env, start=self.start, **options))
        return self.commands[-1]

    def run(self, *args, name=NAME, **options):
        return self.plugin("run", "--name", name, *self.run_flags, *args, **options)

    def attach(self, *args, name=NAME, **options):
        return self.plugin("attach", name, *args, **options)

    def rerun(self, *args, name=NAME, **options):
        return self.plugin("rerun", name, *args, **options)

    def python(self, *args, **options):
        """The user's own Python, whose project has this namespace as its default."""
        self.write("pyproject.toml", f'[tool.debugjob]\nnamespace = "{self.namespace}"\n')
        self.commands.append(Command([sys.executable, *args], self.folder, self.env, **options))
        return self.commands[-1]

    def report(self, verb, *args, name=NAME):
        return json.loads(self.plugin(verb, name, *args, "-o", "json").succeeds().stdout)

    def editor(self, plugin, name=NAME, folder=None):
        """Connects as soon as the plugin has written its entry."""
        plugin.says("press F5")
        return self.connect(launch_entry(folder or self.folder, name))

    def connect(self, entry):
        self._editors.append(Editor(entry))
        return self._editors[-1]

    def kubectl(self, *args, **options):
        where = f"--kubeconfig={self._own_env['KUBECONFIG']}", "--namespace", self.namespace
        return run(BIN / "kubectl", *where, *args, env=self._own_env, **options)

    def get(self, *args):
        return json.loads(self.kubectl("get", *args, "--output=json").stdout)

    def apply(self, manifest, check=True):
        return self.kubectl("apply", "-f", "-", input=json.dumps(manifest), check=check)

    def manifest(self, *command, name=NAME, main=None, pod=None, **spec):
        main = {"name": "main", "image": self.image, "command": list(command), **(main or {})}
        template = {"spec": {"containers": [main], **(pod or {})}}
        return {
            "apiVersion": "debugjob.dev/v1alpha1",
            "kind": "DebugSession",
            "metadata": {"name": name},
            "spec": {"template": template, **spec},
        }

    def change_spec(self, name=NAME, **changes):
        """Of a record, the plugin follows only `timeouts` and `deleteAfter`."""
        if self.has_operator:
            return self.api.patch("debugsessions", self.namespace, name, {"spec": changes})
        record = self.record(name)
        session = json.loads(record["data"]["session.json"])
        timeouts = session["spec"]["timeouts"] | changes.get("timeouts", {})
        session["spec"] |= {**changes, "timeouts": timeouts}
        data = {"session.json": json.dumps(session)}
        self.api.patch("configmaps", self.namespace, record["metadata"]["name"], {"data": data})

    def record(self, name=NAME):
        """The ConfigMap of a session that has no operator."""
        return self.api.get("configmaps", self.namespace, f"debugjob-session-{name}")

    def recorded(self, name=NAME):
        """The status in its record. Unlike `status`, this has nothing reconcile it."""
        found = self.record(name)
        return json.loads(found["data"]["status.json"]) if found else {}

    def status(self, name=NAME):
        if not self.has_operator:
            if any(command.process.poll() is None for command in self.commands):
                return self.recorded(name)
            asked = self.plugin("status", name, "-o", "json")
            self.commands.remove(asked)
            return json.loads(asked.stdout)["status"] if asked.exit_code() == 0 else {}
        found = self.api.get("debugsessions", self.namespace, name)
        return found["status"] if found else {}

    def status_when(self, holds, name=NAME):
        def look():
            status = self.status(name)
            return status if "phase" in status and holds(status) else None

        return eventually(look, lambda: f"another status than {self.status(name)}")

    def ranks_started_on(self, hosts):
        return self.status_when(
            lambda status: sum("ranks" in pod for pod in status.get("pods", [])) == hosts
        )

    def phase(self, phase, name=NAME):
        final = ("Succeeded", "Failed", "Expired")
        status = self.status_when(lambda status: status["phase"] in (phase, *final), name)
        assert status["phase"] == phase, status
        return status

    def posts_events(self, *reasons):
        def posted():
            return {event["reason"] for event in self.api.list("events", self.namespace)}

        eventually(lambda: posted() >= set(reasons), lambda: f"{reasons} among {posted()}")
        return posted()

    def pods(self):
        return self.api.list("pods", self.namespace, labelSelector="debugjob.dev/session")

    def in_pod(self, *command, host=0, name=NAME):
        pod = self.status(name)["pods"][host]["name"]
        return self.kubectl("exec", pod, "--", *command).stdout

    def holds_nothing(self, seconds=PATIENCE_SECONDS):
        """Waits until no pod is left that could hold an accelerator."""
        over = ("Succeeded", "Failed")
        eventually(
            lambda: all(p["status"]["phase"] in over for p in self.pods()), "the pods' end", seconds
        )

    def objects(self):
        names = [
            f"{kind}/{each['metadata']['name']}"
            for kind in ("debugsession.debugjob.dev", "job.batch", "pod", "service", "configmap")
            for each in self.api.list(f"{kind.partition('.')[0]}s", self.namespace)
        ]
        return [name for name in names if name != "configmap/kube-root-ca.crt"]

    def transcript(self):
        return "\n".join(f"$ {' '.join(c.process.args)[:300]}\n{c}" for c in self.commands)

    def close(self):
        self.clear()
        self.api.delete("namespaces", None, self.namespace)

    def clear(self):
        for editor in self._editors:
            editor.close()
        for command in self.commands:
            command.kill()
        owners = {"debugsessions": {}, "configmaps": {"labelSelector": "debugjob.dev/record"}}
        for plural, selector in owners.items():
            for session in self.api.list(plural, self.namespace, **selector):
                self.api.delete(plural, self.namespace, session["metadata"]["name"])


def line_of(path, marker):
    """The number of the one line that has `marker`."""
    [number] = [n for n, line in enumerate(path.read_text().splitlines(), 1) if marker in line]
    return number
