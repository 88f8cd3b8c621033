"""The feature blocks and tables of a set of images."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from fusionpipe.data import feature_tables
from fusionpipe.errors import InputError
from fusionpipe.experiments.extraction import ensure_stores
from fusionpipe.experiments.images import ImageSet
from fusionpipe.experiments.inputs import Input, blocks_of
from fusionpipe.experiments.seen import ROLES, SEEN_COLUMN, networks_behind
from fusionpipe.extractors.blocks import finder_for
from fusionpipe.extractors.portable import for_worker
from fusionpipe.files import file_digest
from fusionpipe.specs import Hardware
from fusionpipe.store.features import describe, read_columns, read_features


class FeatureSet:
    """Building one extracts the blocks that are missing. Their values are read when asked for, by label."""

    def __init__(self, images: ImageSet, inputs: Sequence[Input], hardware: Hardware) -> None:
        self.images, self.blocks = images, {block.label: block for block in blocks_of(inputs)}
        wanted, self.views = list(self.blocks.values()), [block.view for block in self.blocks.values()]
        if any(view.crops for view in self.views):
            wanted.append(finder_for(self.views))  # in the same pass
        found = [ensure_stores(sources, wanted, hardware) for sources in images.sources]
        self.stores = {label: stores for label, *stores in zip(self.blocks, *found, strict=False)}
        if hardware.scheduler:  # this object goes to the workers that score
            self.blocks |= {label: for_worker(block) for label, block in self.blocks.items() if block.function}
        self.provenance: dict[str, dict[str, Any]] = {label: describe(own[0]) for label, own in self.stores.items()}
        self.tables: dict[str, tuple[np.ndarray, list[str]]] = {}
        self.marked: dict[str, np.ndarray] = {}  # the rows that the networks behind a table have seen
        for label in dict.fromkeys(each.label for each in inputs if not each.block):
            self._read_table(label, Path(label).expanduser())

    def _read_table(self, label: str, path: Path) -> None:
        images = self.images
        if len(set(images.paths)) < len(images.paths):
            raise InputError(f"The two datasets have images at the same paths, so {path} cannot tell them apart.")
        named = images.datasets[0].named_columns
        values, columns = feature_tables.read_features(path, images.paths, images.labels != "", named)
        is_mark = np.array(columns) == SEEN_COLUMN
        self.tables[label] = values[:, ~is_mark], [column for column in columns if column != SEEN_COLUMN]
        feature_tables.refuse_labels(path, *self.tables[label], images.labels)
        seen = [images.seen_by(weights) for weights in networks_behind(values, images.sources[0])]
        self.marked[label] = np.any([values[:, is_mark].any(1), *seen], 0)
        self.provenance[label] = {"table": file_digest(path), "width": len(self.columns(label))}

    def report_missed(self) -> None:
        self.images.report_missed(self.views)

    def matrix(self, label: str) -> np.ndarray:
        if label in self.tables:
            return self.tables[label][0]
        parts = [read_features(store) for store in self.stores[label]]
        return parts[0] if len(parts) == 1 else np.vstack(parts)

    def columns(self, label: str) -> list[str]:
        return self.tables[label][1] if label in self.tables else read_columns(self.stores[label][0])

    def seen_in(self, label: str, roles: Sequence[str] = ROLES) -> np.ndarray:
        """Mark the images that the network behind a block or a table was trained on."""
        if label in self.marked:
            return self.images.with_groupmates(self.marked[label])
        return self.images.seen_by(self.blocks[label].weights, roles)

    @cached_property
    def learnt(self) -> dict[str, np.ndarray]:
        """Mark, for each block or table that has any, the images whose labels its network has learnt."""
        return {label: seen for label in self.provenance if (seen := self.seen_in(label, ["fitted"])).any()}
