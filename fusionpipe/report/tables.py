"""The tables that answer a reviewer. The workbook takes their numbers; the page and LaTeX take them as text."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from fusionpipe.experiments.results import Result, source_of
from fusionpipe.experiments.statistics import RATES, paired_interval, per_class, stability
from fusionpipe.experiments.study import Studies, Study
from fusionpipe.files import digest
from fusionpipe.report.board import HEADLINE, Standing, cautions, latest, protocols_of, tabulate
from fusionpipe.report.book import PERCENT, kind_of

FOLLOW_BLOCKS = "blocks", "seed", "revision", "blocks_weighed_on"  # settings in which a pair may differ
KEY = ["rank", "experiment", "protocol", "seed"]
WITH_BOUNDS = [rate + end for rate in RATES for end in ("", " low", " high")]


class Table(NamedTuple):
    name: str
    caption: str
    header: list[str]
    rows: list[list[Any]]

    def as_text(self, most: int | None = None) -> "Table":
        """Give shares in percent, with their bounds in brackets."""
        bounds = [title.endswith((" low", " high")) for title in self.header]
        rows = []
        for row in self.rows[:most]:
            cells = [_text(value, kind_of(title)) for title, value in zip(self.header, row, strict=True)]
            for i, title in enumerate(self.header):
                if title.endswith(" low") and cells[i]:
                    cells[i - 1] += (
                        f" ({cells[i]} to {cells[i + 1]})" if title == "gain low" else f" ({cells[i]}-{cells[i + 1]})"
                    )
            rows.append([cell for cell, bound in zip(cells, bounds, strict=True) if not bound])
        caption = self.caption + (f" The first {most} of {len(self.rows):,}." if len(rows) < len(self.rows) else "")
        return Table(self.name, caption, [t for t, bound in zip(self.header, bounds, strict=True) if not bound], rows)


def _text(value: Any, kind: str) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    if not math.isfinite(value):
        return ""
    return {PERCENT: f"{100 * value:z.1f}", "0.0": f"{value:.1f}", "0.000": f"{value:z.2f}"}.get(kind, f"{value:,}")


def every_run(board: Sequence[Standing]) -> Iterator[tuple[list[Any], Result]]:
    """Yield each run with its cells under `KEY`."""
    for entry in board:
        for protocol, runs in entry.repeats.items():
            yield from (([entry.rank, entry.name, protocol, run.row.seed], run) for run in runs)


def ranking(board: Sequence[Standing]) -> Table:
    """Return the leaderboard in as few columns as fit a printed page."""
    best, caption = board[0], "Accuracy in percent, with 95% intervals."
    tests = [name for name in protocols_of(board) if name.partition(" ")[0] in ("test", "leave-one-set-out")]
    protocols = list(dict.fromkeys([best.protocol, *tests]))
    header = ["name", "features kept", *protocols]
    rows = tabulate(board, header)
    if len(protocols) > 2:
        caption = "Accuracy in percent, with 95% intervals in its first column."
        rows = [[*row[:3], *(cell and cell.partition(" (")[0] for cell in row[3:])] for row in rows]
    if any(entry.p is not None for entry in board):
        header.append("p")
        caption += " p is of the difference from the best, corrected for every pair."
        for entry, row in zip(board, rows, strict=True):
            row.append("" if entry.p is None else "<0.001" if entry.p < 0.001 else f"{entry.p:.3f}")
    return Table("Leaderboard", " ".join([caption, *cautions(board, brief=True)]), header, rows)


def class_scores(run: Result) -> np.ndarray:
    """Return a row a class, under `WITH_BOUNDS`."""
    rates, unknown = per_class(np.array(run.details.confusion)), np.full((len(run.details.classes), 2), np.nan)
    bounds = {rate: np.array(run.details.class_bounds.get(rate, unknown), float) for rate in RATES}
    return np.hstack([np.c_[rates[r], np.where(np.isnan(rates[r])[:, None], np.nan, bounds[r])] for r in RATES])


def by_class(entry: Standing) -> Table:
    runs, details = entry.repeats[entry.protocol], entry.main.details
    scores = np.mean([class_scores(run) for run in runs], 0).tolist()
    rows = [
        [name, sum(counts), *own] for name, counts, own in zip(details.classes, details.confusion, scores, strict=True)
    ]
    caption = f"Scores by class in percent, with 95% intervals: {_about(entry)}."
    return Table("Classes", caption, ["class", "images", *WITH_BOUNDS], rows)


def by_fold(board: Sequence[Standing]) -> Table:
    runs = [(key, run.details.by_fold) for key, run in every_run(board) if len(run.details.by_fold) > 1]
    most, rows = max((len(folds) for _, folds in runs), default=0), []
    for key, folds in runs:
        scores = [right / images for images, right in folds]
        rows.append([*key, np.mean(scores), np.std(scores, ddof=1), *scores, *[None] * (most - len(scores))])
    header = [*KEY, "mean accuracy", "spread", *(f"fold {number + 1} accuracy" for number in range(most))]
    return Table("Folds", "Accuracy in each fold, in percent; the spread is their standard deviation.", header, rows)


def folds_of(entry: Standing) -> Table:
    """Return one row's folds, turned so that any number of them fits a page."""
    rows = [
        [str(run.row.seed), number, images, right / images]
        for run in entry.repeats[entry.protocol]
        if len(run.details.by_fold) > 1
        for number, (images, right) in enumerate(run.details.by_fold, 1)
    ]
    caption = f"Accuracy in each fold, in percent: {entry.name} under {entry.protocol}."
    return Table("Folds", caption, ["seed", "fold", "images", "accuracy"], rows)


