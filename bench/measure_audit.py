"""How long `gpukeel audit` takes, with the agent and without."""

import time
from collections.abc import Iterator

from harness import Node

from bench import Bench, Figure, percentile

ROUNDS = 30


def median_ms(node: Node, command: str) -> float:
    times = []
    for _ in range(ROUNDS):
        began = time.perf_counter()
        done = node.cli(command)
        times.append(1000 * (time.perf_counter() - began))
        assert done.returncode == 0, done.stdout + done.stderr
    return percentile(times, 50)


def measure(bench: Bench) -> Iterator[Figure]:
    alone, watched = bench.node(), bench.agent().node
    for how, node in [("with no agent", alone), ("through the agent", watched)]:
        audit, status = median_ms(node, "audit"), median_ms(node, "status")
        yield Figure(
            f"`audit` {how}, median",
            f"{audit:.0f} ms",
            f"`status` {status:.0f} ms ({audit / status:.1f}×)",
            "under 100 ms",
            audit < 100,
        )
