"""What experiments are run on: images with their labels and groups."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from fusionpipe.cells.views import View
from fusionpipe.console import notice, say, some
from fusionpipe.data.dataset import Dataset
from fusionpipe.data.groups import find_groups, name_groups
from fusionpipe.data.layout import class_key
from fusionpipe.data.sources import Sources
from fusionpipe.errors import InputError
from fusionpipe.experiments.seen import ROLES, trained_on
from fusionpipe.experiments.viewing import lacks_cell
from fusionpipe.extractors.blocks import Block, finder_for
from fusionpipe.files import digest
from fusionpipe.networks.weights import Weights


@dataclass(frozen=True, eq=False)
class ImageSet:
    """The images of one dataset, or of a training set followed by a second set to score on."""

    datasets: list[Dataset]
    labels: np.ndarray
    is_test: np.ndarray
    find_copies: bool = True  # else only identical files are grouped
    note: str = ""  # for each row that is scored on it
    _lacking: dict[Block, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of(cls, dataset: Dataset, find_copies: bool = True) -> Self:
        return cls([dataset], dataset.labels, dataset.is_test, find_copies)

    def with_test_set(self, other: Dataset, classes: np.ndarray | None = None) -> "ImageSet":
        """Join the training images with all of a second set, on the classes whose names they share."""
        own = np.where(self.is_test, "", self.labels)
        own = own if classes is None else np.where(np.isin(own, classes), own, "")
        names = {class_key(name): name for name in np.unique(own) if name}
        theirs = np.array([names.get(class_key(name), name) for name in other.labels])
        if not (shared := sorted(set(names.values()) & set(theirs))):
            raise InputError(
                f"{self.datasets[0].name} ({some(list(names.values()))}) and {other.name} "
                f"({some(sorted(set(theirs)))}) share no class. Match them with rename=OLD=NEW,..."
            )
        note = ""
        if len(shared) > 1 and (unused := sorted(set(names.values()) - set(shared))):
            note = f"{other.name} has no {some(unused, 20)}, so those are left out; rename=OLD=NEW matches classes."
            notice(note)
            own = np.where(np.isin(own, shared), own, "")
        labels = np.concatenate([own, theirs])
        return ImageSet([*self.datasets, other], labels, np.arange(len(labels)) >= len(own), note=note)

    @cached_property
    def groups(self) -> np.ndarray:
        if not self.find_copies:
            return np.unique([key for dataset in self.datasets for key in dataset.hashes], return_inverse=True)[1]
        groups = find_groups(*self.datasets)
        say(f"{len(groups):,} images in {groups.max() + 1:,} groups")
        return groups

    @cached_property
    def group_names(self) -> list[str]:
        """The user's name for each group, by its number; empty where none were given."""
        given = any(any(dataset.given_groups) for dataset in self.datasets)
        return name_groups(self.groups, *self.datasets) if given else []

    @cached_property
    def paths(self) -> list[str]:
        return [path for dataset in self.datasets for path in dataset.paths]

    @cached_property
    def sources(self) -> list[Sources]:
        first = Sources(self.datasets[0])
        return [first, *(Sources(dataset, first.scales) for dataset in self.datasets[1:])]

    def lacks_cell(self, views: Iterable[View]) -> np.ndarray:
        if (finder := finder_for(views)) not in self._lacking:
            self._lacking[finder] = np.concatenate([lacks_cell(sources, finder) for sources in self.sources])
        return self._lacking[finder]

    def report_missed(self, views: Sequence[View]) -> None:
        if not any(view.crops for view in views):
            return
        if names := [self.paths[row] for row in np.flatnonzero(self.lacks_cell(views))]:
            missed = f"{len(names):,} of {len(self.paths):,} images: {some(names, 3)}"
            notice(f"No white cell was found in {missed}. `audit` shows them.")

    @cached_property
    def key(self) -> str:
        """Changes with any image, label, split or group."""
        hashes = [sources.keys() for sources in self.sources]
        return digest([self.paths, hashes, self.labels.tolist(), self.is_test.tolist(), self.groups.tolist()], 8)

    def with_groupmates(self, marked: np.ndarray) -> np.ndarray:
        return np.isin(self.groups, self.groups[marked])

    def seen_by(self, weights: Weights | None, roles: Sequence[str] = ROLES) -> np.ndarray:
        """Mark the images that a network was trained on, with their copies and groupmates."""
        if not (weights and weights.training):
            return np.zeros(len(self.paths), bool)
        return self.with_groupmates(np.concatenate([trained_on(each, weights, roles) for each in self.sources]))
