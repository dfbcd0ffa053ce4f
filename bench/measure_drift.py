"""How long an outside change of the power limit lasts."""

import contextlib
import random
import time
from collections.abc import Iterator

from harness import PATIENCE
from outside import Outside

from bench import Bench, Figure, percentile

ROUNDS = 16
READING_PERIOD_SECONDS = 2


def measure(bench: Bench) -> Iterator[Figure]:
    node = bench.agent().node
    other = bench.enter_context(contextlib.closing(Outside(node.env)))
    assert node.cli("config", "set", "--power-limit", 600).returncode == 0
    phases = random.Random(0)
    seconds = []
    for gpu in (number % 8 for number in range(ROUNDS)):
        time.sleep(phases.uniform(0, READING_PERIOD_SECONDS))
        other.set_watts(gpu, 700)
        began = time.perf_counter()
        while other.watts(gpu) != 600:
            assert time.perf_counter() < began + PATIENCE, "it was never repaired"
            time.sleep(0.01)
        seconds.append(time.perf_counter() - began)
    yield Figure(
        f"Drift to repair, slowest of {ROUNDS}",
        f"{max(seconds):.1f} s",
        f"median {percentile(seconds, 50):.1f} s",
        "under 5 s",
        max(seconds) < 5,
    )
