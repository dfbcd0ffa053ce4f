"""What a large, crowded node costs beside eight GPUs. Each process is a job of its own."""

import time
from collections.abc import Iterator

from harness import Agent

from bench import Bench, Figure, cpu_seconds, family

SECONDS = 60  # usage and history are stored once a minute
JOB = "/system.slice/slurmstepd.scope/job_%p"


def crowded_agent(bench: Bench, gpus: int, processes: int, slices: int = 0) -> Agent:
    node = bench.node("--gpus", str(gpus))
    node.sim("load", 0)
    if slices:
        node.sim("slice", ",".join(["1g"] * slices))
    for gpu in range(gpus):
        count = len(range(gpu, processes, gpus))
        node.sim("load", 7, "--gpu", gpu, "--count", count, "--memory", 100, "--cgroup", JOB)
    agent: Agent = node.start()
    agent.wait_metrics(lambda metrics: len(metrics.select("owner_info")) == processes)
    agent.wait_metrics(lambda metrics: len(metrics.select("mig_sm_active_ratio")) == gpus * slices)
    return agent


def measure(bench: Bench) -> Iterator[Figure]:
    crowds = {
        "8 GPUs": crowded_agent(bench, 8, 1000),
        "80 GPUs": crowded_agent(bench, 80, 1000),
        "84 MIG instances": crowded_agent(bench, 12, 1000, slices=7),
    }
    agents = [crowded_agent(bench, 8, 100), *crowds.values()]
    programs = [family(agent.process.pid) for agent in agents]
    before = [cpu_seconds(pids) for pids in programs]
    time.sleep(SECONDS)
    few, *others = ((cpu_seconds(p) - then) * 1e3 / SECONDS for p, then in zip(programs, before))
    for what, many in zip(crowds, others):
        yield Figure(
            f"CPU each second, 1,000 processes on {what}",
            f"{many:.2f} ms",
            f"100 on 8 GPUs {few:.2f} ms ({many / few:.1f}×)",
            "at most 10×",
            many <= 10 * few,
        )
