"""Run a network on a GPU through torch."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from fusionpipe.errors import InputError
from fusionpipe.networks.build import Layer
from fusionpipe.networks.devices import layout
from fusionpipe.networks.inference import GPU_BATCH


@contextmanager
def _without_tf32() -> Iterator[None]:
    """Keep fp32 at its 23 bits. By default, CUDA's convolutions round it to 10."""
    backends: Any = torch.backends
    operations = backends.cudnn.conv, backends.cuda.matmul
    before = [operation.fp32_precision for operation in operations]
    for operation in operations:
        operation.fp32_precision = "ieee"
    try:
        yield
    finally:
        for operation, precision in zip(operations, before, strict=True):
            operation.fp32_precision = precision


class TorchForward:
    """Batches of one fixed size, which is halved whenever memory runs out.

    On CUDA a batch is one graph replay, so the decoding threads do not hold up the launches with the GIL.
    """

    lock = threading.Lock()  # one for all networks: a graph is captured with nothing else running on the device

    def __init__(self, model: Layer, device: str, number: str) -> None:
        dtype = torch.float16 if number == "f16" else torch.float32
        self.device, self.batch = torch.device(device), GPU_BATCH
        self.layout = layout(self.device.type)
        self.model = model.to(device, dtype, memory_format=self.layout)  # type: ignore[call-overload]
        self.step: Callable[[torch.Tensor], torch.Tensor] | None = None

    def __call__(self, images: np.ndarray) -> np.ndarray:
        with self.lock, torch.inference_mode(), _without_tf32():
            while True:
                try:
                    self.step = self.step or self._prepare()
                    parts = [self.step(part) for part in torch.from_numpy(images).split(self.batch)]
                    return torch.cat(parts).cpu().numpy()
                except RuntimeError as error:
                    if "out of memory" not in str(error):
                        raise
                    if self.batch == 1:
                        raise InputError("The GPU has too little free memory for one image. Use device=cpu.") from None
                self.batch, self.step = self.batch // 2, None
                torch.cuda.empty_cache()

    def _eager(self, part: torch.Tensor) -> torch.Tensor:
        planes = part.to(self.device).permute(0, 3, 1, 2).contiguous(memory_format=self.layout)
        return self.model(planes.permute(0, 2, 3, 1)).float()

    def _prepare(self) -> Callable[[torch.Tensor], torch.Tensor]:
        if self.device.type != "cuda":
            return self._eager
        side = self.model.network.size
        given = torch.zeros((self.batch, side, side, 3), dtype=torch.uint8, device=self.device)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.device(self.device):
            self.model(given)
            stream = torch.cuda.Stream(self.device)  # the default one stays on the first GPU that captured a graph
            with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                result = self.model(given).float()

        def step(part: torch.Tensor) -> torch.Tensor:
            given[: len(part)].copy_(part)
            graph.replay()
            return result[: len(part)].clone()

        return step
