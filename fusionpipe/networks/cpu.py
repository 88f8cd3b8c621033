"""Things that slow torch's training on a CPU, and their cures."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import torch
from timm.models.vgg import ConvMlp
from torch import nn

from fusionpipe.memory import kept_memory


@contextmanager
def tuned(network: nn.Module) -> Iterator[None]:
    # In bfloat16, the backward pass of a strided or 5x5 depthwise convolution is 3 to 50 times slower than in fp32.
    slow: list[nn.Conv2d] = [
        module
        for module in network.modules()
        if isinstance(module, nn.Conv2d) and module.groups == module.in_channels > 1
        if max(module.stride) > 1 or max(module.kernel_size) > 3
    ]
    for layer in slow:
        vars(layer)["forward"] = partial(_in_fp32, layer)
    # timm writes VGG's dense layers as convolutions, whose weights would be laid out anew at every step.
    for head in (module for module in network.modules() if isinstance(module, ConvMlp)):
        for layer in head.fc1, head.fc2:
            vars(layer)["forward"] = partial(_as_dense, layer)
            slow.append(layer)
    # On small images, the backward pass of fused attention is five times slower than plain products.
    fused = [vars(module) for module in network.modules() if getattr(module, "fused_attn", False)]
    for attention in fused:
        attention["fused_attn"] = False
    try:
        with kept_memory():
            yield
    finally:
        for layer in slow:
            del vars(layer)["forward"]
        for attention in fused:
            attention["fused_attn"] = True


def _in_fp32(module: nn.Conv2d, x: torch.Tensor) -> torch.Tensor:
    with torch.autocast("cpu", enabled=False):
        return type(module).forward(module, x.float()).to(x.dtype)


def _as_dense(module: nn.Conv2d, x: torch.Tensor) -> torch.Tensor:
    if x.shape[2:] != module.kernel_size:
        return type(module).forward(module, x)
    rows, weight = (each.permute(0, 2, 3, 1).flatten(1) for each in (x, module.weight))
    return nn.functional.linear(rows, weight, module.bias)[..., None, None]
