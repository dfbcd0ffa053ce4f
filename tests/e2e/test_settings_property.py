"""Whatever happens, in whatever order, the GPUs end at their targets and no accepted change is lost."""

import json
import random
import signal
import subprocess

import pytest
from harness import BIN, PATIENCE, wait_for

GPUS = (0, 1)
DEFAULT_WATTS = 700
STEPS = 30
NEVER_A_RIVAL = "[thresholds]\nrival-repairs = 1000\n"


class Story:
    """The real programs, beside a model of the three layers."""

    def __init__(self, node, other, seed):
        self.node, self.other, self.random = node, other, random.Random(seed)
        self.lasting, self.leases, self.told = {}, [], []
        self.write_file()
        self.agent = node.start()

    def target(self, gpu):
        leased = [watts for _, gpus, watts in self.leases if gpu in gpus]
        return leased[-1] if leased else self.lasting.get(gpu, self.file)

    def watts(self):
        return self.random.randrange(200, DEFAULT_WATTS)

    def gpus(self):
        return self.random.choice([(0,), (1,), GPUS])

    def command(self, verb, gpus, *arguments):
        return ["config", verb, "--gpus", ",".join(map(str, gpus)), *map(str, arguments)]

    def accepted(self, *command):
        done = self.node.cli(*self.command(*command))
        assert done.returncode in (0, 1, 2), done.stderr
        return done.returncode < 2

    def write_file(self):
        self.file = self.watts()
        self.node.configure(f"{NEVER_A_RIVAL}[group all]\npower-limit = {self.file}")

    def hang_up(self):
        before = self.agent.log().count("configuration")
        self.agent.process.send_signal(signal.SIGHUP)
        wait_for(lambda: self.agent.log().count("configuration") > before, self.agent.log)

    def do_set(self):
        gpus, watts = self.gpus(), self.watts()
        if self.accepted("set", gpus, "--power-limit", watts):
            self.lasting |= dict.fromkeys(gpus, watts)

    def do_unset(self):
        gpus = self.gpus()
        if self.accepted("unset", gpus, "--power-limit"):
            self.lasting = {gpu: watts for gpu, watts in self.lasting.items() if gpu not in gpus}

    def do_lease(self):
        job, gpus, watts = f"job{len(self.told)}", self.gpus(), self.watts()
        if self.accepted("set", gpus, "--power-limit", watts, "--job", job):
            self.leases.append((job, gpus, watts))

    def do_end_lease(self):
        if self.leases:
            job, _, _ = self.leases.pop(self.random.randrange(len(self.leases)))
            assert self.node.cli("config", "unset", "--job", job).returncode < 2

    def do_outside_change(self):
        self.other.set_watts(self.random.choice(GPUS), self.watts())

    def do_failing_set(self):
        self.node.sim("fault", "refuse-setter", 999, "--gpu", self.random.choice(GPUS))
        self.do_set()
        self.node.sim("clear")

    def do_reload_file(self):
        self.write_file()
        self.hang_up()

    def do_break_file(self):
        self.node.configure("[group all]\npower-limit = lots")
        self.hang_up()

    def do_restart_driver(self):
        self.node.sim(self.random.choice(["reset", "reload"]))

    def do_kill_during_set(self):
        """A change that was not acknowledged may count or not, but on all of its GPUs alike."""
        watts = self.watts()
        command = [BIN / "gpukeel", *self.command("set", GPUS, "--power-limit", watts)]
        with subprocess.Popen(command, env=self.node.env) as setter:
            for _ in range(self.random.randrange(4)):
                self.node.calls()
            self.agent.kill()
            acknowledged = setter.wait(PATIENCE) < 2
        self.agent = self.node.start()
        stored = self.stored()
        if acknowledged or stored != self.lasting:
            self.lasting = dict.fromkeys(GPUS, watts)
        assert stored == self.lasting, self.told

    def stored(self):
        found = {}
        for gpu in json.loads(self.node.cli("config", "get", "--json").stdout)["gpus"]:
            top = gpu["settings"]["power-limit"]
            for layer in [top, *top["shadows"]]:
                if layer["source"] == "set":
                    found[gpu["index"]] = int(layer["target"].removesuffix(" W"))
        return found

    def check(self):
        assert self.stored() == self.lasting, self.told
        wait_for(
            lambda: all(self.other.watts(gpu) == self.target(gpu) for gpu in GPUS),
            lambda: f"{[self.target(gpu) for gpu in GPUS]} after {self.told}\n{self.agent.log()}",
        )


@pytest.mark.parametrize("seed", range(3))
def test_the_gpus_converge_and_no_acknowledged_change_is_lost(make_node, outside, seed):
    node = make_node("--gpus", len(GPUS))
    story = Story(node, outside(node.env), seed)
    deeds = sorted(name for name in vars(Story) if name.startswith("do_"))
    for _ in range(STEPS):
        story.told.append(story.random.choice(deeds))
        getattr(story, story.told[-1])()
        if story.random.random() < 0.4:
            story.check()
    story.check()
