import fcntl
from contextlib import ExitStack, contextmanager

import pytest

from tests.cluster.paths import STATE
from tests.support.workspace import Workspace

_turn = ExitStack()
_HAS_CLUSTER = pytest.StashKey[bool]()
_TIMEOUT = pytest.StashKey[object]()


def pytest_timeout_set_timer(item, settings):
    item.stash[_TIMEOUT] = settings


@contextmanager
def _off_the_clock(item):
    """Together, the tests that run alone can take longer than any one test may."""
    item.config.hook.pytest_timeout_cancel_timer(item=item)
    yield
    if settings := item.stash.get(_TIMEOUT, None):
        item.config.hook.pytest_timeout_set_timer(item=item, settings=settings)


@pytest.fixture(autouse=True)
def turn(request):
    """Tests share the cluster, except that one marked `alone` waits until it has it to itself."""
    if not request.config.stash.get(_HAS_CLUSTER, False):
        cluster = _turn.enter_context(open(STATE / "tests.lock", "w"))  # noqa: SIM115
        # Those come last, so the others need not queue behind them, which would idle their workers.
        with _off_the_clock(request.node):
            fcntl.flock(cluster, fcntl.LOCK_EX if _is_alone(request.node) else fcntl.LOCK_SH)


def _is_alone(item):
    return bool(item and item.get_closest_marker("alone"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item, nextitem):
    """Tests that run alone pass the cluster on, so that it has to empty only once."""
    try:
        return (yield)
    finally:
        item.config.stash[_HAS_CLUSTER] = is_kept = _is_alone(item) and _is_alone(nextitem)
        if not is_kept:
            _turn.close()


@pytest.fixture
def workspaces(request, turn, forks, tmp_path):
    """Makes as many as a test needs."""
    made, usually = [], not request.config.getoption("--no-operator")

    def another(has_operator=usually):
        folder = tmp_path / (f"other-{len(made)}" if made else "") / "project"
        made.append(Workspace(folder, start=forks, has_operator=has_operator))
        return made[-1]

    yield another
    for workspace in made:
        print(workspace.transcript())  # pytest shows this for a test that failed.
        workspace.close()


@pytest.fixture
def ws(workspaces):
    return workspaces()


@pytest.fixture
def no_operator_ws(workspaces):
    return workspaces(has_operator=False)
