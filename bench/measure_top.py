"""The CPU time of `gpukeel top` beside nvtop's, at 1 Hz on terminals of the same size."""

import itertools
import time
from collections.abc import Iterator

from harness import BIN

from bench import Bench, Figure, cpu_seconds, family
from measure_footprint import WARM_UP_SECONDS, start_nvtop, start_on_terminal

SECONDS = 30
LOADS = [35, 95, 60, 100, 10, 80, 90]


def measure(bench: Bench) -> Iterator[Figure]:
    watched, unwatched = bench.agent(), bench.agent()
    alone, nvtop_node = bench.node(), bench.node()
    nodes = [watched.node, unwatched.node, alone, nvtop_node]
    tops = [
        start_on_terminal(bench, node, BIN / "gpukeel", "top") for node in (watched.node, alone)
    ]
    nvtop = start_nvtop(bench, nvtop_node)
    time.sleep(WARM_UP_SECONDS)

    programs = [family(pid) for pid in (*tops, nvtop, watched.process.pid, unwatched.process.pid)]
    began, before = time.monotonic(), [cpu_seconds(pids) for pids in programs]
    # A steady load would leave nothing to draw.
    for load in itertools.islice(itertools.cycle(LOADS), SECONDS):
        for node in nodes:
            node.sim("load", load)
        time.sleep(1)
    top, top_alone, theirs, serving, resting = (
        (cpu_seconds(pids) - then) * 1e3 / (time.monotonic() - began)
        for pids, then in zip(programs, before)
    )

    yield Figure(
        "CPU of `top`, each second",
        f"{top:.2f} ms",
        f"nvtop {theirs:.2f} ms; the agent spends {serving - resting:.2f} ms more",
        "at most nvtop's",
        top <= theirs,
    )
    yield Figure(
        "CPU of `top` and its probe, with no agent",
        f"{top_alone:.2f} ms",
        f"nvtop {theirs:.2f} ms",
        "at most nvtop's",
        top_alone <= theirs,
    )
