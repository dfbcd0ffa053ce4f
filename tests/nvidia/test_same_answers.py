"""Asked the same about the same node, the simulator's library answers as NVIDIA's does."""

import json
import re
from pathlib import Path

import pytest
from harness import REPOSITORY

ASK = (Path(__file__).parent / "answers.py").read_text()
TABLE = (REPOSITORY / "src/source/nvml/functions.def").read_text()
FUNCTIONS = re.findall(r"^FUNCTION\((\w+)", TABLE, re.MULTILINE)
NO_ATTACH = 2


def agreed_answers(node, flags=0):
    real, simulated = (
        json.loads(node.run("/usr/bin/python3", "-", flags, *FUNCTIONS, env=env, input=ASK))
        for env in (node.real_env, node.simulated_env)
    )
    assert simulated == real
    return real


@pytest.mark.parametrize(
    "fault, key, answer",
    [
        ("", "count", [0, 8]),
        ("lost --gpu 3", "GPU 3", 15),
        ("error 16 --gpu 3", "GPU 3", 16),
        ("unlisted --gpu 3", "count", [0, 7]),
        ("no-driver", "init", 9),
        ("denied", "init", 999),
        ("nvlink-down --link 3", "field (161, 3)", [0, 3]),
        ("nvlink-errors replay --link 3 --count 5", "field (161, 3)", {"type": 3, "value": 5}),
        ("ecc-uncorrected", "field (4, 0)", {"type": 3, "value": 1}),
        ("remap-failed", "field (145, 0)", {"type": 3, "value": 1}),
        ("sram-threshold", "count", [0, 8]),
        ("inforom", "ValidateInforom", 14),
        ("narrow-link 8", "('CurrPcieLinkWidth', (), 0)", ["08", "", "", ""]),
        ("fabric error", "count", [0, 8]),
        ("fabric stuck", "count", [0, 8]),
    ],
)
def test_under_each_fault(real, fault, key, answer):
    if fault:
        real.sim("fault", *fault.split())
    assert agreed_answers(real)[key] == answer


def test_without_attaching_no_gpu_is_counted(real):
    assert agreed_answers(real, NO_ATTACH)["count"] == [0, 0]


def test_a_gpu_whose_file_cannot_be_opened_is_left_out_and_the_rest_move_up(make_twin):
    node = make_twin("--first-minor", 2)
    before = agreed_answers(node)
    (node.root / "dev/nvidia5").chmod(0)
    after = agreed_answers(node)
    assert after["count"] == [0, 7] and after["GPU 3"][0] == before["GPU 4"][0]
