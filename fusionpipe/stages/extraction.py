"""Bring a dataset's stores up to date, computing only the rows that no store or shard holds."""

import json
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from fusionpipe import __version__
from fusionpipe.console import duration, progress, say
from fusionpipe.data.dataset import Dataset
from fusionpipe.data.groups import files_of
from fusionpipe.data.scan import content_hash
from fusionpipe.errors import InputError
from fusionpipe.extractors.blocks import CELL_FOUND, Block
from fusionpipe.files import locked
from fusionpipe.networks.catalogue import entry
from fusionpipe.networks.devices import arithmetic, pick_device
from fusionpipe.stages.cluster import spread
from fusionpipe.store.features import Shelf, intact

SHARD_SECONDS, SHARD_ROWS = 15, 4096  # the most work that a kill can cost, and the most rows held in memory
CLUSTER_ROWS = 512
Job = tuple[tuple[Block, ...], list[Shelf], list[tuple[str, Path]], str, list[str]]


def ensure_stores(dataset: Dataset, blocks: Sequence[Block], device: str, scheduler: str | None = None) -> list[Path]:
    """Return each block's store, extracting what is missing. Cheap blocks finish first."""
    shelves = {
        block: Shelf(dataset.cache if block.name == CELL_FOUND else dataset.stores, block.stem) for block in blocks
    }
    stores = {block: shelf.path(dataset.paths, dataset.hashes) for block, shelf in shelves.items()}
    with locked(dataset.stores):
        if missing := [block for block, path in stores.items() if not intact(path)]:
            for leftover in [*dataset.stores.glob(".*.tmp"), *dataset.stores.glob(".shards/.*.tmp")]:
                leftover.unlink()
            _extract(dataset, {block: shelves[block] for block in missing}, device, scheduler)
    return [stores[block] for block in blocks]


def _extract(dataset: Dataset, shelves: dict[Block, Shelf], device: str, scheduler: str | None) -> None:
    from fusionpipe.extractors.extract import cached_extractor

    blocks, files = list(shelves), files_of(dataset)
    if scheduler:  # the workers' hardware decides the arithmetic
        ((device, formats),) = spread(scheduler, _hardware, [(blocks, device)])
    else:
        device, formats = _hardware(blocks, device)
    number = dict(zip(blocks, formats, strict=True))
    done = {block: shelves[block].rows(number[block]) for block in blocks}
    _estimate({block: len(files.keys() - done[block].keys()) for block in blocks}, device)
    for deep in (False, True):
        together = [block for block in blocks if bool(block.weights) == deep]
        needs: dict[tuple[Block, ...], list[tuple[str, Path]]] = defaultdict(list)
        for key, path in files.items():
            needs[tuple(block for block in together if key not in done[block])].append((key, path))
        needs.pop((), None)
        for wanted, items in needs.items():
            title = ", ".join(block.label for block in wanted if block.name != CELL_FOUND) or "Finding cells"
            step = CLUSTER_ROWS if scheduler else len(items)
            jobs: list[Job] = [
                (wanted, [shelves[b] for b in wanted], items[start : start + step], device, [number[b] for b in wanted])
                for start in range(0, len(items), step)
            ]
            with progress(title, len(items)) as advance:
                if scheduler:
                    for count in spread(scheduler, _write_shards, jobs):
                        advance(count)
                else:
                    _write_shards(*jobs[0], advance)
        for block in together:
            provenance = {"block": block.label, "recipe": json.dumps(block.recipe), "arithmetic": number[block]}
            made = {"dataset": dataset.title, "fusionpipe": __version__, "created": f"{datetime.now(UTC):%FT%TZ}"}
            shelves[block].assemble(dataset.paths, dataset.hashes, provenance | made)
    cached_extractor.cache_clear()  # free the networks' memory for the next stage


def _hardware(blocks: Sequence[Block], device: str) -> tuple[str, list[str]]:
    device = pick_device(device) if any(block.weights for block in blocks) else "cpu"
    return device, [arithmetic(b.weights.network, device, b.precision) if b.weights else "exact" for b in blocks]


def _estimate(counts: dict[Block, int], device: str) -> None:
    """Give a rough time from typical costs; the progress bars then give the measured one."""
    from joblib import cpu_count

    seconds = 0.0
    for block, count in counts.items():
        cost = entry(block.weights.network).milliseconds * block.turns if block.weights else 1.5
        seconds += count * cost / 1000 / (cpu_count() if device == "cpu" or not block.weights else 100)
    if any(counts.values()):
        say(f"Extracting features of {max(counts.values()):,} images on {device}: roughly {duration(seconds)}")


def _write_shards(
    blocks: tuple[Block, ...],
    shelves: list[Shelf],
    items: list[tuple[str, Path]],
    device: str,
    formats: list[str],
    advance: Callable[[float], None] = lambda count: None,
) -> int:
    from fusionpipe.data.decode import decode
    from fusionpipe.extractors.extract import cached_extractor, columns

    def read(item: tuple[str, Path]) -> np.ndarray:
        data = item[1].read_bytes()
        if content_hash(data) != item[0]:
            raise InputError(f"{item[1]} changed during the run. Run it again; finished rows are kept.")
        return decode(data)

    if _hardware(blocks, device)[1] != formats:
        raise InputError("The workers differ in the arithmetic that they offer. Use precision=fp32.")
    hashes: list[str] = []
    held: list[list[np.ndarray]] = []
    since = time.monotonic()
    for batch, rows in cached_extractor(blocks, device).stream(items, read):
        hashes += [key for key, _ in batch]
        held.append(rows)
        advance(len(batch))
        if len(hashes) >= SHARD_ROWS or time.monotonic() - since > SHARD_SECONDS or batch[-1] == items[-1]:
            for block, shelf, number, parts in zip(blocks, shelves, formats, zip(*held, strict=True), strict=True):
                shelf.add_shard(hashes, np.concatenate(parts), columns(block, parts[0].shape[1]), number)
            hashes, held, since = [], [], time.monotonic()
    return len(items)
