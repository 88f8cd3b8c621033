"""Several datasets as one, with their classes matched by name."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from fusionpipe.console import say
from fusionpipe.data.dataset import Dataset, relabel
from fusionpipe.errors import InputError
from fusionpipe.specs import DatasetSpec


def pool(name: str, members: Sequence[Dataset], classes: Sequence[str]) -> Dataset:
    """Paths start at the folder above all the members. Each keeps its splits, and groups of its own."""
    if len({member.name for member in members}) < len(members):
        raise InputError(f"{name} holds one set twice. Name each once.")
    root = Path(os.path.commonpath([member.root for member in members]))

    def moved(member: Dataset, path: str) -> str:
        return (member.root / path).relative_to(root).as_posix()

    pooled = Dataset(
        *(name, root, root, members[0].workspace),
        paths=[moved(member, path) for member in members for path in member.paths],
        hashes=[key for member in members for key in member.hashes],
        labels=relabel([str(label) for member in members for label in member.labels], DatasetSpec(classes=classes)),
        is_test=np.concatenate([member.is_test for member in members]),
        given_groups=[
            [replace(group, member=member.name, name=f"{member.name}/{group.name}") for group in own]
            for member in members
            for own in member.given_groups
        ],
        unreadable={moved(member, path): why for member in members for path, why in member.unreadable.items()},
        excluded={moved(member, path): why for member in members for path, why in member.excluded.items()},
        notes=[note for member in members for note in member.notes],
        synthetic=any(member.synthetic for member in members),
        originals={moved(member, a): moved(member, b) for member in members for a, b in member.originals.items()},
        members=list(members),
        named_columns=[name for member in members for name in member.named_columns],
    )
    say(f"{pooled.title}: {len(pooled.paths):,} images in {len(set(pooled.labels) - {''})} classes")
    return pooled
