"""A GPU that the library does not list is either out of our reach, or broken."""

import shutil

import pytest
from harness import findings, only_as_root, states, wait_for


def keep_only_gpu_0(node):
    for minor in range(1, 8):
        (node.root / f"dev/nvidia{minor}").unlink()


def with_marker(node):
    (node.root / "run/systemd").mkdir()
    (node.root / "run/systemd/container").write_text("lxc\n")


def with_own_processes(node):
    shutil.rmtree(node.root / "proc/2")


@pytest.mark.parametrize("contain", [with_marker, with_own_processes])
def test_other_tenants_gpus_are_hidden_in_any_container(node, contain):
    keep_only_gpu_0(node)
    contain(node)
    report = node.report()
    assert (states(report), findings(report)) == (["answering"] + ["hidden"] * 7, [])


def test_a_pod_that_is_given_the_host_excuses_no_missing_gpu(node):
    keep_only_gpu_0(node)
    node.env["KUBERNETES_SERVICE_HOST"] = "127.0.0.1"
    assert len(findings(node.report(), "gpu-unlisted")) == 7


@only_as_root
def test_files_that_only_the_agent_may_not_open_excuse_no_dead_gpu(node):
    """SUSE gives them to the group video, which the agent has left. Its probe is root."""
    node.configure("user = nobody")
    (node.root / "dev/nvidia3").unlink()
    (node.root / "dev/nvidia3").mkdir()  # so that opening it fails, even for root
    for device in (node.root / "dev").glob("nvidia?"):
        device.chmod(0o660)
    agent = node.start()
    assert agent.wait_finding("gpu-unlisted", "fail")["gpus"] == [3]

    (node.root / "dev/nvidia3").rmdir()
    (node.root / "dev/nvidia3").touch()
    agent.wait_verdict("ok")


def test_a_gpu_is_skipped_wherever_its_number_is(make_node):
    node = make_node("--first-minor", 5)
    agent = node.start()
    node.cli("release", "--gpus", 4)
    assert agent.open_gpus() == {0, 2, 3, 4, 5, 6, 7}


def test_a_probe_that_cannot_tell_the_files_apart_fails_no_gpu(node):
    node.configure("[thresholds]\nhang-fails = 1ms")
    agent = node.start()
    shutil.rmtree(node.root / "proc/driver/nvidia/gpus")
    node.cli("release", "--gpus", 3)
    report = agent.wait_report(lambda r: r["driver"]["state"] == "access-denied")
    assert report["verdict"] == "unknown" and agent.open_gpus() == set()

    node.cli("release", "--end")
    agent.wait_verdict("ok")


def test_failed_starts_come_ever_more_seldom_until_the_driver_changes(node):
    node.sim("fault", "mismatch")
    agent = node.start()

    def logged_at():
        lines = (node.root / "dev/kmsg").read_text().splitlines()
        return [int(line.split(",")[2]) / 1e6 for line in lines if "API mismatch" in line]

    times = wait_for(lambda: len(logged_at()) >= 4 and logged_at(), "four starts")
    assert times[3] - times[2] >= 8 and times[2] - times[1] >= 4

    # The next is due 16 s after the last, by the kernel log's own clock.
    node.sim("clear")
    agent.wait_report(lambda r: states(r) == ["answering"] * 8)
    node.log_kernel("now")
    now = int((node.root / "dev/kmsg").read_text().splitlines()[-1].split(",")[2]) / 1e6
    assert now - times[3] < 16
