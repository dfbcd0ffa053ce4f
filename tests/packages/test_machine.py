"""The packages on a real kernel, under real systemd."""

import contextlib
import itertools
import random
import re
import threading
import time

import pytest
from harness import findings
from machine import Machine, PowerCut
from real_library import BRANCHES
from roots import FULL, in_memory, over_the_stand_in

CUTS = 20 if FULL else 2
SPARE = 4  # the GPUs from here on get the faults, and those below the targets
PURGE = "dpkg --purge gpukeel"
INSTALL = "dpkg --install --force-confold /mnt/gpukeel_*.deb"
DROP_IN = "/run/systemd/system/gpukeeld.service.d"


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    with in_memory(tmp_path_factory.mktemp("machine")) as room:
        made = Machine(room)
        try:
            started = time.monotonic()
            made.boot()
            print(f"Booted in {time.monotonic() - started:.0f} s:", made.run("uname -r"))
            yield made
        finally:
            made.cut_power()


@pytest.fixture
def installed(machine):
    if machine.attempt("systemctl is-active gpukeeld")[0] != 0:
        machine.run(INSTALL)
    return machine


def wait_watching(machine, condition=lambda report: True):
    """The agent's first report with all GPUs read, of which the condition holds."""

    def holds(report):
        answering = [gpu["state"] == "answering" for gpu in report["gpus"]]
        return report["source"] == "agent" and answering and all(answering) and condition(report)

    return machine.wait_json("status", holds)


def wait_ok(machine):
    return wait_watching(machine, lambda report: report["verdict"] == "ok")


def wait_watts(machine, gpu, watts):
    wait_watching(machine, lambda r: r["gpus"][gpu]["readings"]["power_limit_watts"] == watts)


@contextlib.contextmanager
def dropped_in(machine, *lines):
    text = "\n".join(["[Service]", *lines])
    restart = "systemctl daemon-reload; systemctl restart gpukeeld"
    try:
        machine.run(f"mkdir -p {DROP_IN}; echo '{text}' >{DROP_IN}/test.conf; {restart}")
        yield
    finally:
        machine.run(f"rm -r {DROP_IN}; {restart}")


def targets(machine):
    return [gpu["settings"]["power-limit"]["target"] for gpu in machine.ask("config get")["gpus"]]


def by_number(listed):
    return {i["incident"]: (i["opened"], i["rule"], i["code"]) for i in listed["incidents"]}


def incidents(machine):
    return by_number(machine.ask("incident list --all"))


def test_the_deb_starts_a_confined_agent_and_stops_it_when_it_goes(machine):
    machine.run(f"{PURGE}; {INSTALL}")
    assert machine.unit("ActiveState") == "active" and machine.unit("UnitFileState") == "enabled"
    wait_ok(machine)

    launcher = machine.unit("MainPID")
    status = machine.run(f"""for pid in $(cat /proc/{launcher}/task/*/children); do
        if [ "$(cat /proc/$pid/comm)" = gpukeeld ]; then cat /proc/$pid/status; fi; done""")
    facts = dict(re.findall(r"(\w+):\s+(\S+)", status))
    assert facts["Uid"] == machine.run("id -u gpukeel").strip() and int(facts["CapEff"], 16) == 0
    assert facts["Seccomp"] == "2" and facts["NoNewPrivs"] == "1"
    assert "Read-only" in machine.attempt(f"nsenter -t {launcher} -m touch /etc/mark")[1]

    machine.run("gpukeel config set --gpus 0 --power-limit 600; systemctl start gpukeel-targets")
    wait_watts(machine, 0, 600)
    assert not re.search("cannot|denied|not permitted", machine.journal())
    machine.run(f"{PURGE}; test ! -e /proc/{launcher}; test ! -e /var/lib/gpukeel")


def test_the_rpm_starts_restarts_and_stops_the_agent(machine):
    """rpm knows nothing of what dpkg installed, so its dependencies are checked elsewhere."""
    machine.run(f"{PURGE}; userdel gpukeel || true; rpm --install --nodeps /mnt/*.rpm")
    assert machine.unit("ActiveState") == "active" and machine.unit("UnitFileState") == "enabled"
    assert machine.run("stat -c %U /var/lib/gpukeel/gpukeel.db") == "gpukeel\n"
    first = machine.unit("MainPID")
    machine.run("rpm --reinstall --nodeps /mnt/*.rpm")
    assert (second := machine.unit("MainPID")) not in (first, "0")
    assert machine.unit("UnitFileState") == "enabled"
    machine.run(f"rpm --erase gpukeel; test ! -e /proc/{second}; rm -r /var/lib/gpukeel")


