"""The leaderboard: a row an experiment with all its seeds, ranked by grouped cross-validation, never by a test."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from fusionpipe.errors import InputError
from fusionpipe.experiments.protocols import PROTOCOLS
from fusionpipe.experiments.results import STATISTICS, Result, Row, source_of
from fusionpipe.experiments.statistics import (
    HEADLINES,
    LEVEL,
    allow_for_choice,
    class_intervals,
    enough_groups,
    optimism,
    paired_test,
    summarise,
)
from fusionpipe.files import digest

HEADLINE = "grouped-cv"
AVERAGED = (
    *(name + end for name in HEADLINES for end in ("", "_low", "_high")),
    *("auc", "one_vs_rest_accuracy", "seconds", "selection_seconds", "n_features"),
)
OPTIMISM = (
    "The best of many experiments is an optimistic estimate, because it won partly by luck. Quote the corrected "
    "estimate, or a test split. The correction allows for the choice among these rows, not for choosing which to run."
)
TOO_FEW = (
    "'too few groups': among this many experiments, even one that lost in every group could not be shown to be worse. "
    "Add groups, or compare fewer experiments in a workspace of their own."
)
MIXED = (
    "Rows differ in their folds. Each is compared with the best on its own folds, and any that omit a class come last."
)
INTERVALS = (
    "95% intervals from a Bayesian bootstrap of groups (1,000 draws) that allows for one further group, wholly wrong "
    "or wholly right"
)
LEAK = (
    "random-cv lets copies of one cell, or images of one group, fall on both sides of a fold, so it rewards "
    "recognising them; grouped-cv keeps them together, and is the score to expect on unseen cells."
)


class Corrected(NamedTuple):
    """The winner's accuracy, corrected for having been picked."""

    accuracy: float
    accuracy_low: float
    accuracy_high: float
    among: int


@dataclass
class Standing:
    repeats: dict[str, list[Result]]  # by protocol: a run for each seed, in order, on the folds last asked for
    variant: str = ""  # its view, enhancement and networks' settings, where rows differ in those
    rank: int | None = None
    difference: float | None = None  # in accuracy, from the best with as many folds
    p: float | None = None  # of that difference, allowing for every pair that might have been compared
    enough_groups: bool = True  # for any difference to be shown
    corrected: Corrected | None = None

    @cached_property
    def runs(self) -> dict[str, Result]:
        """By protocol, the first seed's run, with the mean scores of all seeds in its row."""
        return {name: _mean(runs) for name, runs in self.repeats.items()}

    @cached_property
    def protocol(self) -> str:
        """The most honest of its protocols."""
        plain = {name.partition(" (other split")[0]: name for name in self.repeats}
        return next((plain[name] for name in (HEADLINE, "holdout", "test") if name in plain), next(iter(self.repeats)))

    @property
    def main(self) -> Result:
        return self.runs[self.protocol]

    @property
    def seeds(self) -> list[int]:
        return [run.row.seed for run in self.repeats[self.protocol]]

    @property
    def field(self) -> tuple[str, int, int]:
        """Ranked rows that agree in this were scored on the same images, after training on as many."""
        return self.main.row.data, self.main.row.n_splits, self.main.row.n_images

    @property
    def name(self) -> str:
        row = self.main.row
        earlier = self.main.superseded and f"earlier {self.main.superseded}"
        parts = row.features, row.selector, row.classifier, row.extras, self.variant, earlier
        return " / ".join(part for part in parts if part not in ("", "none"))

    @property
    def verdict(self) -> str:
        if self.p is None:
            return "" if self.rank is None else "best" if self.rank == 1 else "best on its folds"
        if not self.enough_groups:
            return "too few groups"
        return "worse" if self.p < LEVEL else "not shown to be worse"

    def right(self) -> np.ndarray:
        """Return, for each image of a ranked row, the share of the seeds that got it right."""
        return np.array([run.right() for run in self.repeats[HEADLINE]], np.float32).mean(0)

    def spread(self, protocol: str) -> float | None:
        """Return the standard deviation of the accuracy between seeds."""
        scores = [run.row.accuracy for run in self.repeats[protocol]]
        return float(np.std(scores, ddof=1)) if len(scores) > 1 else None

    def score(self, protocol: str) -> str:
        return percent(self.runs[protocol].row, self.spread(protocol))


def cautions(board: Sequence[Standing], brief: bool = False) -> list[str]:
    """Return what a reader of this ranking must know. `brief` leaves out the advice."""
    lines = []
    if found := board[0].corrected:
        lines.append(f"Corrected for being the best of {found.among:,}, the winner's accuracy is {percent(found)}.")
    if found and not brief:
        lines.append(OPTIMISM)
    if len({entry.field for entry in board if entry.rank}) > 1:
        lines.append(MIXED)
    if any(len(entry.seeds) > 1 for entry in board):
        lines.append("A row with several seeds gives their mean, and ± their standard deviation.")
    return lines if brief or all(entry.enough_groups for entry in board) else [*lines, TOO_FEW]


