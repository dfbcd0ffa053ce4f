"""Targets, leases and drift. What the GPUs have is read by another program, never by gpukeel."""

import json
import os
import signal
import subprocess

import pytest
from harness import BIN, PATIENCE, config, findings, wait_for

CAPPED = "[group all]\npower-limit = 600\n"
EXCLUSIVE = 3
SM_CLOCK = 1


@pytest.fixture
def node(make_node):
    return make_node("--gpus", 2)


@pytest.fixture
def other(node, outside):
    return outside(node.env)


def step_states(reply):
    return [(step["setting"], step["gpu"], step["state"]) for step in reply["steps"]]


def setting(node, name, gpu=0):
    return json.loads(node.cli("config", "get", "--json").stdout)["gpus"][gpu]["settings"][name]


def wait_watts(other, *watts):
    def read():
        return tuple(other.watts(gpu) for gpu in range(len(watts)))

    wait_for(lambda: read() == watts, lambda: f"{watts}, not {read()}")


def test_a_fresh_install_changes_nothing(node):
    node.start().wait_samples(3)
    assert config(node, "get")["holds"]
    assert config(node, "enforce")["steps"] == []
    assert node.setter_calls() == []


def test_gpus_that_come_late_or_start_afresh_get_the_cap(node, other):
    node.configure(CAPPED + "clocks = 900")
    node.sim("fault", "unlisted", "--gpu", 1)
    agent = node.start()
    wait_watts(other, 600)
    node.sim("clear")
    wait_watts(other, 600, 600)
    node.sim("load", 50)
    for event in (["fault", "sleep"], ["reset"], ["reload"], ["reboot"]):
        node.sim(*event)
        wait_watts(other, 600, 600)
        wait_for(lambda: other("GetClockInfo", 0, SM_CLOCK, None) == 900, agent.log)
    assert "repairing drift after the resume from sleep" in agent.log()
    assert agent.metrics().value("gpu_setting_repairs_total", gpu=0, setting="power-limit") >= 3


def test_enforce_succeeds_only_once_all_caps_hold_and_stopping_lifts_none(node, other):
    node.configure(CAPPED)
    node.sim("fault", "unlisted", "--gpu", 1)
    assert ("power-limit", 1, "waiting") in step_states(config(node, "enforce", status=1))
    command = [BIN / "gpukeel", "config", "enforce", "--wait"]
    with subprocess.Popen(command, env=node.env, stderr=subprocess.PIPE, text=True) as unit:
        assert "waiting" in unit.stderr.readline()
        node.sim("clear")
        assert unit.wait(PATIENCE) == 0
    assert node.start().stop() == 0
    assert (other.watts(0), other.watts(1)) == (600, 600)


def test_enforce_says_that_there_is_no_driver_yet(node):
    node.configure(CAPPED)
    node.sim("fault", "no-driver")
    for command in ("enforce", "get"):
        done = node.cli("config", command)
        assert done.returncode == 1 and 'driver\'s state is "not-loaded"' in done.stdout


def test_an_unsupported_setting_is_reported_once_and_the_rest_apply(node, other):
    node.sim("fault", "refuse-setter", "--call", "SetPowerManagementLimit")
    agent = node.start()
    reply = config(node, "set", "--gpus=0", "--power-limit=400", "--clocks=900", status=1)
    assert [state for _, _, state in step_states(reply)] == [
        "unsupported",
        "applied, not verifiable",
    ]
    agent.wait_finding("setting-unsupported", "info")
    agent.wait_samples(5)
    assert other("GetClockInfo", 0, SM_CLOCK, None) == 900
    assert node.calls("nvmlDeviceSetPowerManagementLimit") == 1
    assert agent.log().count("unsupported") == 1


def test_an_epilog_restores_the_site_target_and_a_job_keeps_its_own(node, other):
    node.configure(CAPPED)
    agent = node.start()
    config(node, "set", "--gpus=0", "--power-limit=700", "--job=4815")
    assert setting(node, "power-limit")["shadows"][0]["target"] == "600 W"
    agent.kill()
    node.start().wait_samples(3)
    wait_watts(other, 700, 600)
    config(node, "unset", "--job=4815")
    assert other.watts(0) == 600
    assert config(node, "unset", "--job=4815")["steps"] == []


def test_a_rival_writer_is_reported_and_not_fought_for_ever(node, other):
    node.configure(CAPPED + "[thresholds]\nrival-repairs = 2")
    agent = node.start()

    def interfere():
        wait_watts(other, 600, 600)
        config(node, "get")
        other.set_watts(0, 650)
        node.cli("config", "get")  # which reads the GPUs at once

    for _ in range(3):
        interfere()
    assert agent.wait_finding("rival-writer", "warn")["gpus"] == [0]
    agent.wait_samples(3)
    assert other.watts(0) == 650
    config(node, "enforce")
    assert other.watts(0) == 600
    agent.wait_verdict("ok")


