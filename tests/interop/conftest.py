"""`make interop`: gpukeel among the real programs that sites run it with."""

import tempfile
from pathlib import Path

import pytest
from cluster import ApiServer, Member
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


@pytest.fixture(scope="session")
def api_server():
    """Tests that use it are marked xdist_group("kubernetes"), so that only one starts."""
    with tempfile.TemporaryDirectory(prefix="gpukeel-test-") as directory:
        Path(directory).chmod(0o755)
        with ApiServer(Path(directory)) as server:
            yield server


@pytest.fixture
def member(api_server, node):  # noqa: F811
    return Member(api_server, node)
