"""The config file: how it is read, and what happens when it changes or breaks."""

import json
import signal

import pytest
from harness import findings, gpukeel, wait_for


@pytest.fixture
def node(make_node):
    return make_node("--gpus", 2)


def reload(agent, text):
    before = agent.log().count("configuration")
    agent.node.configure(text)
    agent.process.send_signal(signal.SIGHUP)
    wait_for(lambda: agent.log().count("configuration") > before, agent.log)


def test_the_last_good_configuration_stays_across_a_reload_and_a_restart(node, outside):
    other = outside(node.env)
    agent = node.start()
    reload(agent, "[group all]\npower-limit = 600")
    wait_for(lambda: other.watts(1) == 600)
    reload(agent, "[group all]\npowerlimit = 500")
    (evidence,) = agent.wait_finding("config-invalid", "warn")["evidence"]
    assert "gpukeel.conf:4" in evidence and "did you mean power-limit" in evidence
    agent.stop()
    assert "last good" in node.cli("explain", "79").stderr
    node.sim("reboot")
    agent = node.start()
    wait_for(lambda: other.watts(1) == 600)
    agent.wait_finding("config-invalid")
    reload(agent, "[thresholds]\nexpected-gpus = 3\ngrace = 0")
    agent.wait_report(lambda r: r["verdict"] == "fail" and not findings(r, "config-invalid"))


def test_an_admin_group_that_cannot_be_looked_up_does_not_stop_the_agent(node):
    node.configure("admin-group = no-such-group")
    assert "admin-group is ignored" in node.start().log()


def test_one_file_serves_a_mixed_fleet(node):
    (node.root / "proc/sys/kernel/hostname").write_text("gpu017.example.org\n")
    last = node.report()["gpus"][1]["uuid"]
    many = ", ".join([f"GPU-{n:036}" for n in range(15)] + [last])
    node.configure(
        "[group here]\nhosts = gpu[001-128]\ngpus = model:H100\npower-limit = 500\n"
        "[group there]\nhosts = gpu[129-256]\npower-limit = 400\n"
        "[group small]\ngpus = model:L4\npower-limit = 60\n"
        f"[group weak]\ngpus = {many}\npower-limit = 300\n"
        "[group all]\npower-limit = 600"
    )
    gpus = json.loads(node.cli("config", "get", "--json").stdout)["gpus"]
    assert [gpu["settings"]["power-limit"]["target"] for gpu in gpus] == ["500 W", "300 W"]


def test_a_file_is_checked_with_no_gpu_and_taken_as_people_type_it(scratch):
    path = scratch / "site.conf"
    path.write_bytes(
        b"\xef\xbb\xbf[ Group  A ]\r\n GPUs = model:*h100*\r\nPower_Limit=\xc2\xa0600\xc2\xa0W ; cap\r\n"
    )
    (target,) = json.loads(gpukeel("config", "check", path, "--json").stdout)["targets"]
    assert (target["group"], target["target"]) == ("A", "600 W")

    for line, hint in [
        ("compute-mode = 2", "default, exclusive or"),
        ("power-limit 600", "expected [section] or key = value"),
        ("[group b", "expected [section] or key = value"),
        ("ecc = on", "chooses no"),
        ("hosts = gpu[9-1]", "rising ranges"),
        ("gpus = " + "0," * 3000, "longer than 4096"),
    ]:
        path.write_text(f"[group a]\n{line}\n")
        done = gpukeel("config", "check", path)
        assert done.returncode == 2 and f"{path}:2" in done.stderr and hint in done.stderr


@pytest.mark.parametrize("start", ["[agent]\nuser = ", "[slurm]\nslurm-conf = /"])
def test_a_value_that_does_not_fit_is_refused_and_not_cut_short(scratch, start):
    path = scratch / "site.conf"
    path.write_text(start + "x" * 300)
    done = gpukeel("config", "check", path)
    assert done.returncode == 2 and f"{path}:2: the value is longer than" in done.stderr