@pytest.mark.parametrize("branch", BRANCHES if FULL else BRANCHES[-1:])
def test_nvidias_library_reads_and_sets_in_the_sandbox(installed, branch):
    """As root, as on a real node. The only /dev that it can change is the emulated machine's."""
    installed.run(f"""rm -rf /dev/shm/twin /var/lib/twin
        {over_the_stand_in(branch, "/dev/shm/twin")}
        env | grep -E '^(GPUKEEL_|LD_PRELOAD)' >/run/twin""")
    own_state = "StateDirectory=twin", "Environment=GPUKEEL_STATE_DIR=/var/lib/twin"
    with dropped_in(installed, "EnvironmentFile=/run/twin", *own_state):
        assert wait_ok(installed)["driver"]["version"].startswith(branch)
        installed.run("gpukeel config set --gpus 5 --compute-mode exclusive")
        modes = [gpu["settings"]["compute-mode"] for gpu in installed.ask("config get")["gpus"]]
        assert [mode["current"] for mode in modes[4:6]] == ["default", "exclusive"]
        maps = installed.run("cat $(grep -l gpukeel-probe /proc/*/comm | sed s/comm/maps/)")
        assert f"/mnt/nvidia/{branch}/libnvidia-ml" in maps


def test_a_reload_takes_up_the_config_file_and_a_command_runs_in_the_sandbox(installed):
    launcher = installed.unit("MainPID")
    text = "[group last]\ngpus = 7\npower-limit = 450\n[notify]\ncommand = true"
    installed.run(f"mkdir -p /etc/gpukeel/conf.d; echo '{text}' >/etc/gpukeel/conf.d/test.conf")
    installed.run("systemctl reload gpukeeld")
    wait_watts(installed, 7, 450)
    installed.run("gpukeel notify test; rm -r /etc/gpukeel/conf.d; systemctl reload gpukeeld")
    assert installed.unit("MainPID") == launcher


def test_the_watchdog_is_fed_and_ends_an_agent_that_stands_still(installed):
    with contextlib.nullcontext() if FULL else dropped_in(installed, "WatchdogSec=8"):
        launcher, fed = installed.unit("MainPID"), installed.unit("WatchdogTimestampMonotonic")
        show = "systemctl show gpukeeld --value -p WatchdogTimestampMonotonic | cat"
        installed.wait(show, lambda now: int(now) > int(fed))
        assert installed.unit("MainPID") == launcher

        installed.run(f"kill -STOP $(cat /proc/{launcher}/task/*/children)")
        installed.wait("systemctl show gpukeeld -p NRestarts | cat", lambda said: "=1" in said)
        assert "Watchdog timeout" in installed.journal()
        wait_watching(installed)


def test_the_real_kernel_log_is_read_and_only_the_kernel_is_believed(installed):
    kmsg = "$GPUKEEL_ROOT/dev/kmsg"
    installed.run(f"insmod /mnt/say.ko; mount --bind /dev/kmsg {kmsg}; systemctl restart gpukeeld")
    try:
        gpus = wait_ok(installed)["gpus"]
        for gpu, sink in (1, "/dev/kmsg"), (2, "/sys/module/say/parameters/line"):
            address = gpus[gpu]["pci"].removesuffix(".0")
            installed.run(f"echo 'NVRM: Xid (PCI:{address}): 119, pid=7, name=a, Timeout' >{sink}")
        report = installed.wait_json("status", lambda report: report["verdict"] == "fail")
        assert [f["gpus"] for f in findings(report) if f["severity"] == "fail"] == [[2]]
        assert {"xid", "injected"} <= {event["kind"] for event in report["events"]}
    finally:
        installed.run(f"{PURGE}; umount {kmsg}")


