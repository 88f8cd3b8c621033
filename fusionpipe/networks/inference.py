"""Run a network's layer over images: OpenVINO on a CPU, half-precision torch on a GPU. Runners are thread-safe."""

import threading
import warnings
from collections.abc import Callable, Sequence

import numpy as np
import torch

from fusionpipe.data.views import resize
from fusionpipe.errors import InputError
from fusionpipe.networks.build import Layer, load
from fusionpipe.networks.catalogue import entry
from fusionpipe.networks.devices import arithmetic, cores, openvino
from fusionpipe.networks.weights import Weights, find_weights

Forward = Callable[[np.ndarray], np.ndarray]
GPU_BATCH = 128


class Runner:
    """Turn RGB images of any size into rows of features, averaged over `turns` of the eight flips and turns."""

    def __init__(self, forward: Forward, size: int, turns: int = 1) -> None:
        self.forward, self.size, self.turns = forward, size, turns

    def stack(self, images: Sequence[np.ndarray]) -> np.ndarray:
        batch = np.empty((len(images), self.size, self.size, 3), np.uint8)
        for image, slot in zip(images, batch, strict=True):
            resize(image, self.size, slot)
        return batch

    def run(self, batch: np.ndarray) -> np.ndarray:
        poses = [(0, 1), (2, -1), (1, 1), (3, -1), (2, 1), (0, -1), (3, 1), (1, -1)][: self.turns]
        posed = (np.ascontiguousarray(np.rot90(batch, turn, (1, 2))[:, :, ::flip]) for turn, flip in poses)
        return np.add.reduce([self.forward(images) for images in posed]) / self.turns

    def __call__(self, images: Sequence[np.ndarray]) -> np.ndarray:
        return self.run(self.stack(images))


def open_network(
    weights: Weights | str,
    layer: str | None = None,
    size: int | None = None,
    turns: int = 1,
    device: str = "cpu",
    precision: str = "fast",
) -> Runner:
    weights = find_weights(weights) if isinstance(weights, str) else weights
    layer = layer or entry(weights.network).layer
    model = Layer(load(weights, size, need_head=layer == "logits"), layer).eval().requires_grad_(False)
    number = arithmetic(weights.network, device, precision)
    forward = OpenVinoForward(model, number) if device == "cpu" else TorchForward(model, device, number)
    return Runner(forward, model.network.size, turns)


class OpenVinoForward:
    """One stream a core, each fed by one of the calling threads."""

    def __init__(self, model: Layer, number: str) -> None:
        ov = openvino()
        # Single images stay in the cache; wide FC layers are bound by memory, and need a batch to share their reads.
        self.batch = 8 if entry(model.network.name).layer == "fc2" else 1
        shape = (self.batch, model.network.size, model.network.size, 3)
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            traced = torch.jit.trace(model, torch.zeros(shape, dtype=torch.uint8), check_trace=False)
            graph = ov.convert_model(traced, example_input=torch.zeros(shape, dtype=torch.uint8), input=[shape])
        settings = {"NUM_STREAMS": cores(), "INFERENCE_NUM_THREADS": cores(), "ENABLE_CPU_PINNING": False}
        self.compiled = ov.Core().compile_model(graph, "CPU", {**settings, "INFERENCE_PRECISION_HINT": number})
        self.local = threading.local()

    def __call__(self, images: np.ndarray) -> np.ndarray:
        if not hasattr(self.local, "request"):
            self.local.request = self.compiled.create_infer_request()
        padded = images[np.arange(len(images) + -len(images) % self.batch) % len(images)]
        parts = np.split(padded, len(padded) // self.batch)
        return np.concatenate([self.local.request.infer(part, share_inputs=True)[0] for part in parts])[: len(images)]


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
