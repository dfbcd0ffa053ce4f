"""The shipped prolog and epilog, for a job on eight GPUs."""

import subprocess
import time
from collections.abc import Iterator

from harness import BIN, REPOSITORY, Node

from bench import Bench, Figure, percentile

JOBS = 60
TARGET_MS = 50


def milliseconds(node: Node, hook: str, job: int, comment: str) -> float:
    env = node.env | {
        "PATH": str(BIN),
        "SLURM_JOB_ID": str(job),
        "SLURM_JOB_GPUS": "0,1,2,3,4,5,6,7",
        "SLURM_JOB_COMMENT": comment,
    }
    started = time.perf_counter()
    done = subprocess.run([REPOSITORY / "deploy/slurm" / hook], env=env, capture_output=True)
    elapsed = time.perf_counter() - started
    assert done.returncode == 0 and b"not" not in done.stdout, done.stdout
    assert (b"power-limit" in done.stdout) == bool(comment), done.stdout
    return elapsed * 1000


def medians(node: Node, comment: str = "") -> list[float]:
    """Of the prolog and of the epilog."""
    times = [
        [milliseconds(node, hook, job, comment) for hook in ("prolog", "epilog")]
        for job in range(1, JOBS)
    ]
    return [percentile(list(column), 50) for column in zip(*times, strict=True)]


def measure(bench: Bench) -> Iterator[Figure]:
    node = bench.node()
    node.sim("load", 0)
    node.configure("[slurm]\ndrain = on\nallow-power-limit = 300-700", base="")
    alone = medians(node)
    node.start().wait_verdict("ok")
    plain, leasing = medians(node), medians(node, "gpukeel:power-limit=500")

    for hook, usual, leased, direct in zip(
        ("prolog", "epilog"), plain, leasing, alone, strict=True
    ):
        yield Figure(
            f"Slurm {hook}, median",
            f"{usual:.0f} ms",
            f"with a lease {leased:.0f} ms; with no agent {direct:.0f} ms",
            f"under {TARGET_MS} ms",
            usual < TARGET_MS,
        )
