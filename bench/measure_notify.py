"""How soon a fault reaches a webhook, and what a receiver that never answers costs the agent."""

import re
import socket
import time
from collections.abc import Iterator
from pathlib import Path

from harness import Agent, wait_for
from monitoring import Receiver

from bench import Bench, Figure, percentile

ROUNDS = 300


def start(bench: Bench, config: str) -> Agent:
    node = bench.node()
    node.configure(config, base="")
    agent: Agent = node.start()
    agent.wait_verdict("ok")
    return agent


def log_fault(agent: Agent, pci: str) -> None:
    agent.node.log_kernel(f"NVRM: Xid (PCI:{pci[:-2]}): 79, GPU has fallen off the bus.")


def fault_to_webhook_ms(agent: Agent, receiver: Receiver) -> Iterator[float]:
    for gpu in agent.report()["gpus"]:
        before = len(receiver.posts)
        began = time.perf_counter()
        log_fault(agent, gpu["pci"])
        while len(receiver.posts) == before:
            assert time.perf_counter() < began + 60, agent.log()
            time.sleep(0.001)
        yield (time.perf_counter() - began) * 1e3
        time.sleep(0.3)


def scrape_ms(agent: Agent) -> float:
    began = time.perf_counter()
    agent.get("/metrics")
    return (time.perf_counter() - began) * 1e3


def resident_mb(pid: int) -> float:
    return int(re.findall(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1e3


def measure(bench: Bench) -> Iterator[Figure]:
    receiver = bench.enter_context(Receiver())
    delays = list(fault_to_webhook_ms(start(bench, f"[notify]\nurl = {receiver.url}"), receiver))
    yield Figure(
        "Kernel line to a webhook, median",
        f"{percentile(delays, 50):.0f} ms",
        f"slowest of {len(delays)}: {max(delays):.0f} ms",
    )

    deaf = bench.enter_context(socket.create_server(("127.0.0.1", 0)))
    route = f"[notify]\nurl = http://127.0.0.1:{deaf.getsockname()[1]}\ntimeout = 4m"
    agents = start(bench, route), start(bench, "")
    for agent in agents:
        log_fault(agent, agent.report()["gpus"][0]["pci"])
    (courier,) = wait_for(lambda: agents[0].children("gpukeel-courier"), agents[0].log)
    rounds = [[scrape_ms(agent) for agent in agents] for _ in range(ROUNDS)]
    stuck, alone = (percentile(list(times), 50) for times in zip(*rounds))
    yield Figure(
        "A scrape while a receiver hangs, median",
        f"{stuck:.1f} ms",
        f"with no route {alone:.1f} ms ({stuck / alone:.1f}×); "
        f"the waiting courier holds {resident_mb(courier):.0f} MB",
        "at most 1.2×",
        stuck <= 1.2 * alone,
    )
