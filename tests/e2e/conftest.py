import contextlib
import shutil
import tempfile
from pathlib import Path

import pytest
from harness import Node
from outside import Outside


@pytest.fixture
def scratch():
    """Unlike tmp_path, short enough for a socket's path, and open to other users."""
    directory = Path(tempfile.mkdtemp(prefix="gpukeel-test-"))
    directory.chmod(0o755)
    yield directory
    shutil.rmtree(directory)


@pytest.fixture
def make_node(scratch):
    """Takes the options of `gpukeel-sim create`."""
    nodes = []

    def make(*arguments):
        nodes.append(Node(scratch / f"node{len(nodes)}", *arguments))
        return nodes[-1]

    yield make
    for node in nodes:
        node.close()


@pytest.fixture
def node(make_node):
    """Eight healthy H100s."""
    return make_node()


@pytest.fixture
def agent(node):
    started = node.start()
    started.wait_verdict("ok")
    return started


@pytest.fixture
def outside():
    """Takes the arguments of Outside."""
    with contextlib.ExitStack() as stack:
        yield lambda *arguments: stack.enter_context(contextlib.closing(Outside(*arguments)))
