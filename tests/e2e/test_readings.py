"""What the probe makes of NVML's answers: errors, rubbish, and the gaps of each generation."""

import pytest
from harness import BUILD, findings, run, states, wait_for

UNSUPPORTED = "not supported by this GPU or driver"
IMPOSSIBLE = "the driver gave an impossible value"
MIB = 1 << 20

# NVML's codes for "not supported", "no such function", "no ECC on this vGPU", "wrong structure
# version" and "deprecated"; and for "no permission".
ABSENCES = {3, 13, 22, 25, 26}
DENIALS = (4, 17)


def first_gpu(node):
    return node.report()["gpus"][0]


@pytest.mark.parametrize("code", [*range(1, 31), 999])
def test_only_absence_leaves_the_verdict_alone(make_node, code):
    node = make_node("--gpus", 2)
    node.sim("fault", "error", code, "--gpu", 1, "--call", "nvmlDeviceGetTotalEccErrors")

    report = node.report()
    sound, spoiled = report["gpus"]
    assert "ecc_uncorrected_errors_total" in sound["readings"]
    assert "ecc_uncorrected_errors_total" not in spoiled["readings"]
    if code in ABSENCES:
        assert spoiled["absent"]["ecc_uncorrected_errors_total"] == UNSUPPORTED
        assert report["verdict"] == "ok"
    elif code in DENIALS:
        assert any("root" in entry["why"] and entry["gpus"] == [1] for entry in report["unchecked"])
    else:
        assert report["verdict"] != "ok"
        assert {gpu for finding in findings(report) for gpu in finding["gpus"]} == {1}


def test_a_wedged_gpu_is_named_with_its_error_until_it_answers(node, agent):
    node.sim("fault", "error", 999, "--gpu", 2)
    report = agent.wait_verdict("unknown")
    (finding,) = findings(report, "gpu-errors")
    assert finding["gpus"] == [2] and "NVML_ERROR_UNKNOWN" in finding["evidence"][0]
    assert "temperature_celsius" not in report["gpus"][2]["readings"]

    node.sim("clear", "error")
    agent.wait_report(lambda r: "temperature_celsius" in r["gpus"][2]["readings"])


@pytest.mark.parametrize("event", [["reload"], ["reset", "--gpu", 1]], ids=lambda e: e[0])
def test_readings_go_on_when_the_handles_have_died(node, agent, event):
    node.sim(*event)
    node.sim("load", 70)
    agent.wait_report(
        lambda r: [gpu["readings"].get("utilization_ratio") for gpu in r["gpus"]] == [0.7] * 8
    )


def test_a_gpu_that_is_left_alone_after_xid_119_is_listed_as_late(node, agent):
    node.sim("fault", "xid", 119, "--gpu", 1, "--text", "Timeout waiting for RPC from GSP!")
    report = agent.wait_report(
        lambda r: findings(r, "stale") and r["gpus"][0]["readings"].get("power_watts")
    )
    assert "temperature_celsius" not in report["gpus"][1]["readings"]
    assert findings(report, "stale")[0]["gpus"] == [1]

    calls = node.calls(gpu=1)
    agent.wait_samples(3)
    assert node.calls(gpu=1) == calls


def test_a_guest_is_spared_physical_queries_and_refusals_are_not_repeated(make_node):
    node = make_node("--gpus", 1)
    node.sim("fault", "vgpu")
    agent = node.start()
    agent.wait_samples(10)

    assert agent.report()["gpus"][0]["absent"]["power_watts"] == UNSUPPORTED
    assert node.calls("nvmlDeviceGetPowerUsage") == 1
    assert node.calls("nvmlDeviceGetRowRemapperHistogram") == 0
    assert node.calls("nvmlDeviceValidateInforom") == 0


def test_rubbish_is_absent_with_a_reason_and_not_clamped(node):
    node.sim("fault", "garbage", "--gpu", 0)
    agent = node.start()

    gpu, metrics = agent.report()["gpus"][0], agent.metrics()
    for name in [
        "temperature_celsius",
        "memory_temperature_celsius",
        "power_watts",
        "memory_used_bytes",
        "utilization_ratio",
    ]:
        assert name not in gpu["readings"] and gpu["absent"][name] == IMPOSSIBLE
        assert metrics.value(f"gpu_{name}", gpu=0) is None
        assert metrics.value(f"gpu_{name}", gpu=1) is not None


