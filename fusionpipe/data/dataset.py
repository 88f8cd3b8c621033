"""A dataset as it is on disk now: its readable images with their hashes, labels, splits and given groups."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import translate
from pathlib import Path
from typing import Any

import numpy as np

from fusionpipe.console import notice, say, some
from fusionpipe.data import known
from fusionpipe.data.archives import unpack, wrapped
from fusionpipe.data.companions import find_masks, find_originals
from fusionpipe.data.given_groups import Group, folder_groups, group_names, pattern_groups, search_paths
from fusionpipe.data.layout import class_key, find_classes, find_splits, one_spelling
from fusionpipe.data.scan import inspect, walk
from fusionpipe.data.sheet_files import find_sheet
from fusionpipe.data.sheets import Sheet
from fusionpipe.errors import InputError, unknown
from fusionpipe.files import read_cache, write_json
from fusionpipe.specs import DatasetSpec
from fusionpipe.workspace import Workspace

SCAN = "scan.json"  # in a dataset's cache
OWNER = ".dataset.json"  # beside a dataset's results: its folder, the workspace, and a sample of its hashes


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
    given_groups: list[list[Group]]
    unreadable: dict[str, str]
    excluded: dict[str, str]
    notes: list[str]
    synthetic: bool
    originals: dict[str, str] = field(default_factory=dict)  # for each image that is another one, segmented
    members: list["Dataset"] = field(default_factory=list)  # of a pool, whose images are theirs in turn
    whole: "Dataset | None" = None  # the set that these images were picked from
    sheet_has_groups: bool = False
    named_columns: Sequence[str] = ()  # the headings given for its labels and groups

    @property
    def stores(self) -> Path:
        return Workspace(self.workspace).stores(self.name)

    @property
    def cache(self) -> Path:
        return Workspace(self.workspace).cache(self.name)

    @property
    def results(self) -> Path:
        return Workspace(self.workspace).results(self.name)

    @property
    def title(self) -> str:
        return f"{self.name} (synthetic images)" if self.synthetic else self.name

    @property
    def photographs(self) -> bool:
        """Is this a set of small everyday photographs, for pretraining?"""
        return self.name in known.PHOTOGRAPHS

    @property
    def sets(self) -> np.ndarray:
        """The name of the set that each image comes from."""
        members = self.members or [self]
        return np.repeat([member.name for member in members], [len(member.paths) for member in members])

    def about(self, groups: np.ndarray) -> dict[str, list[Any]]:
        """Return each image's path, label, group and split, as columns. Groups are numbers unless some were given."""
        if any(self.given_groups):
            groups = np.array(group_names(groups, self.given_groups))[groups]
        splits = np.where(self.is_test, "test", "train").tolist()
        return {"path": self.paths, "label": self.labels.tolist(), "group": groups.tolist(), "split": splits}

    def only(self, rows: np.ndarray) -> "Dataset":
        """Return some of the images. They are still decoded as in the whole set."""
        lists: Any = {key: [getattr(self, key)[row] for row in rows] for key in ("paths", "hashes", "given_groups")}
        return replace(self, labels=self.labels[rows], is_test=self.is_test[rows], members=[], whole=self, **lists)

    def require_labels(self) -> None:
        classes = sorted(set(self.labels[~self.is_test]) - {""})
        if len(classes) < 2:
            found = f"only the class {classes[0]}" if classes else "no classes"
            fix = "Give it a folder a class, labels=SHEET or label_pattern=, or name the folders' class_level=."
            raise InputError(" ".join([f"{self.source} has {found} to train on.", fix, *self.notes]))


