"""Compute blocks for images: each image is decoded once, in threads that overlap with the networks."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache
from importlib import import_module
from typing import TypeVar

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from fusionpipe.data.views import Picture, resize
from fusionpipe.errors import InputError
from fusionpipe.extractors.blocks import CELL_FOUND, Block
from fusionpipe.networks.devices import cores

Item = TypeVar("Item")
Rows = list[np.ndarray]  # a matrix for each block


def columns(block: Block, width: int) -> list[str]:
    if block.weights or block.name == CELL_FOUND:
        return [f"{block.label}_{index}" for index in range(width)]
    return list(import_module(f"fusionpipe.extractors.{block.name}").COLUMNS)


class Extractor:
    def __init__(self, blocks: Sequence[Block], device: str = "cpu") -> None:
        self.blocks = list(blocks)
        self.batch = 16
        self.runners = {}
        for block in blocks:
            if block.weights:
                from fusionpipe.networks.inference import GPU_BATCH, open_network

                self.runners[block] = open_network(
                    block.weights, block.layer, block.size, block.turns, device, block.precision
                )
                self.batch = 16 if device == "cpu" else GPU_BATCH

    def stream(
        self, items: Sequence[Item], read: Callable[[Item], np.ndarray | None]
    ) -> Iterator[tuple[list[Item], Rows]]:
        """Yield batches of items with their rows, in order and in bounded memory. Items read as None are dropped."""
        threads, pending = cores(), deque[Future]()
        before = cv2.getNumThreads()
        cv2.setNumThreads(1)
        pool = ThreadPoolExecutor(threads)
        try:
            with threadpool_limits(1, "blas"):
                for start in range(0, len(items), self.batch):
                    pending.append(pool.submit(self._compute, items[start : start + self.batch], read))
                    if len(pending) > 2 * threads:
                        yield pending.popleft().result()
                while pending:
                    yield pending.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)
            cv2.setNumThreads(before)

    def _compute(self, items: Sequence[Item], read: Callable[[Item], np.ndarray | None]) -> tuple[list[Item], Rows]:
        inputs = {block: (block.view, block.enhance, runner.size) for block, runner in self.runners.items()}
        stacks = {key: np.empty((len(items), key[2], key[2], 3), np.uint8) for key in set(inputs.values())}
        measured: dict[Block, list[np.ndarray]] = {block: [] for block in self.blocks if block not in inputs}
        kept: list[Item] = []
        for item in items:
            if (frame := read(item)) is not None:
                picture = Picture(frame)
                for (view, enhance, size), stack in stacks.items():
                    resize(picture.view(view, enhance), size, stack[len(kept)])
                for block, values in measured.items():
                    values.append(_measure(block, picture))
                kept.append(item)
        rows = []
        for block in self.blocks if kept else ():
            deep = block in inputs
            rows.append(
                self.runners[block].run(stacks[inputs[block]][: len(kept)]) if deep else np.stack(measured[block])
            )
            if not np.isfinite(rows[-1]).all():
                raise InputError(
                    f"{block.label} gave values that are not finite. Check its weights, or try precision=fp32."
                )
        return kept, rows


cached_extractor = lru_cache(maxsize=4)(Extractor)  # compiling a network takes seconds


def _measure(block: Block, picture: Picture) -> np.ndarray:
    if block.name == CELL_FOUND:
        return np.array([picture.cell.found], np.float32)
    measure = getattr(import_module(f"fusionpipe.extractors.{block.name}"), block.name)
    return measure(picture.cell if block.name == "morphology" else picture.view(block.view, block.enhance))