def test_a_mode_that_is_not_in_effect_is_pending_and_no_success(node):
    agent = node.start()
    assert step_states(config(node, "set", "--gpus=0", "--ecc=off", status=1)) == [
        ("ecc", 0, "pending reboot")
    ]
    node.sim("reset")
    assert agent.wait_finding("setting-pending")["action"] == "reboot"
    assert not config(node, "get", status=1)["holds"]
    node.sim("reboot")
    wait_for(lambda: setting(node, "ecc")["state"] == "holds", agent.log)


def test_one_impossible_value_or_a_dry_run_touches_nothing(node):
    refused = config(node, "set", "--compute-mode=exclusive", "--power-limit=900", status=2)
    assert "200 to 700 W" in refused["steps"][0]["detail"]
    assert config(node, "set", "--power-limit=500", "--dry-run")["steps"][0]["state"] == "planned"
    assert node.setter_calls() == []
    assert setting(node, "power-limit")["target"] is None


def test_a_failure_rolls_everything_back_and_locks_to_our_last_value(node, other):
    config(node, "set", "--clocks=900")
    node.sim("fault", "refuse-setter", 999, "--gpu", 1, "--call", "SetComputeMode")
    arguments = ["--power-limit=500", "--clocks=1200", "--compute-mode=exclusive"]
    reply = config(node, "set", *arguments, status=2)
    assert [state for _, _, state in step_states(reply)] == ["rolled back"] * 5 + ["failed"]
    assert (other.watts(0), other("GetComputeMode", 0, None)) == (700, 0)
    assert other("GetClockInfo", 1, SM_CLOCK, None) == 900
    assert setting(node, "clocks")["target"] == "900 MHz"


def test_a_change_cut_short_by_kill_9_is_undone_at_the_next_start(node, other):
    agent = node.start()
    node.sim("fault", "hang", "--gpu", 1, "--call", "SetPowerManagementLimit")
    command = [BIN / "gpukeel", "config", "set", "--power-limit=500"]
    with subprocess.Popen(command, env=node.env, stderr=subprocess.PIPE, text=True) as setter:
        wait_for(lambda: node.calls("nvmlDeviceSetPowerManagementLimit") == 2)
        agent.kill()
        assert "without an answer" in setter.communicate(timeout=PATIENCE)[1]
        assert setter.wait(PATIENCE) == 2
    node.sim("clear")
    assert other.watts(0) == 500
    node.start()
    wait_watts(other, 700, 700)
    wait_for(lambda: setting(node, "power-limit")["target"] is None)


def test_a_stopping_agent_tells_whoever_waits_for_a_change(node):
    agent = node.start()
    node.sim("fault", "hang", "--gpu", 1, "--call", "SetPowerManagementLimit")
    command = [BIN / "gpukeel", "config", "set", "--power-limit=500"]
    with subprocess.Popen(command, env=node.env, stderr=subprocess.PIPE, text=True) as setter:
        wait_for(lambda: node.calls("nvmlDeviceSetPowerManagementLimit") == 2)
        assert agent.stop() == 0
        assert "next start undoes" in setter.communicate(timeout=PATIENCE)[1]
        assert setter.returncode == 2


@pytest.mark.parametrize("with_agent", [True, False])
def test_a_busy_gpu_names_its_processes_unless_forced(node, other, with_agent):
    node.configure("interval = 60s")
    if with_agent:
        node.start()
    node.sim("load", 90, "--gpu", 1, "--name", "train")
    refused = config(node, "set", "--compute-mode=exclusive", status=2)
    assert "train (pid " in refused["steps"][1]["detail"]
    config(node, "set", "--compute-mode=exclusive", "--force")
    assert other("GetComputeMode", 1, None) == EXCLUSIVE