def open_dataset(spec: DatasetSpec) -> Dataset:
    workspace, given = Workspace.at(spec.workspace), str(spec.dataset)
    source = Path(os.path.normpath(known.locate(given, workspace.root).absolute()))
    name = spec.name or (given if given == known.DEMO else source.name if source.is_dir() else source.stem)
    if not name or name.startswith(".") or re.search(r"[/\\:]", name):
        raise InputError(f"'{name}' cannot name a dataset's folder in the workspace. Give a plain word as name=.")
    source, cache = source.resolve(), workspace.cache(name)
    owner = workspace.results(name) / OWNER
    before = read_cache(owner)
    moved = before and str(source) not in (
        before["source"],
        workspace.follow(before["source"], before.get("workspace")),
    )
    taken = InputError(
        f"The name '{name}' already belongs to {before.get('source')} in this workspace. "
        f"Give {source} its own, as in name={name}-2."
    )
    if moved and Path(before["source"]).exists():
        raise taken
    root, found, excluded = _list_files(source, workspace, cache)
    unwanted = _unwanted([*found, *excluded], spec.exclude)
    others = [path for path in excluded if path not in unwanted]
    outside = {path: unwanted[path] for path in found if path in unwanted}
    outside |= find_masks(root, [path for path in found if path not in outside], cache)
    folder = {path: path.rpartition("/")[0] for path in found if path not in outside}

    splits, left_out = find_splits(set(folder.values()))
    sheet = find_sheet(spec, root, list(folder), others, splits)
    side = {path: sheet.splits.get(path) or splits.get(folder[path]) for path in folder}
    outside |= {path: left_out[folder[path]] for path in folder if not side[path]}
    for reason, count in Counter(outside.values()).items():
        example = next(path for path in outside if outside[path] == reason)
        notice(f"{count:,} images, such as {example}, are excluded: they are {reason}.")
    hashes, unreadable = inspect(root, [path for path in found if path not in outside], cache / SCAN)
    for path, reason in unreadable.items():
        notice(f"{path} is unreadable and left out: {reason}")
    if not hashes:
        raise InputError(f"None of the images in {source} can be {'read' if unreadable else 'used'}.")
    if moved and not holds_most(before, hashes.values()):
        raise taken  # the first folder is gone, but this is not the same images in a new place

    paths = list(hashes)
    if spec.label_pattern:
        labels = _pattern_labels(paths, spec.label_pattern)
    elif sheet.labels is None:
        classes = find_classes({folder[path] for path in folder if side[path]}, spec.class_level)
        labels = [classes[folder[path]] for path in paths]
    else:
        labels = [sheet.labels.get(path, "") for path in paths]
    dataset = Dataset(
        *(name, source, root, workspace.root, paths, list(hashes.values())),
        labels=relabel(labels, spec),
        is_test=np.array([side[path] == "test" for path in paths]),
        given_groups=_given_groups(paths, labels, sheet, spec),
        unreadable=unreadable,
        excluded=dict(sorted((excluded | outside).items())),
        notes=sheet.notes,
        synthetic=given == known.DEMO,
        originals=find_originals(root, paths, labels, cache),
        sheet_has_groups=any(sheet.groups.values()),
        named_columns=[*filter(None, [spec.label_column]), *(spec.group_column or ())],
    )
    record = {"source": str(source), "workspace": str(workspace.root), "sample": sorted(set(dataset.hashes))[:200]}
    if before != record:
        write_json(owner, record)
    _describe(dataset)
    return dataset


def whereabouts(workspace: Path) -> dict[str, Path]:
    """Return where the workspace's datasets last saw the image with each hash."""
    found: dict[str, Path] = {}
    for owner in sorted(Workspace(workspace).results("").glob(f"*/{OWNER}")):
        if (root := Path(read_cache(owner).get("source", ""))).is_dir():
            scanned = read_cache(Workspace(workspace).cache(owner.parent.name) / SCAN)
            found |= {stamp[-1]: root / path for path, stamp in scanned.items()}
    return found


def holds_most(record: dict[str, Any], hashes: Iterable[str]) -> bool:
    return 2 * len(set(hashes) & set(record["sample"])) >= len(record["sample"])


