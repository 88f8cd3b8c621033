"""Build any network by name, load its weights strictly, and read one of its layers."""

import sys
from contextlib import nullcontext
from typing import Any

import numpy as np
import timm
import torch
import torchvision
from torch import nn

from fusionpipe.errors import InputError
from fusionpipe.networks.adapter import merged
from fusionpipe.networks.addition_net import AdditionNet
from fusionpipe.networks.catalogue import ABLATIONS, ADDITION_NET, SMALL_CNNS, architecture
from fusionpipe.networks.dinov2 import for_timm
from fusionpipe.networks.mixer import Mixer
from fusionpipe.networks.names import is_address
from fusionpipe.networks.published import IMAGENET, Config, read_tensors
from fusionpipe.networks.small_cnns import small_cnn
from fusionpipe.networks.weights import Weights, base_of, timm_name

FC_WIDTH = 4096
FILLS = {"normal_", "uniform_", "kaiming_uniform_", "erfinv_", "mul_", "add_", "clamp_"}


class Network(nn.Module):
    """An architecture with its preprocessing. It takes (n, 3, size, size) RGB in 0..255 and returns logits."""

    mean: torch.Tensor
    std: torch.Tensor

    def __init__(self, name: str, classes: int, size: int | None = None, config: Config | None = None) -> None:
        super().__init__()
        self.name = name
        if config:
            self.body, self.size = _configured(name, classes, size or config.size, config), size or config.size
        else:
            self.body, self.size = _body(name, classes, size or architecture(name).size)
        fed = vars(config) if config else getattr(self.body, "pretrained_cfg", IMAGENET)
        for key in ("mean", "std"):
            self.register_buffer(key, 255 * torch.tensor(fed[key]).view(1, 3, 1, 1), persistent=False)

    def normalise(self, x: torch.Tensor) -> torch.Tensor:
        return (x - self.mean) / self.std

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.body(self.normalise(x))


class Layer(nn.Module):
    """One layer of a network as features. It takes (n, size, size, 3) uint8 RGB."""

    def __init__(self, network: Network, layer: str) -> None:
        super().__init__()
        self.network, self.layer = network, layer
        self.taken: list[torch.Tensor] = []
        modules = list(network.body.modules())
        has_fc = architecture(network.name).layer == "fc2"
        if layer in ("fc1", "fc2"):
            if not has_fc:
                raise InputError(f"{network.name} has no layer {layer}. Use {network.name}@pool or @logits.")
            wide = [m for m in modules if isinstance(m, nn.Linear | nn.Conv2d) and len(m.weight) == FC_WIDTH]
            wide[layer == "fc2"].register_forward_hook(lambda _, __, out: self.taken.append(out.clone()))
        elif layer == "pool" and has_fc:
            features = network.body.get_submodule("features")
            features.register_forward_hook(lambda _, __, out: self.taken.append(out.mean((2, 3))))
        elif layer == "pool" and not architecture(network.name).timm:
            head = [m for m in modules if isinstance(m, nn.Linear)][-1]
            head.register_forward_hook(lambda _, given, __: self.taken.append(given[0]))
        elif layer == "pool":
            self.layer = "pre_logits"

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        x = self.network.normalise(images.permute(0, 3, 1, 2).to(self.network.mean.dtype))
        body = self.network.body
        if self.layer == "pre_logits":
            return body.forward_head(body.forward_features(x), pre_logits=True).flatten(1)  # type: ignore[operator]
        logits = body(x)
        return logits if self.layer == "logits" else self.taken.pop().flatten(1)


