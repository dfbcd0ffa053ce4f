"""Each generation of GPU, in each format of nvidia-smi, saved and live."""

import re
from xml.etree import ElementTree

import generations
import public
import pytest
from generations import CARDS, GPUS, MIB
from harness import SHARED, as_report, findings, gpukeel

QUERIES = {"xml": generations.query_xml, "text": generations.query_text}
FORMATS = QUERIES | {
    "table": generations.table,
    "csv": generations.csv,
    "csv-without-units": lambda card: generations.csv(card, units=False),
    "dmon": generations.dmon,
    "dmon-csv": generations.dmon_csv_without_header,
}
REPAIRS = {"retires": "retired_pages_corrected", "remaps": "remapped_rows_corrected"}

each_card = pytest.mark.parametrize("card", CARDS.values(), ids=CARDS)


def diagnose(text):
    return as_report(gpukeel("diagnose", "--json", "-", input=text))


def check_figures(report, card, form):
    assert (report["verdict"], len(report["gpus"])) == ("ok", GPUS), (form, findings(report))
    for number, gpu in enumerate(report["gpus"]):
        degrees, watts, used, busy = generations.figures(card, number)
        expected = {
            "temperature_celsius": degrees,
            "power_watts": watts,
            "memory_used_bytes": None if form == "dmon-csv" else used * MIB,
            "utilization_ratio": busy / 100,
        }
        if form in (*QUERIES, "live"):
            expected["enforced_power_limit_watts"] = card.watts or None
            expected["ecc_corrected_lifetime_errors_total"] = 7 if card.memory in REPAIRS else None
            expected |= {name: 1 if way == card.memory else None for way, name in REPAIRS.items()}
        assert {name: gpu["readings"].get(name) for name in expected} == expected, form


def accused(report):
    return report["verdict"], {(f["rule"], *f["gpus"]) for f in findings(report)}


@each_card
def test_every_format_gives_the_cards_figures(card):
    for form, write in FORMATS.items():
        report = diagnose(write(card))
        if card.guest and form == "dmon-csv":  # too few figures to tell the columns by
            assert report["verdict"] == "unknown" and "--columns" in str(report["findings"])
        else:
            check_figures(report, card, form)


@each_card
def test_the_driver_of_its_time_gives_them_too(make_node, scratch, card):
    (scratch / "query.xml").write_text(generations.query_xml(card))
    check_figures(make_node("--capture", scratch / "query.xml").report(), card, "live")


@pytest.mark.parametrize(
    ("name", "fault"),
    [(name, "repair") for name, card in CARDS.items() if card.memory in REPAIRS]
    + [(name, "brake") for name, card in CARDS.items() if card.release >= 396 and not card.guest],
)
def test_a_fault_is_pinned_on_its_gpu_saved_and_live(make_node, scratch, name, fault):
    expected = {
        "brake": ("fail", {("power-brake", 1)}),
        "repair": ("warn", {("repair-pending", 1)}),
    }
    for form, write in QUERIES.items():
        assert accused(diagnose(write(CARDS[name], fault))) == expected[fault], form
    (scratch / "query.xml").write_text(generations.query_xml(CARDS[name], fault))
    assert accused(make_node("--capture", scratch / "query.xml").report()) == expected[fault]


def paths(element, above=""):
    for child in element:
        yield f"{above}/{child.tag}"
        yield from paths(child, f"{above}/{child.tag}")


@pytest.mark.skipif(not (SHARED / "data/captures").is_dir(), reason=public.ABSENT)
def test_our_cards_cover_the_captures_and_print_no_field_that_their_drivers_do_not():
    real, architectures = {}, set()
    for capture in SHARED.glob("data/captures/smi-xml/*.xml"):
        log = ElementTree.parse(capture).getroot()
        release = re.match(r"\d*", log.findtext("driver_version", ""))[0]
        real.setdefault(int(release or 0), set()).update(paths(log))
        architectures |= {each.text for each in log.iter("product_architecture")}
    assert architectures - {None} <= {card.architecture for card in CARDS.values()}
    for name, card in CARDS.items():
        near = [fields for release, fields in real.items() if abs(release - card.release) <= 15]
        ours = set(paths(ElementTree.fromstring(generations.query_xml(card))))
        idle = {path for path in ours if "/process_info" in path}  # as most captured GPUs are
        assert not ours.difference(*near, idle), name