def by_group(entry: Standing, protocol: str) -> Table:
    """List the groups, worst first, where they are patients or slides, or hold several images each."""
    runs, rows = entry.repeats[protocol], []
    if (names := runs[0].details.group_names) or runs[0].row.n_images >= 2 * runs[0].row.n_groups:
        groups, right = np.concatenate([run.groups() for run in runs]), np.concatenate([run.right() for run in runs])
        found, members, counts = np.unique(groups, return_inverse=True, return_counts=True)
        sizes = np.max([np.bincount(np.searchsorted(found, run.groups()), None, len(found)) for run in runs], 0)
        scores = np.bincount(members, right) / counts
        rows = [[group_name(names, found[i]), int(sizes[i]), scores[i]] for i in np.lexsort((-sizes, scores))]
    caption = f"Accuracy by group in percent, worst first: {_about(entry, protocol)}."
    if rows:
        caption += f" The mean over groups is {100 * scores.mean():.1f}, and the median {100 * np.median(scores):.1f}."
    return Table("Groups", caption, ["group", "images", "accuracy"], rows)


def group_name(names: Sequence[str], number: int) -> str:
    return names[number] if 0 <= number < len(names) else str(number)


def block_gains(board: Sequence[Standing]) -> Table:
    """For each block, compare the best fusion that has it, and was also run without it, with that other run."""
    ranked = [entry for entry in latest(board) if entry.rank and entry.field == board[0].field]
    keys = list(map(_parts, ranked))
    found = {
        (rest, frozenset(parts.values())): entry
        for (rest, parts), entry in reversed(list(zip(keys, ranked, strict=True)))
    }
    rows, groups = dict[str, list[Any]](), None
    for entry, (rest, parts) in zip(ranked, keys, strict=True):
        for block, part in parts.items():
            if block not in rows and (without := found.get((rest, frozenset(parts.values()) - {part}))):
                groups = entry.main.groups() if groups is None else groups
                gain = paired_interval(entry.right(), without.right(), groups)
                rows[block] = [block, without.name, entry.rank, entry.main.row.accuracy, *gain]
    header = ["block", "added to", "rank", "accuracy", "gain", "gain low", "gain high"]
    caption = (
        f"What each block adds under {HEADLINE}, in points of accuracy, with a paired 95% interval. The rank and the "
        "accuracy are those of the best fusion that was run both with and without it, which flatters the gain a little."
    )
    return Table("Blocks", caption, header, list(rows.values()))


