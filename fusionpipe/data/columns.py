"""Work out which of a label sheet's columns hold the images, labels, groups and splits."""

import re
from dataclasses import dataclass, replace

from fusionpipe.data.layout import name_cells, words
from fusionpipe.data.scan import EXTENSIONS
from fusionpipe.data.tables import IMAGE_HEADINGS, NUMBER, Matcher, Table, column, heading
from fusionpipe.errors import InputError
from fusionpipe.specs import DatasetSpec

LABEL_HEADINGS = ({"label", "labels"}, {"class", "classname", "category", "celltype", "cellclass"}, {"type", "target"})
SPLIT_HEADINGS = ({"split"}, {"set", "subset", "partition"})
PERSON = ("patient", "subject", "donor", "case", "pid")
METADATA = "metadata"  # begins CellProfiler's headings for what is not measured
GROUP_HEADING = re.compile(
    rf"(?:{METADATA})?(group|slide|smear|sample|specimen|{'|'.join(PERSON)})(id|n[or]|num|number|code|name)?"
)
LABEL_WORDS = {"label", "labels", "class", "classes", "category", "choice", "truth"}
GUESS_WORDS = {"pred", "predicted", "prediction", "score", "prob", "probability", "confidence", "by", "date", "time"}
IMAGE_WORDS = {"image", "img", "file", "picture", "photo"}
TICKED, UNTICKED = {"1", "1.0", "true", "yes", "x"}, {"0", "0.0", "false", "no", ""}


@dataclass
class Columns:
    image: int
    labels: list[int]  # one, or one a class if they are one-hot
    groups: dict[int, str]  # with each one's kind, patients first
    split: int | None

    @property
    def used(self) -> set[int | None]:
        return {self.image, *self.labels, *self.groups, self.split}


def is_header(row: list[str]) -> bool:
    """Tell whether a row has both a heading for the images, and one for labels or groups."""
    images = {i for i, cell in enumerate(row) if _image_rank(cell) is not None}
    others = {i for i, cell in enumerate(row) if _heads_labels(cell) or GROUP_HEADING.fullmatch(heading(cell))}
    return bool(images and others) and len(images | others) > 1


def heads_groups(row: list[str]) -> bool:
    """Tell whether a row has a heading for groups or splits."""
    return any(_group_kind(cell) or any(heading(cell) in names for names in SPLIT_HEADINGS) for cell in row)


def find_columns(table: Table, match: Matcher, spec: DatasetSpec, needs_labels: bool) -> Columns:
    """`needs_labels` says that the folders give no classes, so that weaker signs of a label column count."""
    image = _named(table, "image_column", spec.image_column) if spec.image_column else _images(table, match)
    splits = column(table.header, SPLIT_HEADINGS, table.path)
    if spec.group_column:
        named = [_named(table, "group_column", name) for name in spec.group_column]
        groups = {i: _group_kind(table.header[i]) or heading(table.header[i]) for i in named}
    else:
        groups = _groups(table, image)
    if spec.label_column:
        labels = [_named(table, "label_column", spec.label_column)]
        groups.pop(labels[0], None)
    else:
        free = [i for i, name in enumerate(table.header) if name and i not in (image, splits, *groups)]
        labels = [] if spec.label_pattern else _labels(table, free, needs_labels)
    return Columns(image, labels, groups, splits)


def _named(table: Table, option: str, name: str) -> int:
    found = [i for i, cell in enumerate(table.header) if cell == name]
    found = found or [i for i, cell in enumerate(table.header) if cell and heading(cell) == heading(name)]
    if len(found) != 1:
        raise InputError(f"{option}={name} names {len(found) or 'no'} columns of {table.path}. {table.headings}")
    return found[0]


def _image_rank(name: str) -> int | None:
    """Return how well a heading says 'image', where 0 is best."""
    rank = next((rank for rank, names in enumerate(IMAGE_HEADINGS) if heading(name) in names), None)
    if rank is None and (said := set(words(name))) & IMAGE_WORDS and not re.search(r"[\d.]\w*$", name.rstrip(".")):
        return 2 if said <= {*IMAGE_WORDS, "id", "no", "nr", "num", "number", "name", "index"} else 4
    return rank


