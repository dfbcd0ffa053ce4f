"""`make interop`: gpukeel among the real programs that sites run it with."""

import pytest
from e2e.conftest import agent, make_node, node, scratch  # noqa: F401
from monitoring import Alertmanager, Receiver


@pytest.fixture
def receiver():
    with Receiver() as server:
        yield server


@pytest.fixture
def alertmanager(scratch, receiver):  # noqa: F811
    """It passes every alert on to `receiver`."""
    with Alertmanager(scratch, receiver) as server:
        yield server
