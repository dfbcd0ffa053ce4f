"""How soon a kernel line shows in /metrics, and how soon `check` has its answer."""

import os
import re
import shutil
import time
from collections.abc import Iterator

from harness import BIN, PATIENCE, Agent

from bench import Bench, Figure, percentile

ROUNDS = 500
PAUSE_SECONDS = 0.011  # so that the rounds fall on every part of the agent's second


def line_to_metrics_ms(agent: Agent) -> Iterator[float]:
    kmsg = agent.node.root / "dev/kmsg"
    sequence = len(kmsg.read_text().splitlines())
    with open(kmsg, "a", buffering=1) as log:
        for count in range(1, ROUNDS + 1):
            line = f"NVRM: Xid (PCI:0000:5d:00): 31, pid={count}, name=train, Ch 00000008"
            shown = re.compile(rf'gpukeel_xid_events_total.*code="31"}} {count}\n')
            time.sleep(PAUSE_SECONDS)
            began = time.perf_counter()
            print(f"4,{sequence + count},{86400_000_000 + count * 10_000},-;{line}", file=log)
            while not shown.search(agent.get("/metrics")):
                assert time.perf_counter() < began + PATIENCE, "the line never showed"
            yield (time.perf_counter() - began) * 1e3


def run_ms(environment: dict[str, str], *command: str) -> tuple[float, float]:
    """(wall time, CPU time)"""
    quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    began = time.perf_counter()
    pid = os.posix_spawn(command[0], command, environment, file_actions=quiet)
    _, status, usage = os.wait4(pid, 0)
    assert status == 0, command
    return (time.perf_counter() - began) * 1e3, (usage.ru_utime + usage.ru_stime) * 1e3


def measure(bench: Bench) -> Iterator[Figure]:
    agent = bench.agent()
    true = shutil.which("true") or "/bin/true"
    checks, spawns = [], []
    for _ in range(ROUNDS):
        checks.append(run_ms(agent.node.env, str(BIN / "gpukeel"), "check"))
        spawns.append(run_ms(agent.node.env, true))
    check, spawn = (percentile([wall for wall, _ in runs], 50) for runs in (checks, spawns))
    check_cpu = percentile([cpu for _, cpu in checks], 50)
    yield Figure(
        "`check` through the agent, median",
        f"{check:.1f} ms",
        f"`true` {spawn:.1f} ms ({check / spawn:.1f}×); the CLI's CPU {check_cpu:.1f} ms",
        "under 5 ms",
        check < 5,
    )

    delays = list(line_to_metrics_ms(agent))
    yield Figure(
        "Kernel line to `/metrics`, p99",
        f"{percentile(delays, 99):.1f} ms",
        f"median {percentile(delays, 50):.1f} ms",
        "under 10 ms",
        percentile(delays, 99) < 10,
    )
