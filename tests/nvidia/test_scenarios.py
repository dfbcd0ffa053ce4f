"""One GPU is released, asleep or broken, and the rest go on. Each scenario runs on NVIDIA's library
and on the simulator's, and asks the same of both."""

import pytest
from harness import config, findings, states, wait_for

ALL = set(range(8))


def but(position, state, count=8):
    return ["answering"] * position + [state] + ["answering"] * (count - position - 1)


def judged(report):
    return [(f["rule"], f["action"], f["gpus"]) for f in findings(report)]


def shows_a_new_reading(node, agent, gpu):
    node.sim("fault", "leak", 7, "--gpu", gpu)
    agent.wait_metrics(lambda m: m.value("gpu_memory_used_bytes", gpu=gpu) == 7 << 20)


@pytest.mark.parametrize("first_minor", [0, 2])
def test_a_released_gpu_is_closed_and_the_other_seven_go_on(make_either, first_minor):
    node = make_either("--first-minor", first_minor)
    agent = node.start()
    agent.wait_verdict("ok")
    assert agent.open_gpus() == ALL

    node.cli("release", "--gpus", 3)
    assert agent.open_gpus() == ALL - {3 + first_minor}
    shows_a_new_reading(node, agent, 4)
    report = agent.report()
    assert (states(report), judged(report)) == (but(3, "released"), [])

    # An agent that has never seen the GPU keeps away from it too.
    assert agent.stop() == 0
    agent = node.start()
    agent.wait_report(lambda r: states(r) == but(3, "released"))
    assert agent.open_gpus() == ALL - {3 + first_minor}

    assert node.cli("release", "--end").returncode == 0
    report = agent.wait_report(lambda r: states(r) == ["answering"] * 8)
    assert (report["verdict"], agent.open_gpus()) == ("ok", ALL)
    assert "inc-" not in node.cli("incident", "list", "--all").stdout


def test_without_persistence_a_release_does_not_restart_the_other_gpus(either):
    either.sim("fault", "persistenced", "stopped")
    agent = either.start()
    either.sim("fault", "ecc-corrected", "--gpu", 5, "--count", 3)
    either.cli("release", "--gpus", 3)
    either.sim("fault", "ecc-corrected", "--gpu", 5, "--count", 1)
    agent.wait_metrics(lambda m: m.value("gpu_ecc_corrected_errors_total", gpu=5) == 4)


def test_a_sleeping_gpu_is_not_opened_and_the_other_goes_on(make_either):
    node = make_either("--profile", "geforce")
    node.sim("fault", "suspend", "--gpu", 0)
    agent = node.start()
    report = agent.wait_report(lambda r: states(r) == ["suspended", "answering"])
    shows_a_new_reading(node, agent, 1)
    assert (report["verdict"], agent.open_gpus()) == ("ok", {1})

    node.sim("load", 60, "--gpu", 0)
    agent.wait_report(lambda r: states(r) == ["answering"] * 2)


def test_an_idle_gpu_is_let_go_and_falls_asleep(make_either):
    node = make_either("--profile", "geforce")
    node.configure("let-sleep = 1s")
    agent = node.start()
    gpu = agent.wait_verdict("ok")["gpus"][1]
    if node.env is node.real_env and node.kit.version.startswith("535"):
        pytest.skip("535 reads both utilisation and P-state through unpublished controls")
    node.sim("fault", "suspend", "--gpu", 1)
    status = node.root / "sys/bus/pci/devices" / gpu["pci"] / "power/runtime_status"
    wait_for(lambda: status.read_text() == "suspended\n", agent.log)
    shows_a_new_reading(node, agent, 0)
    report = agent.wait_report(lambda r: states(r) == ["answering", "suspended"])
    assert (report["verdict"], agent.open_gpus()) == ("ok", {0})


@pytest.mark.parametrize("when", ["while watched", "before the agent starts"])
@pytest.mark.parametrize(
    "fault, state, verdict, finding",
    [
        ("hang", "hung", "unknown", ("gpu-hung", "inspect")),
        ("lost", "lost", "fail", ("off-bus", "reboot")),
        ("error 15", "lost", "fail", ("off-bus", "reboot")),
        ("error 16", "answering", "fail", ("recovery-action", "reset-gpu")),
    ],
)
def test_one_broken_gpu_is_named_alone(either, when, fault, state, verdict, finding):
    either.configure("call-timeout = 3s")
    if when == "while watched":
        agent = either.start()
    either.sim("fault", *fault.split(), "--gpu", 3)
    if when != "while watched":
        agent = either.start(wait=False)

    wanted = [(*finding, [3])]
    agent.wait_report(lambda r: (states(r), judged(r)) == (but(3, state), wanted))
    shows_a_new_reading(either, agent, 4)
    report = agent.report()
    assert (report["verdict"], states(report), judged(report)) == (verdict, but(3, state), wanted)