def leaderboard(runs: Sequence[Result], first: str | None = None) -> list[Standing]:
    """Rank experiments within each version of the data: `first`, then the newest. Only grouped-cv gives a rank.

    A row whose table or function has changed since has none.
    """
    entries, board = _gather(runs), []
    for data in dict.fromkeys([first, *(run.row.data for run in reversed(runs))]):
        own = [entry for entry in entries if entry.main.row.data == data]
        _name_variants(own)
        ranked = sorted((entry for entry in own if HEADLINE in entry.runs and not entry.main.superseded), key=_merit)
        fields = defaultdict(list)
        for rank, entry in enumerate(ranked, 1):
            entry.rank = rank
            fields[entry.field].append(entry)
        for best, *others in fields.values():
            _compare(best, others)
        board += ranked + sorted((entry for entry in own if not entry.rank), key=lambda entry: entry.main.superseded)
    return board


def _merit(entry: Standing) -> tuple[Any, ...]:
    row = entry.main.row
    return -row.n_images, -round(row.accuracy, 9), row.n_features, entry.name.count("/"), entry.name


def _gather(runs: Sequence[Result]) -> list[Standing]:
    """Join the runs that differ only in protocol and seed. Later runs replace earlier ones on other folds."""
    names: dict[str, str] = {}
    for run in sorted(runs, key=lambda run: "trained" in run.details.settings):  # a second set adds that setting
        names.setdefault(run.row.experiment, digest([run.details.settings | {"seed": 0}, run.row.data]))
    found: dict[str, dict[str, list[Result]]] = defaultdict(dict)
    last = {(run.row.data, run.row.scored_by): run for run in runs}
    for run in map(_up_to_date, runs):
        repeats = found[names[run.row.experiment]]
        whole = repeats.get(name := run.row.scored_by.replace("test", "test-all", 1))
        if run.row.protocol == "test" and whole and whole[0].row.folds != run.row.folds:
            del repeats[name]
        others = [each for each in repeats.get(run.row.scored_by, []) if each.row.seed != run.row.seed]
        others = [each for each in others if _alike(each, run)]
        repeats[run.row.scored_by] = sorted([*others, run], key=lambda each: each.row.seed)

    def column(run: Result) -> str:
        """Scores on other images than the last run's get a column of their own."""
        usual = run.row.protocol == HEADLINE or _alike(run, last[run.row.data, run.row.scored_by])
        return run.row.scored_by + ("" if usual else f" (other split: {run.row.n_images:,} images)")

    return [Standing({column(own[-1]): own for own in repeats.values()}) for repeats in found.values()]


def _alike(first: Result, second: Result) -> bool:
    """Say whether the splits of two runs under one protocol differ in nothing but the seed."""
    one, other = first.row, second.row
    if one.protocol not in PROTOCOLS or not PROTOCOLS[one.protocol].seeded:
        return one.folds == other.folds
    if (first.details.classes, one.n_splits) != (second.details.classes, other.n_splits):
        return False
    return math.isclose(one.n_images, other.n_images, rel_tol=0 if one.n_splits > 1 else 0.3)  # holdouts vary in size


def _mean(runs: list[Result]) -> Result:
    if len(runs) == 1:
        return runs[0]
    values = {name: [getattr(run.row, name) for run in runs] for name in AVERAGED}
    means: dict[str, Any] = {name: None if None in each else float(np.mean(each)) for name, each in values.items()}
    means |= {"n_features": round(means["n_features"]), "seconds": round(means["seconds"], 3)}
    return replace(runs[0], row=replace(runs[0].row, **means))


def _name_variants(entries: list[Standing]) -> None:
    namesakes = defaultdict(list)
    for entry in entries:
        namesakes[entry.name].append(entry)
    keys = [
        key
        for key in ("view", "enhance")
        if any(len({getattr(entry.main.row, key) for entry in same}) > 1 for same in namesakes.values())
    ]
    for entry in entries:
        entry.variant = " ".join(f"{key}={getattr(entry.main.row, key)}" for key in keys)
    for same, key in product(namesakes.values(), ("size", "turns", "precision", "weights")):
        sources = [map(source_of, entry.main.details.settings.get("blocks", ())) for entry in same]
        values = [",".join(dict.fromkeys(str(one[key])[:8] for one in own if key in one)) for own in sources]
        for entry, value in zip(same, values, strict=True):
            if value and len(set(values)) > 1:
                entry.variant = f"{entry.variant} {key}={value}".strip()


