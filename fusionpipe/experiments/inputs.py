"""Resolve the names in `features=` to blocks with their weights, and to users' tables."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fusionpipe.console import notice
from fusionpipe.data.dataset import Dataset
from fusionpipe.errors import InputError, choose
from fusionpipe.experiments.viewing import needs_frame
from fusionpipe.extractors.blocks import Block, Keep, Request, function_block, make_block
from fusionpipe.extractors.catalogue import HANDCRAFTED
from fusionpipe.extractors.importing import names_function
from fusionpipe.networks.catalogue import ADDITION_NET, NETWORKS, architecture
from fusionpipe.networks.devices import DEVICES, pick_device
from fusionpipe.networks.weights import MissingWeights, find_weights, timm_name
from fusionpipe.specs import BlockSpec

DEFAULT_BLOCKS = (*HANDCRAFTED, "resnet50", "efficientnet_b0", "mobilenet", "dinov2", ADDITION_NET)
SLOW_BLOCKS = ("vgg19", "resnet101")


@dataclass(frozen=True)
class Input:
    """One item of `features=`."""

    label: str
    keep: Keep
    block: Block | None  # None for a user's table, whose label is its path


def blocks_of(inputs: Iterable[Input]) -> list[Block]:
    return list(dict.fromkeys(each.block for each in inputs if each.block))


def choose_inputs(spec: BlockSpec, dataset: Dataset, device: str, defaults: Sequence[str] = ()) -> list[Input]:
    inputs, failure = find_inputs(spec, dataset, device, defaults)
    if failure:
        raise failure
    return inputs


def find_inputs(
    spec: BlockSpec, dataset: Dataset, device: str, defaults: Sequence[str] = ()
) -> tuple[list[Input], MissingWeights | None]:
    """Resolve the named blocks, or else `defaults`, or else the default set, in the view that suits the dataset.

    Also return the error for any that were named but whose weights cannot be had.
    """
    choose("device", device.partition(":")[0], DEVICES)
    names = spec.features or defaults
    if not names or list(names) == ["all"]:
        slow = bool(names) or pick_device(device) != "cpu"
        names = [*DEFAULT_BLOCKS, *(SLOW_BLOCKS if slow else ()), *spec.weights]
        if not slow:
            notice("VGG19 and ResNet101 are slow on a CPU and are left out; features=all adds them.")
    inputs, failures = [], []
    for request in dict.fromkeys(map(Request.parse, names)):
        try:
            block = _block(request, spec, dataset.workspace / "models")
            inputs.append(Input(block.label if block else request.name, request.keep, block))
        except MissingWeights as error:
            notice(f"{request.name} is left out. {error}")
            if names is spec.features or request.name in spec.weights:
                failures.append(str(error))
    if spec.size and not failures and not any(block.weights for block in blocks_of(inputs)):
        notice("size= is the side of a network's input, and none of these blocks is one. NAME:N keeps N features.")
    if any(block.view.crops for block in blocks_of(inputs)) and needs_frame(spec.view, dataset):
        inputs = [replace(each, block=each.block and each.block.on_frame()) for each in inputs]
    if not spec.size:
        inputs = [replace(each, block=each.block and _at_cell_size(each.block, dataset)) for each in inputs]
    return inputs, MissingWeights("\n".join(failures)) if failures else None


def _at_cell_size(block: Block, dataset: Dataset) -> Block:
    """Do not enlarge a cell for a published network, unless the dataset already has features at the network's size."""
    if not (block.weights and block.view.crops) or block.weights.training or block.weights.config:
        return block
    if not (size := architecture(block.weights.network).cell_size):
        return block
    small = replace(block, size=size)
    has_small, has_own = (any(dataset.stores.glob(f"{each.stem}*.h5")) for each in (small, block))
    return block if has_own and not has_small else small


def _block(request: Request, spec: BlockSpec, models: Path) -> Block | None:
    name, weights, view = request.name, None, spec.view or "cell"
    if name in spec.functions:
        return function_block(spec.functions[name], view, spec.enhance)
    if request.is_table:
        if not Path(name).expanduser().is_file():
            raise InputError(f"The table {name} does not exist. Check its path.")
        return None
    if name.endswith("()") or (name not in spec.weights and names_function(name)):
        raise InputError(
            f"{name} is a function, and no recipe, result or model may run code that it names. To score it, give "
            "features=FILE.py:FUNCTION on the command line, or the function itself in Python."
        )
    if name not in HANDCRAFTED:
        weights = find_weights(name, spec.weights.get(name), models, HANDCRAFTED)
        if weights.network not in NETWORKS and name in spec.weights and not weights.config:
            timm_name(weights.network)  # a wrong name is refused before any long work
    block = make_block(name, view, spec.enhance, weights, request.layer, spec.turns, spec.precision, spec.size)
    if weights and spec.size not in (None, block.size):
        notice(f"{name} keeps the size that it was trained at, {block.size}.")
    return block
