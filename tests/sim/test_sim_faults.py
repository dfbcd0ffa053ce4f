"""Each fault, as NVML, the kernel log and sysfs show it, and what ends it."""

import signal

import pytest

GPU_1 = "sys/bus/pci/devices/0000:2a:00.0"
FABRIC = "filled(GetGpuFabricInfoV, g, c_nvmlGpuFabricInfo_v3_t())"


@pytest.mark.parametrize(
    ("fault", "question", "healthy", "sick"),
    [
        ("lost", "GetMinorNumber(g)", 1, "error 15"),
        ("unlisted", "GetCount()", 4, 3),
        ("vfio", "GetCount()", 4, 3),
        ("error 16", "GetMinorNumber(g)", 1, "error 16"),
        ("error 4 --call GetTemperature", "GetTemperatureV(g, 0)", 32, "error 4"),
        ("refuse-setter", "SetComputeMode(g, 0)", None, "error 3"),
        ("garbage", "GetUtilizationRates(g).gpu", 0, 250),
        ("vgpu", "GetTemperature(g, 0)", 32, "error 3"),
        ("xid 119", "field(g, NVML_FI_DEV_GET_GPU_RECOVERY_ACTION)", 0, 1),
        ("ecc-uncorrected", "GetTotalEccErrors(g, 1, NVML_VOLATILE_ECC)", 0, 1),
        ("remap-pending", "GetRemappedRows(g)", [0, 0, 0, 0], [0, 1, 1, 0]),
        ("remap-failed", "field(g, NVML_FI_DEV_REMAPPED_FAILURE)", 0, 1),
        ("sram-threshold", "GetMemoryErrorCounter(g, 1, 1, NVML_MEMORY_LOCATION_SRAM)", 0, 5),
        ("inforom", "ValidateInforom(g)", None, "error 14"),
        ("leak 2", "GetMemoryInfo(g, nvmlMemory_v2).used", 0, 2 << 20),
        ("throttle thermal", "GetCurrentClocksEventReasons(g)", 0x1, 0x69),
        ("throttle power-brake", "GetCurrentClocksEventReasons(g)", 0x1, 0x89),
        ("hot 85", "GetTemperature(g, 0), GetMarginTemperature(g)", [32, 55], [85, 2]),
        ("hot-memory 99", "field(g, NVML_FI_DEV_MEMORY_TEMP)", 40, 99),
        ("narrow-link 4", "GetCurrPcieLinkWidth(g)", 16, 4),
        ("slow-link 2", "GetCurrPcieLinkGeneration(g)", 5, 2),
        ("aer fatal", "field(g, NVML_FI_DEV_PCIE_COUNT_FATAL_ERROR)", 0, 1),
        ("nvlink-down --link 5", "GetNvLinkState(g, 4), GetNvLinkState(g, 5)", [1, 1], [1, 0]),
        ("fabric stuck", f"{FABRIC}.state", 3, 2),
        ("fabric error", f"{FABRIC}.status", 0, 999),
    ],
)
def test_fault_shows_and_clears(hgx, fault, question, healthy, sick):
    nvml = hgx.client()
    assert nvml(f"(g := gpu(1)) and ({question})") == healthy
    hgx("fault", *fault.split(), "--gpu", 1)
    assert nvml(question) == sick
    assert nvml("GetTemperature(gpu(0), 0), GetCurrentClocksEventReasons(gpu(0))") == [29, 1]
    hgx("clear", fault.split()[0])
    assert nvml(question) == healthy


@pytest.mark.parametrize(("fault", "code"), [("no-driver", 9), ("mismatch", 18), ("denied", 999)])
def test_initialisation_fails_until_cleared(hgx, fault, code):
    hgx("fault", fault)
    nvml = hgx.client(start=None)
    assert nvml("nvmlInit()") == f"error {code}"
    hgx("clear")
    assert nvml("nvmlInit(), GetCount()") == [None, 4]


def test_library_goes_and_comes_back(hgx):
    hgx("fault", "no-library")
    assert not list((hgx.directory / "lib").iterdir())
    hgx("clear")
    assert hgx.client()("GetCount()") == 4


