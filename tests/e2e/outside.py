"""Another program on the node, which reads and changes settings behind gpukeel's back.

Run as a script, it answers one JSON line [function, GPU, arguments...] after another, each in an NVML
session of its own. A getter's pointer is given as null. It calls the library itself, or
goes through NVIDIA's pynvml if it is given a Python that has it.
"""

from __future__ import annotations

import ctypes
import json
import subprocess
import sys
from typing import Any


class Outside:
    def __init__(self, environment: dict[str, str], pynvml_python: str = "") -> None:
        self.process = subprocess.Popen(
            [pynvml_python or sys.executable, "-W", "ignore", __file__, pynvml_python],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=environment,
        )

    def __call__(self, *call: Any) -> Any:
        """The function's result, or None if it fails."""
        assert self.process.stdin and self.process.stdout
        print(json.dumps(call), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def watts(self, gpu: int) -> float | None:
        milliwatts = self("GetPowerManagementLimit", gpu, None)
        return milliwatts and milliwatts / 1000

    def set_watts(self, gpu: int, watts: int) -> None:
        assert self("SetPowerManagementLimit", gpu, watts * 1000) is not None

    def close(self) -> None:
        self.process.kill()
        with self.process:
            pass


def call_directly(function: str, gpu: int, *arguments: int | None) -> int | None:
    library = ctypes.CDLL("libnvidia-ml.so.1")
    handle, result = ctypes.c_void_p(), ctypes.c_uint()
    given = [ctypes.byref(result) if argument is None else argument for argument in arguments]
    failed = (
        library.nvmlInit_v2()
        or library.nvmlDeviceGetHandleByIndex_v2(gpu, ctypes.byref(handle))
        or getattr(library, f"nvmlDevice{function}")(handle, *given)
    )
    library.nvmlShutdown()
    return None if failed else result.value


def call_pynvml(function: str, gpu: int, *arguments: int | None) -> Any:
    import pynvml

    pynvml.nvmlInit()
    try:
        given = [argument for argument in arguments if argument is not None]
        handle = pynvml.nvmlDeviceGetHandleByIndex(gpu)
        if function == "GetRequestedProfiles":
            profiles = pynvml.c_nvmlWorkloadPowerProfileCurrentProfiles_v1_t()
            pynvml.nvmlDeviceWorkloadPowerProfileGetCurrentProfiles(handle, ctypes.byref(profiles))
            return profiles.requestedProfilesMask.mask[0]
        return getattr(pynvml, f"nvmlDevice{function}")(handle, *given) or 0
    finally:
        pynvml.nvmlShutdown()


if __name__ == "__main__":
    for line in sys.stdin:
        call = call_pynvml if sys.argv[1] else call_directly
        print(json.dumps(call(*json.loads(line))), flush=True)
