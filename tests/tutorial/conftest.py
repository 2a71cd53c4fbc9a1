"""The tutorial takes its turn on the cluster like any end-to-end test."""

from tests.e2e.conftest import (
    pytest_runtest_teardown,
    pytest_timeout_set_timer,
    turn,
    workspaces,
    ws,
)

__all__ = ["pytest_runtest_teardown", "pytest_timeout_set_timer", "turn", "workspaces", "ws"]