def test_with_default_deadlines_a_hung_gpu_is_named_within_fifteen_seconds(either):
    """By the agent's own account of the hang's age, which a slow test does not stretch."""
    either.configure("", base="")
    agent = either.start()
    either.sim("fault", "hang", "--gpu", 6)
    summary = agent.wait_finding("gpu-hung")["summary"]
    assert summary.startswith("GPU 6 hangs") and int(summary.split()[-2]) < 15
    assert states(agent.report()) == but(6, "hung")


def test_a_gpu_that_hangs_beside_a_released_one_is_not_mistaken_for_its_neighbour(either):
    either.configure("call-timeout = 3s")
    agent = either.start()
    either.cli("release", "--gpus", 1)
    either.sim("fault", "hang", "--gpu", 5)
    assert agent.wait_finding("gpu-hung")["gpus"] == [5]
    assert states(agent.report()) == but(1, "released", 5) + but(0, "hung", 3)
    either.sim("clear")
    agent.wait_report(lambda r: states(r) == but(1, "released") and not findings(r))


def test_xids_arrive_through_the_library_even_beside_a_lost_gpu(either):
    agent = either.start()
    either.sim("fault", "lost", "--gpu", 1)
    either.sim("fault", "xid", 31, "--gpu", 6, "--no-log")
    agent.wait_metrics(lambda m: m.value("xid_events_total", gpu=6, code=31) == 1)


def test_the_only_gpu_hangs(make_either):
    node = make_either("--profile", "geforce", "--gpus", 1)
    node.configure("call-timeout = 1s\n[thresholds]\nhang-fails = 3s")
    agent = node.start()
    node.sim("fault", "hang", "--gpu", 0)
    assert agent.wait_finding("gpu-hung", "fail")["gpus"] == [0]
    node.sim("clear")
    agent.wait_verdict("ok")


def test_a_version_mismatch_is_named(make_either, kit):
    node = make_either("--driver", "525.147.05")
    node.sim("fault", "mismatch", "--driver", kit.version)
    report = node.report()
    assert report["driver"]["state"] == "version-mismatch"
    assert findings(report, "driver-dark")[0]["action"] in ("fix-driver", "reboot")

    agent = node.start()
    agent.wait_finding("driver-dark")
    node.sim("reload")
    agent.wait_report(lambda r: states(r) == ["answering"] * 8)


@pytest.mark.parametrize("watched", [False, True])
def test_a_denied_gpu_is_hidden_and_not_broken(either, watched):
    (either.root / "dev/nvidia3").chmod(0)
    report = either.start().report() if watched else either.report()
    assert (report["verdict"], states(report), judged(report)) == ("unknown", but(3, "hidden"), [])


@pytest.mark.parametrize("denied", ["nvidiactl", "nvidia?"])
def test_a_denied_driver_says_nothing_against_the_hardware(either, denied):
    for device in (either.root / "dev").glob(denied):
        device.chmod(0)
    either.configure("[thresholds]\nhang-fails = 1ms")
    report = either.start().report()
    assert (report["verdict"], report["driver"]["state"]) == ("unknown", "access-denied")


@pytest.mark.parametrize(
    "setting, value, field, shown, status",
    [
        ("compute-mode", "exclusive", "compute_mode", "Exclusive_Process", 0),
        ("persistence", "off", "persistence_mode", "Disabled", 0),
        ("ecc", "off", "ecc.mode.pending", "Disabled", 1),
        ("mig", "on", "mig.mode.current", "Enabled", 0),
    ],
)
def test_a_setter_changes_the_chosen_gpu_alone(either, setting, value, field, shown, status):
    def read():
        return either.smi(f"--query-gpu={field}", "--format=csv,noheader").splitlines()

    before = read()
    either.start()
    either.cli("release", "--gpus", 0)  # so that NVML's indices are not ours
    config(either, "set", "--gpus", 2, f"--{setting}", value, status=status)
    assert before[2] != shown and read() == [*before[:2], shown, *before[3:]]
