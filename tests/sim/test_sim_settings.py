"""Setters, and how long what they set lasts."""

import os
import sys

import pytest

LIMIT = "GetPowerManagementLimit(gpu(0))"


def test_power_cap_sticks_and_throttles(hgx):
    assert hgx.client()("SetPowerManagementLimit(gpu(0), 400000)") is None
    hgx("load", 100)
    nvml = hgx.client()
    assert nvml("GetEnforcedPowerLimit(gpu(0)), GetPowerUsage(gpu(0))") == [400000, 400000]
    assert nvml("GetCurrentClocksEventReasons(gpu(0)) == nvmlClocksEventReasonSwPowerCap")
    assert nvml("GetClockInfo(gpu(0), 1)") < 0.75 * nvml("GetClockInfo(gpu(1), 1)")
    assert nvml("SetPowerManagementLimit(gpu(0), 700001)") == "error 2"


def test_clocks_lock_and_application_clocks_are_checked(hgx):
    hgx("load", 50)
    nvml = hgx.client()
    nvml("SetGpuLockedClocks(gpu(0), 1200, 1500)")
    assert nvml("GetClockInfo(gpu(0), NVML_CLOCK_SM)") == 1500
    nvml("ResetGpuLockedClocks(gpu(0))")
    assert nvml("GetClockInfo(gpu(0), NVML_CLOCK_SM)") == 1980
    assert nvml("SetMemoryLockedClocks(gpu(0), 1593, 1593)") == "error 3"
    assert nvml("GetSupportedGraphicsClocks(gpu(0), 2619)") == list(range(1980, 344, -15))
    assert nvml("SetApplicationsClocks(gpu(0), 2619, 1501)") == "error 2"
    nvml("SetApplicationsClocks(gpu(0), 2619, 1500)")
    assert nvml("GetApplicationsClock(gpu(0), NVML_CLOCK_GRAPHICS)") == 1500


@pytest.mark.parametrize(("persistence", "after"), [(0, 320000), (1, 200000)])
def test_settings_outlast_the_last_client_only_with_persistence(simulate, persistence, after):
    node = simulate("--profile", "geforce")
    first, second = node.client(), node.client()
    first(f"SetPersistenceMode(gpu(0), {persistence}), SetPowerManagementLimit(gpu(0), 200000)")
    first("nvmlShutdown()")
    assert second(LIMIT) == 200000
    second.close()
    assert node.client()(LIMIT) == after
    assert any("Persistence mode is deprecated" in line for line in node.log()) == persistence


@pytest.mark.parametrize(("remedy", "ecc"), [("reset", 1), ("reload", 1), ("reboot", 0)])
def test_restarts_forget_settings_and_handles(hgx, remedy, ecc):
    boot = hgx.read("proc/sys/kernel/random/boot_id")
    before = hgx.client()
    before("SetPowerManagementLimit(g := gpu(0), 300000), SetComputeMode(g, 3), SetEccMode(g, 0)")
    assert before("GetEccMode(g), GetComputeMode(g)") == [[1, 0], 3]
    hgx(remedy)
    assert before("GetPowerUsage(g)") == "error 999"
    after = hgx.client()
    assert after(f"{LIMIT}, GetComputeMode(gpu(0)), GetEccMode(gpu(0))") == [700000, 0, [ecc, 0]]
    assert after("GetPersistenceMode(gpu(0))") == 1
    assert (hgx.read("proc/sys/kernel/random/boot_id") != boot) == (remedy == "reboot")


def test_if_free_names_the_holder(simulate):
    hgx = simulate("--gpus", 4, "--driver", "595.58.03")  # in which NO_ATTACH works
    nvml = hgx.client("nvmlInitWithFlags(NVML_INIT_FLAG_NO_ATTACH)")
    nvml("gpu(1)")
    hgx("reset", "--gpu", 0, "--if-free")
    for words in (["reset", "--gpu", 1], ["reload"]):
        refusal = hgx.attempt(*words, "--if-free")
        assert refusal.returncode == 1
        assert f"in use by process {nvml.process.pid}" in refusal.stderr
    nvml.close()
    hgx("reload", "--if-free")


def test_mig_change_on_ampere_waits_for_other_clients(simulate):
    node = simulate("--profile", "a100-mig")
    nvml, other = node.client(), node.client()
    assert nvml("SetMigMode(gpu(0), 0), GetMigMode(gpu(0))") == [19, [1, 0]]
    other("nvmlShutdown()")
    assert nvml("SetMigMode(gpu(0), 0), GetMigMode(gpu(0))") == [0, [0, 0]]
    assert nvml("GetRemappedRows(gpu(0))") == [0, 0, 0, 0]


def test_conflicting_power_profiles_are_requested_but_not_enforced(simulate):
    nvml = simulate("--profile", "gb200").client()
    nvml("(change := c_nvmlWorkloadPowerProfileRequestedProfiles_v1_t())")
    nvml("change.requestedProfilesMask.mask.__setitem__(0, 0b11)")
    nvml("WorkloadPowerProfileSetRequestedProfiles(gpu(0), byref(change))")
    current = nvml(
        "filled(WorkloadPowerProfileGetCurrentProfiles, gpu(0),"
        " c_nvmlWorkloadPowerProfileCurrentProfiles_v1_t())"
    )
    assert current["requestedProfilesMask"]["mask"][0] == 0b11
    assert current["enforcedProfilesMask"]["mask"][0] == 0b01


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
def test_another_user_reads_but_cannot_set(hgx):
    script = (
        "import ctypes as c, os; os.setuid(65534); nvml = c.CDLL(os.environ['GPUKEEL_NVML']);"
        "g, n = c.c_void_p(), c.c_uint(); open(os.environ['GPUKEEL_STATE_DIR'] + '/x', 'w');"
        "print(nvml.nvmlInit_v2(), nvml.nvmlDeviceGetHandleByIndex_v2(0, c.byref(g)),"
        " nvml.nvmlDeviceGetPowerUsage(g, c.byref(n)), nvml.nvmlDeviceSetComputeMode(g, 3))"
    )
    hgx.environment["TMPDIR"] = "/tmp"
    assert hgx("run", "--gpus", 1, "--", sys.executable, "-c", script) == "0 0 0 4\n"
