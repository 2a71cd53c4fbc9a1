"""The operator and runner images, from their real Dockerfiles.

Each is built in two steps: its `dependencies` stage, which rarely changes, and the source on top.
"""

from collections.abc import Sequence

from tests.cluster.images.recipe import Recipe, read_files
from tests.cluster.images.wheels import Wheels
from tests.cluster.paths import REPO

OPERATOR_WHEELS = (Wheels("operator", ("aiohttp", "kopf", "kubernetes")),)
RUNNER_WHEELS = (
    Wheels("runner", ("debugpy", "google-cloud-storage", "pyelftools")),
    # These go into the payload, and have to run on Python 3.9.
    Wheels("tools", ("cloudpickle", "pip==25.3", "py-spy"), python="3.9"),
    # The last release that runs on Python 3.9. constraints.txt pins the current one.
    Wheels("debugpy-py39", ("debugpy==1.8.21",), python="3.9", pins=""),
)


def operator_image(base: Recipe | str) -> Recipe:
    dependencies = _dependencies("operator", "operator/Dockerfile", base, OPERATOR_WHEELS)
    return _with_source("debugjob-operator", dependencies, "operator/debugjob_operator")


def runner_image(base: Recipe | str) -> Recipe:
    dependencies = _dependencies(
        "runner", "runner-image/Dockerfile", base, RUNNER_WHEELS, "runner-image/build_payload.py"
    )
    return _with_source(
        "debugjob-runner", dependencies, "runner-image/debugjob_runner", "runner-image/payload"
    )


def _dependencies(
    part: str, dockerfile: str, base: Recipe | str, wheels: Sequence[Wheels], *scripts: str
) -> Recipe:
    return Recipe(
        f"debugjob-{part}-dependencies",
        (REPO / dockerfile).read_text(),
        files=read_files(REPO, *scripts),
        downloads=tuple(wheels),
        parents={"BASE": base},
        stage="dependencies",
    )


def _with_source(name: str, dependencies: Recipe, *folders: str) -> Recipe:
    # Not every builder skips the stages that are not needed, so cut them off.
    last_stage = dependencies.dockerfile[dependencies.dockerfile.rindex("\nFROM ") :]
    return Recipe(
        name,
        "ARG DEPENDENCIES" + last_stage,
        files=read_files(REPO, "crds/debugjob_api", *folders),
        parents={"DEPENDENCIES": dependencies},
    )
