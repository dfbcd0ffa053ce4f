"""GPUs that are missing, lent out or asleep."""

import re
import shutil

import pytest
from harness import findings, states


def identities(report):
    return [[gpu[key] for key in ("index", "pci", "uuid", "serial")] for gpu in report["gpus"]]


def test_a_gpu_that_the_driver_does_not_list_is_named_by_its_address(node):
    node.sim("fault", "unlisted", "--gpu", 5)
    for report in (node.report(), node.start().wait_verdict("fail")):
        (finding,) = findings(report)
        assert (finding["rule"], finding["gpus"]) == ("gpu-unlisted", [5])
        assert report["gpus"][5]["pci"] in finding["summary"]
        assert states(report).count("answering") == 7
        assert not re.search("newer|upgrade|update", finding["next"])


def test_a_lost_gpu_keeps_its_identity_and_the_others_theirs(node, agent):
    before = agent.report()
    node.sim("fault", "lost", "--gpu", 1)
    wanted = ["answering", "lost"] + ["answering"] * 6
    agent.wait_report(lambda r: states(r) == wanted)

    # From here on NVML counts seven, and its indices shift.
    node.sim("reload")
    node.sim("load", 70, "--gpu", 2)
    agent.wait_metrics(lambda m: m.value("gpu_utilization_ratio", gpu=2) == 0.7)
    report = agent.wait_report(lambda r: states(r).count("answering") == 7)
    assert identities(report) == identities(before) and report["verdict"] == "fail"

    metrics = agent.metrics()
    present = [metrics.value("gpu_present", uuid=gpu["uuid"]) for gpu in before["gpus"]]
    assert present == [1, 0, 1, 1, 1, 1, 1, 1]
    assert metrics.value("gpu_temperature_celsius", gpu=1) is None


def test_a_failed_sample_is_absent_and_comes_back(node, agent):
    node.sim("load", 80)
    node.sim("fault", "error", 999, "--gpu", 4, "--call", "GetUtilizationRates")
    agent.wait_metrics(
        lambda m: [value for _, value in m.select("gpu_utilization_ratio")] == [0.8] * 7
    )
    metrics = agent.metrics()
    assert metrics.value("gpu_utilization_ratio", gpu=4) is None
    assert metrics.value("gpu_power_watts", gpu=4) > 0

    node.sim("clear")
    agent.wait_metrics(lambda m: m.value("gpu_utilization_ratio", gpu=4) == 0.8)


def test_gpus_that_differ_only_in_their_domain_stay_apart(make_node):
    node = make_node("--gpus", 16)
    agent = node.start()
    gpus = agent.wait_verdict("ok")["gpus"]
    assert gpus[3]["pci"] != gpus[11]["pci"] and gpus[3]["pci"][4:] == gpus[11]["pci"][4:]
    assert len({gpu["uuid"] for gpu in gpus}) == 16

    node.sim("fault", "lost", "--gpu", 11)
    report = agent.wait_report(lambda r: "lost" in states(r))
    assert states(report) == ["answering"] * 11 + ["lost"] + ["answering"] * 4
    assert findings(report, "off-bus")[0]["gpus"] == [11]
    ((labels, _),) = agent.metrics().select("xid_events_total", code=79)
    assert labels["uuid"] == gpus[11]["uuid"]


@pytest.mark.parametrize("lent", ["2", "all"])
def test_a_gpu_bound_to_vfio_is_passed_through_and_no_fault(node, lent):
    node.sim("fault", "vfio", "--gpu", lent)
    for report in (node.report(), node.start().wait_verdict("ok")):
        assert report["verdict"] == "ok" and states(report)[2] == "passed through"
        assert states(report).count("passed through") == (8 if lent == "all" else 1)


def test_an_upgrade_on_disk_fails_while_the_old_attachment_still_works(node, agent):
    node.sim("fault", "mismatch", "--driver", "590.44.01")
    finding = agent.wait_finding("driver-upgrade", "fail")
    report = agent.report()
    assert states(report) == ["answering"] * 8
    assert "580.105.08" in str(finding) and "590.44.01" in str(finding)

    versions = {"version": "580.105.08", "disk_version": "590.44.01"}
    agent.wait_metrics(lambda m: m.value("driver_info", **versions) == 1)
    assert report["driver"]["library_version"] and report["driver"]["fabric_manager_version"]


def test_a_fabric_manager_of_another_version_is_named(node):
    node.sim("fault", "fabric-manager", "mismatch")
    report = node.report()
    loaded, manager = report["driver"]["version"], report["driver"]["fabric_manager_version"]
    said = str(findings(report, "fabric-manager"))
    assert loaded != manager and loaded in said and manager in said


def hide_bus(node):
    shutil.rmtree(node.root / "sys/bus")


def hide_drivers(node):
    for link in (node.root / "sys/bus/pci/devices").glob("*/driver"):
        link.unlink()


ONE_OUT = {"hung": ("hang", "gpu-hung"), "lost": ("error 15", "off-bus")}


@pytest.mark.parametrize("hide", [hide_bus, hide_drivers])
@pytest.mark.parametrize("state", ONE_OUT)
def test_a_gpu_without_a_handle_counts_once_and_in_its_place_whatever_sysfs_shows(
    node, hide, state
):
    fault, rule = ONE_OUT[state]
    node.configure("call-timeout = 1s")
    node.sim("fault", *fault.split(), "--gpu", 2)
    hide(node)
    agent = node.start()
    wanted = ["answering"] * 2 + [state] + ["answering"] * 5
    report = agent.wait_report(lambda report: states(report) == wanted)
    assert [(f["rule"], f["gpus"]) for f in findings(report)] == [(rule, [2])]

    node.sim("clear")
    agent.wait_report(lambda report: states(report) == ["answering"] * 8 and not findings(report))


def test_without_sysfs_a_remembered_gpu_is_still_missed(node, agent):
    uuid = agent.report()["gpus"][2]["uuid"]
    agent.stop()
    node.sim("fault", "unlisted", "--gpu", 2)
    hide_bus(node)
    report = node.report()
    assert report["verdict"] == "fail" and len(report["gpus"]) == 8
    assert (report["gpus"][2]["state"], report["gpus"][2]["uuid"]) == ("lost", uuid)