def test_mismatch_spares_old_attachments_until_a_reload(hgx):
    old = hgx.client()
    hgx("fault", "mismatch", "--driver", "590.48.01")
    assert old("nvmlSystemGetDriverVersion(), GetCount()") == ["580.105.08", 4]
    assert hgx.client(start=None)("nvmlInit()") == "error 18"
    assert "API mismatch" in hgx.log()[-1]
    assert "\0version=590.48.01\0" in next(hgx.root.rglob("nvidia.ko")).read_text()
    hgx("reload")
    assert hgx.client()("nvmlSystemGetDriverVersion()") == "590.48.01"
    assert hgx.read("sys/module/nvidia/version") == "590.48.01"


def test_lost_gpu_is_logged_and_needs_a_reboot(hgx):
    hgx("fault", "lost", "--gpu", 1)
    assert "NVRM: Xid (PCI:0000:2a:00): 79, GPU has fallen off the bus." in hgx.log()
    assert hgx.log()[-1].endswith("from 0x0 (None) to 0x2 (Node Reboot Required)")
    assert hgx.attempt("reset", "--gpu", 1).returncode == 1
    hgx("reload")
    assert hgx.client()("GetCount()") == 3
    hgx("reboot")
    assert hgx.client()("GetCount(), field(gpu(1), 230)") == [4, 0]
    assert not [line for line in hgx.log() if "Xid" in line]


def test_silent_loss_is_one_record_without_an_xid(hgx):
    before = hgx.log()
    hgx("fault", "lost", "--silent")
    (record,) = hgx.log()[len(before) :]
    assert record.startswith("NVRM: The NVIDIA GPU 0000:18:00.0\\x0aNVRM: (PCI ID: 10de:2330)")


def test_xid_reaches_the_channels_asked_for(hgx):
    nvml = hgx.client()
    nvml("RegisterEvents(gpu(1), nvmlEventTypeXidCriticalError, events := nvmlEventSetCreate())")
    nvml.send("GetIndex((event := nvmlEventSetWait(events, 60000)).device), event.eventData")
    hgx("fault", "xid", 13, "--gpu", 1, "--no-event", "--count", 3, "--pid", 77, "--name", "a\nb")
    hgx("fault", "xid", 43, "--gpu", 0, "--no-log")
    hgx("fault", "xid", 31, "--gpu", 1, "--no-log")
    assert nvml.receive() == [1, 31]
    assert nvml("nvmlEventSetWait(events, 0)") == "error 10"
    xids = [line for line in hgx.log() if "Xid" in line]
    assert len(xids) == 3
    assert all("): 13, pid=77, name=a\\x0ab, " in line for line in xids)
    numbers = [int(line.split(",")[1]) for line in hgx.read("dev/kmsg").splitlines()]
    assert numbers == list(range(len(numbers)))


def test_reset_applies_a_remap_and_keeps_lifetime_counts(hgx):
    for fault in ("ecc-uncorrected", "remap-pending"):
        hgx("fault", fault)
    hgx("reset")
    assert hgx.client()(
        "GetRemappedRows(g := gpu(0)), field(g, 230), [GetTotalEccErrors(g, 1, k) for k in (0, 1)]"
    ) == [[0, 1, 0, 0], 0, [0, 1]]


@pytest.mark.parametrize(
    ("fault", "counter"),
    [
        ("ecc-corrected", "GetTotalEccErrors(gpu(0), 0, 0)"),
        ("replays", "GetPcieReplayCounter(gpu(0))"),
        ("nvlink-errors", "field(gpu(0), NVML_FI_DEV_NVLINK_ERROR_DL_CRC, 0)"),
    ],
)
def test_counters_grow_until_cleared_and_keep_their_count(hgx, fault, counter):
    nvml = hgx.client()
    hgx("fault", fault, "--count", 500, "--rate", 100000)
    hgx.wait_until(lambda: nvml(counter) > 1000)
    hgx("clear")
    assert nvml(counter) == nvml(counter) > 1000
    assert nvml("field(gpu(0), NVML_FI_DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL)") == 0


def start_hanging_call(node, *options):
    nvml = node.client()
    node("fault", "hang", "--call", "GetPowerUsage", *options)
    nvml.send("GetPowerUsage(gpu(1))")
    node.wait_until(lambda: "GetPowerUsage" in node("calls"))
    return nvml


