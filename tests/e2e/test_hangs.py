"""The driver hangs, crashes or is not there, and gpukeel says which."""

import os
import signal
import subprocess

import pytest
from harness import BIN, as_report, findings, is_alive, states, wait_for

IMPATIENT = "call-timeout = 2s\n[thresholds]\nhang-fails = 5s"


def test_a_hung_gpu_is_named_while_the_others_and_the_log_go_on(node):
    node.configure(IMPATIENT)
    agent = node.start()
    node.sim("fault", "hang", "--gpu", 3)

    report = agent.wait_report(lambda r: findings(r, "gpu-hung"))
    (finding,) = findings(report, "gpu-hung")
    assert finding["gpus"] == [3] and "nvmlDevice" in finding["summary"]
    assert states(report) == ["answering"] * 3 + ["hung"] + ["answering"] * 4
    assert report["gpus"][3]["uuid"] and "temperature_celsius" not in report["gpus"][3]["readings"]
    assert report["verdict"] == ("fail" if finding["severity"] == "fail" else "unknown")
    assert agent.get("/healthz") == "ok\n"

    node.sim("fault", "xid", 31, "--gpu", 5)
    agent.wait_metrics(lambda m: m.value("xid_events_total", gpu=5, code=31) == 1)
    agent.wait_finding("gpu-hung", "fail")

    node.sim("clear", "hang")
    report = agent.wait_report(
        lambda r: states(r) == ["answering"] * 8 and not findings(r, "gpu-hung")
    )
    assert report["verdict"] == "ok"


def test_with_default_deadlines_a_hang_is_a_named_warning_before_it_fails(node):
    node.configure("", base="")
    agent = node.start()
    node.sim("fault", "hang", "--gpu", 0)
    assert "nvmlDevice" in agent.wait_finding("stale", "warn")["summary"]
    assert agent.wait_finding("gpu-hung")["severity"] == "warn"
    assert agent.report()["verdict"] == "unknown"


def test_a_hung_driver_is_blamed_as_a_whole_and_probes_do_not_pile_up(node):
    node.configure("init-timeout = 2s\n" + IMPATIENT)
    agent = node.start()
    node.sim("fault", "hang")

    assert agent.wait_finding("driver-hung", "fail")["gpus"] == list(range(8))
    metrics = agent.wait_metrics(lambda m: m.value("probes_stuck") == 2)
    assert metrics.value("probe_starts_total") == 2 and len(agent.children("gpukeel-probe")) == 2
    assert not findings(agent.report(), "gpu-hung")

    node.sim("clear")
    agent.wait_verdict("ok")
    wait_for(lambda: len(agent.children("gpukeel-probe")) == 1, "the stuck probes to exit")


def test_old_readings_are_withdrawn_and_their_age_rises(node, agent):
    node.sim("fault", "hang")
    first = agent.wait_metrics(lambda m: not m.select("gpu_temperature_celsius"))
    age = first.value("gpu_sample_age_seconds", gpu=0)
    assert age >= 3 and first.value("node_verdict") == 3 and first.value("gpu_present", gpu=0) == 1
    agent.wait_metrics(lambda m: m.value("gpu_sample_age_seconds", gpu=0) > age)


def test_without_an_agent_the_cli_names_the_hung_gpu_and_reads_the_rest(node):
    node.configure(IMPATIENT)
    node.sim("fault", "hang", "--gpu", 6)
    report = node.report()
    assert report["verdict"] == "unknown" and findings(report, "gpu-hung")[0]["gpus"] == [6]
    assert states(report).count("answering") == 7


def holders_of_beacons(node):
    """How many of the CLI's beacon files a probe, or what is left of one, still locks."""
    beacons = (node.directory / "state").glob("probe-*")
    return sum(subprocess.run(["flock", "-n", path, "true"]).returncode != 0 for path in beacons)


def test_repeated_cli_runs_leave_at_most_two_unkillable_probes(node):
    node.configure("call-timeout = 300ms\ninit-timeout = 300ms")
    node.sim("fault", "hang", "--unkillable")

    # Output is captured through pipes, so returning at all shows that no probe keeps them open.
    for _ in range(2):
        assert findings(node.report(), "driver-hung")
    calls = node.calls()
    for _ in range(3):
        assert findings(node.report(), "driver-hung")
    assert node.calls() == calls and holders_of_beacons(node) == 2

    node.sim("clear")
    wait_for(lambda: holders_of_beacons(node) == 0, "the probes to go")
    assert node.report()["verdict"] == "ok"