def _up_to_date(run: Result) -> Result:
    """Give a run of an earlier release today's intervals, and name its method where that has changed since."""
    if run.statistics >= STATISTICS:
        return run
    _, groups, truth, scores = run.predictions()
    changes: dict[str, Any] = summarise(truth, scores, groups, abs(run.row.seed))
    if run.row.classifier == "lda" and "tune" not in run.row.extras:
        changes["classifier"] = "lda-unshrunk"
    if run.row.classifier == "auto":
        changes["classifier"] = "auto-with-fallback"
    details = replace(run.details, class_bounds=class_intervals(truth, scores, groups, abs(run.row.seed)))
    return replace(run, row=replace(run.row, **changes), details=details, statistics=STATISTICS)


def _compare(best: Standing, others: list[Standing]) -> None:
    best.difference, row = 0.0, best.main.row
    if not others:
        return
    names, groups = np.unique(best.main.groups(), return_inverse=True)
    right, chances = [entry.right() for entry in (best, *others)], []
    for entry, own in zip(others, right[1:], strict=True):
        whole = math.lcm(len(best.seeds), len(entry.seeds))  # the exact test counts in whole numbers
        chances.append(paired_test(np.rint(own * whole), np.rint(right[0] * whole), groups)[1])
    enough = enough_groups(len(names), len(others) + 1)
    for entry, p in zip(others, allow_for_choice(chances).tolist(), strict=True):
        entry.difference, entry.p, entry.enough_groups = entry.main.row.accuracy - row.accuracy, p, enough
    if best.rank == 1 and len(names) > 1 and row.accuracy_low is not None and row.accuracy_high is not None:
        gap, low, high = optimism(right, groups)
        # Percentiles alone are too narrow for few groups or few errors, so the winner's own interval is the least.
        low, high = min(low, row.accuracy_low - gap), max(high, row.accuracy_high - gap)
        best.corrected = Corrected(max(0, row.accuracy - gap), max(0, low), high, len(right))


def percent(row: Row | Corrected, spread: float | None = None) -> str:
    """Show the accuracy with its spread between seeds and its interval, if it has them."""
    text = f"{100 * row.accuracy:.1f}" + ("" if spread is None else f" ± {100 * spread:.1f}")
    if row.accuracy_low is None or row.accuracy_high is None:
        return text
    return f"{text} ({100 * row.accuracy_low:.1f}-{100 * row.accuracy_high:.1f})"


def protocols_of(board: Sequence[Standing]) -> list[str]:
    return sorted({name for entry in board for name in entry.runs}, key=lambda name: (name != HEADLINE, name))


def find_run(board: Sequence[Standing], wanted: str, dataset: str) -> tuple[Standing, Result]:
    """Return the row that has an id, with that seed's run, or the best row with its first seed's."""
    if not board:
        raise InputError(f"{dataset} has no results yet. Run `classify` or `compare` first.")
    runs = {run.row.experiment: (e, run) for e in board for each in reversed(e.repeats.values()) for run in each}
    if wanted.strip().lower() != "best":
        if found := runs.get(wanted.strip().lower()):
            return found
        raise InputError(
            f"{dataset} has no experiment '{wanted}'. Give best, or an id from the leaderboard's column "
            f"'experiment', such as {board[0].main.row.experiment}."
        )
    if not board[0].rank:
        raise InputError(f"No row is best, since only {HEADLINE} ranks them. Run that, or give a row's id.")
    return board[0], board[0].main


def latest(board: Sequence[Standing]) -> list[Standing]:
    """Return the rows of the version of the data, tables and functions that leads the board."""
    first = board[0].main
    return [e for e in board if e.main.row.data == first.row.data and (first.superseded or not e.main.superseded)]


def tabulate(board: Sequence[Standing], header: Sequence[str]) -> list[list[Any]]:
    """Return these columns of the leaderboard. The terminal, the page and the workbook each show some."""
    lines = []
    for entry in board:
        row = entry.main.row
        cells = vars(row) | {"rank": entry.rank, "name": entry.name, "features kept": row.n_features}
        cells |= {"difference": entry.difference, "p": entry.p, "against the best": entry.verdict}
        if len(entry.seeds) > 1:
            cells |= {"seed": ",".join(map(str, entry.seeds)), "seed spread": entry.spread(entry.protocol)}
        for name, run in entry.runs.items():
            cells |= {name: entry.score(name), f"{name} accuracy": run.row.accuracy}
        if entry.rank:
            cells |= {"95% low": row.accuracy_low, "95% high": row.accuracy_high}
            cells |= {"balanced accuracy": row.balanced_accuracy, "macro f1": row.macro_f1}
        if entry.corrected:
            cells |= zip(("corrected accuracy", "corrected low", "corrected high"), entry.corrected, strict=False)
            cells["note"] = f"{OPTIMISM} {row.note}".strip()
        lines.append([cells.get(name) for name in header])
    return lines