def _list_files(source: Path, workspace: Workspace, cache: Path) -> tuple[Path, list[str], dict[str, str]]:
    """Return the folder that holds the images, their paths in it, and its other files."""
    root = source if source.is_dir() else unpack(source, cache / "unpacked")
    found, excluded = walk(root, workspace.outputs)
    if source.is_dir() and not found and len(zips := wrapped(root, found, excluded)) == 1:  # a download, half unpacked
        return _list_files(zips[0], workspace, cache)
    if not found:
        raise InputError(f"{source} holds no JPEG, PNG, BMP, TIFF, WebP or HEIC images. Check the path.")
    return root, found, excluded


def _unwanted(paths: list[str], patterns: Sequence[str]) -> dict[str, str]:
    """Return the files that a pattern names by their path or name, or by those of a folder above them."""
    found: dict[str, str] = {}
    for pattern in patterns:
        plain = pattern.replace("\\", "/").removeprefix("./").strip("/").replace("[", "[[]")
        expression = re.compile(translate(f"*/{plain}/*"), re.IGNORECASE)
        named = [path for path in paths if expression.match(f"/{path}/")]
        if not named:
            notice(f"exclude={pattern} names no file. Write * for any text, as in *_old.jpg.")
        found |= dict.fromkeys(named, f"named by exclude={pattern}")
    return found


def _pattern_labels(paths: list[str], pattern: str) -> list[str]:
    labels = search_paths("label_pattern", pattern, paths)
    if not any(labels):
        raise InputError(f"label_pattern={pattern} finds no class in any image, such as {paths[0]}.")
    return labels


def relabel(labels: list[str], spec: DatasetSpec) -> np.ndarray:
    renamed = {class_key(old): new for old, new in spec.rename.items()}
    if renamed and not renamed.keys() & set(map(class_key, set(labels))):  # it may be meant for a second set
        notice(f"rename= names none of these classes: {some(sorted(set(labels) - {''}), 20)}.")
    new = {label: renamed.get(class_key(label), label) for label in set(labels)}
    spelling = one_spelling(new[label] for label in labels)
    present = {class_key(label): label for label in spelling.values() if label}
    wanted = {class_key(name): name for name in spec.classes}
    for key in wanted.keys() - present.keys():
        raise unknown("class", wanted[key], present.values())
    new = {old: spelling[name] if not wanted or class_key(name) in wanted else "" for old, name in new.items()}
    return np.array([new[label] for label in labels])


def _given_groups(paths: list[str], labels: list[str], sheet: Sheet, spec: DatasetSpec) -> list[list[Group]]:
    pattern = spec.group_pattern
    found = pattern_groups(paths, pattern)
    needed = [bool(label) for label in labels] if any(labels) else [True] * len(paths)
    if pattern and (missed := [path for path, need, own in zip(paths, needed, found, strict=True) if need and not own]):
        raise InputError(
            f"group_pattern={pattern} finds no group in {some(missed, 3)}. It must match every labelled image."
        )
    found = [sheet.groups.get(path, []) + own for path, own in zip(paths, found, strict=True)]
    if spec.group_folders == "yes" or (spec.group_folders != "no" and not any(found)):
        folders = folder_groups(paths, labels, always=spec.group_folders == "yes")
        found = [own + more for own, more in zip(found, folders, strict=True)]
    return found


def _describe(dataset: Dataset) -> None:
    counts = {
        "in the test split": int(dataset.is_test.sum()),
        "without a class": int((dataset.labels == "").sum()),
        "unreadable": len(dataset.unreadable),
        "other files excluded (the audit lists them)": len(dataset.excluded),
    }
    details = "".join(f", {count:,} {what}" for what, count in counts.items() if count)
    say(f"{dataset.title}: {len(dataset.paths):,} images in {len(set(dataset.labels) - {''})} classes{details}")
    if dataset.originals:
        copy, original = next(iter(dataset.originals.items()))
        say(f"{len(dataset.originals):,} images are grouped with another version of them, as {copy} with {original}")
    for note in dataset.notes:
        notice(note)
