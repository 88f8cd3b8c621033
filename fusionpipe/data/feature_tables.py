"""Feature tables as CSV, NPZ or MAT: exported from here, or brought by the user and matched by image."""

import re
import zipfile
from collections.abc import Sequence
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from fusionpipe.console import notice, some
from fusionpipe.data.columns import GROUP_HEADING, LABEL_HEADINGS, METADATA, SPLIT_HEADINGS, image_column
from fusionpipe.data.giveaways import copies_label, counts_rows
from fusionpipe.data.tables import IMAGE_HEADINGS, NUMBER, Matcher, Table, column, heading, read_table
from fusionpipe.errors import InputError
from fusionpipe.files import atomic, write_csv

# Labels, splits, groups and row numbers never become features: they would give the answer away.
NOT_FEATURES = {"", "index", "y", "classid", "labelid", "fold", "unnamed0"}.union(
    *IMAGE_HEADINGS, *LABEL_HEADINGS, *SPLIT_HEADINGS
)


def write_features(path: Path, about: dict[str, list[Any]], columns: list[str], features: np.ndarray) -> None:
    """Write features with the `path`, `label`, `group` and `split` of each row."""
    if path.suffix.lower() == ".csv":
        rows = zip(*about.values(), features, strict=True)
        return write_csv(path, [*about, *columns], ([*row[:-1], *row[-1]] for row in rows))
    arrays: dict[str, Any] = {f"{key}s": np.array(values) for key, values in (about | {"column": columns}).items()}
    with atomic(path) as temporary, temporary.open("wb") as stream:
        if path.suffix.lower() == ".npz":
            return np.savez(stream, features=features, **arrays)
        from scipy.io import savemat

        if features.nbytes >= 2**31:
            raise InputError("A MAT file holds at most 2 GB an array. Export NPZ, or open the stores with h5read.")
        cells = {key: array.astype(object) if array.dtype.kind == "U" else array for key, array in arrays.items()}
        savemat(stream, {"features": features, **cells}, oned_as="column")


def read_features(
    path: Path, images: Sequence[str], needed: np.ndarray, described: Sequence[str] = ()
) -> tuple[np.ndarray, list[str]]:
    """Return a row for each image, and the columns' names. Only images that are not `needed` may lack a row.

    `described` are the headings that the user has named as those of labels or groups.
    """
    match, rows, others = Matcher(images), dict[str | None, int](), {*NOT_FEATURES, *map(heading, described)}
    names, columns, values = _arrays(path) if path.suffix.lower() in (".npz", ".mat") else _sheet(path, match, others)
    if not (finite := np.abs(values) <= np.finfo(np.float32).max).all():
        row, bad = np.argwhere(~finite)[0]
        raise InputError(
            f"{path}: '{columns[bad]}' of {names[row]} is {values[row, bad]}. Features must be finite, and under 3e38."
        )
    columns, values = _without_counters(path, names, columns, values)
    for row, name in enumerate(names):
        found = match(name, str(path))
        if found and not np.array_equal(values[rows.setdefault(found, row)], values[row]):
            raise InputError(f"{path} has two different rows for {found}. Keep one.")
    if missing := [image for image, need in zip(images, needed, strict=True) if need and image not in rows]:
        raise InputError(f"{path} has no row for {len(missing):,} images: {some(missing, 3)}. Add them.")
    return np.vstack([values, np.zeros_like(values[:1])])[[rows.get(image, -1) for image in images]], columns


def refuse_labels(path: Path, values: np.ndarray, columns: list[str], labels: np.ndarray) -> None:
    """Refuse columns that only encode the labels, whatever their headings."""
    classes = [np.flatnonzero(labels == name) for name in np.unique(labels[labels != ""])]
    if found := [f"'{name}'" for name, cells in zip(columns, values.T, strict=True) if copies_label(cells, classes)]:
        raise InputError(
            f"{path}: {some(found)} has one value a class in all or nearly all rows, so it gives the labels away. "
            "Remove it."
        )


