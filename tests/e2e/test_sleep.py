"""Laptops' GPUs are left to sleep. Servers' are not, and being let go cures nothing."""

import pytest
from harness import findings, states, wait_for

IMPATIENT = "let-sleep = 200ms"


def device(node, gpu):
    return node.root / "sys/bus/pci/devices" / gpu["pci"]


def is_asleep(node, gpu):
    return (device(node, gpu) / "power/runtime_status").read_text() == "suspended\n"


def assert_never_let_go(agent):
    """A GPU is let go by starting another probe."""
    agent.wait_samples(20)
    assert agent.metrics().value("probe_starts_total") == 1
    assert set(states(agent.report())) == {"answering"}


def allow_suspending(node, slept_ms):
    """As Ubuntu's udev rule does for every NVIDIA GPU."""
    gpus = node.report()["gpus"]
    for gpu in gpus:
        (device(node, gpu) / "power/control").write_text("auto\n")
        (device(node, gpu) / "power/runtime_suspended_time").write_text(f"{slept_ms}\n")
    return gpus


def test_a_suspended_gpu_gets_no_call_until_someone_else_wakes_it(make_node):
    node = make_node("--profile", "geforce")
    node.sim("fault", "suspend", "--gpu", 1)
    assert states(node.report()) == ["answering", "suspended"]

    agent = node.start()
    agent.wait_samples(8)
    report = agent.wait_verdict("ok")
    assert node.calls(gpu=1) == 0 and is_asleep(node, report["gpus"][1])

    node.sim("load", 60, "--gpu", 1)
    agent.wait_metrics(lambda m: m.value("gpu_utilization_ratio", gpu=1) == 0.6)


def test_an_idle_gpu_that_can_suspend_is_let_go_until_it_does(make_node):
    node = make_node("--profile", "geforce")
    node.configure("let-sleep = 1s")
    node.sim("fault", "suspend", "--gpu", 1)
    node.sim("load", 60, "--gpu", 1)
    agent = node.start()
    gpu = agent.wait_report(lambda r: states(r) == ["answering"] * 2)["gpus"][1]

    node.sim("load", 0, "--gpu", 1)
    wait_for(lambda: is_asleep(node, gpu), agent.log)
    calls = node.calls(gpu=1)
    agent.wait_samples(25)
    assert node.calls(gpu=1) == calls and is_asleep(node, gpu)
    report = agent.report()
    assert (report["verdict"], states(report)) == ("ok", ["answering", "suspended"])


@pytest.mark.parametrize("profile, slept_ms", [("hgx-h100", 0), ("l40s", 4000)])
def test_an_ubuntu_server_is_no_laptop(make_node, profile, slept_ms):
    node = make_node("--profile", profile)
    node.configure(IMPATIENT)
    node.sim("fault", "persistenced", "no-persistence-mode")
    allow_suspending(node, slept_ms)
    assert_never_let_go(node.start())


def test_nor_is_a_desktop_whose_firmware_cannot_cut_the_power(make_node):
    node = make_node("--profile", "geforce")
    node.configure(IMPATIENT)
    for gpu in allow_suspending(node, 4000):
        (device(node, gpu).resolve().parent / "firmware_node").mkdir()
    assert_never_let_go(node.start())


@pytest.mark.parametrize("sign", ["it has slept", "its firmware", None])
def test_a_hybrid_laptop_is_let_go_under_its_display_server(make_node, sign):
    node = make_node("--profile", "geforce")
    node.configure(IMPATIENT)
    node.sim("load", 0, "--memory", 4, "--graphics", "--name", "Xorg", "--gpu", 0)
    node.sim("load", 0, "--memory", 900, "--name", "ollama", "--gpu", 1)
    for gpu in allow_suspending(node, 4000 if sign == "it has slept" else 0):
        if sign == "its firmware":
            port = device(node, gpu).resolve().parent
            (port / "firmware_node/power_resources_D3hot").mkdir(parents=True)
    agent = node.start()
    if sign:
        agent.wait_report(lambda r: states(r) == ["suspended", "answering"])
    else:
        assert_never_let_go(agent)


def test_a_gpu_with_an_incident_is_kept_open(make_node):
    node = make_node("--profile", "geforce", "--gpus", 1)
    node.configure(IMPATIENT)
    node.sim("fault", "xid", 119)
    allow_suspending(node, 4000)
    agent = node.start()
    assert findings(agent.report())
    assert_never_let_go(agent)


@pytest.mark.parametrize("how", ["release", "restart"])
@pytest.mark.parametrize("logged", [True, False])
def test_counters_that_fall_because_we_let_go_cure_nothing(make_node, how, logged):
    node = make_node("--driver", "550.163.01")  # which names no recovery action
    node.sim("fault", "persistenced", "stopped")
    agent = node.start()
    node.sim("fault", "xid", 48, "--gpu", 2, *([] if logged else ["--no-log", "--no-event"]))
    agent.wait_report(lambda r: r["gpus"][2]["readings"]["ecc_uncorrected_errors_total"] == 1)
    agent.wait_verdict("fail")

    if how == "release":
        node.cli("release", "--gpus", 2, "--", "true")
    else:
        agent.stop()
        agent = node.start()
    agent.wait_metrics(lambda m: m.value("gpu_ecc_uncorrected_errors_total", gpu=2) == 0)
    agent.wait_samples(5)
    assert agent.report()["gpus"][2]["verdict"] == "fail"

    node.sim("reboot", "--uptime", 3600)
    agent.stop()
    node.start().wait_report(lambda r: r["gpus"][2]["verdict"] != "fail")
