"""Answers NVML calls, one JSON line each, through NVIDIA's own Python bindings."""

import ctypes
import json
import sys
from typing import Any

import pynvml


def plain(value: Any) -> Any:
    if isinstance(value, (ctypes.Structure, ctypes.Union)):
        return {field[0]: plain(getattr(value, field[0])) for field in value._fields_}
    if isinstance(value, pynvml.nvmlFriendlyObject):
        return plain(vars(value))
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple, ctypes.Array)):
        return [plain(item) for item in value]
    if isinstance(value, bytes):
        return value.decode()
    return value if isinstance(value, (int, float, str)) else None


def field(device: Any, number: int, scope: int = 0) -> int:
    (answer,) = pynvml.nvmlDeviceGetFieldValues(device, [(number, scope)])
    if answer.nvmlReturn:
        raise pynvml.NVMLError(answer.nvmlReturn)
    return getattr(answer.value, {1: "uiVal", 3: "ullVal", 5: "siVal"}[answer.valueType])


def filled(function: Any, device: Any, structure: Any) -> Any:
    function(device, ctypes.byref(structure))
    return structure


def raw(name: str, *arguments: Any) -> int:
    return getattr(pynvml.nvmlLib, name)(*arguments)


def main() -> None:
    names = {name.removeprefix("nvmlDevice"): value for name, value in vars(pynvml).items()}
    names.update(gpu=pynvml.nvmlDeviceGetHandleByIndex, field=field, filled=filled, raw=raw)
    for line in sys.stdin:
        try:
            answer = plain(eval(json.loads(line), names))
        except pynvml.NVMLError as error:
            answer = f"error {error.value}"
        print(json.dumps(answer), flush=True)


main()