def _without_counters(
    path: Path, names: list[str], columns: list[str], values: np.ndarray
) -> tuple[list[str], np.ndarray]:
    """Leave out the columns that count rows, which follow the class in a sorted table. The rest become float32."""
    once = np.sort(np.unique(names, return_index=True)[1])
    kept = np.array([not counts_rows(cells[once]) for cells in values.T], bool)
    if counters := [f"'{name}'" for name, keep in zip(columns, kept, strict=True) if not keep]:
        notice(f"{path.name}: {some(counters)} only counts the rows, and is not taken as a feature.")
    if not kept.any():
        raise InputError(f"{path} holds no features. It needs columns of numbers that do not just count its rows.")
    return list(compress(columns, kept)), values.compress(kept, 1).astype(np.float32, copy=False)


def _sheet(path: Path, match: Matcher, not_features: set[str]) -> tuple[list[str], list[str], np.ndarray]:
    header, rows = read_table(path, lambda row: sum(map(bool, row)) > 1, "an image column (image, file or path)")
    image = column(header, IMAGE_HEADINGS, path)
    if image is not None and rows and NUMBER.fullmatch(rows[0][1][image]):  # it may only count the rows
        image = image_column(Table(path, "", header, rows), match)
    kept = [
        i
        for i, name in enumerate(map(heading, header))
        if not (i == image or name in not_features or name.startswith(METADATA) or GROUP_HEADING.fullmatch(name))
    ]
    kept = [i for i in kept if any(re.match(r"\W*\d", row[i]) for _, row in rows)]  # the others are text, or empty
    cells = [row[i] for _, row in rows for i in kept]
    # A comma is the decimal mark if no number has a point and one cannot be read as thousands.
    commas = not any("." in cell for cell in cells) and any(re.search(r",(?!\d{3}\b)|\b0,", cell) for cell in cells)
    if image is None or not kept or not rows:
        raise InputError(f"{path} holds no features. It needs an image column and columns of numbers.")
    if others := [name for i, name in enumerate(header) if name and i != image and i not in kept]:
        notice(f"{path.name}: {some(others)} are not taken as features.")
    values = np.empty((len(rows), len(kept)))  # float32 would blur a counter that starts high
    for target, (number, row) in zip(values, rows, strict=True):
        for position, i in enumerate(kept):
            try:
                target[position] = float(row[i].replace(",", ".") if commas else row[i])
            except ValueError:
                raise InputError(
                    f"{path}, row {number}: '{row[i]}' under '{header[i]}' is not a plain number. "
                    "Fill every cell, with one kind of decimal mark and no thousands separator."
                ) from None
    return [row[image] for _, row in rows], [header[i] for i in kept], values


def _arrays(path: Path) -> tuple[list[str], list[str], np.ndarray]:
    from scipy.io import loadmat, matlab

    try:
        arrays = dict(np.load(path)) if path.suffix.lower() == ".npz" else loadmat(str(path), squeeze_me=True)
        names = [str(name).strip() for name in np.atleast_1d(arrays["paths"]).ravel()]
        values = np.asarray(arrays["features"])
        values = values if values.dtype == np.float32 else values.astype(float)
        values = values[:, None] if values.ndim == 1 else values
        if values.ndim != 2 or len(values) != len(names):
            raise ValueError(f"{len(names)} paths for features of shape {values.shape}")
        columns = [str(name).strip() for name in np.ravel(arrays.get("columns", ()))]
    except (
        OSError,
        EOFError,
        KeyError,
        ValueError,
        NotImplementedError,
        zipfile.BadZipFile,
        matlab.MatReadError,
    ) as error:
        raise InputError(
            f"{path} cannot be read ({error}). It needs `features`, with a row an image, and `paths` as text. "
            "In MATLAB, save with -v7."
        ) from None
    numbered = [f"{path.stem}_{index}" for index in range(values.shape[1])]
    return names, columns if len(columns) == len(numbered) else numbered, values