class _Unfilled(torch.overrides.TorchFunctionMode):
    """Leave new weights unset. Drawing random ones takes most of a load, even on the meta device."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        first = args[0] if args else (kwargs or {}).get("tensor")
        if isinstance(first, nn.Parameter) and func.__name__ in FILLS:
            return first
        return func(*args, **kwargs or {})


def load(weights: Weights, size: int | None = None, classes: int | None = None, need_head: bool = False) -> Network:
    """Build the network and load every one of its weights. With `classes`, its head is new, for fine-tuning."""
    name, config, state = weights.network, weights.config, read_tensors(weights.path)
    size = size or weights.training.get("size")
    with torch.device("meta"), _Unfilled():
        probe = Network(name, 2, size, config).body
        other = Network(name, 3, size, config).body.state_dict()
    head = [key for key, value in probe.state_dict().items() if value.shape != other[key].shape]
    convert = getattr(sys.modules[type(probe).__module__], "checkpoint_filter_fn", None)
    if convert is None and name.startswith("vgg"):
        convert = lambda state, _: timm.models.vgg._filter_fn(state)  # noqa: E731
    try:
        if "base" in weights.training:
            state = merged(read_tensors(base_of(weights).path), state)
        state = {key: value for key, value in for_timm(state).items() if not key.startswith(("aux1.", "aux2."))}
        state = convert(state, probe) if convert else state
        if classes is not None or head[0] not in state:
            if need_head:
                raise InputError(f"{weights.path} has no classification head, so {name} has no logits. Use @pool.")
            state = {key: value for key, value in state.items() if key not in head}
        with nullcontext() if classes else _Unfilled():
            network = Network(name, classes or len(state.get(head[0], "..")), size, config)
        missing, extra = network.body.load_state_dict(state, strict=False)
        wrong = [key for key in missing if key not in head] + extra
        for key in () if classes or wrong else missing:
            network.body.state_dict()[key].zero_()
    except (RuntimeError, KeyError) as error:
        wrong = [str(error).splitlines()[-1].strip()]
    if wrong:
        raise InputError(f"{weights.path} does not hold weights for {name} ({wrong[0]}). Name its own architecture.")
    return network


def load_layer(weights: Weights, layer: str, size: int | None) -> Layer:
    """Return a layer that is ready to run. A size that the network cannot take whole is refused."""
    usual = weights.training.get("size") or (weights.config or architecture(weights.network)).size
    refusal = f"{weights.source or weights.network} cannot take size={size}"
    try:
        model = Layer(load(weights, size, need_head=layer == "logits"), layer).eval().requires_grad_(False)
        if size and size != usual:
            patch = np.max(getattr(getattr(model.network.body, "patch_embed", None), "patch_size", 1))
            if size % patch:  # timm would drop the pixels that are left over
                raise InputError(f"{refusal}. Give a multiple of {patch}, such as {patch * -(-size // patch)}.")
            model(torch.zeros(1, size, size, 3, dtype=torch.uint8))
    except (RuntimeError, AssertionError) as error:
        if size == usual:
            raise
        raise InputError(f"{refusal} ({str(error).splitlines()[0]}). Give another, or leave it out.") from None
    return model


def _configured(name: str, classes: int, size: int, config: Config) -> nn.Module:
    if is_address(name) or not timm.is_model(name):
        raise InputError(f"timm {timm.__version__} has no architecture '{name}'. Upgrade timm.")
    options = config.options | {"num_classes": classes}
    try:
        if "img_size" in options or getattr(timm.get_pretrained_cfg(name), "fixed_input_size", False):
            options["img_size"] = size
        return timm.create_model(name, **options)
    except (TypeError, ValueError, KeyError, RuntimeError) as error:
        raise InputError(f"timm cannot build {name} with {options} ({error}). Check its config.json.") from None


def _body(name: str, classes: int, size: int | None) -> tuple[nn.Module, int]:
    if not architecture(name).timm:
        assert size is not None
        fixed = name == ADDITION_NET and size != architecture(name).size
        if fixed or (size % 8 and name in ABLATIONS) or size < (64 if name == "alexnet" else 16):
            raise InputError(f"{name} cannot take size={size}. Its usual size is {architecture(name).size}.")
        return _own(name, classes, size), size
    full = timm_name(name)
    config = timm.get_pretrained_cfg(full)
    size = size or (config.input_size[-1] if config else 224)
    options = {"img_size": size} if config and config.fixed_input_size else {}
    return timm.create_model(full, num_classes=classes, **options), size


def _own(name: str, classes: int, size: int) -> nn.Module:
    if name == ADDITION_NET:
        return AdditionNet(classes)
    if name in ABLATIONS:
        return Mixer(classes, *ABLATIONS[name])
    if name in SMALL_CNNS:
        return small_cnn(name, classes, size)
    if name == "alexnet":
        return torchvision.models.alexnet(num_classes=classes)
    return torchvision.models.googlenet(num_classes=classes, aux_logits=False, transform_input=True, init_weights=False)