def _heads_labels(name: str) -> bool:
    said = set(words(name))
    return any(heading(name) in names for names in LABEL_HEADINGS) or bool(
        said & LABEL_WORDS and not said & GUESS_WORDS
    )


def image_column(table: Table, match: Matcher) -> int:
    """Return the column that names the images, among those with such a heading."""
    headed = [i for i, name in enumerate(table.header) if _image_rank(name) is not None]
    rows = [(number, [row[i] for i in headed]) for number, row in table.rows]
    return headed[_images(replace(table, header=[table.header[i] for i in headed], rows=rows), match)]


def _images(table: Table, match: Matcher) -> int:
    """Return the column whose values name the images. Names beat bare numbers, which may only count the rows."""
    ranks = [_image_rank(name) for name in table.header]
    values = [set(table.values(i)) - {""} for i in range(len(table.header))]
    numbers = [2 * sum(bool(NUMBER.fullmatch(value)) for value in own) > len(own) for own in values]
    has_files = any(value.lower().endswith(EXTENSIONS) for own in values for value in own)
    counts = {}
    for i, rank in enumerate(ranks):
        if not numbers[i] or (rank is not None and rank <= (2 if has_files else 3)):
            counts[i] = len({path for value in values[i] for path in match.candidates(value)[:1]})
    most = max(counts.values(), default=0)
    if not most:
        likely = min(range(len(ranks)), key=lambda i: (ranks[i] is None, ranks[i]))
        first = f"Its first is '{table.rows[0][1][likely]}'" if table.rows else "It has none"
        raise InputError(
            f"No row of {table.path} names an image of this dataset. {first}; the images are like {min(match.exact)}. "
            f"{table.headings} image_column= says which holds the images."
        )
    merit = {i: (numbers[i], ranks[i] is None, ranks[i]) for i, count in counts.items() if 2 * count >= most}
    best, *rivals = sorted((i for i in merit if merit[i] == min(merit.values())), key=lambda i: -counts[i])
    for i in rivals:
        for number, row in table.rows:
            one, other = match.candidates(row[best]), match.candidates(row[i])
            if one and other and not set(one) & set(other):
                raise InputError(
                    f"{table.path}, row {number}: '{table.header[best]}' and '{table.header[i]}' name different "
                    "images. Give image_column= to say which is meant."
                )
    return best


def _labels(table: Table, free: list[int], needed: bool) -> list[int]:
    if (found := column(table.header, LABEL_HEADINGS, table.path)) is not None:
        return [found]
    values = {i: {value.lower() for value in table.values(i)} for i in free}
    ticks = [i for i in free if values[i] <= TICKED | UNTICKED]
    single = sum(sum(row[i].lower() in TICKED for i in ticks) == 1 for _, row in table.rows)
    if len(ticks) > 1 and single > 0.75 * len(table.rows) and (needed or name_cells([table.header[i] for i in ticks])):
        return ticks
    likely = [i for i in free if _heads_labels(table.header[i])]
    if needed and not likely:
        repeating = [i for i in free if 1 < len(values[i]) <= len(table.rows) / 2]
        likely = [i for i in repeating if name_cells(values[i] - {""})]
        likely = likely or [i for i in repeating if heading(table.header[i]) in ("diagnosis", "dx")]
    if len(likely) > 1:
        both = " or ".join(f"'{table.header[i]}'" for i in likely)
        raise InputError(f"The labels of {table.path} could be {both}. Give label_column= to say which.")
    return likely


def _group_kind(name: str) -> str | None:
    named = GROUP_HEADING.fullmatch(heading(name))
    return named[1] if named else None


def _groups(table: Table, image: int) -> dict[int, str]:
    """Return each group column's kind. Slides that are numbered anew for each patient add nothing, and are skipped."""
    kinds = {i: kind for i, name in enumerate(table.header) if i != image and (kind := _group_kind(name))}
    people = [i for i, kind in kinds.items() if kind in PERSON]
    for i in [i for i, kind in kinds.items() if people and kind not in (*PERSON, "group")]:
        both = {(row[i], row[people[0]]) for _, row in table.rows if row[i] and row[people[0]]}
        if len(both) > len(dict(both)):
            del kinds[i]
    return dict(sorted(kinds.items(), key=lambda item: item[0] not in people))