def test_process_memory_of_all_ones_is_unknown(node):
    node.sim("load", 50, "--gpu", 0, "--pid", 4242)
    node.sim("fault", "garbage", "--gpu", 0)
    assert [(p["pid"], p["memory_bytes"]) for p in first_gpu(node)["processes"]] == [(4242, None)]


def test_a_crash_inside_the_library_names_the_call_and_spares_the_agent(node, agent):
    node.sim("fault", "crash", "--call", "nvmlDeviceGetPowerUsage")
    agent.wait_report(lambda r: any("nvmlDeviceGetPowerUsage" in str(f) for f in findings(r)))

    node.sim("clear", "crash")
    agent.wait_report(lambda r: states(r) == ["answering"] * 8)


@pytest.mark.parametrize("driver", ["470.82.01", "535.54.03", "535.98", "535.183.01", "580.65.06"])
def test_three_processes_are_read_under_each_record_layout(make_node, driver):
    node = make_node("--profile", "geforce", "--driver", driver)
    wanted = {4001: 100, 4002: 200, 4003: 300}
    for pid, mebibytes in wanted.items():
        node.sim("load", 10, "--gpu", 0, "--pid", pid, "--memory", mebibytes)

    gpu = first_gpu(node)
    assert {p["pid"]: p["memory_bytes"] // MIB for p in gpu["processes"]} == wanted
    assert gpu["readings"]["processes"] == 3


@pytest.mark.parametrize(
    ("profile", "present", "absent"),
    [
        ("hgx-h100", "memory_temperature_celsius row_remap_failed nvlinks_up", "fan_speed_ratio"),
        (
            "a100-mig",
            "slowdown_temperature_celsius",
            "utilization_ratio nvlinks_up row_remap_failed",
        ),
        ("gb200", "fabric_degraded temperature_margin_celsius", "retired_pages_corrected"),
        ("l40s", "ecc_corrected_errors_total", "memory_temperature_celsius fabric_state"),
        ("geforce", "fan_speed_ratio", "ecc_corrected_errors_total nvlinks_up"),
    ],
)
def test_each_platform_gives_what_it_has_and_says_what_it_lacks(
    make_node, profile, present, absent
):
    gpu = first_gpu(make_node("--profile", profile))

    assert {"temperature_celsius", "power_watts", *present.split()} <= gpu["readings"].keys()
    assert set(absent.split()) <= gpu["absent"].keys()
    assert set(gpu["absent"].values()) <= {UNSUPPORTED, "needs root (CAP_SYS_ADMIN)"}
    assert gpu["readings"]["memory_used_bytes"] < gpu["readings"]["memory_reserved_bytes"]


@pytest.mark.parametrize(
    ("driver", "counts"),
    [
        ("535.183.01", False),
        ("570.172.08", False),
        ("575.57.08", True),
        ("580.65.06", True),
        ("580.105.08", True),
    ],
)
def test_the_power_brakes_time_is_read_under_each_numbering_or_not_at_all(
    make_node, driver, counts
):
    node = make_node("--gpus", 2, "--driver", driver)
    node.sim("fault", "throttle", "power-brake", "--gpu", 0)
    name = "throttle_power_brake_seconds_total"

    braked, free = node.report()["gpus"]
    assert braked["readings"]["throttle_power_brake"] == 1
    if counts:
        wait_for(lambda: first_gpu(node)["readings"][name] > 0, name)
        assert free["readings"][name] == 0
    else:
        assert braked["absent"][name] == UNSUPPORTED


@pytest.mark.parametrize(
    ("profile", "kind", "signal"),
    [
        ("hgx-h100", "crc", "crc_errors_total"),
        ("hgx-h100", "replay", "replays_total"),
        ("gb200", "recovery", "recoveries_total"),
    ],
)
def test_nvlink_errors_are_counted_on_their_own_link(make_node, profile, kind, signal):
    node = make_node("--profile", profile)
    node.sim("fault", "nvlink-errors", kind, "--gpu", 0, "--link", 13, "--count", 7)
    assert [link[signal] for link in first_gpu(node)["nvlinks"]] == [0] * 13 + [7] + [0] * 4


def test_the_probe_is_not_to_be_run_by_hand():
    done = run(BUILD / "libexec/gpukeel/gpukeel-probe", "")
    assert done.returncode == 64 and "not meant to be run by hand" in done.stderr


@pytest.mark.parametrize("code", [2, 999])
@pytest.mark.parametrize(
    "call, verdict, rule",
    [
        ("GetEncoderUtilization", "ok", "minor-errors"),
        ("GetTotalEnergyConsumption", "ok", "minor-errors"),
        ("GetRepairStatus", "ok", "minor-errors"),
        ("GetRemappedRows", "warn", "driver-errors"),
    ],
)
def test_one_getter_that_fails_everywhere_is_one_finding(make_node, code, call, verdict, rule):
    node = make_node("--driver", "580.95.05")
    node.sim("fault", "error", code, "--call", call)
    report = node.report()
    assert [finding["rule"] for finding in report["findings"]] == [rule]
    assert report["verdict"] == verdict and "reset" not in report["findings"][0]["next"]


@pytest.mark.parametrize(
    "profile, fault, rule, severity, gpus",
    [
        ("hgx-h100", "no-nvlink --gpu 3", "nvlink-down", "fail", [3]),
        ("hgx-h100", "fabric unsupported --gpu 3", "fabric-state", "warn", [3]),
        ("gb200", "fabric no-partition", "fabric-health", "fail", [0, 1, 2, 3]),
        ("gb200", "fabric unhealthy", "fabric-health", "warn", [0, 1, 2, 3]),
    ],
)
def test_a_gpu_that_is_cut_off_from_the_others(make_node, profile, fault, rule, severity, gpus):
    node = make_node("--profile", profile)
    node.sim("fault", *fault.split())
    found = [(each["rule"], each["severity"], each["gpus"]) for each in findings(node.report())]
    assert found == [(rule, severity, [gpu]) for gpu in gpus]


@pytest.mark.parametrize("profile", ["hgx-h100", "l40s"], ids=["by activity", "by processes"])
def test_utilisation_that_a_killed_job_left_behind_proves_nothing(make_node, profile):
    node = make_node("--profile", profile)
    node.configure("[thresholds]\nproving = 3s\nexit-lasts = 5s\nbrake-lasts = 100ms")
    agent = node.start()
    node.sim("load", 100, "--gpu", 2)
    node.sim("fault", "throttle", "power-brake", "--gpu", 2)
    agent.wait_finding("power-brake", "fail")
    node.sim("fault", "stuck-utilization", "--gpu", 2)
    node.sim("clear", "throttle")

    assert agent.wait_finding("stuck-utilization", "info")["gpus"] == [2]
    report = agent.report()
    assert report["verdict"] == "fail" and report["gpus"][2]["readings"]["utilization_ratio"] == 1

    node.sim("load", 100, "--gpu", 2)
    agent.wait_verdict("ok")


def test_driver_545_mislabels_the_memory_temperature_and_is_read_all_the_same(make_node):
    node = make_node("--driver", "545.23.08")
    node.sim("fault", "hot-memory", 81)
    assert first_gpu(node)["readings"]["memory_temperature_celsius"] == 81


@pytest.mark.parametrize("profile, why", [("a100-mig", UNSUPPORTED), ("l40s", None)])
def test_a_compute_mode_that_wants_a_mig_handle_is_unsupported(make_node, profile, why):
    node = make_node("--profile", profile)
    node.sim("fault", "error", 2, "--gpu", 0, "--call", "GetComputeMode")
    assert (first_gpu(node)["absent"]["compute_mode"] == UNSUPPORTED) == bool(why)


def test_a_mig_mode_that_stays_pending_says_why(make_node):
    node = make_node("--profile", "a100-mig")
    node.sim("load", 50, "--gpu", 0)
    done = node.cli("config", "set", "--gpus", 0, "--mig", "off", "--force")
    assert done.returncode == 1 and "NVML_ERROR_IN_USE" in done.stdout, done.stdout + done.stderr
