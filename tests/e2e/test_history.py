"""/api/v1/history and gpukeel history."""

import csv
import json

import pytest
from harness import BUILD, gpukeel, run, wait_for


def history(agent, query):
    return json.loads(agent.get(f"/api/v1/history?{query}"))


def values(series):
    return [value for value in series["mean"] if value is not None]


@pytest.fixture
def past(node):
    """Three made-up hours, and no agent."""
    done = run(BUILD / "bench/invent_past", "3h", env=node.env)
    assert done.returncode == 0, done.stderr
    return node


def test_one_request_has_gpus_instances_and_the_host_up_to_this_second(node):
    node.sim("slice", "3g,2g", "--gpu", 2)
    node.sim("load", 100, "--kind", "starved")
    agent = node.start()
    query = "signals=power_watts,mig_sm_active_ratio,host_io_pressure_ratio&gpus=1-2&since=1m"
    answer = wait_for(lambda: len((found := history(agent, query))["series"]) == 5 and found)

    gpus = agent.report()["gpus"]
    assert [(each["signal"], each.get("uuid")) for each in answer["series"]] == [
        ("power_watts", gpus[1]["uuid"]),
        ("power_watts", gpus[2]["uuid"]),
        ("mig_sm_active_ratio", gpus[2]["uuid"]),
        ("mig_sm_active_ratio", gpus[2]["uuid"]),
        ("host_io_pressure_ratio", None),
    ]
    assert answer["step_seconds"] == 1
    for series in answer["series"]:
        assert len(series["mean"]) == len(series["max"]) == len(answer["times"])
        assert series["mean"][0] is None
    power = gpus[1]["readings"]["power_watts"]
    assert values(answer["series"][0])[-1] == pytest.approx(power, abs=0.01)
    assert values(answer["series"][4])[-1] == 0.62


def test_with_the_agent_stopped_the_cli_reads_the_store(node, agent):
    recorded = wait_for(lambda: history(agent, "signals=temperature&gpus=3")["series"])
    assert agent.stop() == 0
    done = node.cli("history", "temperature", "--gpus", 3, "--json")
    assert values(json.loads(done.stdout)["series"][0])[0] == values(recorded[0])[0]


def test_charts_fit_the_page_and_fall_back_to_ascii(past):
    def chart(locale, *arguments):
        done = gpukeel("history", "--since", "3h", *arguments, env=past.env | {"LC_ALL": locale})
        assert done.returncode == 0, done.stderr
        assert max(map(len, done.stdout.splitlines())) <= 80
        return done.stdout

    assert chart("C.UTF-8").count("\nGPU ") == 4 * 8
    assert "█" in chart("C.UTF-8", "power", "--gpus", 0)
    assert "GPU 0: min " in chart("C", "power", "--gpus", 0)
    assert chart("C").isascii() and chart("C.UTF-8", "--ascii").isascii()


def test_csv_has_every_second_once_across_its_pages(past):
    done = past.cli("history", "power", "--since", "2h", "--until", "1h", "--step", "1s", "--csv")
    rows = list(csv.DictReader(done.stdout.splitlines()))
    assert len(rows) == len({(row["time"], row["gpu"]) for row in rows})
    assert len(rows) in (8 * 3600, 8 * 3601)
    assert all(70 < float(row["mean"]) <= 700 for row in rows)


def test_points_bound_the_answer_and_so_does_a_limit(past):
    agent = past.start()
    answer = history(agent, "signals=power&since=3h&points=100")
    assert answer["step_seconds"] == 120 and len(answer["times"]) <= 100
    status, body = agent.request("/api/v1/history?signals=power&since=1d&step=1s")
    assert status == 400 and "longer step" in body


def test_bad_questions_are_refused_with_the_cause(node, agent):
    for query, cause in {
        "": "name the signals",
        "signals=temperatur": "did you mean temperature_celsius",
        "signals=power&sinse=1h": "did you mean since",
        "signals=power&since=yesterday": "neither a duration",
        "signals=power&since=1h&until=2026-01-01": "must be before",
        "signals=power&since=1969-12-31": "1970",
        "signals=power&step=0": "step",
        "signals=power&points=-1": "points is a number",
        "signals=power&gpus=x": "x",
        "signals=power&gpus=%ff": "UTF-8",
        "signals=power&since=1970-01-01&until=9999-01-01&step=1": "at most",
        "signals=" + ",".join(["power"] * 33): "at most 32",
    }.items():
        status, body = agent.request(f"/api/v1/history?{query}")
        assert (status, cause in body) == (400, True), (query, body)
    assert node.cli("history", "powr").returncode == 64
    empty = node.cli("history", "power", "--until", "2026-01-01 02:57")
    assert empty.returncode == 1 and "no values of power_watts" in empty.stderr


def test_history_can_be_switched_off_but_not_starved(node):
    node.configure("[history]\nmax-size = 1MB")
    assert "at least 8MB" in node.cli("history").stderr
    node.configure("[history]\nmax-size = 0")
    agent = node.start()
    agent.wait_samples(2)
    assert history(agent, "signals=power")["series"] == []
