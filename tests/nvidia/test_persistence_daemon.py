"""NVIDIA's nvidia-persistenced keeps the mode to itself, and a pod has a /run of its own."""

import os
import shlex
import signal
import subprocess

import pytest
from harness import findings, is_alive, only_as_root, wait_for
from real_library import NOBODY, as_ordinary_user

pytestmark = only_as_root


def with_own_run(directory):
    """A command's prefix, under which it sees this directory as /run."""
    return ["unshare", "-m", "sh", "-c", 'mount --bind "$0" /run && exec "$@"', str(directory)]


def make_directory(path):
    path.mkdir(parents=True, exist_ok=True)
    os.chown(path, NOBODY, NOBODY)
    return path


@pytest.fixture
def pod(real):
    """A node without persistence, whose programs see it as the Helm chart's pod sees its host."""
    real.sim("fault", "persistenced", "missing")
    real.run_directory = make_directory(real.directory / "pod-run")
    real.bin = make_directory(real.directory / "pod-bin")
    for name in ("gpukeel", "gpukeeld"):
        command = [*with_own_run(real.run_directory), str(real.kit.programs / name)]
        (real.bin / name).write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
        (real.bin / name).chmod(0o755)
    return real


@pytest.fixture
def start_daemon(pod):
    pids = []

    def start(run):
        run = make_directory(pod.root / run)
        command = [*with_own_run(run), *as_ordinary_user(), "nvidia-persistenced"]
        subprocess.run([*command, "--persistence-mode"], env=pod.env, check=True)
        pids.append(int((run / "nvidia-persistenced/nvidia-persistenced.pid").read_text()))

    yield start
    for pid in pids:
        os.kill(pid, signal.SIGTERM)
    wait_for(lambda: not any(map(is_alive, pids)), "the daemon to end")


def modes(report):
    return [gpu["readings"].get("persistence_enabled") for gpu in report["gpus"]]


@pytest.mark.parametrize("run", ["run", "run/nvidia/driver/run"])
def test_a_pod_finds_the_daemon_of_the_host_or_the_operator(pod, start_daemon, run):
    start_daemon(run)
    without_socket = pod.smi("--query-gpu=persistence_mode", "--format=csv,noheader")
    assert without_socket.split() == ["Disabled"] * 8

    report = pod.report()
    assert (modes(report), findings(report)) == ([1] * 8, [])
    (pod.run_directory / "nvidia-persistenced").unlink()
    assert modes(pod.start().wait_verdict("ok")) == [1] * 8


def test_a_daemon_that_starts_after_the_agent_is_found(pod, start_daemon):
    agent = pod.start()
    agent.wait_finding("persistence-off")
    start_daemon("run")
    agent.wait_report(lambda report: modes(report) == [1] * 8 and not findings(report))


def test_where_the_socket_cannot_be_linked_persistence_is_unknown_and_not_off(pod, start_daemon):
    start_daemon("run")
    pod.run_directory.chmod(0o555)
    report = pod.report()
    assert modes(report) == [None] * 8 and not findings(report, "persistence-off")
    assert any("nvidia-persistenced" in entry["why"] for entry in report["unchecked"])
