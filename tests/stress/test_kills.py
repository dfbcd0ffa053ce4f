"""kill -9 at random moments, while targets and incidents are being written."""

import contextlib
import os
import random
import signal
import sqlite3
import subprocess
import threading
import time

from harness import PATIENCE, findings, wait_for
from strain import ask, connect_socket, exchange, set_power, sized, targets, xid_line

GPUS = 2
CLOSED_CHECKED = 100  # the store keeps 256


class Promises:
    """What the agent has acknowledged. A change that got no answer may have happened or not."""

    def __init__(self, node):
        self.node = node
        self.targets = [{None} for _ in range(GPUS)]
        self.incidents = {}
        self.changes = 0

    def check(self):
        assert not findings(ask(self.node, "report?brief"), "store")
        for allowed, target in zip(self.targets, targets(self.node)):
            assert target in allowed
        listed = {each["incident"]: each for each in self.listed()}
        for number in sorted(self.incidents)[-CLOSED_CHECKED:]:
            opened, states = self.incidents[number]
            assert listed[number]["opened"] == opened and listed[number]["state"] in states, listed[
                number
            ]

    def listed(self):
        return ask(self.node, "incidents?all=1")["incidents"]

    def acknowledged(self, shown):
        """An answered change takes with it all that was shown before it."""
        self.changes += 1
        for each in shown:
            self.incidents.setdefault(each["incident"], (each["opened"], {each["state"]}))

    def set_target(self, gpu, watts):
        shown = self.listed()
        if f"{watts} W" in self.targets[gpu]:
            return
        self.targets[gpu].add(f"{watts} W")
        status, reply = set_power(self.node, gpu, watts)
        assert status == 200 and reply["outcome"] == "done", reply
        self.targets[gpu] = {f"{watts} W"}
        self.acknowledged(shown)

    def resolve_one(self):
        for each in ask(self.node, "incidents")["incidents"][:1]:
            number, opened = each["incident"], each["opened"]
            if number in self.incidents:
                self.incidents[number][1].add("resolved")
            ask(self.node, "incident/resolve", {"incident": number})
            self.incidents[number] = (opened, {"resolved"})
            self.changes += 1


def forget_log(node):
    """So that the next agent cannot mend a loss by reading the faults again."""
    kmsg = node.root / "dev/kmsg"
    last = kmsg.read_text().splitlines()[-1]
    kmsg.write_text(last.partition(";")[0] + ";nothing of note\n")


def is_listening(node):
    with contextlib.suppress(OSError), connect_socket(node):
        return True


@contextlib.contextmanager
def doomed_agent(node):
    """Yields kill(). Afterwards all of its processes have gone, as their standard error shows."""
    with subprocess.Popen(
        [node.bin / "gpukeeld"], env=node.env, stderr=subprocess.PIPE, start_new_session=True
    ) as launcher:
        try:
            yield lambda: os.killpg(launcher.pid, signal.SIGKILL)
        finally:
            os.killpg(launcher.pid, signal.SIGKILL)
            said = launcher.communicate(timeout=PATIENCE)[1]
            assert launcher.returncode == -signal.SIGKILL, said
    wait_for(lambda: not is_listening(node), "the socket to close")


def gpus_once_up(node):
    with contextlib.suppress(OSError):
        report = exchange(node, "report?brief")[1]
        return report["driver"]["state"] == "up" and report["gpus"]


def change_until_killed(node, promises, gpus, chance):
    with contextlib.suppress(ConnectionError):
        for _ in range(100_000):
            gpu = chance.randrange(GPUS)
            if chance.random() < 0.3:
                node.log_kernel(xid_line(gpus[gpu], 48))
            promises.set_target(gpu, chance.randrange(300, 700))
            if chance.random() < 0.3:
                promises.resolve_one()


def test_nothing_that_was_acknowledged_is_lost(make_node):
    node, chance, kills = make_node("--gpus", GPUS), random.Random(1), sized(15, 1000)
    promises = Promises(node)

    for number in range(kills):
        with doomed_agent(node) as kill:
            if number % 5 == 0:  # while it makes, opens or recovers its store
                time.sleep(chance.uniform(0, 0.04))
                continue
            gpus = wait_for(lambda: gpus_once_up(node), "the agent")
            promises.check()
            timer = threading.Timer(chance.uniform(0, 0.15), kill)
            timer.start()
            try:
                change_until_killed(node, promises, gpus, chance)
            finally:
                timer.join()
        forget_log(node)

    agent = node.start()
    promises.check()
    promises.set_target(0, 299)
    assert agent.stop() == 0
    with contextlib.closing(sqlite3.connect(node.directory / "state/gpukeel.db")) as store:
        assert store.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    assert promises.incidents
    print(f"{kills} kills; {promises.changes} changes and {len(promises.incidents)} incidents kept")
