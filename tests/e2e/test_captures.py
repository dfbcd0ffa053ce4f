"""A node that is built from a capture gets the verdict of the capture itself."""

import re

import public
import pytest
from harness import REPOSITORY, as_report, findings, gpukeel

OWN = REPOSITORY / "tests/fixtures/saved/query.xml"


def gist(report):
    found = {
        (f["rule"], f["severity"], report["gpus"][position]["pci"])
        for f in findings(report)
        for position in f["gpus"]
    }
    return report["verdict"], report["action"], len(report["gpus"]), found


def both_verdicts(make_node, capture):
    live = make_node("--capture", capture).report()
    return gist(live), gist(as_report(gpukeel("diagnose", "--json", capture)))


def test_a_sick_capture_fails_alike_live_and_saved(make_node, scratch):
    # An error in a minor field warns only live, where it is known to be the driver's answer now.
    capture = scratch / "query.xml"
    capture.write_text(OWN.read_text().replace("Unknown Error", "N/A"))
    live, saved = both_verdicts(make_node, capture)
    assert live == saved and live[0] == "fail"


@pytest.mark.parametrize("capture", public.captures("smi-xml/*.xml"))
def test_public_captures_are_judged_alike_live_and_saved(make_node, capture):
    live, saved = both_verdicts(make_node, capture)
    assert live == saved


@pytest.mark.parametrize("has_figures", [True, False])
def test_gb10_shows_what_the_host_has_left(make_node, scratch, has_figures):
    memory = "<fb_memory_usage><total>122880 MiB</total><used>9 MiB</used></fb_memory_usage>"
    capture = scratch / "gb10.xml"
    capture.write_text(
        "<nvidia_smi_log><driver_version>580.95.05</driver_version>"
        '<gpu id="0000000F:01:00.0"><product_name>NVIDIA GB10</product_name>'
        f"{memory if has_figures else ''}</gpu></nvidia_smi_log>"
    )
    node = make_node("--capture", capture)
    (node.root / "proc/meminfo").write_text("MemTotal: 125829120 kB\nMemAvailable: 52428800 kB\n")
    assert re.search(r"shared with host, 50(\.0)? GiB available", node.cli("status").stdout)
