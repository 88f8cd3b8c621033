"""The differential count of each sample, with exact 95% intervals."""

import io
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from scipy.special import betaincinv

from fusionpipe.console import notice, say, some, table
from fusionpipe.data.given_groups import members
from fusionpipe.files import atomic, keep_foreign, write_csv

ENOUGH = 100  # white cells
MOST_SHOWN = 12  # samples in the terminal
NOT_WHITE = re.compile(
    r"erythro|normoblast|\b(n?rbcs?|plts?|ebo|peb|art)\b|(\b|_)red.(blood.)?cell"
    r"|platelet|thrombocyte|art[ei]fact|debris",
    re.IGNORECASE,
)
HEADER = ["sample", "class", "count", "share", "low", "high", "white_cells", "per_100_white_cells"]


class Share(NamedTuple):
    """A class in a sample. `share` is its count over the white cells, of which an erythroblast is none."""

    sample: str
    name: str
    cells: int
    share: float | None
    low: float | None
    high: float | None
    white_cells: int

    @property
    def row(self) -> list[object]:
        return [*self, None if self.share is None else 100 * self.share]


def is_white(name: str) -> bool:
    return not NOT_WHITE.search(name)


def interval(count: int, total: int) -> tuple[float, float]:
    """Return Clopper and Pearson's interval, which is that of Rümke's table."""
    low = betaincinv(count, total - count + 1, 0.025) if count else 0
    high = betaincinv(count + 1, total - count, 0.975) if count < total else 1
    return float(low), float(high)


def differential(cells: Iterable[tuple[str, str]], classes: Sequence[str]) -> list[Share]:
    """Count (sample, label) pairs. An empty label is not counted, but its sample is listed."""
    counts, shares = Counter(cells), []
    names = sorted(dict.fromkeys([*classes, *(label for _, label in counts if label)]), key=lambda n: not is_white(n))
    for sample in dict.fromkeys(sample for sample, _ in counts):
        total = sum(counts[sample, name] for name in names if is_white(name))
        for name in names:
            count = counts[sample, name]
            if not total:
                shares.append(Share(sample, name, count, None, None, None, total))
            elif is_white(name):
                shares.append(Share(sample, name, count, count / total, *interval(count, total), total))
            else:
                low, high = (part / (1 - part) for part in interval(count, count + total))
                shares.append(Share(sample, name, count, count / total, low, high, total))
    return shares


def show(shares: Sequence[Share], trained_on: str) -> None:
    samples = {name: [shares[row] for row in rows] for name, rows in members(s.sample for s in shares).items()}
    for name, own in list(samples.items())[:MOST_SHOWN]:
        title = f"Differential count of {own[0].white_cells:,} white cells in {name}, by a model of {trained_on}"
        table(["class", "cells", "share", "95% interval"], list(map(_line, own)), title)
    if len(samples) > MOST_SHOWN:
        say(f"{len(samples) - MOST_SHOWN:,} more samples are in the file.")
    if few := [f"{name} ({own[0].white_cells})" for name, own in samples.items() if own[0].white_cells < ENOUGH]:
        notice(f"Fewer than {ENOUGH} white cells were counted in {some(few)}, so the shares are rough.")


def _line(each: Share) -> list[object]:
    if each.share is None:
        return [each.name, each.cells, "", ""]
    if is_white(each.name):
        return [each.name, each.cells, f"{each.share:.1%}", f"{each.low:.1%} to {each.high:.1%}"]
    share, low, high = (f"{100 * (value or 0):.1f}" for value in (each.share, each.low, each.high))
    return [each.name, each.cells, f"{share} per 100 white cells", f"{low} to {high}"]


def write_table(path: Path, shares: Sequence[Share]) -> None:
    with keep_foreign(path, path.parent):
        write_csv(path, HEADER, (each.row for each in shares))


def write_book(path: Path, shares: Sequence[Share], left_out: Counter[tuple[str, str]], trained_on: str) -> None:
    """`left_out` counts cells by their sample and the reason that they are in no share."""
    from fusionpipe.report.book import Book

    book = Book(stream := io.BytesIO())
    rows = [[*each.row, _note(each)] for each in shares]
    book.sheet("Differential", [*(name.replace("_", " ") for name in HEADER), "note"], rows, 2)
    book.sheet("Not counted", ["sample", "reason", "cells"], [[*key, cells] for key, cells in left_out.items()])
    about = [
        f"The labels are those of a model of {trained_on}, with any corrections.",
        "'low' and 'high' bound an exact 95% interval. It allows for sampling, not for wrong labels.",
        "This is a research tool, not a medical device.",
    ]
    book.text("About", about)
    book.book.close()
    with keep_foreign(path, path.parent), atomic(path) as temporary:
        temporary.write_bytes(stream.getvalue())


def _note(each: Share) -> str:
    notes = [] if is_white(each.name) else ["per 100 white cells, outside the denominator"]
    if each.white_cells < ENOUGH:
        notes.append(f"fewer than {ENOUGH} white cells")
    return "; ".join(notes)
