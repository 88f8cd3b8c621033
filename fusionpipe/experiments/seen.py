"""Find the images that a network or a model was trained on, whatever has become of them or of its features since."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from fusionpipe.cells.views import View
from fusionpipe.data.dataset import Dataset
from fusionpipe.data.groups import copies_among
from fusionpipe.data.prints import alike, alike_in_signs, prints_of
from fusionpipe.data.scan import holds
from fusionpipe.data.sources import Sources
from fusionpipe.errors import InputError
from fusionpipe.files import locked, read_cache, write_json
from fusionpipe.networks.weights import MARK, READY_SIGNS, Weights, find_weights
from fusionpipe.store.features import BlockStores, describe, intact, read_features

ROLES = ("fitted", "validation")
SEEN_COLUMN = "seen_in_training"  # an exported table's mark on those images
FITTED = "fitted.json"  # in a dataset's cache: by its print, the hash, path and groups of each image fitted on
LEAST_ROWS, MOST_ROWS = 10, 500  # on which a table is compared with a store


def trained_on(sources: Sources, weights: Weights, roles: Sequence[str] = ROLES) -> np.ndarray:
    """Mark the images that the weights record, and their copies."""
    dataset, record = sources.dataset, weights.training
    files = {key: Path(path) for role in roles for key, path in record.get(role, {}).items()}
    if not record.get("cells"):
        return np.array([key in files for key in dataset.hashes])
    seen, here = np.isin([key[:MARK] for key in dataset.hashes], record.get("marks", ())), set(dataset.hashes)
    if record.get("marks") and len(rows := np.flatnonzero(~seen)):
        with np.load(READY_SIGNS) as public:
            signs = public["signs"][np.isin(public["marks"], np.array(record["marks"], "S"))]
        seen[rows] = alike_in_signs(prints_of(sources, rows.tolist()), signs)
    if files:
        seen |= copies_among(dataset, files)
    prints = record.get("prints", {})
    seen |= _mates(dataset, {prints[key] for key in files.keys() & prints.keys()})
    if gone := [prints[key] for key in (files.keys() & prints.keys()) - here if not holds(files[key], key)]:
        seen |= alike(prints_of(sources), gone)
    return seen


def note_fitted(sources: Sources, rows: Sequence[int]) -> list[str]:
    """Return the prints of images that are fitted on. Their groups stay in the workspace, as they may name patients."""
    prints, files, path = prints_of(sources, rows), [sources[row] for row in rows], sources.dataset.cache / FITTED
    groups = ([(group.kind, group.key, group.member) for group in sources.dataset.given_groups[row]] for row in rows)
    noted = {text: [file.hash, str(file.path), own] for text, file, own in zip(prints, files, groups, strict=True)}
    with locked(path.parent):
        write_json(path, read_cache(path) | noted)
    return prints


def fitted_on(sources: Sources, prints: Sequence[str]) -> np.ndarray:
    """Mark the images that a model has prints of, and the copies and named groups of those that the workspace knows."""
    dataset, wanted, own = sources.dataset, set(prints), prints_of(sources)
    copies = copies_among(dataset, {key: Path(path) for _, key, path, _ in _noted(dataset, wanted)})
    return alike(own, prints) | np.isin(own, prints) | copies | _mates(dataset, wanted)


def _noted(dataset: Dataset, prints: set[str]) -> Iterator[tuple[Any, ...]]:
    """Yield what any dataset of the workspace has noted of these prints, after whether that is this dataset."""
    for path in dataset.stores.parent.glob(f"*/{dataset.cache.name}/{FITTED}"):
        yield from (
            (path.parent == dataset.cache, *noted) for text, noted in read_cache(path).items() if text in prints
        )


def _mates(dataset: Dataset, prints: set[str]) -> np.ndarray:
    """Mark the images in a named group of those. Only within one pool are its members' namesakes kept apart."""
    groups = {tuple(each if own else each[:2]) for own, *_, named in _noted(dataset, prints) for each in named}
    keys = ([(group.kind, group.key, group.member) for group in named] for named in dataset.given_groups)
    return np.array([any(key in groups or key[:2] in groups for key in named) for named in keys], bool)


def networks_behind(values: np.ndarray, sources: Sources) -> Iterator[Weights]:
    """Yield the workspace's trained networks that gave a column of this table, under any heading or in any unit."""
    workspace, trained = sources.dataset.workspace, {}
    for path in workspace.glob("models/**/*.safetensors"):
        with suppress(InputError):
            weights = find_weights(path.stem, path)
            trained[weights.digest] = weights
    for store in filter(intact, workspace.glob("features/*/*.h5") if trained else ()):
        about = describe(store)
        if about.get("weights") in trained:
            places = BlockStores(store.parent, store.stem).rows(about["arithmetic"])
            keys = sources.keys(View(about["view"], "none", about["view_revision"]).method.hides)
            rows = [row for row in np.flatnonzero(values[: len(keys)].any(1)) if keys[row] in places]
            if len(rows) >= LEAST_ROWS:
                rows = rows[:: 1 + len(rows) // MOST_ROWS]
                stored = read_features(store)[[places[keys[row]][1] for row in rows]]
                if (np.abs(_unit(values[rows]).T @ _unit(stored)) > 0.9999).any():
                    yield trained[about["weights"]]


def _unit(values: np.ndarray) -> np.ndarray:
    """Centre columns and give them length 1. Those with few distinct values could agree by chance, and are dropped."""
    values = values[:, np.count_nonzero(np.diff(np.sort(values, 0), axis=0), 0) >= min(len(values) // 2, 20)]
    values = values - values.mean(0)
    return values / np.linalg.norm(values, axis=0)
