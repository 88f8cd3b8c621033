"""A person's corrections: gather them, lay them on the cells of a run, and keep them for the next."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Any

from fusionpipe.console import notice, say, some
from fusionpipe.counting.annotations import Annotation, read_box_table
from fusionpipe.counting.records import NOT_A_CELL, WITHDRAWN, Box, Cell, Field, Photo, fingerprint
from fusionpipe.data.layout import class_key
from fusionpipe.data.tables import Matcher
from fusionpipe.errors import InputError
from fusionpipe.files import file_digest, keep_foreign, read_cache, write_csv, write_json

SAVED, KEPT = "corrections.csv", "corrections-applied.csv"  # the first is the person's, and is only ever read
TAKEN = ".corrections.json"  # what SAVED held when it last went into KEPT
HEADER = ["path", "sample", "cell", *Box._fields, "label", "fingerprint"]
LEAST_OVERLAP = 0.3


def saved_state(out: Path) -> dict[str, str]:
    return {SAVED: file_digest(out / SAVED)} if (out / SAVED).is_file() else {}


def gather(given: Sequence[Path], out: Path, classes: Sequence[str]) -> list[Annotation]:
    """Return the corrections that lie in `out`, and then those given. A later one wins.

    Dates cannot tell which is later: a file may be saved during a run, or moved here long after it was saved.
    """
    present = [out / name for name in (KEPT, SAVED) if (out / name).is_file()]
    if read_cache(out / TAKEN) == saved_state(out):
        present = present[:1]  # read again, a row without a fingerprint would go to any image of its name
    spelling = {class_key(name): name for name in [*classes, NOT_A_CELL, WITHDRAWN]}
    found: list[Annotation] = []
    for file in [*present, *given]:
        rows = read_box_table(file)
        if cleared := [each.image for each in rows if each.cleared]:
            notice(
                f"{file.name} has no label for {len(cleared):,} counted cell(s), in {some(cleared, 3)}, so they keep "
                f"the model's. To leave a cell out, label it '{NOT_A_CELL}'."
            )
        for each in (each for each in rows if each.label and not each.by_model):
            if (key := spaced_key(each.label)) not in spelling:
                key = class_key(each.label)
            if key not in spelling:
                if file.name != KEPT:
                    _refuse_typo(file, each.label, [*classes, NOT_A_CELL])
                notice(f"{file.name} adds the class '{each.label}', which the model does not have.")
            found.append(replace(each, label=spelling.setdefault(key, each.label), order=len(found)))
    return found


def spaced_key(label: str) -> str:
    return class_key(label.replace("-", " "))


def _refuse_typo(file: Path, label: str, known: list[str]) -> None:
    for name in get_close_matches(label.lower(), [name.lower() for name in known], 1, 0.85):
        if abs(len(name) - len(label)) <= 1:  # a promonocyte is no slip for a monocyte
            raise InputError(
                f"{file} has the unknown label '{label}'. Did you mean '{name}'? If not, give it a name less like that."
            )


def by_image(corrections: Sequence[Annotation], photos: Sequence[Photo]) -> dict[str, list[Annotation]]:
    """Give each correction to its image, even if that was renamed, but not to another one that took its name.

    Those without an image are under ''.
    """
    files = {photo.path: photo.file for photo in photos}
    match, found = Matcher(list(files)), defaultdict(list)

    @cache
    def mark(path: str) -> str:
        with suppress(OSError):
            return fingerprint(files[path].read_bytes())
        return ""

    @cache
    def image(name: str, wanted: str) -> str:
        if not wanted:
            return match(name, "The corrections") or ""
        return next((path for path in [*match.candidates(name), *files] if mark(path) == wanted), "")

    for each in corrections:
        found[image(each.image, each.fingerprint)].append(each)
    if lost := found.get(""):
        names = some(list(dict.fromkeys(each.image for each in lost)), 3)
        notice(f"{len(lost):,} correction(s) are kept but not applied, as their images are gone or changed: {names}.")
    return found


def correct(field: Field, corrections: Sequence[Annotation]) -> None:
    """Relabel the cell at each correction's box. Where the detector found none, the box becomes a cell."""
    for each in corrections:
        if not each.edges:
            cell = next((cell for cell in field.cells if cell.number == each.cell), None)
        elif box := each.box(field.size):
            cell = max(field.cells, key=lambda cell: cell.box.overlap(box), default=None)
            if cell is None or cell.box.overlap(box) < LEAST_OVERLAP:
                if each.label == WITHDRAWN:
                    continue
                field.cells.append(cell := Cell(field.photo, len(field.cells) + 1, box))
        else:
            cell = None
        if cell is None:
            place = f"the box {', '.join(f'{edge:g}' for edge in each.edges)}" if each.edges else f"cell {each.cell}"
            raise InputError(f"A correction names {place} in {field.photo.path}, which has none. Mend that row.")
        cell.correction, cell.order = ("", 0) if each.label == WITHDRAWN else (each.label, each.order)


def keep(fields: Sequence[Field], corrections: dict[str, list[Annotation]], out: Path, taken: dict[str, str]) -> None:
    """Write every correction so far, in order, into `out`. `taken` is the state before `gather`."""
    read = {field.photo.path for field in fields}
    rows: list[tuple[Any, ...]] = [
        (cell.order, cell.photo.path, cell.photo.sample, cell.number, *cell.box, cell.correction, field.fingerprint)
        for field in fields
        for cell in field.cells
        if cell.correction
    ]
    if rows:
        say(f"{len(rows):,} correction(s) are applied")
    waiting = {
        (each.image, each.cell, each.edges, each.fingerprint): each
        for path, own in corrections.items()
        if path not in read
        for each in own
    }
    for each in waiting.values():
        edges = each.edges or [None] * 4
        rows.append((each.order, each.image, each.sample, each.cell, *edges, each.label, each.fingerprint))
    if rows or (out / KEPT).exists():
        with keep_foreign(out / KEPT, out):
            write_csv(out / KEPT, HEADER, (row[1:] for row in sorted(rows, key=lambda row: row[0])))
        write_json(out / TAKEN, taken)
