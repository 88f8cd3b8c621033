"""A dataset as it is on disk now: its readable images with their hashes, labels, splits and given groups."""

import os
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fusionpipe.console import notice, say, some
from fusionpipe.data import known
from fusionpipe.data.archives import unpack
from fusionpipe.data.layout import class_key, find_classes, find_splits, one_spelling
from fusionpipe.data.scan import inspect, walk
from fusionpipe.data.sheets import Sheet, read_sheet
from fusionpipe.errors import InputError, unknown
from fusionpipe.files import read_cache, write_json
from fusionpipe.options import Data, pairs, split


@dataclass
class Dataset:
    name: str
    source: Path  # the folder or zip that was given
    root: Path  # the folder that paths are relative to
    workspace: Path
    paths: list[str]
    hashes: list[str]
    labels: np.ndarray  # '' for an image that has none
    is_test: np.ndarray
    given_groups: list[list[str]]
    unreadable: dict[str, str]
    excluded: dict[str, str]
    notes: list[str]
    synthetic: bool

    @property
    def stores(self) -> Path:
        return self.workspace / "features" / self.name

    @property
    def cache(self) -> Path:
        return self.stores / ".cache"

    @property
    def results(self) -> Path:
        return self.workspace / "results" / self.name

    @property
    def title(self) -> str:
        return self.name + " (synthetic images)" * self.synthetic

    def about(self, groups: np.ndarray) -> dict[str, list[Any]]:
        """Return each image's path, label, group and split, as columns."""
        splits = np.where(self.is_test, "test", "train").tolist()
        return {"path": self.paths, "label": self.labels.tolist(), "group": groups.tolist(), "split": splits}

    def require_labels(self) -> None:
        classes = sorted(set(self.labels[~self.is_test]) - {""})
        if len(classes) < 2:
            found = f"only the class {classes[0]}" if classes else "no classes"
            raise InputError(f"{self.source} has {found} to train on. Give it a folder a class, or labels=SHEET.")


def open_dataset(options: Data) -> Dataset:
    workspace, given = Path(options.workspace).expanduser().resolve(), str(options.dataset)
    source = Path(os.path.normpath(known.locate(given, workspace).absolute()))
    name = options.name or (given if given == known.DEMO else source.name if source.is_dir() else source.stem)
    if not name or name.startswith(".") or re.search(r"[/\\:]", name):
        raise InputError(f"'{name}' cannot name a dataset's folder in the workspace. Give a plain word as name=.")
    source, cache = source.resolve(), workspace / "features" / name / ".cache"
    owner = workspace / "results" / name / ".dataset.json"
    before = read_cache(owner)
    moved = before and before["source"] != str(source)
    taken = InputError(
        f"The name '{name}' already belongs to {before.get('source')} in this workspace. "
        f"Give {source} its own, as in name={name}-2."
    )
    if moved and Path(before["source"]).exists():
        raise taken
    root = source if source.is_dir() else unpack(source, cache / "unpacked")
    found, excluded = walk(root, [workspace / folder for folder in ("features", "results", "models")])
    if not found:
        raise InputError(f"{source} holds no JPEG, PNG, BMP, TIFF or WebP images. Check the path.")

    folder = {path: path.rpartition("/")[0] for path in found}
    splits, left_out = find_splits(set(folder.values()))
    sheet = _sheet(options, root, found, excluded, splits)
    side = {path: sheet.splits.get(path) or splits.get(folder[path]) for path in found}
    outside = {path: left_out[folder[path]] for path in found if not side[path]}
    for reason, count in Counter(outside.values()).items():
        example = next(path for path in outside if outside[path] == reason)
        notice(f"{count:,} images, such as {example}, are excluded: they are {reason}.")
    excluded |= outside
    hashes, unreadable = inspect(root, [path for path in found if path not in excluded], cache / "scan.json")
    for path, reason in unreadable.items():
        notice(f"{path} is unreadable and left out: {reason}")
    if not hashes:
        raise InputError(f"None of the images in {source} can be read.")
    sample = sorted(set(hashes.values()))[:200]
    if moved and 2 * len(set(hashes.values()) & set(before["sample"])) < len(before["sample"]):
        raise taken  # the first folder is gone, but this is not the same images in a new place
    if before != (record := {"source": str(source), "sample": sample}):
        write_json(owner, record)

    paths = list(hashes)
    if sheet.labels is None:
        classes = find_classes({folder[path] for path in found if side[path]}, options.class_level)
        labels = [classes[folder[path]] for path in paths]
    else:
        labels = [sheet.labels.get(path, "") for path in paths]
    dataset = Dataset(
        *(name, source, root, workspace, paths, list(hashes.values())),
        labels=_relabel(labels, options),
        is_test=np.array([side[path] == "test" for path in paths]),
        given_groups=_given_groups(paths, sheet, options.group_pattern),
        unreadable=unreadable,
        excluded=dict(sorted(excluded.items())),
        notes=sheet.notes,
        synthetic=given == known.DEMO,
    )
    _describe(dataset)
    return dataset


