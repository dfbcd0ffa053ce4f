"""gpukeel on NVIDIA's library reads what NVIDIA's nvidia-smi reads."""

import json
from xml.etree import ElementTree

import pytest
from harness import config, findings, states

MIB = 1 << 20


def number(text):
    return {"Yes": 1, "No": 0, "Enabled": 1, "Disabled": 0}.get(text) or float(
        text.split()[0].rstrip("x") if text[0].isdigit() else 0
    )


# Our reading, where `nvidia-smi -q -x` has it, and the unit there.
READINGS = [
    ("memory_total_bytes", "fb_memory_usage/total", MIB),
    ("memory_used_bytes", "fb_memory_usage/used", MIB),
    ("ecc_enabled", "ecc_mode/current_ecc", 1),
    ("ecc_corrected_errors_total", "ecc_errors/volatile/dram_correctable", 1),
    ("ecc_uncorrected_errors_total", "ecc_errors/volatile/dram_uncorrectable", 1),
    ("remapped_rows_uncorrected", "remapped_rows/remapped_row_unc", 1),
    ("row_remap_pending", "remapped_rows/remapped_row_pending", 1),
    ("row_remap_failed", "remapped_rows/remapped_row_failure", 1),
    ("pcie_generation", "pci/pci_gpu_link_info/pcie_gen/current_link_gen", 1),
    ("pcie_width_lanes", "pci/pci_gpu_link_info/link_widths/current_link_width", 1),
    ("pcie_replays_total", "pci/replay_counter", 1),
]


def test_the_agent_and_every_command_pass_eight_healthy_gpus(either):
    alone = either.report()
    assert (alone["verdict"], findings(alone), states(alone)) == ("ok", [], ["answering"] * 8)

    agent = either.start()
    report = agent.wait_verdict("ok")
    assert report["driver"]["version"] == either.kit.version
    assert [gpu["uuid"] for gpu in report["gpus"]] == [gpu["uuid"] for gpu in alone["gpus"]]
    metrics = agent.metrics()
    assert [value for _, value in metrics.select("gpu_present")] == [1] * 8
    assert metrics.value("gpu_nvlinks_up", gpu=7) == 18

    audit = either.cli("audit", "--json")
    assert audit.returncode == 0, audit.stdout
    topo = either.cli("topo")
    assert topo.returncode == 0 and topo.stdout.count("NV18") == 8 * 7
    assert len(config(either, "get")["gpus"]) == 8


def test_each_reading_agrees_with_nvidia_smi(real):
    """No two GPUs are left alike, so that neither a mix-up nor a constant could pass."""
    real.sim("load", 50, "--gpu", 0, "--memory", 1234)
    for gpu, fault in enumerate(
        ["ecc-corrected --count 7", "ecc-uncorrected", "remap-pending", "remap-failed"]
        + ["narrow-link 8", "slow-link 3", "replays --count 11", "nvlink-down --link 4"]
    ):
        real.sim("fault", *fault.split(), "--gpu", gpu)
    real.sim("fault", "fabric", "stuck", "--gpu", 2)

    ours = real.report()["gpus"]
    theirs = ElementTree.fromstring(real.smi("-q", "-x")).findall("gpu")
    assert len(ours) == len(theirs) == 8
    for index, (our, their) in enumerate(zip(ours, theirs)):
        identity = [their.findtext(tag) for tag in ("uuid", "serial", "product_name")]
        assert [our["uuid"], our["serial"], our["model"]] == identity
        assert our["pci"] == their.findtext("pci/pci_bus_id")[4:].lower()
        readings = our["readings"]
        for name, path, unit in READINGS:
            assert readings[name] == number(their.findtext(path)) * unit, (index, name)
        assert readings["nvlinks_up"] == real.smi("nvlink", "-s", "-i", index).count("GB/s")
        fabric = ["Not Supported", "Not Started", "In Progress", "Completed"]
        assert fabric[readings["fabric_state"]] == their.findtext("fabric/state")
    for name, _, _ in READINGS:
        alike = len({gpu["readings"][name] for gpu in ours}) == 1
        assert alike == (name in ("memory_total_bytes", "ecc_enabled")), name


@pytest.mark.parametrize("fault", ["", "nvlink-down --gpu 5 --link 2"])
def test_the_self_test_passes(real, fault):
    if fault:
        real.sim("fault", *fault.split())
    done = real.cli("selftest", "--duration", "1s", "--json")
    report = json.loads(done.stdout)
    assert (done.returncode, report["verdict"]) == (0, "ok"), done.stdout
    assert sum(row["outcome"] == "agrees" for row in report["readings"]) >= 8 * 35
