"""Bring a dataset's stores up to date, computing only the rows that no store or shard holds."""

import json
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from fusionpipe import __version__
from fusionpipe.console import duration, progress, say
from fusionpipe.data.sources import Source, Sources
from fusionpipe.errors import InputError
from fusionpipe.extractors.blocks import Block
from fusionpipe.extractors.catalogue import CELL_FOUND
from fusionpipe.extractors.portable import for_worker, on_worker
from fusionpipe.files import locked
from fusionpipe.networks.catalogue import WITHOUT_BF16, architecture
from fusionpipe.networks.devices import arithmetic, pick_device
from fusionpipe.parallel.cluster import run_jobs, spread
from fusionpipe.specs import Hardware
from fusionpipe.store.features import BlockStores, intact, read_columns

SHARD_SECONDS, SHARD_ROWS = 15, 4096  # the most work that a kill can cost, and the most rows held in memory
CLUSTER_ROWS = 512
WRITERS = 4  # stores that are assembled at once; much of that is waiting for the disk
Item = tuple[Source, tuple[str, ...]]  # an image, and its key for each block
Job = tuple[tuple[Block, ...], list[BlockStores], list[Item], str, list[str]]


def ensure_stores(sources: Sources, blocks: Sequence[Block], hardware: Hardware) -> list[Path]:
    """Return each block's store, extracting what is missing. Each image is decoded once for all of them."""
    dataset = sources.dataset
    keys = {block: sources.keys(block.view.method.hides) for block in blocks}
    others = [folder for folder in sorted(dataset.stores.parent.glob("[!.]*/")) if folder != dataset.stores]
    places = {}
    for block in blocks:
        inner = dataset.cache.name if block.name == CELL_FOUND else ""
        places[block] = BlockStores(dataset.stores / inner, block.stem, tuple(folder / inner for folder in others))
    stores = {block: place.path(dataset.paths, keys[block]) for block, place in places.items()}
    with locked(dataset.stores):
        if missing := [block for block, path in stores.items() if not intact(path)]:
            for leftover in [*dataset.stores.glob(".*.tmp"), *dataset.stores.glob(".shards/.*.tmp")]:
                leftover.unlink()
            _extract(sources, {block: places[block] for block in missing}, keys, hardware)
    return [stores[block] for block in blocks]


def _extract(
    sources: Sources, places: dict[Block, BlockStores], keys: dict[Block, list[str]], hardware: Hardware
) -> None:
    from fusionpipe.extractors.extract import cached_extractor, columns_of

    dataset, blocks, device, scheduler = sources.dataset, list(places), hardware.device, hardware.scheduler
    sent = {block: for_worker(block) if scheduler else block for block in blocks}
    if scheduler:  # the workers' hardware decides the arithmetic
        ((device, formats),) = spread(scheduler, _arithmetic, [(list(sent.values()), device)])
    else:
        device, formats = _arithmetic(blocks, device)
    number = dict(zip(blocks, formats, strict=True))
    done = {block: places[block].rows(number[block]) for block in blocks}
    for block in blocks:
        if block.function:  # every image must give the columns of the rows so far, or else of the first
            stored = next((path for path, _ in done[block].values()), None)
            columns = read_columns(stored) if stored else columns_of(block, sources[0].read(), sources[0].path)
            sent[block] = sent[block].with_columns(columns)
    _estimate({block: len(set(keys[block]) - done[block].keys()) for block in blocks}, device, number)
    needs: dict[tuple[Block, ...], list[Item]] = defaultdict(list)
    for row in {key: row for row, key in enumerate(dataset.hashes)}.values():
        if wanted := tuple(block for block in blocks if keys[block][row] not in done[block]):
            needs[wanted].append((sources[row], tuple(keys[block][row] for block in wanted)))
    for wanted, items in needs.items():
        title = ", ".join(block.label for block in wanted if block.name != CELL_FOUND) or "Finding cells"
        step = CLUSTER_ROWS if scheduler else len(items)
        job = tuple(sent[b] for b in wanted), [places[b] for b in wanted]
        jobs: list[Job] = [
            (*job, items[start : start + step], device, [number[b] for b in wanted])
            for start in range(0, len(items), step)
        ]
        with progress(title, len(items)) as advance:
            run_jobs(scheduler, _write_shards, jobs, advance)

    def assemble(block: Block) -> None:
        provenance = {"block": block.label, "recipe": json.dumps(block.recipe), "arithmetic": number[block]}
        made = {"dataset": dataset.title, "fusionpipe": __version__, "created": f"{datetime.now(UTC):%FT%TZ}"}
        places[block].assemble(dataset.paths, keys[block], provenance | made)

    with ThreadPoolExecutor(WRITERS) as pool:
        list(pool.map(assemble, blocks))
    cached_extractor.cache_clear()  # free the networks' memory for the next stage


def _arithmetic(blocks: Sequence[Block], device: str) -> tuple[str, list[str]]:
    device = pick_device(device) if any(block.weights for block in blocks) else "cpu"
    return device, [arithmetic(b.weights.network, device, b.precision) if b.weights else "exact" for b in blocks]


def _estimate(counts: dict[Block, int], device: str, number: dict[Block, str]) -> None:
    """Give a rough time from typical costs; the progress bars then give the measured one."""
    from joblib import cpu_count

    seconds = 0.0
    for block, count in counts.items():
        cost = 1.5
        if block.weights:
            usual = architecture(block.weights.network)
            cost = usual.milliseconds * block.turns * ((block.size or 224) / (usual.size or 224)) ** 2
            cost *= WITHOUT_BF16 if usual.bf16 and number[block] == "f32" else 1
        seconds += count * cost / 1000 / (cpu_count() if device == "cpu" or not block.weights else 100)
    if any(counts.values()):
        say(f"Extracting features of {max(counts.values()):,} images on {device}: roughly {duration(seconds)}")


def _write_shards(
    blocks: tuple[Block, ...],
    places: list[BlockStores],
    items: list[Item],
    device: str,
    formats: list[str],
    advance: Callable[[float], None] = lambda count: None,
) -> int:
    from fusionpipe.extractors.extract import cached_extractor

    blocks = tuple(map(on_worker, blocks))
    if _arithmetic(blocks, device)[1] != formats:
        raise InputError("The workers differ in the arithmetic that they offer. Use precision=fp32.")
    keys: list[tuple[str, ...]] = []
    held: list[list[np.ndarray]] = []
    since = time.monotonic()
    extractor = cached_extractor(blocks, device)
    for batch, rows in extractor.stream(items, lambda item: item[0].read(), lambda item: item[0].path):
        keys += [own for _, own in batch]
        held.append(rows)
        advance(len(batch))
        if len(keys) >= SHARD_ROWS or time.monotonic() - since > SHARD_SECONDS or batch[-1] == items[-1]:
            for i, block in enumerate(blocks):
                values = np.concatenate([part[i] for part in held])
                places[i].add_shard([own[i] for own in keys], values, block.columns(values.shape[1]), formats[i])
            keys, held, since = [], [], time.monotonic()
    return len(items)
