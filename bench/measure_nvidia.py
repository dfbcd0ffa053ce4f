"""Memory with NVIDIA's own library loaded, which is what a node with GPUs will show."""

import time
from collections.abc import Iterator
from pathlib import Path

from real_library import BRANCHES, Kit, TwinNode

from bench import Bench, Figure, family, pss_megabytes

SECONDS = 10
SCRAPES = 100
TARGET_MEGABYTES = 20


def measure_branch(directory: Path, branch: str) -> Figure:
    directory.mkdir()
    kit = Kit(directory, branch)
    node = TwinNode(kit, directory / "node")
    try:
        node.configure("", base="")
        agent = node.start()
        agent.wait_verdict("ok")
        time.sleep(SECONDS)
        for _ in range(SCRAPES):
            agent.get("/metrics")
        pids = family(agent.process.pid)
        total, probe = (
            pss_megabytes(some, "libstand-in|simulator.state")
            for some in (pids, agent.children("gpukeel-probe"))
        )
    finally:
        node.close()
    return Figure(
        f"PSS of all processes, with NVIDIA's library {kit.version}",
        f"{total:.1f} MB",
        f"{probe:.1f} MB of it in the probe",
        f"at most {TARGET_MEGABYTES} MB",
        total <= TARGET_MEGABYTES,
    )


def measure(bench: Bench) -> Iterator[Figure]:
    bench.directory.chmod(0o755)
    for branch in BRANCHES:
        yield measure_branch(bench.directory / branch, branch)
