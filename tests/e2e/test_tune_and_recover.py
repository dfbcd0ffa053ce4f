"""tune and recover, with the simulator's benchmark as the user's."""

import json
import signal
import subprocess

import pytest
from harness import BIN, PATIENCE, findings

SIM = BIN / "gpukeel-sim"


def cap(agent):
    return agent.report()["gpus"][0]["readings"]["power_limit_watts"]


def wait_cap(agent, watts):
    agent.wait_report(lambda r: r["gpus"][0]["readings"].get("power_limit_watts") == watts)


def test_tune_names_the_lowest_cap_that_the_work_can_afford(node, agent):
    # 560 W makes this work a seventh slower, and 200 W over twice as slow.
    options = [
        "--gpus",
        0,
        "--caps",
        "200,100%,560W",
        "--runs",
        1,
        "--slowdown",
        65,
        "--no-warm-up",
    ]
    done = node.cli("tune", "--json", *options, "--", SIM, "benchmark", "1s", "--gpu", 0)
    assert done.returncode == 0 and "run 3 of 3, at 200 W" in done.stderr, done.stderr

    result = json.loads(done.stdout)
    full, _, lowest = result["caps"]
    assert [row["cap_watts"] for row in result["caps"]] == [700, 560, 200]
    assert result["command"] == "gpukeel config set --gpus 0 --power-limit 560"
    assert lowest["seconds"] > 2 and lowest["joules"] == pytest.approx(
        200 * lowest["seconds"], rel=0.35
    )
    assert full["work_per_joule"] == 1
    wait_cap(agent, 700)


def test_tune_prints_a_table_and_a_chart_and_keeps_what_it_has_when_a_run_fails(node, agent):
    script = (
        f"echo run >> {node.directory}/runs; echo noise; [ $(wc -l < {node.directory}/runs) -lt 6 ]"
    )
    done = node.cli("tune", "--caps", "700,600", "--", "sh", "-c", script)
    assert done.returncode == 1 and "ended with status 1 at 700 W" in done.stderr
    for part in ("WORK/JOULE", "+-", "####", "<- chosen", "gpukeel config set --power-limit"):
        assert part in done.stdout
    assert "noise" not in done.stdout and max(map(len, done.stdout.splitlines())) <= 80


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_the_cap_comes_back_however_tune_ends(node, agent, number):
    command = [BIN / "gpukeel", "tune", "--caps", "400,300", "--", "cat"]
    with subprocess.Popen(
        command, env=node.env, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as tune:
        wait_cap(agent, 400)
        tune.send_signal(number)
        assert tune.wait(PATIENCE) != 0
        wait_cap(agent, 700)


def test_tune_refuses_what_would_mislead_or_disturb(node):
    assert "needs gpukeeld" in node.cli("tune", "--", "true").stderr
    node.sim("load", 50, "--gpu", 1, "--name", "train.py")
    agent = node.start()
    agent.wait_report(lambda r: r["gpus"][1]["processes"])
    for options, words in [
        ([], "train.py"),
        (["--gpus", 0, "--caps", "700,50"], "between 200 and 700 W"),
    ]:
        done = node.cli("tune", *options, "--", "true")
        assert done.returncode == 2 and words in done.stderr
    assert cap(agent) == 700


def recover(node, *burn_in):
    done = node.cli(
        "recover", 2, "--json", *(["--", *burn_in] if burn_in else []), cwd=node.directory
    )
    account = json.loads(done.stdout)
    return (
        done.returncode,
        [(i["rule"], i["outcome"]) for i in account.get("incidents", []) if isinstance(i, dict)],
        account,
    )


def test_recover_saves_evidence_resets_reapplies_and_clears(node):
    node.configure("[group all]\npower-limit = 600")
    agent = node.start()
    node.sim("fault", "xid", 119, "--gpu", 2)
    agent.wait_finding("xid", "fail")

    status, outcomes, account = recover(node)
    assert (status, outcomes) == (0, [("xid", "cleared")]), account
    assert (node.directory / account["evidence"]).stat().st_size > 0
    report = agent.report()
    assert report["verdict"] == "ok" and report["gpus"][2]["readings"]["power_limit_watts"] == 600


@pytest.fixture
def stormy(node):
    """GPU 2 has had a storm of corrected errors, which only load can prove gone."""
    node.configure("[thresholds]\nburn-in = 300ms")
    agent = node.start()
    agent.wait_samples(10)
    node.sim("fault", "ecc-corrected", "--gpu", 2, "--count", 500000)
    agent.wait_finding("ecc-storm", "fail")
    return agent


def test_a_fault_that_only_load_shows_is_cleared_by_a_burn_in_and_not_without(node, stormy):
    assert recover(node, "true")[:2] == (1, [("ecc-storm", "unproven")])
    assert stormy.report()["verdict"] == "fail"
    (evidence,) = node.directory.glob("*.tar.gz")
    evidence.unlink()
    assert recover(node, SIM, "benchmark", "2s", "--gpu", 2)[:2] == (0, [("ecc-storm", "cleared")])
    assert stormy.report()["verdict"] == "ok"


def test_a_fault_that_comes_back_in_the_burn_in_is_escalated_for_good(node, stormy):
    script = f"{SIM} fault ecc-corrected --gpu 2 --rate 100000; {SIM} benchmark 2s --gpu 2"
    assert recover(node, "sh", "-c", script)[:2] == (2, [("ecc-storm", "escalated")])
    assert stormy.stop() == 0
    (finding,) = findings(node.start().report(), "ecc-storm")
    assert finding["action"] == "inspect" and "not cured" in finding["next"]


def test_recover_touches_no_gpu_that_is_healthy_busy_or_beyond_a_reset(node, agent):
    assert "not needed" in node.cli("recover", 2).stdout

    node.sim("load", 50, "--gpu", 2, "--name", "train.py")
    node.sim("fault", "remap-pending", "--gpu", 2)
    agent.wait_report(lambda r: findings(r) and r["gpus"][2]["processes"])
    status, _, account = recover(node)
    assert status == 2 and "train.py" in account["error"]

    node.sim("fault", "lost", "--gpu", 2)
    agent.wait_finding("off-bus")
    status, _, account = recover(node)
    assert status == 2 and "reboot" in account["error"]
    assert agent.metrics().value("probe_starts_total") == 1