def _parts(entry: Standing) -> tuple[str, dict[str, str]]:
    """Return an experiment's settings apart from its blocks, and each block's."""
    settings = entry.main.details.settings
    rest = {key: value for key, value in settings.items() if key not in FOLLOW_BLOCKS}
    blocks = {block["block"]: digest(block) for block in settings.get("blocks", [])}
    return digest([rest, entry.main.row.classifier]), blocks


def selections(board: Sequence[Standing]) -> Iterator[Standing]:
    """Yield the best row of each selection; classifiers share one."""
    shown = set()
    for entry in board:
        run = entry.main
        if run.details.selected and (key := digest([run.details.settings.get("blocks"), run.row.folds])) not in shown:
            shown.add(key)
            yield entry


def chosen(entry: Standing, block: str) -> tuple[Counter[str], int]:
    """Return how many folds chose each of a block's columns, over all seeds, and of how many."""
    runs, counts = entry.repeats[entry.protocol], Counter[str]()
    for run in runs:
        counts.update(run.details.selected.get(block, {}))
    return counts, sum(run.row.n_splits for run in runs)


def stabilities(board: Sequence[Standing]) -> Table:
    rows = []
    for entry in selections(board):
        for block in entry.main.details.settings.get("blocks", []):
            (counts, folds), width = chosen(entry, block["block"]), source_of(block).get("width")
            if folds > 1 and isinstance(width, int) and 0 < counts.total() < width * folds:
                always = sum(count == folds for count in counts.values())
                index = stability(list(counts.values()), folds, width)
                rows.append([entry.rank, entry.name, block["block"], round(counts.total() / folds), always, index])
    caption = (
        "How alike the folds' selections are (Nogueira et al. 2018): 1 if all agree, and about 0 by chance. Folds "
        "share most of their images, so a new sample would agree less."
    )
    return Table("Stability", caption, ["rank", "experiment", "block", "kept", "in every fold", "stability"], rows)


def useful_features(entry: Standing, study: Study) -> Table:
    rows = []
    for block in dict.fromkeys(feature[0] for feature in study.features):
        counts, folds = chosen(entry, block)
        for _, name, explained, highest in (feature for feature in study.features if feature[0] == block):
            if counts[name] or not counts:
                rows.append([block, name, counts[name] / folds if counts else 1.0, explained, highest])
    caption = (
        f"The named features of {entry.name}, by the percentage of folds that kept each, and then by the percentage "
        "of its variance that the classes explain. That judges a feature alone, on all the scored images."
    )
    header = ["block", "feature", "fold share", "variance explained", "highest in"]
    return Table("Features", caption, header, sorted(rows, key=lambda row: (-row[2], -row[3])))


def learning(entry: Standing, study: Study) -> Table:
    caption = f"Accuracy in percent on the same held-out images, after training on fewer groups: {entry.name}."
    return Table("Learning", caption, ["training images", "accuracy", "95% low", "95% high"], study.learning)


def calibration(entry: Standing, study: Study) -> Table:
    rows = [[kind, *point] for kind, points in study.calibration.items() for point in points]
    caption = f"The probability of the label given, against how often it is right, in percent: {entry.name}."
    return Table("Calibration", caption, ["probabilities", "images", "confidence", "accuracy"], rows)


def studied(board: Sequence[Standing], studies: Studies) -> list[Table]:
    """Return the tables that come of studying the best row, and the best that has named features."""
    pairs = [(entry, studies[entry.main.path]) for entry in board if entry.main.path in studies]
    named = [useful_features(*pair) for pair in pairs if pair[1].features][:1]
    return [*named, *(make(*pair) for pair in pairs if pair[0] is board[0] for make in (learning, calibration))]


def _about(entry: Standing, protocol: str | None = None) -> str:
    seeds = len(entry.repeats[protocol := protocol or entry.protocol])
    return f"{entry.name} under {protocol}" + (f", as a mean of {seeds} seeds" if seeds > 1 else "")
