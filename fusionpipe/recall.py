"""Fill in a stage's options from what its dataset remembers, and keep what a later stage must know."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TypeVar

from fusionpipe.console import say
from fusionpipe.data.dataset import Dataset, open_dataset
from fusionpipe.data.given_groups import pattern_groups
from fusionpipe.data.kept_groups import lost_groups, note_groups, shared_sheet_groups
from fusionpipe.data.known import ADDRESSES, DEMO, data_folder
from fusionpipe.data.layout import split_kind
from fusionpipe.data.pools import pool
from fusionpipe.errors import InputError, unknown
from fusionpipe.experiments.inputs import Input
from fusionpipe.extractors.blocks import Request
from fusionpipe.files import digest
from fusionpipe.networks.catalogue import NETWORKS
from fusionpipe.options.base import split
from fusionpipe.options.experiments import Classify, Compare, Train
from fusionpipe.options.images import Data, Features
from fusionpipe.options.methods import ABOUT_BLOCKS
from fusionpipe.specs import PathLike
from fusionpipe.workspace import Memory, Workspace

OF_A_SHEET = "labels", "image_column", "label_column", "group_column"
LASTING = (*OF_A_SHEET, "label_pattern", "group_pattern", "group_folders", "exclude", "class_level")
ABOUT_DATA = (*LASTING, "classes", "rename")
AnyData = TypeVar("AnyData", bound=Data)


def open_remembered(options: AnyData, blocks: bool = True, few: bool = False) -> tuple[AnyData, Dataset, list[str]]:
    """Open the dataset with what earlier runs said of it. Also return the blocks that `features` last extracted.

    With `few`, a sheet that labels only some of the images, and groups none, holds for this run alone.
    """
    if len(named := _pooled(options)) > 1:
        options = replace(options, name=options.name or "+".join(_distinct_names(named)))
    waived = options.group_pattern or options.group_folders or options.labels == "none"
    options, extracted = _inherit(options, blocks)
    if len(named := _pooled(options)) > 1:
        dataset = _open_pool(options, named)
    else:
        dataset = open_dataset(replace(options.data, dataset=named[0]))
    # Labels and groups hold for every later stage, whichever was given them: dropping groups would leak.
    record = {key: getattr(options, key) for key in LASTING}
    if options.labels and Path(options.labels).expanduser().exists():
        record["labels"] = str(Path(options.labels).expanduser().absolute())
    if few and options.labels and "" in dataset.labels and not dataset.sheet_has_groups:
        record = {key: value for key, value in record.items() if key not in OF_A_SHEET}
    elif not dataset.members:
        if not waived and (twin := lost_groups(dataset)):
            raise _without_groups(dataset, twin)
        note_groups(dataset)
    with Workspace(dataset.workspace).remembering() as memories:
        _memory_of(dataset, memories).update(record)
    return options, dataset, extracted


def _without_groups(dataset: Dataset, twin: str) -> InputError:
    known = next((memory.options for memory in Workspace(dataset.workspace).memories() if memory.name == twin), {})
    given = " ".join(f"{key}={shlex.quote(str(value))}" for key, value in known.items() if key in LASTING)
    return InputError(
        f"These images had groups in the dataset '{twin}' ({given or 'from its own sheet or folders'}) and have none "
        f"now, so scores would be too high. Run `audit dataset={shlex.quote(str(dataset.source))} "
        f"name={shlex.quote(dataset.name)}` with groups, or with group_pattern=none to do without."
    )


def _pooled(options: Data) -> list[str]:
    """Return the datasets that are named. A folder may have a comma in its name."""
    if isinstance(given := options.dataset, PathLike) and (data_folder() / given).expanduser().exists():
        return [str(given)]
    return [str(given)] if isinstance(given, PathLike) and Path(given).expanduser().exists() else split(given)


def _distinct_names(named: list[str]) -> list[str]:
    """Name a pool's members. Namesakes, such as lab1/images and lab2/images, go by the folders that set them apart."""
    paths, names = [Path(each).expanduser().resolve() for each in named], [Path(each).stem for each in named]
    above = os.path.commonpath([path.parent for path in paths])
    return [
        "-".join(p.relative_to(above).parts) if names.count(n) > 1 else n for p, n in zip(paths, names, strict=True)
    ]


def _open_pool(options: Data, named: list[str]) -> Dataset:
    """Each member is read as it remembers, so that each can have a sheet and groups of its own."""
    if own := [key for key in LASTING if getattr(options, key)]:
        raise InputError(f"{own[0]}= describes one dataset. Give it to that one alone first, as with `audit`.")
    members, known = [], {memory.dataset for memory in Workspace.at(options.workspace).memories()}
    for each, name in zip(named, _distinct_names(named), strict=True):
        member = Data(dataset=each, workspace=options.workspace, rename=options.rename, classes="none")
        if name != Path(each).stem and str(Path(each).expanduser().resolve()) not in known:
            member.name = name
        members.append(open_remembered(member)[1])
    return pool(str(options.name), members, options.data.classes)


