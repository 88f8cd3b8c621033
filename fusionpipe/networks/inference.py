"""Run a network's layer over images: OpenVINO on a CPU, half-precision torch on a GPU. Runners are thread-safe."""

from collections.abc import Callable, Sequence

import numpy as np

from fusionpipe.cells.picture import resize
from fusionpipe.networks.catalogue import architecture
from fusionpipe.networks.devices import arithmetic
from fusionpipe.networks.weights import Weights, find_weights

Forward = Callable[[np.ndarray], np.ndarray]
BATCH, GPU_BATCH = 16, 128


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


def needs_torch(weights: Weights, layer: str | None, size: int | None, device: str) -> bool:
    from fusionpipe.networks.on_cpu import kept_at

    return device != "cpu" or not kept_at(weights, layer, size).exists()


def open_network(
    weights: Weights | str,
    layer: str | None = None,
    size: int | None = None,
    turns: int = 1,
    device: str = "cpu",
    precision: str = "fast",
) -> Runner:
    weights = find_weights(weights) if isinstance(weights, str) else weights
    layer = layer or architecture(weights.network).layer
    number = arithmetic(weights.network, device, precision)
    if device == "cpu":
        from fusionpipe.networks.on_cpu import OpenVinoForward

        forward = OpenVinoForward(weights, layer, size, number)
        return Runner(forward, forward.size, turns)
    from fusionpipe.networks.build import load_layer
    from fusionpipe.networks.on_gpu import TorchForward

    model = load_layer(weights, layer, size)
    return Runner(TorchForward(model, device, number), model.network.size, turns)
