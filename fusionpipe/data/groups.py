"""Groups of images that must stay on one side of every split: copies, joined with the user's own groups."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fusionpipe.console import notice, progress, some
from fusionpipe.data import copies
from fusionpipe.data.companions import stamp
from fusionpipe.data.components import join
from fusionpipe.data.dataset import Dataset, whereabouts
from fusionpipe.data.given_groups import Group, group_names, members, names_among
from fusionpipe.data.scan import holds
from fusionpipe.errors import InputError
from fusionpipe.files import digest, locked, read_cache, write_json


def copy_groups(files: dict[str, Path], cache: Path) -> dict[str, int]:
    """Map each content hash to the number of its set of copies."""
    hashes = sorted(files)  # so that names and folders have no say
    path = cache / "copies" / f"{digest([copies.REVISION, hashes])}.json"
    with locked(path.parent):
        labels = read_cache(path).get("labels", [])
        if len(labels) != len(hashes):
            stamps = [stamp(files[key]) for key in hashes]
            with progress("Finding copies", 1) as advance:
                shown = [0.0]

                def report(done: float) -> None:
                    advance(done - shown[0])
                    shown[0] = done

                labels = copies.find_copies([files[key] for key in hashes], report).tolist()
                report(1)
            for key, before in zip(hashes, stamps, strict=True):  # the cache is named after what the files held
                if not holds(files[key], key) or stamp(files[key]) != before:
                    raise InputError(f"{files[key]} changed during the run. Run it again once the files are at rest.")
            write_json(path, {"labels": labels})
    return dict(zip(hashes, labels, strict=True))


def files_of(dataset: Dataset) -> dict[str, Path]:
    return {key: dataset.root / path for key, path in zip(dataset.hashes, dataset.paths, strict=True)}


def find_copy_sets(*datasets: Dataset) -> np.ndarray:
    """Return a number for each image of the datasets in turn, which the versions of one picture share."""
    copy = copy_groups({key: path for d in datasets for key, path in files_of(d).items()}, datasets[0].cache)
    rows = [(d, path, key) for d in datasets for path, key in zip(d.paths, d.hashes, strict=True)]
    return join([[copy[key], (d.name, d.originals.get(path, path))] for d, path, key in rows])


def find_groups(*datasets: Dataset) -> np.ndarray:
    """Return a group number for each image of the datasets in turn. Groups join across datasets too."""
    sets, given = find_copy_sets(*datasets), _given(datasets)
    if links := [" and ".join(names_among(given, rows)) for rows in joining_copies(sets, given)]:
        named = some(list(dict.fromkeys(links)), 3)
        notice(f"Copies of one picture join groups that were given apart: {named}. `audit` shows the copies.")
    return join([[number, *own] for number, own in zip(sets.tolist(), given, strict=True)])


def joining_copies(sets: np.ndarray, given: list[list[Group]]) -> list[list[int]]:
    """Return the rows of each set of copies that lies in more than one of the given groups."""
    if not any(given):
        return []
    own = join([[row, *groups] for row, groups in enumerate(given)]).tolist()
    return [rows for rows in members(sets.tolist()).values() if len({own[row] for row in rows if given[row]}) > 1]


def name_groups(groups: np.ndarray, *datasets: Dataset) -> list[str]:
    """Return the name of each group of `find_groups`, by its number."""
    return group_names(groups, _given(datasets))


def _given(datasets: Sequence[Dataset]) -> list[list[Group]]:
    return [own for dataset in datasets for own in dataset.given_groups]


def copies_among(dataset: Dataset, others: dict[str, Path]) -> np.ndarray:
    """Mark the dataset's images that are one of `others`, or a copy of one that the workspace can still find."""
    files = files_of(dataset)
    files |= {key: path for key, path in others.items() if key not in files and holds(path, key)}
    if gone := others.keys() - files.keys():
        files |= {key: path for key, path in whereabouts(dataset.workspace).items() if key in gone and holds(path, key)}
    if lost := sorted(str(others[key]) for key in gone - files.keys()):
        notice(
            f"{len(lost):,} training images are gone, such as {lost[0]}, so warped copies of them may go unnoticed and "
            "raise the score. If they have moved, run `audit` on their new folder first."
        )
    copy = copy_groups(files, dataset.cache)
    seen = {copy[key] for key in others if key in copy}
    return np.array([copy[key] in seen for key in dataset.hashes])
