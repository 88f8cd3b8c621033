"""audit.html: what a dataset holds, and what is wrong with it."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fusionpipe.data.dataset import Dataset
from fusionpipe.report.board import leaderboard
from fusionpipe.report.html import render, thumbnail
from fusionpipe.store.results import Run, current

MOST_SETS, MOST_IMAGES, MOST_FILES = 40, 6, 2000
SUSPECTS = "Groups whose labels the out-of-fold predictions doubt (suspects only: the classifier may be wrong)"
Found = tuple[str, list[int]]  # a description, and the rows of its images


@dataclass
class Findings:
    header: list[str]
    counts: list[list[Any]]
    sections: dict[str, list[Found]]


def examine(dataset: Dataset, groups: np.ndarray, runs: list[Run]) -> Findings:
    labels, is_test = dataset.labels, dataset.is_test
    counts = []
    for name in np.unique(labels):
        sides = [groups[(labels == name) & side] for side in (~is_test, is_test)]
        counts.append([name or "(no class)", *(n for side in sides for n in (len(side), len(set(side))))])
    members, files = defaultdict(list), defaultdict(list)
    for row, (group, key) in enumerate(zip(groups.tolist(), dataset.hashes, strict=True)):
        members[group].append(row)
        files[key].append(row)

    def described(rows: list[int]) -> Found:
        kinds = Counter(f"{labels[row] or 'no class'}{' (test)' * bool(is_test[row])}" for row in rows)
        firsts = list({(labels[row], is_test[row]): row for row in reversed(rows)}.values())  # one of each kind first
        text = ", ".join(f"{count:,} {kind}" for kind, count in kinds.items())
        return f"Group {groups[rows[0]]}: {text}", list(dict.fromkeys(firsts + rows))

    shared = sorted((rows for rows in members.values() if len(rows) > 1), key=len, reverse=True)
    sections = {
        "Identical files under two labels": [
            described(rows) for rows in files.values() if len(set(labels[rows]) - {""}) > 1
        ],
        "Groups with several labels": [described(rows) for rows in shared if len(set(labels[rows]) - {""}) > 1],
        "Groups with images in both training and test": [
            described(rows) for rows in shared if len(set(is_test[rows])) > 1
        ],
        "Groups of two or more images": [described(rows) for rows in shared],
    }
    if best := next((entry for entry in leaderboard(runs, current(dataset.results)) if entry.rank), None):
        sections[SUSPECTS] = _suspects(dataset, groups, best.main)
    return Findings(["class", "training images", "training groups", "test images", "test groups"], counts, sections)


def _suspects(dataset: Dataset, groups: np.ndarray, run: Run) -> list[Found]:
    """Return the groups whose images, on average, score higher for another class, the most doubted first."""
    position, classes = {path: row for row, path in enumerate(dataset.paths)}, run.details["classes"]
    sets = defaultdict(list)
    for path, truth, scores in zip(*(run.images[key] for key in ("paths", "truth", "scores")), strict=True):
        if (row := position.get(path)) is not None and dataset.labels[row] == classes[truth]:
            sets[groups[row], truth].append((row, scores))
    doubted = []
    for (group, truth), items in sets.items():
        mean = np.mean([scores for _, scores in items], 0)
        if mean.max() > mean[truth]:
            text = f"Group {group}: labelled {classes[truth]}; {run.row['classifier']} says {classes[mean.argmax()]}"
            doubted.append((mean[truth] - mean.max(), text, [row for row, _ in items]))
    return [(text, rows) for _, text, rows in sorted(doubted)]


def write_audit(dataset: Dataset, findings: Findings, without_cell: list[str]) -> Path:
    def cards(paths: list[str]) -> list[tuple[list[str], str]]:
        return [([thumbnail(dataset.root / path, side=128)], path) for path in paths]

    sections = [
        (
            title,
            len(sets),
            [(text, cards([dataset.paths[row] for row in rows[:MOST_IMAGES]])) for text, rows in sets[:MOST_SETS]],
        )
        for title, sets in findings.sections.items()
    ]
    lists = {"Unreadable files": dataset.unreadable, "Excluded files": dataset.excluded}
    return render(
        dataset.results / "audit.html",
        title=f"Audit of {dataset.title}",
        findings=findings,
        notes=dataset.notes,
        sections=sections,
        without_cell=(len(without_cell), cards(without_cell[: 3 * MOST_SETS])),
        lists=[(title, len(found), list(found.items())[:MOST_FILES]) for title, found in lists.items()],
    )
