"""Label sheets: a row an image, with its label and perhaps its group and split."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import Context, Decimal
from pathlib import Path

from fusionpipe.console import some
from fusionpipe.data.layout import CELL_NAME, class_key, split_kind
from fusionpipe.data.tables import IMAGE_HEADINGS, Matcher, Row, column, heading, read_table
from fusionpipe.errors import InputError

LABEL_HEADINGS = ({"label", "labels"}, {"class", "classname", "category", "celltype", "cellclass"}, {"type", "target"})
SPLIT_HEADINGS = ({"split"}, {"set", "subset", "partition"})
PERSON = ("patient", "subject", "donor", "case", "pid")
GROUP_HEADING = re.compile(rf"(group|slide|smear|sample|specimen|{'|'.join(PERSON)})(id|n[or]|num|number|code|name)?")
BLANK = re.compile(r"|n/?a|nan|null|-|\?|#n/a|#.*[!?]", re.IGNORECASE)  # the last are a spreadsheet's errors


@dataclass
class Sheet:
    labels: dict[str, str] | None = None  # None if the sheet has no label column
    splits: dict[str, str] = field(default_factory=dict)
    groups: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    notes: list[str] = field(default_factory=list)


def read_sheet(path: Path, images: Sequence[str]) -> Sheet:
    def is_header(row: list[str]) -> bool:
        names = set(map(heading, row))
        return any(names & known for known in LABEL_HEADINGS) or any(map(GROUP_HEADING.fullmatch, names))

    header, rows = read_table(path, is_header, "an image column (image, file, path) and a label, class or group column")
    image, label, split = (column(header, names, path) for names in (IMAGE_HEADINGS, LABEL_HEADINGS, SPLIT_HEADINGS))
    assert image is not None
    group_columns = _group_columns(header, rows)
    classes = {class_key(row[label]) for _, row in rows} if label is not None else set()
    sheet, match = Sheet(), Matcher(images)
    given: dict[str, dict[str, str]] = defaultdict(dict)
    faults: dict[str, list[str]] = defaultdict(list)
    for number, row in rows:
        where = f"{path}, row {number}"
        if (found := match(row[image], where)) is None:
            faults["rows without a file"].append(row[image] or f"row {number}")
            continue
        if label is not None:
            given[found] |= _labels(row[label], classes)
        sheet.groups[found] += [
            f"{kind}:{_group(row[i])}" for i, kind in group_columns.items() if not BLANK.fullmatch(row[i])
        ]
        if split is not None and (row[split] or given[found]):
            kind = split_kind(row[split])
            if kind is None or sheet.splits.setdefault(found, kind) != kind:
                raise InputError(f"{where}: '{row[split]}' must be train, validation or test, and one for an image.")
    if not sheet.groups:
        example = f" Its first is '{rows[0][1][image]}'; the images are like {images[0]}." if rows else ""
        raise InputError(f"No row of {path} names an image of this dataset.{example}")
    if label is not None:
        sheet.labels = {name: next(iter(labels.values())) for name, labels in given.items() if len(labels) == 1}
        faults["unlabelled rows"] = [name for name, labels in given.items() if not labels]
        faults["rows with several labels"] = [name for name, labels in given.items() if len(labels) > 1]
    if group_columns:
        faults["rows without a group"] = [name for name, groups in sheet.groups.items() if not groups]
    faults["images without a row"] = [name for name in images if name not in sheet.groups]
    sheet.notes = [
        f"{path.name}: {len(names):,} {fault} ({some(names, 3)})" for fault, names in faults.items() if names
    ]
    if unused := [name for i, name in enumerate(header) if name and i not in (image, label, split, *group_columns)]:
        sheet.notes.append(f"{path.name}: {some(unused, 20)} not used. To group by a column, head it 'group'.")
    return sheet


def _group_columns(header: list[str], rows: list[Row]) -> dict[int, str]:
    """Return each group column's kind. Slides that are numbered anew for each patient add nothing, and are skipped."""
    kinds = {i: named[1] for i, cell in enumerate(header) if (named := GROUP_HEADING.fullmatch(heading(cell)))}
    people = [i for i, kind in kinds.items() if kind in PERSON]
    for i in [i for i, kind in kinds.items() if people and kind not in (*PERSON, "group")]:
        both = {(row[i], row[people[0]]) for _, row in rows if row[i] and row[people[0]]}
        if len(both) > len(dict(both)):
            del kinds[i]
    return kinds


def _labels(cell: str, classes: set[str]) -> dict[str, str]:
    """Split 'A, B' into two labels only if each is a class, so that 'Lymphocyte, atypical' stays one."""
    parts = [part.strip() for part in re.split(r"[,;|/\n]", cell) if part.strip()]
    if not all(class_key(part) in classes or CELL_NAME.search(part) for part in parts):
        parts = [cell]
    return {} if BLANK.fullmatch(cell) else {class_key(part): part for part in parts}


def _group(cell: str) -> str:
    """Spreadsheets turn 007 into 7 or 7.0, which are one patient."""
    try:
        return str(Decimal(cell).normalize(Context(prec=len(cell))))
    except ArithmeticError:
        return " ".join(cell.casefold().split())
