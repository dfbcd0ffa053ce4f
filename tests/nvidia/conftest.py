"""Every test here runs for each branch of NVIDIA's library. See real_library.py."""

import shutil
import tempfile
from pathlib import Path

import pytest
from real_library import BRANCHES, Kit, TwinNode


@pytest.fixture(scope="session", params=BRANCHES)
def kit(request):
    with tempfile.TemporaryDirectory(prefix="gpukeel-kit-") as directory:
        yield Kit(Path(directory), request.param)


@pytest.fixture
def make_twin(kit):
    """Takes the options of `gpukeel-sim create`, and real=False for the simulator's library."""
    scratch = Path(tempfile.mkdtemp(prefix="gpukeel-test-"))
    scratch.chmod(0o755)
    nodes = []

    def make(*arguments, real=True):
        nodes.append(TwinNode(kit, scratch / f"node{len(nodes)}", *arguments, real=real))
        return nodes[-1]

    yield make
    for node in nodes:
        node.close()
    shutil.rmtree(scratch)


@pytest.fixture
def real(make_twin):
    """Eight healthy H100s under NVIDIA's library."""
    return make_twin()


@pytest.fixture(params=["nvidia", "simulator"])
def make_either(make_twin, request):
    """For a scenario that must go the same way on both libraries."""
    return lambda *arguments: make_twin(*arguments, real=request.param == "nvidia")


@pytest.fixture
def either(make_either):
    return make_either()
