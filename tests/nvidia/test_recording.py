"""What NVIDIA's library answered, played back without it.

With GPUKEEL_KEEP_RECORDING=FILE, the last test leaves its recording there. That is how
tests/fixtures/recordings/nvidia-550.jsonl was made.
"""

import contextlib
import json
import os
import shutil

import pytest
from harness import findings, states
from round_trip import differences, play, record, unrecorded, view


@pytest.fixture
def played_back(make_twin):
    with contextlib.ExitStack() as stack:

        def make(node):
            path = node.directory / "node.jsonl"
            record(node, path, "1s")
            return stack.enter_context(contextlib.closing(play(node.directory / "played", path)))

        yield make


@pytest.mark.parametrize(
    ("profile", "fault"),
    [
        ("hgx-h100", ""),
        ("l40s", ""),
        ("geforce", ""),
        ("hgx-h100", "lost --gpu 3"),
        ("hgx-h100", "error 16 --gpu 3"),
        ("hgx-h100", "remap-failed --gpu 3"),
        ("hgx-h100", "nvlink-down --gpu 3"),
    ],
)
def test_the_played_node_looks_the_same(make_twin, played_back, profile, fault):
    node = make_twin("--profile", profile)
    if fault:
        node.sim("fault", *fault.split())
    played, original = played_back(node), view(node)
    assert (original["status"]["verdict"] == "ok") == (not fault)
    compared, different = differences(original, view(played))
    print(f"{compared - len(different)} of {compared} values are the same")
    assert not different and compared > 150
    assert not unrecorded(played)


def test_a_version_mismatch_looks_the_same(make_twin, played_back, kit):
    node = make_twin("--driver", "525.147.05")
    node.sim("fault", "mismatch", "--driver", kit.version)
    original = view(node)
    assert original["status"]["driver"]["state"] == "version-mismatch"
    assert not differences(original, view(played_back(node)))[1]


def test_a_gpu_that_hangs_as_the_library_opens_it_is_named_again(real, played_back):
    real.sim("fault", "hang", "--gpu", 3)
    played = played_back(real)
    assert '"hung_ms"' in next(
        line for line in (real.directory / "node.jsonl").open() if "nvmlInit" in line
    )
    played.configure("call-timeout = 1s")
    expected = ["answering"] * 3 + ["hung"] + ["answering"] * 4
    report = played.start(wait=False).wait_report(lambda report: states(report) == expected)
    assert findings(report, "gpu-hung")[0]["gpus"] == [3]


def test_the_self_test_sees_a_skipped_gpu_closed(make_twin):
    done = make_twin("--first-minor", 2).cli("selftest", "--duration", "0", "--json")
    assert json.loads(done.stdout)["by_address"] == "works"


def test_the_recording_names_no_card(make_twin):
    node = make_twin("--profile", "l40s", "--gpus", 2)
    node.sim("fault", "remap-failed", "--gpu", 1)
    path = node.directory / "node.jsonl"
    record(node, path)
    names = [gpu[key] for gpu in node.report()["gpus"] for key in ("uuid", "serial") if gpu[key]]
    assert len(names) >= 2 and not [name for name in names if name[-12:] in path.read_text()]
    if kept := os.environ.get("GPUKEEL_KEEP_RECORDING"):
        shutil.copy(path, kept)
