"""Owners and accounting, through the real programs."""

import csv
import io
import json
import subprocess
import time

import pytest
from harness import BIN, REPOSITORY, findings, states, wait_for

QUERY = REPOSITORY / "tests/fixtures/saved/query.xml"
POD = "0f6c2d1e-7a3b-4c5d-8e9f-a0b1c2d3e4f5"


def slurm(job):
    return ["--cgroup", f"/system.slice/slurmstepd.scope/{job}/step_0/user/task_0"]


def post(node, route, body):
    """(status, reply) from the node's own control socket."""
    with node.send(route, body) as connection:
        response = connection.getresponse()
        return response.status, json.load(response)


def bill(node, *arguments):
    done = node.cli("jobs", "--json", *arguments)
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    for key in "gpu_hours", "busy_gpu_hours", "energy_kwh":
        rows = sum(row[key] or 0 for row in found["rows"])
        assert rows == pytest.approx(found["total"][key] or 0)
    return found


def wait_row(node, *arguments, **wanted):
    def find():
        rows = bill(node, *arguments)["rows"]
        return next((row for row in rows if wanted.items() <= row.items()), None)

    return wait_for(find, lambda: json.dumps([wanted, bill(node, *arguments)]))


def test_owners_reach_report_metrics_findings_and_jobs(node):
    node.sim("load", 90, "--gpu", 1, "--uid", 0, *slurm("job_11"))
    node.sim("load", 60, "--gpu", 5, "--uid", 1002, *slurm("job_12"))
    node.sim("load", 50, "--gpu", 6, "--memory", 100, "--cgroup", f"/kubepods/pod{POD}/{'ab' * 32}")
    node.sim("load", 20, "--gpu", 6, "--memory", 200, "--name", "=cmd()")
    agent = node.start()
    gpus = agent.wait_report(lambda report: report["gpus"][6]["processes"])["gpus"]
    assert [(p["job"], p["uid"], p["utilization_ratio"]) for p in gpus[5]["processes"]] == [
        ("12", 1002, 0.6)
    ]

    metrics = agent.metrics()
    for job, index in (11, 1), (12, 5):
        [(labels, _)] = metrics.select("owner_info", slurm_job=job)
        assert labels["uuid"] == gpus[index]["uuid"]
    assert metrics.value("owner_utilization_ratio", pod_uid=POD, container_id="ab" * 6) == 0.5
    assert metrics.value("owner_memory_used_bytes", program="=cmd()") == 200 << 20

    assert wait_row(node, job="11", running=True, estimated=False)["user"] == "root"
    assert wait_row(node, "--by", "pod", pod=POD)["estimated"]
    text = node.cli("jobs").stdout
    assert "job 11" in text and "(unallocated)" in text and "estimated" in text
    rows = list(csv.DictReader(io.StringIO(node.cli("jobs", "--csv").stdout)))
    assert "'=cmd()" in [row["program"] for row in rows]

    node.sim("fault", "lost", "--gpu", 5)
    assert "job 12" in agent.wait_finding("off-bus")["affected"]
    wait_row(node, kind="out of service", gpus=[5])
    wait_row(node, job="12", running=False, xids=2)


def test_a_prolog_gives_a_job_its_account_and_the_right_card(make_node):
    node = make_node("--capture", QUERY)
    node.sim("load", 0)
    agent = node.start()
    gpus = agent.wait_report(lambda report: report["gpus"][0]["readings"].get("power_watts"))[
        "gpus"
    ]
    card = next(gpu for gpu in gpus if gpu["minor"] != gpu["index"])
    job = {"job": "7", "sluid": "sEKNKTV3WPV500", "account": "vision", "uid": 1042}
    status, reply = post(node, "/api/v1/jobs/begin", job | {"gpus": ["0"]})
    assert status != 200 and "UUID" in reply["error"]
    assert (
        post(node, "/api/v1/jobs/begin", job | {"gpus": [f"/dev/nvidia{card['minor']}"]})[0] == 200
    )
    idle = wait_row(node, "--by", "account", account="vision", gpus=[card["index"]])
    assert idle["gpu_hours"] > 0

    # Both the job and what it has used outlive the agent.
    assert agent.stop() == 0
    stopped = wait_row(node, job="7", running=False)
    assert stopped["gpu_hours"] >= idle["gpu_hours"]
    assert "does not run now" in node.cli("jobs").stdout
    node.sim("load", 80, "--gpu", card["index"], "--uid", 1042, *slurm(job["sluid"]))
    agent = node.start()
    agent.wait_report(lambda r: [p["job"] for p in r["gpus"][card["index"]]["processes"]] == ["7"])
    assert wait_row(node, job="7", running=True)["busy_gpu_hours"] > 0

    node.sim("load", 0)
    assert post(node, "/api/v1/jobs/end", {"job": "7"}) == (200, {"ended": True})
    wait_row(node, job="7", running=False)
    assert agent.request("/api/v1/jobs/begin?job=8")[0] != 200


def test_inside_a_job_the_other_gpus_are_hidden_and_not_lost(node):
    no_permission = 4  # what NVML says of a GPU that the job's cgroup denies
    node.sim("fault", "error", no_permission, "--call", "GetHandleByIndex", "--gpu", "0-4,6-7")
    report = node.report()
    assert states(report) == 5 * ["hidden"] + ["answering"] + 2 * ["hidden"]
    assert report["verdict"] == "unknown" and report["action"] == "none"
    assert findings(report, "gpu-hidden") and not findings(report, "off-bus")


