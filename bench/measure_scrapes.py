"""What a fleet costs Prometheus: one server that scrapes 50 agents, beside one that scrapes one."""

import http.client
import time
from collections.abc import Iterator

from harness import Agent, wait_for
from monitoring import Prometheus

from bench import Bench, Figure, cpu_seconds

AGENTS = 50
INTERVAL = 5
ROUNDS = 12


def start_prometheus(bench: Bench, agents: list[Agent]) -> Prometheus:
    directory = bench.directory / f"scraping-{len(agents)}"
    directory.mkdir()
    addresses = [agent.address for agent in agents]
    server: Prometheus = bench.enter_context(
        Prometheus(directory, *addresses, interval=f"{INTERVAL}s")
    )
    wait_for(lambda: server.query("sum(up)") == [len(agents)], "the first scrapes")
    return server


def resident_bytes(server: Prometheus) -> float:
    lines = server.request("/metrics")[1].splitlines()
    return next(float(s.split()[1]) for s in lines if s.startswith("process_resident_memory"))


def compressed_bytes(agent: Agent) -> int:
    connection = http.client.HTTPConnection(agent.address)
    connection.request("GET", "/metrics", headers={"Accept-Encoding": "gzip"})
    return len(connection.getresponse().read())


def measure(bench: Bench) -> Iterator[Figure]:
    agents = [bench.agent() for _ in range(AGENTS)]
    alone, server = start_prometheus(bench, agents[:1]), start_prometheus(bench, agents)
    before = cpu_seconds([server.process.pid])
    time.sleep(INTERVAL * ROUNDS)
    cpu_ms = (cpu_seconds([server.process.pid]) - before) * 1e3 / (ROUNDS * AGENTS)
    memory, least = resident_bytes(server), resident_bytes(alone)

    window = f"[{INTERVAL * ROUNDS}s]"
    (failed,) = server.query(f"sum(count_over_time(up{window}) - sum_over_time(up{window}))")
    (series,) = server.query("avg(scrape_samples_scraped)")
    (of_links,) = alone.query('count({__name__=~"gpukeel_nvlink_.*"})')
    yield Figure(
        f"One Prometheus on {AGENTS} agents: CPU for each scrape",
        f"{cpu_ms:.1f} ms",
        f"{failed:.0f} of {ROUNDS * AGENTS} scrapes failed",
        "none fails",
        failed == 0,
    )
    yield Figure(
        "Its resident memory for each further agent",
        f"{(memory - least) / (AGENTS - 1) / 1e6:.1f} MB",
        f"{memory / 1e6:.0f} MB in all; {least / 1e6:.0f} MB on one agent",
    )
    yield Figure(
        "Series of one agent",
        f"{series:.0f}",
        f"{of_links:.0f} of single NVLinks; {compressed_bytes(agents[0]) / 1e3:.0f} kB with gzip",
    )