def test_a_lease_ends_with_its_command_its_holder_or_its_time(node, other):
    assert node.cli("config", "set", "--power-limit=300", "--", "true").returncode == 2
    other.set_watts(0, 650)
    agent = node.start()
    assert (
        node.cli("config", "set", "--power-limit=300", "--", "sh", "-c", "exit 7").returncode == 7
    )
    assert (other.watts(0), other.watts(1)) == (650, 700)

    command = [BIN / "gpukeel", "config", "set", "--power-limit=300", "--", "cat"]
    for ending in (signal.SIGKILL, signal.SIGTERM):
        with subprocess.Popen(command, env=node.env, stdin=subprocess.PIPE) as holder:
            wait_for(lambda: setting(node, "power-limit")["target"] == "300 W")
            if ending == signal.SIGTERM:
                taken = setting(node, "power-limit")["lease"]["id"]
                agent.kill()
                node.start()
                wait_for(lambda first=taken: setting(node, "power-limit")["lease"]["id"] > first)
            holder.send_signal(ending)
            assert holder.wait(PATIENCE) in (-signal.SIGKILL, 128 + signal.SIGTERM)
        wait_watts(other, 650, 700)

    config(node, "set", "--power-limit=300", "--for=200ms")
    wait_watts(other, 650, 700)


def test_the_end_of_a_job_does_not_overtake_its_lease(node, other):
    node.start()
    node.sim("fault", "hang", "--gpu", 1, "--call", "SetPowerManagementLimit")
    with node.send("/api/v1/settings/set", {"job": "7", "settings": {"power-limit": 300}}) as start:
        wait_for(lambda: node.calls("nvmlDeviceSetPowerManagementLimit") == 2)
        with node.send("/api/v1/settings/end-lease", {"job": "7"}) as end:
            config(node, "log")  # by when the agent has read both
            node.sim("clear")
            assert (start.getresponse().status, end.getresponse().status) == (200, 200)
    wait_watts(other, 700, 700)


def test_drift_is_only_reported_if_so_configured(node, other):
    node.configure("repair-drift = off\n" + CAPPED)
    agent = node.start()
    wait_watts(other, 600, 600)
    config(node, "get")
    other.set_watts(1, 650)
    assert config(node, "get", status=1)["mixed"] == ["power-limit"]
    agent.wait_samples(3)
    assert agent.metrics().value("gpu_setting_drifted", gpu=1) == 1
    agent.stop()
    assert other.watts(1) == 650
    assert "found 650 W" in findings(node.report(), "drift")[0]["evidence"][0]


def test_drift_on_every_gpu_is_one_finding_that_names_what_came_before(node):
    node.configure(CAPPED + "clocks = 900")
    config(node, "enforce")
    node.sim("reboot", "--uptime", 1)
    (finding,) = findings(node.report(), "drift")
    assert finding["summary"].startswith("GPUs 0-1: power-limit, clocks not at the target after")
    assert [line.partition(":")[0] for line in finding["evidence"]] == [
        "GPUs 0-1 power-limit",
        "GPUs 0-1 clocks",
    ]


def test_a_reload_between_two_samples_is_no_fault_of_the_gpus(node, other):
    node.configure("interval = 60s\n" + CAPPED)
    agent = node.start()
    wait_watts(other, 600, 600)
    node.sim("reload")
    node.cli("config", "get")  # which asks the probe from before the reload
    wait_watts(other, 600, 600)
    assert "after the driver reload" in agent.wait_finding("drift-repaired", "info")["summary"]
    assert "opened" not in agent.log()


def test_a_reset_of_what_the_gpu_lacks_leaves_no_target_behind(node):
    config(node, "unset", "--all", "--reset")
    assert config(node, "enforce")["steps"] == []


def test_the_agent_stands_in_for_persistence_and_leaves_it_on_with_grace(make_node, outside):
    node = make_node("--profile", "geforce")
    assert config(node, "set", "--power-limit=250", status=1)["fleeting"]
    node.sim("fault", "refuse-setter", 999, "--call", "SetPersistenceMode")
    node.start()
    reply = config(node, "set", "--persistence=on", status=1)
    assert {state for _, _, state in step_states(reply)} == {"kept initialised"}
    wait_watts(outside(node.env), 250, 250)

    grace = make_node("--profile", "gb200")
    assert "Grace" in config(grace, "set", "--persistence=off", status=2)["steps"][0]["detail"]


def test_groups_last_and_deleting_one_undoes_nothing(node, other):
    assert node.cli("group", "create", "job 4815", "1").returncode == 0
    assert node.cli("group", "create", "JOB 4815").returncode == 2
    node.start()
    config(node, "set", "--group=2", "--power-limit=500")
    assert node.cli("group", "delete", "job 4815").returncode == 0
    assert "no group" in config(node, "get", "--group=2", status=3)["error"]
    assert (other.watts(0), other.watts(1)) == (700, 500)
    assert setting(node, "power-limit", gpu=1)["state"] == "holds"
    assert "700 W -> 500 W (done) by " in config(node, "log")["changes"][0]


def test_targets_follow_the_card_and_not_its_slot(node):
    config(node, "set", "--gpus=0,1", "--power-limit=500")
    node.sim("fault", "swap", "--gpu", 0)
    assert [setting(node, "power-limit", gpu)["target"] for gpu in (0, 1)] == [None, "500 W"]


