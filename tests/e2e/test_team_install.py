"""A team's install: push, pin the chart, install it, and pull with a secret."""

import json
import urllib.request

import pytest

from tests.cluster import access, chart
from tests.cluster.backends import started_backend
from tests.cluster.registry import private_registry
from tools.commands import run
from tools.images import pushed
from tools.images.code_server import can_fetch_code_server
from tools.paths import REPO
from tools.publishing import package_chart

pytestmark = [pytest.mark.slow, pytest.mark.alone, pytest.mark.timeout(1800)]

SECRET = "team-registry"
INDEX = "application/vnd.oci.image.index.v1+json"


@pytest.fixture
def registry():
    if started_backend().name != "native":
        pytest.skip("Docker's engine may be in a VM, which cannot reach this machine's loopback")
    with private_registry() as registry:
        try:
            yield registry
        finally:
            pushed.forget(f"{registry.address}/team")
            chart.upgrade_release()
            access.kubectl("delete", "secret", SECRET, chart.NAMESPACE, "--ignore-not-found")


def manifest_list(registry, part):
    """Its digest and CPUs, as the registry has them."""
    name, tag = pushed.reference("team", part).split(":")
    headers = {"Accept": INDEX, "Authorization": f"Basic {registry.token}"}
    request = urllib.request.Request(
        f"http://{registry.address}/v2/{name}/manifests/{tag}", headers=headers
    )
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
        cpus = [each["platform"]["architecture"] for each in json.load(answer)["manifests"]]
        return answer.headers["Docker-Content-Digest"], cpus


def test_a_session_runs_on_images_from_a_private_registry(registry, ws, tmp_path):
    team, credentials = f"{registry.address}/team", tmp_path / "credentials.json"
    plain_http = tmp_path / "registries.conf"
    plain_http.write_text(f'[[registry]]\nlocation = "{registry.address}"\ninsecure = true\n')
    env = access.environment() | {
        "REGISTRY_AUTH_FILE": str(credentials),
        "CONTAINERS_REGISTRIES_CONF": str(plain_http),
    }
    push = ("make", "--no-print-directory", "push", f"REGISTRY={team}")

    credentials.write_text("{}")
    refused = run(*push, cwd=REPO, env=env, check=False)
    assert refused.returncode != 0 and "Log in" in refused.stderr, refused.stderr
    credentials.write_text(registry.credentials())
    printed = run(*push, cwd=REPO, env=env).stdout.split()

    images = {}
    expected = {"operator": ["amd64", "arm64"], "runner": ["amd64", "arm64"]}
    for part, cpus in (expected | ({"ide": ["amd64"]} if can_fetch_code_server() else {})).items():
        digest, found = manifest_list(registry, part)
        assert found == cpus
        images[part] = f"{pushed.reference(team, part)}@{digest}"
    assert printed == list(images.values())

    package_chart(team, tmp_path)
    [package] = tmp_path.glob("debugjob-*.tgz")
    login = ("--plain-http", f"--registry-config={credentials}")
    chart.helm("push", str(package), f"oci://{team}/charts", *login)
    secret = (
        *("create", "secret", "generic", SECRET, "--type=kubernetes.io/dockerconfigjson"),
        f"--from-file=.dockerconfigjson={credentials}",
    )
    access.kubectl(*secret, chart.NAMESPACE)
    chart.helm(
        *("upgrade", "--install", "debugjob", f"oci://{team}/charts/debugjob", *login),
        *(f"--set={part}.imagePullSecrets[0].name={SECRET}" for part in ("operator", "runner")),
        *("--reset-values", "--server-side=true", "--force-conflicts"),
    )
    chart.wait_for_operator()
    [operator] = access.get(chart.NAMESPACE, "pods")["items"]
    assert operator["spec"]["containers"][0]["image"] == images["operator"]

    # The session's own namespace needs the secret too, and is told so.
    train = ws.write("train.py", "print('ran')\n")
    plugin = ws.run("--", "python", "train.py", name="early")
    plugin.says("debugjob-runner")
    ws.status_when(lambda status: "no basic auth credentials" in str(status), "early")
    plugin.kill()
    ws.plugin("delete", "early").succeeds()

    ws.kubectl(*secret)
    plugin = ws.run("--", "python", "train.py")
    editor = ws.editor(plugin).attach()
    stop = editor.stopped("entry")
    assert editor.place(stop) == (str(train), 1)
    [pod] = [each for each in ws.pods() if each["metadata"]["name"].startswith("job-")]
    assert images["runner"] in json.dumps(pod["spec"])
    editor.resume(stop)
    assert plugin.succeeds().stdout == "ran\n"
