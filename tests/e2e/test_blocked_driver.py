"""The whole driver does not answer, but a program or the machine's sleep may be holding it up."""

import json

import pytest
from harness import findings, gpukeel

IMPATIENT = "call-timeout = 1s\ninit-timeout = 1s\n[thresholds]\nhang-fails = 1s\n"
DRAIN = "[slurm]\ndrain = on"


def hook(node, name):
    job = {"SLURM_JOB_ID": "1", "SLURM_JOB_UID": "1001", "SLURM_JOB_GPUS": "5"}
    done = gpukeel("slurm", name, "--json", env=node.env | job)
    return json.loads(done.stdout)["verdict"], done.returncode


def incidents(agent):
    listed = json.loads(agent.get("/api/v1/incidents?all=true"))["incidents"]
    return [(each["rule"], each["severity"], each["state"]) for each in listed]


def wait_past_hang_fails(agent):
    agent.wait_metrics(lambda m: (m.value("gpu_sample_age_seconds", gpu=0) or 0) > 5)


@pytest.mark.parametrize("seen", [True, False], ids=["seen before", "never seen"])
def test_a_program_that_blocks_the_driver_drains_nothing(node, seen):
    node.configure(IMPATIENT + DRAIN)
    agent = node.start()
    if seen:
        node.sim("load", 90)
        agent.wait_report(lambda r: r["gpus"][7]["processes"])
    node.sim("fault", "hang" if seen else "pinning")

    wait_past_hang_fails(agent)
    report = agent.report()
    assert report["verdict"] == "unknown" and report["action"] == "none"
    assert [finding["rule"] for finding in findings(report)] == ["driver-blocked"]
    assert hook(node, "prolog") == hook(node, "epilog") == ("unknown", 0)

    node.sim("clear")
    agent.wait_verdict("ok")
    assert incidents(agent) == [("driver-blocked", "warn", "cleared")]


def test_a_hook_without_the_agent_waits_for_that_program_too(node):
    node.configure(IMPATIENT + DRAIN)
    node.sim("fault", "pinning")
    for _ in range(3):
        assert hook(node, "prolog") == ("unknown", 0)
    assert findings(node.report(), "driver-blocked")


@pytest.mark.parametrize("cause", ["xid", "time"])
def test_a_second_sign_or_time_turns_the_block_into_a_failure(node, cause):
    node.configure(IMPATIENT + ("blocked-fails = 8s\n" if cause == "time" else "") + DRAIN)
    agent = node.start()
    node.sim("load", 90)
    agent.wait_report(lambda r: r["gpus"][7]["processes"])
    node.sim("fault", "hang")
    agent.wait_finding("driver-blocked")
    if cause == "xid":
        node.sim("fault", "xid", 119, "--gpu", 2)

    assert agent.wait_finding("driver-hung", "fail")["action"] == "reboot"
    assert not findings(agent.report(), "driver-blocked")
    assert hook(node, "prolog") == ("fail", 2)


@pytest.mark.parametrize("line", ["PM: suspend entry (deep)", "PM: hibernation: hibernation exit"])
def test_a_driver_that_waits_around_sleep_opens_no_incident(node, line):
    node.configure(IMPATIENT)
    agent = node.start()
    node.log_kernel(line)
    node.sim("fault", "hang")

    wait_past_hang_fails(agent)
    report = agent.report()
    assert report["verdict"] == "unknown" and findings(report, "driver-waking")
    node.sim("clear")
    agent.wait_verdict("ok")
    assert incidents(agent) == []
