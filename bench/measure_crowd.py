"""What owners cost: a thousand processes, each a job of its own, beside a hundred."""

import time
from collections.abc import Iterator

from harness import Agent

from bench import Bench, Figure, cpu_seconds, family

SECONDS = 60  # usage is stored once a minute


def crowded_agent(bench: Bench, processes: int) -> Agent:
    node = bench.node()
    node.sim("load", 0)
    for gpu in range(8):
        count = len(range(gpu, processes, 8))
        job = "/system.slice/slurmstepd.scope/job_%p"
        node.sim("load", 1, "--gpu", gpu, "--count", count, "--memory", 100, "--cgroup", job)
    agent: Agent = node.start()
    agent.wait_metrics(lambda metrics: len(metrics.select("owner_info")) == processes)
    return agent


def measure(bench: Bench) -> Iterator[Figure]:
    agents = [crowded_agent(bench, processes) for processes in (100, 1000)]
    programs = [family(agent.process.pid) for agent in agents]
    before = [cpu_seconds(pids) for pids in programs]
    time.sleep(SECONDS)
    few, many = ((cpu_seconds(pids) - then) * 1e3 / SECONDS for pids, then in zip(programs, before))
    yield Figure(
        "CPU each second with 1,000 processes",
        f"{many:.2f} ms",
        f"100 processes {few:.2f} ms ({many / few:.1f}×)",
        "at most 10×",
        many <= 10 * few,
    )
