"""What `gpukeel config set` did, as NVIDIA's own client reads it."""

import contextlib
import os
from pathlib import Path

import pytest
from harness import Node, config
from outside import Outside

CLIENTS = os.environ.get("GPUKEEL_CLIENTS")
EXCLUSIVE = 3
SM_CLOCK = 1

pytestmark = pytest.mark.skipif(not CLIENTS, reason="needs GPUKEEL_CLIENTS, with nvidia-ml-py")


@pytest.fixture
def node(tmp_path_factory):
    directory = tmp_path_factory.mktemp("n") / "node"
    with contextlib.closing(Node(directory, "--profile", "gb200", "--gpus", 2)) as made:
        yield made


@pytest.fixture
def nvml(node):
    with contextlib.closing(Outside(node.env, str(Path(CLIENTS).resolve() / "python"))) as client:
        yield client


def test_pynvml_reads_back_every_setting(node, nvml):
    row = config(node, "limits")["gpus"][0]["clocks"][0]
    memory, graphics = row["memory_mhz"], row["graphics_mhz"][10]
    watts = nvml.watts(1)

    config(
        node, "set", "--gpus=0", "--persistence=on", "--power-limit=50%", "--compute-mode=exclusive",
        f"--application-clocks={memory},{graphics}", "--power-profiles=max-q,6",
    )  # fmt: skip
    assert (nvml.watts(0), nvml.watts(1)) == (watts / 2, watts)
    assert nvml("GetPersistenceMode", 0) == 1
    assert nvml("GetComputeMode", 0) == EXCLUSIVE
    assert nvml("GetApplicationsClock", 0, SM_CLOCK) == graphics
    assert nvml("GetRequestedProfiles", 0) == 0b1000010
    for action, profiles, mask in [("add", 0, 0b1000011), ("clear", 1, 0b1000001)]:
        config(node, "set", "--gpus=0", "--power-profiles", profiles, "--profile-action", action)
        assert nvml("GetRequestedProfiles", 0) == mask

    config(node, "set", "--gpus=1", "--ecc=off", "--mig=on", f"--clocks={graphics}", status=1)
    assert (nvml("GetEccMode", 1), nvml("GetMigMode", 1)) == ([1, 0], [1, 1])
    assert nvml("GetClockInfo", 1, SM_CLOCK) == graphics