def test_hung_gpu_spares_the_others_and_answers_once_cleared(hgx):
    stuck = start_hanging_call(hgx, "--gpu", 1)
    assert hgx.client()("GetPowerUsage(gpu(0))") == 68570
    hgx("load", 100)
    hgx("clear", "hang")
    assert stuck.receive() == 700000  # so it was read after the load began


def test_unkillable_hang_keeps_descriptors_open_until_cleared(hgx):
    stuck = start_hanging_call(hgx, "--unkillable")
    stuck.process.kill()
    stuck.process.wait()
    assert hgx.attempt("reload", "--if-free").returncode == 1
    hgx("clear")
    assert stuck.process.stdout.read() == ""
    hgx.wait_until(lambda: hgx.attempt("reload", "--if-free").returncode == 0)


def test_crash_kills_the_caller_and_not_the_node(hgx):
    nvml = hgx.client()
    hgx("fault", "crash", "--gpu", 1)
    nvml.send("gpu(1)")
    assert nvml.process.wait() == -signal.SIGSEGV
    assert hgx.client()("GetMinorNumber(gpu(0))") == 0


def test_suspended_gpu_wakes_only_for_a_handle(simulate):
    hgx = simulate("--gpus", 4, "--driver", "595.58.03")  # in which NO_ATTACH works
    hgx("fault", "suspend", "--gpu", 1)
    nvml = hgx.client("nvmlInitWithFlags(NVML_INIT_FLAG_NO_ATTACH)")
    statuses = []
    for step in ("gpu(0)", "gpu(1)", "nvmlShutdown()"):
        nvml(step)
        statuses.append(hgx.read(f"{GPU_1}/power/runtime_status"))
    assert statuses == ["suspended", "active", "suspended"]


def test_sysfs_shows_link_errors_and_driver(hgx):
    hgx("fault", "narrow-link", 8, "--gpu", 1)
    hgx("fault", "aer", "--count", 7, "--gpu", 1)
    assert hgx.read(f"{GPU_1}/current_link_width") == "8"
    assert hgx.read(f"{GPU_1}/../aer_dev_correctable").endswith("TOTAL_ERR_COR 7")
    assert hgx.log()[-1].startswith("pcieport 0000:29:00.0:")
    hgx("fault", "vfio", "--gpu", 1)
    assert (hgx.root / GPU_1 / "driver").resolve().name == "vfio-pci"


def test_fabric_sticks_after_a_reboot_without_fabric_manager(hgx):
    def daemons():
        return {path.read_text().strip() for path in hgx.root.glob("proc/41944*/comm")}

    assert daemons() == {"nvidia-persiste", "nv-fabricmanage"}
    hgx("fault", "fabric-manager")
    hgx("reboot")
    nvml = hgx.client()
    assert (daemons(), nvml(f"(g := gpu(0)) and {FABRIC}.state")) == ({"nvidia-persiste"}, 2)
    hgx("clear")
    assert nvml(f"{FABRIC}.state") == 3


def test_sxid_is_three_lines_from_a_switch_on_the_bus(hgx):
    hgx("fault", "sxid", 20034)
    head = "nvidia-nvswitch0: SXid (PCI:0000:05:00.0): 20034, "
    assert [line.removeprefix(head)[:5] for line in hgx.log()[-3:]] == ["Fatal", "Sever", "Data "]
    assert hgx.read("sys/bus/pci/devices/0000:05:00.0/class") == "0x068000"


def test_swap_brings_a_new_healthy_card(hgx):
    card = "GetUUID(g := gpu(0)), GetSerial(g), GetRemappedRows(g)[3]"
    hgx("fault", "remap-failed")
    before = hgx.client()(card)
    hgx("fault", "swap")
    assert all(new != old for new, old in zip(hgx.client()(card), before, strict=True))


@pytest.mark.parametrize(("fault", "persistence"), [("sleep", 1), ("persistenced", 0)])
def test_settings_are_forgotten(hgx, fault, persistence):
    hgx.client()("SetComputeMode(gpu(0), 3), nvmlShutdown()")
    hgx("fault", fault)
    assert hgx.client()("GetComputeMode(gpu(0)), GetPersistenceMode(gpu(0))") == [0, persistence]
