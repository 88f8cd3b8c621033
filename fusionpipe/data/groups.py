"""Groups of images that must stay on one side of every split: copies, joined with the user's own groups."""

from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path

import numpy as np

from fusionpipe.console import progress
from fusionpipe.data import copies
from fusionpipe.data.dataset import Dataset
from fusionpipe.files import digest, locked, read_cache, write_json


def copy_groups(files: dict[str, Path], cache: Path) -> dict[str, int]:
    """Map each content hash to the number of its set of copies."""
    hashes = sorted(files)  # so that names and folders have no say
    path = cache / "copies" / f"{digest([copies.REVISION, hashes])}.json"
    with locked(path.parent):
        labels = read_cache(path).get("labels", [])
        if len(labels) != len(hashes):
            with progress("Finding copies", 1) as advance:
                shown = [0.0]

                def report(done: float) -> None:
                    advance(done - shown[0])
                    shown[0] = done

                labels = copies.find_copies([files[key] for key in hashes], report).tolist()
                report(1)
            write_json(path, {"labels": labels})
    return dict(zip(hashes, labels, strict=True))


def files_of(dataset: Dataset) -> dict[str, Path]:
    return {key: dataset.root / path for key, path in zip(dataset.hashes, dataset.paths, strict=True)}


def find_groups(*datasets: Dataset) -> np.ndarray:
    """Return a group number for each image of the datasets in turn. Groups join across datasets too."""
    copy = copy_groups({key: path for d in datasets for key, path in files_of(d).items()}, datasets[0].cache)
    return join([[copy[key], *names] for d in datasets for key, names in zip(d.hashes, d.given_groups, strict=True)])


def copies_among(dataset: Dataset, others: dict[str, Path]) -> np.ndarray:
    """Mark the dataset's images that are one of `others`, or a copy of one that is still on disk."""
    files = files_of(dataset)
    files |= {key: path for key, path in others.items() if key not in files and path.is_file()}
    copy = copy_groups(files, dataset.cache)
    seen = {copy[key] for key in others if key in copy}
    return np.array([copy[key] in seen for key in dataset.hashes])


def join(keys: Sequence[Iterable[Hashable]]) -> np.ndarray:
    """Number the rows so that any two that share a key, even through other rows, share a number."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    first: dict[Hashable, int] = {}
    edges = np.array([(row, first.setdefault(key, row)) for row, own in enumerate(keys) for key in own]).T
    return connected_components(coo_array((np.ones(edges.shape[1]), tuple(edges)), (len(keys),) * 2), directed=False)[1]