def _sheet(options: Data, root: Path, images: list[str], others: dict[str, str], folders: Iterable[str]) -> Sheet:
    """Read the sheet that was given or, where there are no class folders, the dataset's own labels.csv."""
    if options.labels:
        path = Path(options.labels).expanduser()
        return read_sheet(root / path if not path.exists() and (root / path).exists() else path, images)
    own = [name for name in others if re.fullmatch(r"(.*/)?labels\.(csv|tsv|xlsx)", name, re.IGNORECASE)]
    if own and len(set(find_classes(folders, options.class_level).values()) - {""}) > 1:
        notice(f"Classes come from the folders. To use the labels or groups in {own[0]}, give labels={own[0]}.")
    elif len(own) == 1:
        say(f"Taking labels from {own[0]}")
        return read_sheet(root / own[0], images)
    return Sheet()


def _relabel(labels: list[str], options: Data) -> np.ndarray:
    renamed = {class_key(old): new for old, new in pairs("rename", options.rename, "OLD=NEW,...").items()}
    if renamed and not renamed.keys() & set(map(class_key, set(labels))):  # it may be meant for a second set
        notice(f"rename= names none of these classes: {some(sorted(set(labels) - {''}), 20)}.")
    new = {label: renamed.get(class_key(label), label) for label in set(labels)}
    spelling = one_spelling(new[label] for label in labels)
    present = {class_key(label): label for label in spelling.values() if label}
    wanted = {class_key(name): name for name in split(options.classes)}
    for key in wanted.keys() - present.keys():
        raise unknown("class", wanted[key], present.values())
    new = {old: spelling[name] if not wanted or class_key(name) in wanted else "" for old, name in new.items()}
    return np.array([new[label] for label in labels])


def pattern_groups(paths: list[str], pattern: str | None) -> list[list[str]]:
    """Return for each path a list of the group that the pattern finds in it, if any."""
    if not pattern:
        return [[] for _ in paths]
    try:
        expression = re.compile(pattern)
    except re.error as error:
        raise InputError(f"group_pattern={pattern} is not a regular expression: {error}.") from None
    matches = [expression.search(path.rpartition("/")[2]) or expression.search(path) for path in paths]
    return [[f"pattern:{match.groups() or match[0]}".casefold()] if match else [] for match in matches]


def _given_groups(paths: list[str], sheet: Sheet, pattern: str | None) -> list[list[str]]:
    found = dict(zip(paths, pattern_groups(paths, pattern), strict=True))
    if pattern and (missed := [path for path in paths if not found[path]]):
        raise InputError(f"group_pattern={pattern} finds no group in {some(missed, 3)}. It must match every image.")
    return [found[path] + sheet.groups.get(path, []) for path in paths]


def _describe(dataset: Dataset) -> None:
    counts = {
        "in the test split": int(dataset.is_test.sum()),
        "without a class": int((dataset.labels == "").sum()),
        "unreadable": len(dataset.unreadable),
        "other files excluded (the audit lists them)": len(dataset.excluded),
    }
    details = "".join(f", {count:,} {what}" for what, count in counts.items() if count)
    say(f"{dataset.title}: {len(dataset.paths):,} images in {len(set(dataset.labels) - {''})} classes{details}")
    for note in dataset.notes:
        notice(note)
