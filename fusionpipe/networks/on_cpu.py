"""Run a network on a CPU through OpenVINO. Converted networks are kept, so that later runs need no torch."""

import os
import tempfile
import threading
import warnings
import zipfile
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import constants
from joblib import cpu_count

from fusionpipe.errors import InputError
from fusionpipe.files import atomic, digest, file_digest
from fusionpipe.networks.catalogue import architecture
from fusionpipe.networks.devices import core, openvino
from fusionpipe.networks.weights import Weights

KEPT_BYTES = 2e9
TOGETHER = 8  # images that share their reads of the weights
MEMBERS = "graph.xml", "graph.bin"


class OpenVinoForward:
    """One stream a core. All networks share one queue, so that the cores work on the same weights together."""

    def __init__(self, weights: Weights, layer: str, size: int | None, number: str) -> None:
        graph, cores = _converted(weights, layer, size), cpu_count()
        batch, side = list(graph.input().partial_shape)[:2]
        self.batch, self.size = batch.get_length() if batch.is_static else None, side.get_length()
        settings = {"NUM_STREAMS": cores, "INFERENCE_NUM_THREADS": cores, "ENABLE_CPU_PINNING": False}
        self.compiled = core().compile_model(graph, "CPU", {**settings, "INFERENCE_PRECISION_HINT": number})
        self.local = threading.local()
        _first_call()

    def __call__(self, images: np.ndarray) -> np.ndarray:
        if self.batch:
            padded = images[np.arange(len(images) + -len(images) % self.batch) % len(images)]
            parts = np.split(padded, len(padded) // self.batch)
        else:
            parts = np.array_split(images, max(min(len(images), cpu_count()), -(-len(images) // TOGETHER)))
        return np.concatenate(list(_threads(os.getpid()).map(self._infer, parts)))[: len(images)]

    def _infer(self, part: np.ndarray) -> np.ndarray:
        if not hasattr(self.local, "request"):
            self.local.request = self.compiled.create_infer_request()
        return self.local.request.infer(part, share_inputs=True)[0]


@cache
def _first_call() -> None:
    """OpenVINO's binding builds tables on first use, and deadlocks if two threads get there at once."""
    given = openvino().opset13.parameter([1], np.uint8)
    graph = openvino().Model([openvino().opset13.convert(given, np.float32)], [given])
    core().compile_model(graph, "CPU").create_infer_request().infer(np.zeros(1, np.uint8), share_inputs=True)


@cache
def _threads(process: int) -> Executor:
    return ThreadPoolExecutor(cpu_count())  # by process, because a fork inherits no threads


def kept_at(weights: Weights, layer: str | None, size: int | None) -> Path:
    """Return where the converted network is, or will be."""
    sources = [weights.digest, *map(file_digest, sorted(Path(__file__).parent.glob("*.py")))]
    libraries = [version(name) for name in ("openvino", "timm", "torch", "torchvision")]
    key = digest([weights.network, layer, size, weights.training.get("size"), weights.config, sources, libraries], 32)
    return Path(constants.HF_ASSETS_CACHE, "fusionpipe", f"{key}.zip").expanduser()


def _converted(weights: Weights, layer: str, size: int | None) -> Any:
    """Return the graph. It is kept under the weights' digest, so they are hashed anew before that."""
    path = kept_at(weights, layer, size)
    with suppress(OSError, zipfile.BadZipFile, KeyError):
        return _read(path)
    graph = _convert(weights, layer, size)
    if file_digest(weights.path) != weights.digest:
        raise InputError(f"{weights.path} changed during the run. Run it again.")
    with suppress(OSError, RuntimeError):  # a full or read-only disk costs only time
        _keep(graph, path)
        return _read(path)  # a graph that was read back rounds a little differently, and every run should agree
    return graph


def _read(path: Path) -> Any:
    os.utime(path)
    with zipfile.ZipFile(path) as archive:  # which checks each member's CRC
        return core().read_model(*(archive.read(name) for name in MEMBERS))


def _convert(weights: Weights, layer: str, size: int | None) -> Any:
    import torch

    from fusionpipe.networks.build import load_layer

    model = load_layer(weights, layer, size)
    # A large image just fits in the cache; wide FC layers and transformers are bound by memory, and need a batch.
    usual, side = architecture(weights.network), model.network.size
    batch = TOGETHER if usual.layer == "fc2" else TOGETHER // 2 if side == usual.cell_size else 1
    example = torch.zeros(batch, side, side, 3, dtype=torch.uint8)
    shape = (-1 if usual.any_batch else len(example), side, side, 3)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        traced = torch.jit.trace(model, example, check_trace=False)
        return openvino().convert_model(traced, example_input=example, input=[shape])


def _keep(graph: Any, path: Path) -> None:
    """Save the graph, and drop those least lately used beyond `KEPT_BYTES`."""
    with atomic(path) as temporary, tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(temporary, "w") as archive:
        openvino().save_model(graph, Path(folder, MEMBERS[0]), compress_to_fp16=False)
        for name in MEMBERS:
            archive.write(Path(folder, name), name)
    total = 0
    for file in sorted(path.parent.iterdir(), key=lambda file: -file.stat().st_mtime_ns):
        if (total := total + file.stat().st_size) > KEPT_BYTES:
            file.unlink()
