"""Our declarations of NVML agree with NVIDIA's headers and with what real libraries export.

GPUKEEL_NVML_HEADERS lists directories that each hold an nvml.h, separated by colons.
"""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
SOURCE = HERE.parents[1] / "src"
CAPTURES = HERE.parents[2] / "shared/data/captures/smi-text"
HEADERS = [Path(name) for name in os.environ.get("GPUKEEL_NVML_HEADERS", "").split(":") if name]
needs_headers = pytest.mark.skipif(not HEADERS, reason="needs GPUKEEL_NVML_HEADERS")

# nvml.h does not state its driver branch, but each branch brought new names. Newest first.
LANDMARKS = {
    590: "nvmlDeviceGetUnrepairableMemoryFlag_v1",
    580: "nvmlGpuFabricInfo_v3",
    575: "nvmlSystemRegisterEvents",
    570: "nvmlDeviceGetMarginTemperature",
    565: "nvmlDeviceGetTemperatureV",
    560: "NVML_FI_DEV_NVLINK_COUNT_XMIT_PACKETS",
    550: "nvmlDeviceGetGpuFabricInfoV",
    535: "nvmlDeviceGetCurrentClocksEventReasons",
}


def driver_of(headers):
    text = (headers / "nvml.h").read_text(errors="replace")
    drivers = [driver for driver, name in LANDMARKS.items() if name in text]
    assert drivers, f"{headers}/nvml.h is older than driver 535"
    return drivers[0]


def check(headers, source=SOURCE):
    command = [os.environ.get("CC", "cc"), "-std=gnu11", "-D_GNU_SOURCE", "-fsyntax-only"]
    command += [f"-DHEADER_DRIVER={driver_of(headers)}", "-isystem", headers, "-I", source]
    return subprocess.run(
        [*command, HERE / "declarations.c"], capture_output=True, text=True, check=False
    )


@needs_headers
def test_at_least_three_generations_are_checked():
    drivers = {driver_of(headers) for headers in HEADERS}
    assert len(drivers) >= 3, "GPUKEEL_NVML_HEADERS must name three generations of nvml.h"
    assert max(drivers) == max(LANDMARKS), "no header is new enough to prove every declaration"


@pytest.mark.parametrize("headers", HEADERS, ids=str)
def test_declarations_agree_with_the_header(headers):
    result = check(headers)
    assert result.returncode == 0, result.stderr


@needs_headers
@pytest.mark.parametrize(
    ("file", "right", "wrong", "complaint"),
    [
        ("abi.h", "total, reserved, free", "total, free, reserved", "nv_memory_v2.reserved"),
        ("abi.h", "counts[11]", "counts[12]", "sizeof(nv_sram_status)"),
        ("constants.def", "SLOWDOWN_TIMES, 269", "SLOWDOWN_TIMES, 251", "NV_FIELD_SLOWDOWN_TIMES"),
        ("results.def", "GPU_IS_LOST, 15", "GPU_IS_LOST, 16", "NV_ERROR_GPU_IS_LOST"),
        ("functions.def", "nv_memory_v2 *", "nv_memory_v1 *", "nvmlDeviceGetMemoryInfo_v2"),
        ("functions.def", "DeviceGetUUID", "DeviceGetUuid", "nvmlDeviceGetUuid"),
    ],
)
def test_a_wrong_declaration_is_caught(tmp_path, file, right, wrong, complaint):
    source = shutil.copytree(SOURCE, tmp_path / "src")
    spoiled = source / "source/nvml" / file
    spoiled.write_text(spoiled.read_text().replace(right, wrong))

    result = check(max(HEADERS, key=driver_of), source)
    assert result.returncode != 0
    assert complaint in result.stderr


def test_real_libraries_export_every_function():
    exports = {
        capture.name: set(re.findall(r"^nvml\w+$", capture.read_text(), re.MULTILINE))
        for capture in CAPTURES.glob("*bundle*.txt")
    }
    exports = {name: symbols for name, symbols in exports.items() if symbols}
    if not exports:
        pytest.skip("no captured export list is at hand")

    table = (SOURCE / "source/nvml/functions.def").read_text()
    ours = {f"nvml{name}" for name in re.findall(r"^FUNCTION\((\w+)", table, re.MULTILINE)}
    assert "nvmlInit_v2" in ours
    for name, symbols in exports.items():
        assert ours - symbols == set(), name
