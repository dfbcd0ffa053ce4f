"""Queries over a month of made-up history."""

import json
import subprocess
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from harness import BUILD, Agent

from bench import Bench, Figure, cpu_seconds, family, percentile

REPEATS = 9
BUSY_SECONDS = 10


def time_query(agent: Agent, what: str, query: str, target_ms: int = 0) -> Figure:
    times, cpu_before = [], cpu_seconds(family(agent.process.pid))
    for _ in range(REPEATS):
        began = time.monotonic()
        text = agent.get(f"/api/v1/history?{query}")
        times.append((time.monotonic() - began) * 1e3)
    cpu_ms = (cpu_seconds(family(agent.process.pid)) - cpu_before) * 1e3 / REPEATS
    answer, median = json.loads(text), percentile(times, 50)
    assert all(series["mean"].count(None) <= 2 for series in answer["series"]), "history has gaps"
    return Figure(
        what,
        f"{median:.0f} ms",
        f"{cpu_ms:.0f} ms of CPU; {len(answer['series'])} series of {len(answer['times'])} steps",
        f"under {target_ms} ms" if target_ms else "",
        not target_ms or median < target_ms,
    )


def count_missed_seconds(agent: Agent, query: str) -> int:
    """While this query is asked without a pause."""
    done = threading.Event()
    threading.Timer(BUSY_SECONDS, done.set).start()
    while not done.is_set():
        agent.get(f"/api/v1/history?{query}")
    answer = json.loads(agent.get(f"/api/v1/history?signals=power&since={BUSY_SECONDS}s"))
    return int(answer["series"][0]["mean"][:-1].count(None))


def measure(bench: Bench) -> Iterator[Figure]:
    node = bench.node()
    subprocess.run([BUILD / "bench/invent_past", "31d"], env=node.env, check=True)
    megabytes = (Path(node.env["GPUKEEL_STATE_DIR"]) / "gpukeel.db").stat().st_size / 1e6
    agent = node.start()
    slowest = "signals=power&since=30d&step=1m"

    yield Figure("Store with 31 made-up days of 8 GPUs", f"{megabytes:.0f} MB")
    yield time_query(agent, "Query: 30 days of 8 GPUs", "signals=power&since=30d", 100)
    yield time_query(agent, "Query: every minute of 30 days, 1 GPU", f"{slowest}&gpus=0", 100)
    yield time_query(agent, "Query: every minute of 30 days, 8 GPUs", slowest)
    yield time_query(
        agent,
        "Query: a day of 8 GPUs, 4 signals",
        "signals=power,temperature,utilization,memory_used&since=1d",
    )
    missed = count_missed_seconds(agent, slowest)
    yield Figure("Samples missed under constant queries", str(missed), "", "none", missed == 0)
