"""What the measurements share. They drive the programs with the end-to-end tests' harness."""

import contextlib
import re
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import Agent, Node, children_of


@dataclass
class Figure:
    """One row of the table. `met` says whether the target holds, if there is one."""

    what: str
    result: str
    beside: str = ""
    target: str = ""
    met: bool = True


class Bench(contextlib.ExitStack):
    """One measurement's scratch directory. All that it starts is stopped when it ends."""

    def __init__(self, directory: Path) -> None:
        super().__init__()
        self.directory = directory
        self.node_count = 0

    def node(self, *options: str) -> Node:
        """Eight busy H100s, and the default configuration."""
        self.node_count += 1
        node = Node(self.directory / f"node{self.node_count}", *options)
        self.callback(node.close)
        node.configure("", base="")
        node.sim("load", 90)
        return node

    def agent(self, *options: str) -> Agent:
        agent: Agent = self.node(*options).start()
        agent.wait_verdict("ok")
        return agent

    def start(self, *command: str | Path, **options: Any) -> "subprocess.Popen[bytes]":
        process = self.enter_context(subprocess.Popen(command, **options))
        self.callback(process.kill)
        return process


def family(pid: int) -> list[int]:
    return [pid, *children_of(pid)]


def cpu_seconds(pids: list[int]) -> float:
    """User and system time of all their threads, on the clocks that clock_getcpuclockid gives."""
    return sum(time.clock_gettime(~pid << 3 | 2) for pid in pids)


def pss_megabytes(pids: list[int], left_out: str) -> float:
    """Less the mappings that match `left_out`, which stand for what is not ours."""
    kibibytes = 0
    for pid in pids:
        smaps = Path(f"/proc/{pid}/smaps").read_text()
        for mapping, pss in re.findall(r"^(\w+-\w+ .*)\n(?:.*\n)*?Pss: +(\d+)", smaps, re.M):
            if not re.search(left_out, mapping):
                kibibytes += int(pss)
    return kibibytes * 1024 / 1e6


def percentile(values: list[float], percent: int) -> float:
    return sorted(values)[len(values) * percent // 100]
