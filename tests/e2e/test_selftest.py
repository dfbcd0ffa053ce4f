"""gpukeel selftest, on a node built from a capture, beside an nvidia-smi that prints a capture."""

import json
import re
import subprocess
from pathlib import Path

import generations
import public
import pytest
from harness import REPOSITORY, as_report

# The simulator gives an error in one field to the whole getter, and counts ECC only if it is on.
CAPTURE = re.sub(
    "Insufficient Permissions|GPU requires reset",
    "N/A",
    (REPOSITORY / "tests/fixtures/saved/query.xml").read_text().replace("Unknown Error", "0"),
).replace("<ecc_errors>", "<ecc_mode><current_ecc>Enabled</current_ecc></ecc_mode><ecc_errors>")
PUBLIC = public.captures("smi-xml/h100-80gb-hbm3_x4_*.xml", "smi-xml/a100-80gb-pcie_x4_595*.xml")


def stand_in(node, query, links=""):
    """Replace the node's nvidia-smi."""
    (node.directory / "query.xml").write_text(query)
    (node.directory / "links.txt").write_text(links)
    program = node.directory / "bin/nvidia-smi"
    program.unlink()
    program.write_text(
        f'#!/bin/sh\ncd "{node.directory}"\n'
        'case "$*" in "-q -x") cat query.xml;; "nvlink -s") cat links.txt;; *) exit 2;; esac\n'
    )
    program.chmod(0o755)


@pytest.fixture
def twin(make_node, scratch):
    """Makes a node whose nvidia-smi prints the capture that it was built from."""

    def make(capture=CAPTURE, *options):
        (scratch / "capture.xml").write_text(capture)
        node = make_node("--capture", scratch / "capture.xml", *options)
        stand_in(node, capture)
        return node

    return make


def selftest(node, *arguments):
    return node.cli("selftest", "--duration", "0", *arguments)


def having(report, outcome):
    return {(row["gpu"], row["reading"]) for row in report["readings"] if row["outcome"] == outcome}


def test_agreement_passes_and_the_report_has_costs_but_no_names(twin, scratch):
    node = twin()
    (node.root / "proc/sys/kernel/hostname").write_text("secret-host\n")
    done = selftest(node, "--output", scratch / "report.json")
    assert done.returncode == 0 and done.stdout.startswith("OK"), done.stdout

    written = (scratch / "report.json").read_text()
    report = json.loads(written)
    assert {(0, "power_watts"), (1, "throttle_power_brake"), (1, "uuid")} <= having(
        report, "agrees"
    )
    assert report["by_address"] == "works"
    assert report["machine"]["findings"]["memory-history"] == "info"
    power = next(call for call in report["calls"] if call["name"] == "nvmlDeviceGetPowerUsage")
    assert power["calls"] >= 2 and 0 < power["longest_seconds"] <= power["total_seconds"]
    assert report["memory"]["probe"]["resident_bytes"] > 100_000
    for name in ["secret-host", "GPU-1a2b", "1650000000001", "python", str(node.directory)]:
        assert name not in written
    assert not re.search(r"Set(?!Create|Wait|Free)|Reset", node.sim("calls"))
    assert not list(Path(node.env["GPUKEEL_STATE_DIR"]).glob("*"))


def test_each_disagreement_is_named_and_fails(twin):
    node = twin(CAPTURE, "--nvlinks", "0-1,0-1")
    other = (
        CAPTURE.replace("612.25 W", "61.22 W")
        .replace("<remapped_row_corr>1<", "<remapped_row_corr>2<")
        .replace("<fan_speed>N/A", "<fan_speed>30 %", 1)
        .replace("1650000000002", "1650000000003")
        .replace("61 C", "62 C")
    )
    links = (
        "GPU 0: NVIDIA H100 80GB HBM3 (UUID: GPU-1a2b3c4d-0001-4000-8000-00000000aa01)\n"
        "\t Link 0: 26.562 GB/s\n\t Link 1: <inactive>\n"
    )
    stand_in(node, other, links)
    report = as_report(selftest(node, "--json"))
    assert report["verdict"] == "fail"
    assert having(report, "differs") == {
        (0, "power_watts"),
        (0, "remapped_rows_corrected"),
        (0, "nvlinks_up"),
        (1, "serial"),
    }
    assert having(report, "missing") == {(0, "fan_speed_ratio")}
    assert re.search(r"power_watts +0 +differs +612.25 +61.22\n", selftest(node).stdout)


def test_a_gpu_that_only_one_side_lists_fails(twin):
    node = twin()
    stand_in(node, CAPTURE.replace("3B:00", "3C:00").replace("aa02", "aa03"))
    report = as_report(selftest(node, "--json"))
    assert having(report, "differs") == having(report, "missing") == {(1, "present")}


