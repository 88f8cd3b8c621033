"""The protocols: which rows train, and which are scored."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from fusionpipe.errors import InputError
from fusionpipe.learn.folds import Split, deal, k_folds


@dataclass
class Plan:
    protocol: str
    splits: list[Split]
    scored: dict[str, np.ndarray]  # the name of each row of results, and the rows that it scores
    groups: np.ndarray | None  # what inner folds must respect; None under the papers' random protocols
    notes: list[str] = field(default_factory=list)
    validation: float | None = None  # the share of the training rows for early stopping, where three shares were given

    def classes(self, labels: np.ndarray) -> np.ndarray:
        return np.unique(labels[np.concatenate([train for train, _ in self.splits])])


def make_plan(
    protocol: str,
    labels: np.ndarray,
    is_test: np.ndarray,
    groups: np.ndarray,
    seed: int = 0,
    folds: int = 5,
    shares: Sequence[float] = (80, 20),
) -> Plan:
    """Split the labelled rows. Only `test` and the papers' `random-holdout` touch the test split."""
    usable = (labels != "") & (~is_test | (protocol == "random-holdout"))
    if protocol == "test":
        return _test_plan(labels, usable, is_test & (labels != ""), groups)
    grouped, crossed = not protocol.startswith("random"), protocol.endswith("-cv")
    units, unit = (groups, "groups") if grouped else (np.arange(len(labels)), "images")
    least = folds if crossed else 2
    counts = {str(name): len(np.unique(units[usable & (labels == name)])) for name in np.unique(labels[usable])}
    left_out = {name: f"it has {count} of the {least} {unit} needed" for name, count in counts.items() if count < least}
    while True:
        rows = np.flatnonzero(usable & ~np.isin(labels, list(left_out)))
        if len(counts) - len(left_out) < 2:
            found = ", ".join(f"{name} has {count}" for name, count in counts.items())
            raise InputError(
                f"{protocol} needs two classes with at least {least} {unit} each; {found}. Add images or lower folds=."
            )
        if crossed:
            splits = [(rows[a], rows[b]) for a, b in k_folds(labels[rows], units[rows], folds, seed)]
        else:
            held = deal(labels[rows], units[rows], [sum(shares[:-1]), shares[-1]], seed) == 1
            splits = [(rows[~held], rows[held])]
        scored = np.sort(np.concatenate([held for _, held in splits]))
        sides = [scored, *(train for train, _ in splits)]
        absent = {str(name) for side in sides for name in np.setdiff1d(labels[rows], labels[side])}
        if not absent:
            notes = [f"{name} is left out of {protocol}: {reason}." for name, reason in left_out.items()]
            validation = shares[1] / sum(shares[:2]) if len(shares) == 3 and not crossed else None
            return Plan(protocol, splits, {protocol: scored}, groups if grouped else None, notes, validation)
        left_out |= dict.fromkeys(sorted(absent), "its groups all fall on one side of a split")


def _test_plan(labels: np.ndarray, train: np.ndarray, test: np.ndarray, groups: np.ndarray) -> Plan:
    unseen = np.setdiff1d(labels[test], labels[train])
    notes = [f"{name} is left out of test: it has no training images." for name in unseen]
    test = test & ~np.isin(labels, unseen)
    if not test.any():
        raise InputError(
            "protocol=test needs a test split with the training classes. Use protocol=holdout, or test=OTHER."
        )
    leaked = test & np.isin(groups, groups[train])
    scored = {"test": np.flatnonzero(test & ~leaked)} if (test & ~leaked).any() else {}
    if leaked.any():
        scored["test-all"] = np.flatnonzero(test)
        notes.append(
            f"{leaked.sum():,} of {test.sum():,} test images have a copy or a groupmate in training and are left out "
            "of test. test-all keeps them, for comparing with papers."
        )
    return Plan("test", [(np.flatnonzero(train), np.flatnonzero(test))], scored, groups, notes)
