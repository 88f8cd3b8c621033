"""Compute blocks for images: each image is decoded once, and that work overlaps with the networks."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from fusionpipe.cells.picture import Picture, resize
from fusionpipe.cells.views import View
from fusionpipe.console import notice
from fusionpipe.errors import InputError
from fusionpipe.extractors.blocks import Block
from fusionpipe.networks.catalogue import TIMM_SIDES
from fusionpipe.networks.inference import BATCH, GPU_BATCH, Runner, needs_torch, open_network
from fusionpipe.networks.weights import Weights
from fusionpipe.parallel.batches import Setup, in_batches

AHEAD_BYTES = 1e9  # of images that may wait for the networks to load
Item = TypeVar("Item")
Rows = list[np.ndarray]  # a matrix for each block
Input = tuple[View, int]  # what a network sees, and its side
Read = Callable[[Any], np.ndarray | Picture | str]  # gives an item's image, or the notice that says why it is left out


class Shown(NamedTuple):
    """What a block is given. Workers get this in place of a user's function, which need not be one that pickles."""

    view: View
    masks: bool

    @classmethod
    def to(cls, block: Block) -> "Shown":
        return cls(block.view, block.masks)

    def of(self, picture: Picture) -> Any:
        return picture.cell(self.view) if self.masks else picture.view(self.view)


Prepared = tuple[list[Any], dict[Input, np.ndarray], dict[Block | Shown, list[Any]], list[str]]


class Extractor:
    def __init__(self, blocks: Sequence[Block], device: str = "cpu") -> None:
        self.blocks, self.device, self.runners = list(blocks), device, dict[Block, Runner]()
        self.networks = {block: block.weights for block in blocks if block.weights}
        self.batch = GPU_BATCH if self.networks and device != "cpu" else BATCH
        self.inputs = {block: (block.view, self._side(block)) for block in self.networks}
        plain = [Shown.to(block) if block.function else block for block in self.blocks if not block.weights]
        self._prepare = partial(prepare, views={*self.inputs.values()}, blocks=plain)

    def open(self) -> Self:
        """Load the networks, once. `stream` does so while its first images are prepared."""
        for block, weights in self._unopened():
            settings = block.layer, block.size, block.turns, self.device, block.precision
            self.runners[block] = open_network(weights, *settings)
        return self

    def _unopened(self) -> list[tuple[Block, Weights]]:
        return [(block, weights) for block, weights in self.networks.items() if block not in self.runners]

    def _side(self, block: Block) -> int:
        weights = self.networks[block]
        known = block.size or weights.training.get("size") or TIMM_SIDES.get(weights.network)
        return known or self.open().runners[block].size

    def stream(
        self, items: Sequence[Item], read: Read, name: Callable[[Item], object] = str
    ) -> Iterator[tuple[list[Item], Rows]]:
        """Yield batches of items with their rows, in order and in bounded memory. `name` is for errors."""
        each = sum(3 * side**2 for _, side in {*self.inputs.values()})
        bounded = each and not any(block.function for block in self.blocks)  # a function's images have any size
        in_python = any(needs_torch(own, block.layer, block.size, self.device) for block, own in self._unopened())
        setup = Setup(self.open, int(AHEAD_BYTES / each) if bounded else 0, in_python)
        return in_batches(items, self.batch, partial(self._prepare, read=read), partial(self._finish, name=name), setup)

    def measure(self, pictures: Sequence[Picture]) -> Rows:
        """Return the rows of one batch that is already decoded."""
        return self.open()._finish(self._prepare(pictures, read=lambda picture: picture))[1]

    def _finish(self, prepared: Prepared, name: Callable[[Any], object] = str) -> tuple[list[Any], Rows]:
        kept, stacks, measured, notices = prepared
        for message in notices:  # here, because a notebook does not show what a worker process prints
            notice(message)
        rows = []
        for block in self.blocks if kept else ():
            if block.weights:
                rows.append(self.runners[block].run(stacks[self.inputs[block]]))
            elif block.function:
                rows.append(np.stack(list(map(block.function.measure, measured[Shown.to(block)], map(name, kept)))))
            else:
                rows.append(np.stack(measured[block]))
            if not np.isfinite(rows[-1]).all():
                raise InputError(
                    f"{block.label} gave values that are not finite. Check its weights, or try precision=fp32."
                )
        return kept, rows


cached_extractor = lru_cache(maxsize=4)(Extractor)  # compiling a network takes seconds


def prepare(items: Sequence[Item], read: Read, views: set[Input], blocks: Sequence[Block | Shown] = ()) -> Prepared:
    """Decode each image once. Return the items that were read, a stack a view, each block's rows, and notices."""
    stacks = {(view, side): np.empty((len(items), side, side, 3), np.uint8) for view, side in views}
    measured: dict[Block | Shown, list[Any]] = {block: [] for block in blocks}
    kept: list[Item] = []
    notices = []
    for item in items:
        if isinstance(frame := read(item), str):
            notices.append(frame)
        else:
            picture = frame if isinstance(frame, Picture) else Picture(frame)
            for (view, size), stack in stacks.items():
                resize(picture.view(view), size, stack[len(kept)])
            for block, values in measured.items():
                values.append(_measure(block, picture))
            kept.append(item)
    return kept, {view: stack[: len(kept)] for view, stack in stacks.items()}, measured, notices


def columns_of(block: Block, frame: np.ndarray, name: object) -> list[str]:
    """Call a function's block on one image, to learn its columns."""
    assert block.function
    return list(block.function.values(Shown.to(block).of(Picture(frame)), name))


def _measure(block: Block | Shown, picture: Picture) -> Any:
    if isinstance(block, Shown):
        return block.of(picture)
    measure = getattr(module := block.module, module.__name__.rpartition(".")[2])
    return measure(Shown.to(block).of(picture))