def open_test_set(options: Classify | Compare | Train, dataset: Dataset) -> Dataset | None:
    """Open the second set, if there is one. The training set's `group_pattern` and sheet find its groups too."""
    if not options.test:
        return None
    second = Data(dataset=options.test, labels=options.test_labels, workspace=dataset.workspace)
    second.rename, second.group_folders, path = options.rename, options.group_folders, Path(options.test).resolve()
    if split_kind(path.name) or path.name == dataset.name:  # such a name would soon be taken
        second.name = f"{path.name}-{digest(path, 4)}"
    other = open_remembered(second)[1]
    more = pattern_groups(other.paths, options.group_pattern), shared_sheet_groups(options.data, dataset, other)
    found = zip(other.given_groups, *more, strict=True)
    sets = dict.fromkeys(["", *(member.name for member in dataset.members)])  # its patients may be any member's
    groups = [[replace(g, member=g.member or name) for name in sets for g in chain(*each)] for each in found]
    return replace(other, given_groups=[list(dict.fromkeys(own)) for own in groups])


def remember(options: Features, dataset: Dataset, inputs: Sequence[Input]) -> None:
    """Record a `features` run, with paths that hold from any folder."""
    record = {key: getattr(options, key) for key in ("classes", "rename", *ABOUT_BLOCKS)}
    record["weights"] = [f"{name}={path.absolute()}" for name, path in options.blocks.weights.items()]
    if options.features:
        names = [(each.label if each.block else str(Path(each.label).absolute()), each.keep) for each in inputs]
        record["features"] = [f"{name}:{keep}" if keep else name for name, keep in names]
    with Workspace(dataset.workspace).remembering() as memories:
        memory = _memory_of(dataset, memories)
        memory.update(record)
        memory.extracted = list(dict.fromkeys(each.label for each in inputs if each.block))
        memories.sort(key=lambda other: other is memory)


def remembered_weights(options: Data) -> dict[str, Path]:
    """Return the files that the dataset's last `features` run was given in `weights=`."""
    memory = _recall(options)
    return dict(Features(weights=memory.options.get("weights")).blocks.weights) if memory else {}


def _memory_of(dataset: Dataset, memories: list[Memory]) -> Memory:
    """Return the dataset's memory. A new one goes first, since the last is that of the last `features` run."""
    memory = next((memory for memory in memories if memory.name == dataset.name), None)
    if memory is None:
        memories.insert(0, memory := Memory(dataset.name, ""))
    memory.dataset = ",".join(DEMO if own.synthetic else str(own.source) for own in dataset.members or [dataset])
    return memory


def _recall(options: Data) -> Memory | None:
    """Return the memory of the dataset that the options mean, however they spell its path."""
    memories = Workspace.at(options.workspace).memories(Features)
    memories = [memory for memory in memories if options.name in (None, memory.name)]
    if options.dataset and not options.name:
        given = str(options.dataset)
        path = Path(given.lower() if given.lower() in ADDRESSES else given).expanduser()
        places = str(path.resolve()), str((data_folder() / path).resolve())
        names = path.name, path.resolve().name, path.stem if path.suffix.lower() == ".zip" else None
        memories = [m for m in memories if m.dataset in places] or [m for m in memories if m.name in names]
    return memories[-1] if memories else None


def _inherit(options: AnyData, blocks: bool = True) -> tuple[AnyData, list[str]]:
    """Fill in options from what the dataset remembers. Also return the blocks that `features` last extracted."""
    memory = _recall(options)
    if not memory and not options.dataset:
        raise InputError("Give dataset=NAME or dataset=FOLDER, or run `features` first. `list` shows the names.")
    known = {"dataset": memory.dataset, "name": memory.name, **memory.options} if memory else {}
    keys = ("dataset", "name", *ABOUT_DATA, *(ABOUT_BLOCKS if blocks else ()))
    taken = {key: known[key] for key in keys if known.get(key) and getattr(options, key, False) is None}
    if memory and str(options.dataset) == memory.name:
        elsewhere = Path(memory.name).exists() or (data_folder() / memory.name).exists()
        if not elsewhere and (Path(memory.dataset).exists() or "," in memory.dataset):
            taken["dataset"] = memory.dataset  # a dataset of the workspace can be called by its name alone
    if shown := [f"{key}={','.join(split(value))}" for key, value in taken.items() if key != "name"]:
        say("From earlier runs: " + " ".join(shown))
    if options.labels == "none":
        taken |= dict.fromkeys(OF_A_SHEET)
    taken |= {key: None for key in (*ABOUT_DATA, "weights") if getattr(options, key, None) == "none"}
    options = replace(options, **taken)
    if blocks and isinstance(options, Features) and options.features and "weights" not in taken:
        named = [*NETWORKS, *(Request.parse(name).name for name in split(options.features))]
        for name in options.blocks.weights.keys() - set(named):
            raise unknown("network in weights=", name, named)
    return options, memory.extracted if memory else []
