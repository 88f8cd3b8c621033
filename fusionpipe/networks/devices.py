"""Choose the device and its arithmetic. Nothing heavy is imported on a machine with no GPU."""

import os
import shutil
import sys
from functools import cache
from types import ModuleType
from typing import Any

from fusionpipe.errors import InputError, choose
from fusionpipe.networks.catalogue import entry

DEVICES = ("auto", "cpu", "cuda", "mps")


@cache
def pick_device(device: str = "auto") -> str:
    """Return CUDA, else Apple's MPS, else the CPU; or check the one that was asked for."""
    kind, colon, index = device.partition(":")
    kind = choose("device", kind, DEVICES)
    may_have_gpu = sys.platform == "darwin" or shutil.which("nvidia-smi") or os.access("/dev/nvidiactl", os.F_OK)
    if kind == "cpu" or (kind == "auto" and not may_have_gpu):
        return "cpu"
    import torch

    present = ["cuda"] * torch.cuda.is_available() + ["mps"] * torch.backends.mps.is_available()
    if kind == "auto":
        return [*present, "cpu"][0]
    if kind not in present or (colon and index not in map(str, range(torch.cuda.device_count()))):
        raise InputError(f"device={device} is not available to torch on this machine. Use device=cpu or device=auto.")
    return kind + colon + index


def openvino() -> ModuleType:
    """Import OpenVINO with no telemetry: it reports each import unless that package cannot be imported."""
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    return openvino


@cache
def core() -> Any:
    """Return the one OpenVINO core.

    Each core swaps in a signal stack of its own. Two that are freed out of order leave a freed one in place, and the
    next signal, such as Ctrl-C, then crashes the process.
    """
    return openvino().Core()


def arithmetic(network: str, device: str, precision: str) -> str:
    """Return the number format that a network runs in: f32, bf16 or f16."""
    if precision == "fp32" or (device == "cpu" and not entry(network).bf16):
        return "f32"
    if device != "cpu":
        return "f16"
    return "bf16" if cpu_has_bf16() else "f32"


@cache
def cpu_has_bf16() -> bool:
    return "BF16" in core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