def test_the_last_releases_state_outlasts_the_upgrade_and_a_reboot(machine):
    machine.run(f"{PURGE}; dpkg --install /mnt/release.deb; echo '# edited' >>/etc/gpukeel/*.conf")
    version, launcher = machine.run("gpukeel --version"), machine.unit("MainPID")
    wait_ok(machine)
    machine.run("""gpukeel config set --gpus 0 --power-limit 600
        gpukeel config set --gpus 1 --power-limit 500 --for 1d
        gpukeel-sim load 90 --gpu 3 --cgroup /system.slice/slurmstepd.scope/job_4711/step_0
        gpukeel-sim fault xid 119 --gpu 2""")
    machine.wait("gpukeel jobs --by job", lambda table: "4711" in table)
    machine.wait_json("incident list", lambda listed: listed["incidents"])
    machine.run("gpukeel-sim load 0")
    before = incidents(machine)

    def assert_kept():
        wait_watts(machine, 0, 600)
        assert targets(machine)[0] == "600 W"
        assert before.items() <= incidents(machine).items()
        assert "4711" in machine.run("gpukeel jobs --by job")
        assert "# edited" in machine.run("cat /etc/gpukeel/gpukeel.conf")

    machine.run(INSTALL)
    assert machine.run("gpukeel --version") != version
    assert machine.unit("MainPID") not in (launcher, "0")
    assert_kept()
    assert targets(machine)[1] == "500 W" and incidents(machine) == before
    assert [each["state"] for each in machine.ask("incident list")["incidents"]] == ["open"]
    assert machine.journal().rpartition("Stopping")[2].count("opened") == 0

    machine.reboot()
    assert_kept()
    wait_ok(machine)
    machine.run("gpukeel config unset --lease 1")  # the later tests share this machine


def opened_on(gpu, listed):
    return any(each["code"] and each["gpu"]["index"] == gpu for each in listed["incidents"])


class Promises:
    """What the agent has acknowledged. A change that got no answer may have happened or not."""

    def __init__(self, machine):
        self.machine, self.changes, self.incidents = machine, 0, {}
        self.targets = [{target} for target in targets(machine)]

    def change(self, gpu, watts):
        """An answered change takes with it the incidents that were shown before it."""
        self.machine.run(f"gpukeel-sim fault xid 119 --gpu {SPARE + gpu}")
        shown = self.machine.wait_json("incident list", lambda now: opened_on(SPARE + gpu, now))
        self.targets[gpu].add(f"{watts} W")
        self.machine.run(f"gpukeel config set --gpus {gpu} --power-limit {watts}")
        self.targets[gpu] = {f"{watts} W"}
        self.incidents |= by_number(shown)
        self.changes += 1

    def check(self):
        assert not findings(wait_watching(self.machine), "store")
        for allowed, target in zip(self.targets, targets(self.machine)):
            assert target in allowed
        assert self.incidents.items() <= incidents(self.machine).items()

    def resolve_all(self):
        """No reboot clears a fault that keeps coming back, and the next must be a new incident."""
        for number in by_number(self.machine.ask("incident list")):
            self.machine.attempt(f"gpukeel incident resolve inc-{number}")
        wait_ok(self.machine)


def test_cuts_of_power_lose_nothing_that_was_acknowledged(installed):
    machine, chance, watts = installed, random.Random(1), itertools.count(301)
    wait_ok(machine)
    machine.run("sync")
    promises, unsynced_lost = Promises(machine), 0

    for cut in range(CUTS):
        promises.change(0, next(watts))
        machine.run(f"echo {cut} >/unsynced-{cut}")
        if cut % 2:  # while it is asked, or writes
            threading.Timer(chance.uniform(0, 4), machine.cut_power).start()
            with contextlib.suppress(PowerCut):
                for gpu in range(1, SPARE):
                    promises.change(gpu, next(watts))
                machine.run("sleep infinity")
        else:  # the moment that it has answered
            promises.change(1, next(watts))
        machine.cut_power()
        machine.boot()
        promises.check()
        promises.resolve_all()
        print(f"Cut {cut + 1}: {promises.changes} changes so far are all there")
        unsynced_lost += machine.attempt(f"grep -q {cut} /unsynced-{cut}")[0] != 0

    assert unsynced_lost, "the cuts lost nothing at all, so they prove nothing"
    print(
        f"{CUTS} cuts kept {promises.changes} changes and {len(promises.incidents)} incidents,",
        f"and lost {unsynced_lost} of {CUTS} files that were not synced",
    )