def test_a_caller_without_the_right_is_told_why(node):
    if os.geteuid() != 0:
        pytest.skip("only root can become another user")
    node.start()
    with open(BIN / "gpukeel", "rb") as program:
        done = subprocess.run(
            [f"/proc/self/fd/{program.fileno()}", "config", "set", "--power-limit=500"],
            env=node.env, user=65534, pass_fds=[program.fileno()], capture_output=True, text=True,
        )  # fmt: skip
    assert done.returncode == 2 and "may not change" in done.stderr


def swap_and_reboot(node, agent, gpu):
    agent.stop()
    node.sim("fault", "swap", "--gpu", gpu)
    node.sim("reboot")
    return node.start()


def targets(node):
    return [setting(node, "power-limit", gpu)["target"] for gpu in (0, 1)]


def test_a_target_without_gpus_is_the_nodes_and_covers_a_new_card(node, other):
    agent = node.start()
    config(node, "set", "--gpus=0", "--power-limit=400")
    config(node, "set", "--power-limit=500")
    assert targets(node) == ["500 W", "500 W"]
    config(node, "unset", "--gpus=0", "--power-limit")
    swap_and_reboot(node, agent, 1)
    wait_watts(other, 700, 500)
    assert targets(node) == [None, "500 W"]
    config(node, "unset", "--power-limit")
    assert targets(node) == [None, None]


def test_a_target_by_hand_above_the_files_cap_warns_but_a_lease_does_not(node):
    node.configure(CAPPED)
    agent = node.start()
    config(node, "set", "--gpus=0", "--power-limit=550")
    config(node, "set", "--gpus=1", "--power-limit=700", "--job=7")
    assert not findings(agent.report(), "cap-overridden")
    config(node, "set", "--gpus=0", "--power-limit=100%")
    warning = agent.wait_finding("cap-overridden", "warn")
    assert warning["gpus"] == [0] and "600 W" in warning["summary"]
    config(node, "unset", "--power-limit")
    agent.wait_verdict("ok")


@pytest.mark.parametrize("restart", [False, True])
def test_a_cap_that_is_deleted_from_the_file_warns_until_it_is_lifted(node, other, restart):
    node.configure(CAPPED)
    agent = node.start()
    wait_for(lambda: node.cli("config", "get").returncode == 0)
    node.configure("")
    if restart:
        agent.stop()
        agent = node.start()
    else:
        agent.process.send_signal(signal.SIGHUP)
    agent.wait_report(lambda r: [f["gpus"] for f in findings(r, "target-deleted")] == [[0, 1]])
    command = agent.wait_finding("target-deleted", "warn")["next"].split("`")[1]
    assert other.watts(0) == 600
    assert node.cli(*command.split()[2:]).returncode == 0
    wait_watts(other, 700, 700)
    agent.wait_verdict("ok")


@pytest.mark.parametrize(("hosts", "severity"), [("", "info"), ("hosts = *", "warn")])
def test_a_group_that_matches_no_gpu_is_told(node, hosts, severity):
    elsewhere = "[group far]\nhosts = no-such-host\ngpus = 7\n"
    node.configure(f"{elsewhere}[group big]\ngpus = model:H100-SXM\npower-limit = 500\n{hosts}")
    summary = node.start().wait_finding("group-unmatched", severity)["summary"]
    assert "[group big]" in summary and "far" not in summary
    assert "[group big] matches no GPU" in node.cli("config", "check").stderr


def test_leases_of_one_setting_are_limited(node):
    node.start()
    for job in range(32):
        config(node, "set", "--gpus=0", f"--power-limit={300 + job}", f"--job=j{job}")
    refused = config(node, "set", "--gpus=0", "--power-limit=400", "--job=last", status=2)
    assert "32 leases" in refused["error"]
    config(node, "unset", "--job=j0")
    config(node, "set", "--gpus=0", "--power-limit=400", "--job=last")


def test_questions_from_those_who_may_change_nothing_call_no_driver(node):
    node.configure("", base="[agent]\ninterval = 60s\n")
    agent = node.start()

    def clocks():
        return [gpu["clocks"] for gpu in json.loads(agent.get("/api/v1/settings/limits"))["gpus"]]

    def calls():
        names = ("GetSupportedMemoryClocks", "GetComputeMode")
        return [node.calls(f"nvmlDevice{name}") for name in names]

    wait_for(lambda: all(clocks()))
    before = calls()
    for _ in range(5):
        assert all(clocks()) and json.loads(agent.get("/api/v1/settings"))["holds"]
    assert all(before) and calls() == before
