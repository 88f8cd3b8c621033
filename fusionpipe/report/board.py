"""The leaderboard: a row an experiment, ranked by grouped cross-validation and never by a test split."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from fusionpipe.learn.metrics import paired_test
from fusionpipe.store.results import Run

HEADLINE = "grouped-cv"
OPTIMISM = (
    "The best of many experiments is an optimistic estimate, because it won partly by luck. Choose by grouped-cv, "
    "then quote the test split or new images."
)
LEAK = (
    "random-cv lets copies of one cell, or images of one group, fall on both sides of a fold, so it rewards "
    "recognising them; grouped-cv keeps them together, and is the score to expect on unseen cells."
)


@dataclass
class Entry:
    runs: dict[str, Run] = field(default_factory=dict)  # by protocol; the newest of each
    rank: int | None = None
    difference: float | None = None  # in accuracy, from the best on the same folds
    p: float | None = None  # of that difference, with Holm's correction for the number of comparisons

    @property
    def main(self) -> Run:
        """The most honest of its runs."""
        order = HEADLINE, "holdout", "test"
        return next((self.runs[name] for name in order if name in self.runs), next(iter(self.runs.values())))

    @property
    def name(self) -> str:
        row = self.main.row
        return " / ".join(
            row[key] for key in ("features", "selector", "classifier", "extras") if row[key] not in ("", "none")
        )

    @property
    def verdict(self) -> str:
        if self.p is None:
            return "" if self.rank is None else "best" if self.rank == 1 else "best on its folds"
        return "worse" if self.p < 0.05 else "within chance"


def protocol_name(row: dict[str, Any]) -> str:
    return row["protocol"] + f" on {row['test_set']}" * bool(row["test_set"])


def leaderboard(runs: Sequence[Run], first: str | None = None) -> list[Entry]:
    """Rank experiments within each version of the data: `first`, then the newest. Only grouped-cv gives a rank."""
    entries: dict[str, Entry] = defaultdict(Entry)
    for run in runs:
        entries[run.row["experiment"]].runs[protocol_name(run.row)] = run
    board = []
    for data in dict.fromkeys([first, *(run.row["data"] for run in reversed(runs))]):
        own = [entry for entry in entries.values() if entry.main.row["data"] == data]
        ranked = sorted((e for e in own if HEADLINE in e.runs), key=lambda e: (-e.main.row["accuracy"], e.name))
        same_folds = defaultdict(list)
        for rank, entry in enumerate(ranked, 1):
            entry.rank = rank
            same_folds[entry.main.row["folds"]].append(entry)
        for best, *others in same_folds.values():
            _compare(best, others)
        board += ranked + [entry for entry in own if HEADLINE not in entry.runs]
    return board


def _compare(best: Entry, others: list[Entry]) -> None:
    best.difference, right = 0.0, best.main.right
    tests = [(*paired_test(entry.main.right, right, best.main.images["groups"]), entry) for entry in others]
    floor = 0.0
    for index, (difference, p, entry) in enumerate(sorted(tests, key=lambda test: test[1])):
        floor = max(floor, min(1.0, p * (len(tests) - index)))
        entry.difference, entry.p = difference, floor


def percent(row: dict[str, Any], key: str = "accuracy") -> str:
    """Show a score with its interval, if it has one."""
    low, high = row.get(f"{key}_low"), row.get(f"{key}_high")
    if row[key] is None:
        return ""
    return f"{100 * row[key]:.1f}" + (
        f" ({100 * low:.1f}-{100 * high:.1f})" if low is not None and high is not None else ""
    )