def test_many_cli_runs_at_once_all_get_an_answer(node):
    runs = [
        subprocess.Popen([BIN / "gpukeel", "check"], env=node.env, stdout=subprocess.PIPE)
        for _ in range(12)
    ]
    assert [(run.communicate()[0], run.returncode) for run in runs] == [
        (b"sim-hgx-h100: OK. 8 of 8 GPUs answer.\n", 0)
    ] * 12


@pytest.mark.parametrize(
    "fault, state, rule, words",
    [
        ("no-library", "no-library", "driver-dark", "cannot be loaded"),
        ("no-driver", "not-loaded", "driver-dark", "not loaded"),
        ("mismatch", "version-mismatch", "driver-dark", "different versions"),
        ("crash", "crashed", "driver-crash", "crashed in nvml"),
    ],
)
def test_the_agent_says_why_the_driver_is_down_and_picks_up_by_itself(
    node, fault, state, rule, words
):
    node.sim("fault", fault)
    direct = node.report()
    assert direct["verdict"] == ("fail" if fault == "mismatch" else "unknown")
    assert words in findings(direct, rule)[0]["summary"]

    agent = node.start()
    assert words in agent.wait_finding(rule)["summary"]
    metrics = agent.metrics()
    assert metrics.value("driver_up") == 0 and metrics.value("driver_info", state=state) == 1
    assert len(metrics.select("gpu_info")) == 8 and not metrics.select("gpu_power_watts")

    node.sim("clear")
    agent.wait_report(lambda r: states(r) == ["answering"] * 8 and not findings(r, rule))


def test_a_crash_inside_the_library_does_not_kill_a_running_agent(node, agent):
    node.sim("fault", "crash", "--gpu", 2, "--call", "GetUtilizationRates")
    finding = agent.wait_finding("driver-crash")
    assert (
        "nvmlDeviceGetUtilizationRates" in finding["summary"]
        and agent.report()["verdict"] == "unknown"
    )
    node.sim("clear")
    agent.wait_verdict("ok")


def test_a_driver_that_stays_dark_fails_the_node(node):
    node.configure("[thresholds]\nhang-fails = 1s")
    node.sim("fault", "no-driver")
    assert node.start().wait_finding("driver-dark", "fail")["action"] == "fix-driver"


def test_a_slow_initialisation_is_starting_and_not_hung(node):
    node.configure("call-timeout = 1s")
    node.sim("fault", "slow-init", 3)
    agent = node.start(wait=False)
    seen = set()
    agent.wait_report(lambda r: seen.add(r["driver"]["state"]) or r["verdict"] == "ok")
    assert seen == {"starting", "up"} and agent.metrics().value("probe_starts_total") == 1


def test_the_cli_gives_up_on_a_slow_initialisation_at_its_timeout(node):
    node.sim("fault", "slow-init", 600)
    report = as_report(node.cli("check", "--json", "--timeout", "500ms"))
    assert report["verdict"] == "unknown" and findings(report, "driver-starting")


@pytest.mark.parametrize("hung", [False, True])
@pytest.mark.parametrize("how", ["stop", "kill"])
def test_no_child_outlives_the_launcher(node, agent, how, hung):
    if hung:
        node.sim("fault", "hang")
        agent.wait_finding("stale")
    children = agent.children("gpukeel-probe") + agent.children("gpukeeld")
    assert len(children) == 2
    assert getattr(agent, how)() in (0, None)
    wait_for(lambda: not any(map(is_alive, children)), "the children to go")


def test_gpus_that_are_only_slow_to_open_come_up(make_node):
    node = make_node("--charge-costs", "--gpus", 3)
    node.configure("call-timeout = 300ms")
    node.sim("fault", "persistenced", "stopped")
    node.start(wait=False).wait_report(lambda r: states(r) == ["answering"] * 3)


def test_a_probe_that_stalls_between_calls_is_replaced(node):
    node.configure("call-timeout = 1s", base="[agent]\n")
    agent = node.start()
    (probe,) = agent.children("gpukeel-probe")
    os.kill(probe, signal.SIGSTOP)
    try:
        node.sim("load", 70, "--gpu", 2)
        agent.wait_metrics(lambda m: m.value("probe_starts_total") == 2)
        agent.wait_metrics(lambda m: m.value("gpu_utilization_ratio", gpu=2) == 0.7)
    finally:
        os.kill(probe, signal.SIGCONT)
    agent.wait_report(lambda r: states(r) == ["answering"] * 8)
    wait_for(lambda: not is_alive(probe), "the stalled probe to exit")