def preload(node, source):
    """Put a library in front of the node's, with these functions of its own."""
    (node.directory / "front.c").write_text(source)
    front, behind = node.directory / "front.so", node.env["GPUKEEL_NVML"]
    command = ["cc", "-shared", "-fPIC", "-o", front, node.directory / "front.c"]
    subprocess.run([*command, "-Wl,--no-as-needed", behind], check=True)
    node.env["GPUKEEL_NVML"] = str(front)


def test_a_library_that_opens_a_skipped_gpu_by_another_way_fails(twin):
    node = twin()
    preload(
        node,
        "#include <fcntl.h>\n__attribute__((constructor)) static void grab(void)"
        f'{{ openat(AT_FDCWD, "{node.root}/dev/nvidia1", O_RDONLY); }}',
    )
    report = as_report(selftest(node, "--json"))
    assert report["verdict"] == "fail"
    assert report["by_address"] == "GPU 0 was skipped, but /dev/nvidia1 is open"


def test_a_library_that_loses_the_others_when_one_is_skipped_fails(twin):
    node = twin()
    preload(
        node,
        "int nvmlDeviceGetCount(unsigned *); int nvmlDeviceGetCount_v2(unsigned *n)"
        "{ int r = nvmlDeviceGetCount(n); *n = *n < 2 ? 0 : *n; return r; }",
    )
    report = as_report(selftest(node, "--json"))
    assert report["verdict"] == "fail" and "lists no other" in report["by_address"]


def test_one_gpu_alone_cannot_show_skipping(make_node):
    report = as_report(selftest(make_node("--gpus", 1), "--json"))
    assert report["by_address"] == "not tried, since there is only one GPU"


def test_a_running_agent_and_its_targets_are_left_alone(twin):
    node = twin()
    agent = node.start()
    probes = agent.children("gpukeel-probe")
    node.configure("[group all]\npersistence = off")
    state = Path(node.env["GPUKEEL_STATE_DIR"])
    before = set(state.glob("probe-*"))
    assert as_report(selftest(node, "--json"))["verdict"] == "ok"
    assert agent.children("gpukeel-probe") == probes and set(state.glob("probe-*")) == before
    assert node.calls("nvmlDeviceSetPersistenceMode") == 0


@pytest.mark.parametrize("fault", ["no-library", "no-driver"])
def test_without_a_gpu_to_read_it_says_so_and_does_not_pass(twin, fault):
    node = twin()
    node.sim("fault", fault)
    done = selftest(node)
    assert done.returncode == 3 and done.stdout.startswith("NOT TESTED  no GPU can be read")
    assert str(node.directory) not in selftest(node, "--json").stdout


def test_a_hung_gpu_ends_the_test_before_nvidia_smi_can_hang_too(twin):
    node = twin()
    node.sim("fault", "hang", "--gpu", "1")
    report = as_report(selftest(node, "--json"))
    assert report["verdict"] == "unknown" and "nvidia_smi_looks" not in report
    assert [gpu["state"] for gpu in report["machine"]["gpus"]] == ["answering", "hung"]


def test_a_reading_that_takes_root_does_not_fail_other_users(twin):
    flag = "<aggregate><sram_threshold_exceeded>No</sram_threshold_exceeded></aggregate>"
    node = twin(CAPTURE.replace("</ecc_errors>", flag + "</ecc_errors>"))
    node.sim("fault", "error", "4", "--call", "GetSramEccErrorStatus")
    report = as_report(selftest(node, "--json"))
    assert report["verdict"] == "ok"
    assert (0, "sram_threshold_exceeded") in having(report, "nvidia-smi-only")


def test_without_a_whole_answer_from_nvidia_smi_it_does_not_pass(twin):
    node = twin()
    for output in ["", CAPTURE[: len(CAPTURE) * 3 // 4]]:
        stand_in(node, output)
        report = as_report(selftest(node, "--json"))
        assert report["verdict"] == "unknown" and "no whole list" in report["error"]
    node.env["PATH"] = str(node.root)
    report = as_report(selftest(node, "--json"))
    assert report["verdict"] == "unknown" and "not in PATH" in report["error"] and report["calls"]


@pytest.mark.parametrize("capture", PUBLIC)
def test_public_captures_agree(twin, capture):
    report = as_report(selftest(twin(capture.read_text()), "--json"))
    assert report["verdict"] == "ok" and (0, "power_watts") in having(report, "agrees")


@pytest.mark.parametrize("name", ["volta-470", "hopper-595"])
def test_older_and_newer_cards_agree(twin, name):
    report = as_report(selftest(twin(generations.query_xml(generations.CARDS[name])), "--json"))
    assert report["verdict"] == "ok" and (0, "power_watts") in having(report, "agrees")
