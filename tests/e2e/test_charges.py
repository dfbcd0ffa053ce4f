"""What jobs are charged on MIG instances, and while the agent or the driver stands still."""

import csv
import io
import os
import signal
import time

import pytest
from harness import children_of, states, wait_for
from test_jobs import bill, post, slurm, wait_row


def hours(found, **wanted):
    return sum(row["gpu_hours"] for row in found["rows"] if wanted.items() <= row.items())


def test_mig_instances_are_charged_by_their_size(make_node):
    node = make_node("--gpus", 1)
    node.sim("slice", "3g,2g,1g")
    node.sim("load", 90, "--count", 3, "--memory", 4000, *slurm("job_%p"))
    agent = node.start()
    wait_for(
        lambda: sum(bool(row["profile"] and row["energy_kwh"]) for row in bill(node)["rows"]) == 3
    )
    agent.stop()

    rows = list(csv.DictReader(io.StringIO(node.cli("jobs", "--csv").stdout)))
    assert sorted(row["profile"][:2] for row in rows if row["job"]) == ["1g", "2g", "3g"]
    found = bill(node)
    for row in found["rows"]:
        slices = int(row["profile"][0]) if row["job"] else 1
        assert row["kind"] == ("work" if row["job"] else "unallocated")
        for key in "gpu_hours", "energy_kwh":
            assert row[key] == pytest.approx(found["total"][key] * slices / 7)
    assert len(bill(node, "--by", "gpu")["rows"]) == 1


def test_a_job_that_runs_nothing_is_charged_one_idle_instance(make_node):
    node = make_node("--gpus", 1)
    node.sim("slice", "2g,2g,2g")
    agent = node.start()
    instance = agent.wait_report(lambda report: report["gpus"][0]["mig"])["gpus"][0]["mig"][0]
    post(node, "/api/v1/jobs/begin", {"job": "7", "gpus": [instance["uuid"]]})
    wait_row(node, job="7")
    found = bill(node)
    assert hours(found, job="7") == pytest.approx(found["total"]["shared_gpu_hours"] * 2 / 7)


def test_a_pause_of_the_agent_is_not_time_out_of_service(node):
    node.sim("load", 100, *slurm("job_7"))
    agent = node.start()
    wait_row(node, job="7")
    paused = children_of(agent.process.pid)
    for pid in paused:
        os.kill(pid, signal.SIGSTOP)
    time.sleep(4)  # the pause itself, which must outlast the readings
    for pid in reversed(paused):
        os.kill(pid, signal.SIGCONT)
    agent.wait_samples(3)
    found = bill(node)
    assert hours(found, kind="out of service") == 0
    assert hours(found, job="7") + found["unwatched_gpu_hours"] > 8 * 3 / 3600


@pytest.mark.parametrize("where", [["--gpu", 0], []], ids=["one GPU", "the driver"])
def test_a_hang_ends_no_job_and_is_not_charged_to_it(make_node, where):
    node = make_node("--gpus", 2)
    node.configure("call-timeout = 2s")
    node.sim("load", 50, "--gpu", 0, *slurm("job_7"))
    agent = node.start()
    wait_row(node, job="7")
    post(node, "/api/v1/jobs/begin", {"job": "7", "gpus": ["/dev/nvidia0"]})
    node.sim("fault", "hang", *where)
    agent.wait_report(lambda report: states(report)[0] != "answering")
    wait_row(node, kind="out of service")
    before = bill(node)
    wait_for(
        lambda: hours(bill(node), kind="out of service") > hours(before, kind="out of service")
    )
    [job] = [row for row in bill(node, "--by", "job")["rows"] if row["job"]]
    assert job["running"] and job["gpu_hours"] == pytest.approx(hours(before, job="7"))

    post(node, "/api/v1/jobs/end", {"job": "7"})
    wait_for(lambda: not any(row["running"] for row in bill(node)["rows"] if row["job"]))
