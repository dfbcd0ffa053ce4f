"""Simulated nodes, and clients that read them with NVIDIA's pynvml instead of our own code."""

import contextlib
import json
import os
import subprocess
import time
from pathlib import Path

import pytest

HERE = Path(__file__).parent
TOOL = Path(os.environ.get("GPUKEEL_BUILD", "build")).resolve() / "bin/gpukeel-sim"
DEADLINE_SECONDS = 60


def client_program(name):
    if not os.environ.get("GPUKEEL_CLIENTS"):
        pytest.skip("needs GPUKEEL_CLIENTS, a bin directory with nvidia-ml-py and gpustat")
    return Path(os.environ["GPUKEEL_CLIENTS"]).resolve() / name


class Client:
    """Evaluates pynvml expressions in a process of its own. A failure reads "error N"."""

    def __init__(self, environment):
        self.process = subprocess.Popen(
            [client_program("python"), "-W", "ignore", HERE / "pynvml_server.py"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=environment,
        )

    def send(self, expression):
        print(json.dumps(expression), file=self.process.stdin, flush=True)

    def receive(self):
        return json.loads(self.process.stdout.readline())

    def __call__(self, expression):
        self.send(expression)
        return self.receive()

    def close(self):
        self.process.kill()
        with self.process:
            pass


class Node:
    def __init__(self, directory, options, cleanup):
        self.directory = directory
        self.root = directory / "root"
        self.cleanup = cleanup
        self.environment = {**os.environ, "GPUKEEL_SIM_NODE": str(directory)}
        self("create", directory, *options)
        self.environment.update(line.split("=", 1) for line in self("env").splitlines())
        cleanup.callback(self, "clear")

    def attempt(self, *words):
        return subprocess.run(
            [TOOL, *map(str, words)],
            env=self.environment,
            capture_output=True,
            text=True,
            timeout=DEADLINE_SECONDS,
            check=False,
        )

    def __call__(self, *words):
        result = self.attempt(*words)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def client(self, start="nvmlInit()"):
        client = Client(self.environment)
        self.cleanup.callback(client.close)
        assert start is None or client(start) is None
        return client

    def gpustat(self):
        return json.loads(self("run", "--", client_program("gpustat"), "--json"))

    def read(self, path):
        return (self.root / path).read_text().strip()

    def log(self):
        return [line.split(";", 1)[1] for line in self.read("dev/kmsg").splitlines()]

    def wait_until(self, condition):
        deadline = time.monotonic() + DEADLINE_SECONDS
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.01)


@pytest.fixture
def simulate(tmp_path_factory):
    """Makes a node from the options of `gpukeel-sim create`."""
    with contextlib.ExitStack() as cleanup:
        yield lambda *options: Node(tmp_path_factory.mktemp("node").resolve(), options, cleanup)


@pytest.fixture
def hgx(simulate):
    return simulate("--gpus", 4)
