"""Run a network on a GPU through torch."""

import threading
from collections.abc import Callable

import numpy as np
import torch

from fusionpipe.errors import InputError
from fusionpipe.networks.build import Layer

GPU_BATCH = 128


class TorchForward:
    """Channels-last batches of one fixed size, which is halved whenever memory runs out.

    On CUDA a batch is one graph replay, so the decoding threads do not hold up the launches with the GIL.
    """

    lock = threading.Lock()  # one for all networks: a graph is captured with nothing else running on the device

    def __init__(self, model: Layer, device: str, number: str) -> None:
        dtype = torch.float16 if number == "f16" else torch.float32
        self.model = model.to(device, dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.device, self.batch = torch.device(device), GPU_BATCH
        self.step: Callable[[torch.Tensor], torch.Tensor] | None = None

    def __call__(self, images: np.ndarray) -> np.ndarray:
        with self.lock, torch.inference_mode():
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

    def _prepare(self) -> Callable[[torch.Tensor], torch.Tensor]:
        if self.device.type != "cuda":
            return lambda part: self.model(part.to(self.device)).float()
        side = self.model.network.size
        given = torch.zeros((self.batch, side, side, 3), dtype=torch.uint8, device=self.device)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.device(self.device):
            self.model(given)
            with torch.cuda.graph(graph, capture_error_mode="thread_local"):
                result = self.model(given).float()

        def step(part: torch.Tensor) -> torch.Tensor:
            given[: len(part)].copy_(part)
            graph.replay()
            return result[: len(part)].clone()

        return step