def test_a_swapped_card_takes_its_past_with_it(node):
    node.sim("load", 100, "--gpu", 2)
    agent = node.start()
    old = agent.wait_report(lambda report: report["gpus"][2]["processes"])["gpus"][2]
    node.sim("fault", "xid", 63, "--gpu", 2)
    text = wait_for(lambda: old["uuid"] in (said := node.cli("diagnose").stdout) and said)
    assert "GPU 2" in text and old["pci"] in text and old["serial"] in text
    agent.stop()
    node.sim("fault", "swap", "--gpu", 2)
    node.sim("reboot")
    agent = node.start()
    new = agent.wait_report(lambda r: r["gpus"][2]["uuid"] not in (None, old["uuid"]))["gpus"][2]

    def peak_watts():
        series = json.loads(agent.get("/api/v1/history?signals=power&gpus=2"))["series"]
        return {each["uuid"]: max(filter(None, each["max"])) for each in series}

    peaks = wait_for(lambda: len(found := peak_watts()) == 2 and found)
    assert peaks[old["uuid"]] > 600 and peaks[new["uuid"]] < 100


def test_2_7_chargeback_by_account(node, agent):
    def begin(job, account, gpus, **more):
        devices = [gpu["uuid"] for gpu in agent.report()["gpus"][gpus]]
        body = {"job": job, "account": account, "gpus": devices} | more
        assert post(node, "/api/v1/jobs/begin", body)[0] == 200

    begin("1", "vision", slice(0, 4))
    node.sim("load", 90, "--gpu", "0-3", *slurm("job_1"))
    for job in "2", "3":
        begin(job, "notebooks", slice(4, 5), shared=True)
        node.sim("load", 10, "--gpu", 4, "--name", f"nb{job}", "--memory", 9, *slurm(f"job_{job}"))
    begin("4", "blink", slice(5, 6))
    time.sleep(0.002)  # it must last a moment, though far less than a sample
    post(node, "/api/v1/jobs/end", {"job": "4"})
    node.sim("fault", "lost", "--gpu", 7)
    wait_row(node, "--by", "account", kind="out of service")
    wait_for(lambda: wait_row(node, "--by", "account", account="vision")["busy_gpu_hours"])

    options = "--since", "2020-12-01 08:00", "--by", "account"
    rows = {row["account"] or row["kind"]: row for row in bill(node, *options)["rows"]}
    assert {"vision", "notebooks", "blink", "unallocated", "out of service"} <= rows.keys()
    assert rows["notebooks"]["estimated"] and not rows["vision"]["estimated"]
    assert rows["vision"]["energy_method"] and rows["vision"]["energy_coverage"] > 0.9
    assert "total" in node.cli("jobs", *options).stdout
    table = csv.DictReader(io.StringIO(node.cli("jobs", "--csv", *options).stdout))
    assert {"vision", "notebooks", "blink"} <= {row["account"] for row in table}


def test_a_reboot_ends_announced_jobs(node, agent):
    post(node, "/api/v1/jobs/begin", {"job": "7", "gpus": ["/dev/nvidia0"]})
    post(node, "/api/v1/jobs/begin", {"job": "8", "gpus": ["/dev/nvidia0", "/dev/nvidia1"]})
    assert [labels["slurm_job"] for labels, _ in agent.metrics().select("owner_info")] == ["8", "8"]
    agent.stop()
    node.sim("reboot")
    agent = node.start()
    agent.wait_verdict("ok")
    assert not agent.metrics().select("owner_info")


def test_a_thousand_jobs_add_no_hardware_series(node, agent):
    def hardware(metrics):
        return [(name, labels) for name, labels, _ in metrics.series if "_gpu_" in name]

    node.sim("load", 1, "--memory", 1)
    agent.wait_metrics(lambda metrics: len(metrics.select("owner_info")) == 8)
    agent.wait_samples(5)
    before = hardware(agent.metrics())
    node.sim("load", 0)
    node.sim("load", 1, "--memory", 1, "--count", 125, *slurm("job_%p"))
    crowded = agent.wait_metrics(lambda metrics: len(metrics.select("owner_info")) == 1000)
    assert hardware(crowded) == before
    node.sim("load", 0)
    agent.wait_metrics(lambda metrics: not metrics.select("owner_info"))
    assert len([row for row in bill(node, "--by", "job")["rows"] if row["job"]]) == 1000


@pytest.mark.parametrize(
    "arguments, complaint",
    [
        (["--by", "team"], "none of user, job"),
        (["--since", "last tuesday"], "nor a time such as"),
        (["--since", "1h", "--until", "2h"], "ends before it begins"),
        (["--csv", "--json"], "choose one"),
    ],
)
def test_bad_arguments_are_explained(node, arguments, complaint):
    done = node.cli("jobs", *arguments)
    assert done.returncode == 64 and complaint in done.stderr


def test_an_export_to_a_full_disk_does_not_pass_for_a_whole_one(node, agent):
    with open("/dev/full", "w") as full:
        command = [BIN / "gpukeel", "jobs", "--csv"]
        done = subprocess.run(command, env=node.env, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 74
    assert "could not be written" in done.stderr
