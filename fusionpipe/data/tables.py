"""Read a table as people save it, and match its rows to images."""

import csv
import io
import re
import unicodedata
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from fusionpipe.console import some
from fusionpipe.errors import InputError

# Headings of the image column, compared without case, spaces or punctuation. An earlier set wins over a later one.
IMAGE_HEADINGS = (
    {"path", "paths", "filepath", "imagepath"},
    {"file", "files", "filename", "imagefile", "imagename", "imagefilename"},
    {"image", "images", "img", "imageid", "imagenumber"},
    {"name", "id"},
)
Row = tuple[int, list[str]]  # the row's number in the file, and its cells


def heading(cell: str) -> str:
    return re.sub(r"[\W_]", "", cell.casefold())


def column(header: list[str], headings: Sequence[set[str]], path: Path) -> int | None:
    """Return the position of the column with the most telling heading."""
    for names in headings:
        found = [i for i, cell in enumerate(header) if heading(cell) in names]
        if len(found) > 1:
            both = " and ".join(f"'{header[i]}'" for i in found)
            raise InputError(f"{path} has columns {both}, which could mean the same. Rename or remove one.")
        if found:
            return found[0]
    return None


def read_table(path: Path, is_header: Callable[[list[str]], bool], needs: str) -> tuple[list[str], list[Row]]:
    """Return the header and the rows below it, without stray spaces, empty rows or repeats of the header."""
    found = []
    for grid in _grids(path):
        rows = ((number, [cell.strip() for cell in cells]) for number, cells in enumerate(grid, 1))
        for number, header in rows:
            if number > 100:
                break
            if any(heading(cell) in names for cell in header for names in IMAGE_HEADINGS) and is_header(header):
                body = [(n, row + [""] * (len(header) - len(row))) for n, row in rows if any(row) and row != header]
                found.append((header, body))
    if len(found) != 1:
        cause = "several worksheets that could be meant; keep one" if found else f"no header row with {needs}"
        raise InputError(f"{path} has {cause}.")
    header, body = found[0]
    for number, row in body:
        if any(row[len(header) :]):
            raise InputError(
                f"{path}, row {number}, has more cells than the header. Quote text that holds a separator."
            )
    return header, body


def _grids(path: Path) -> Iterator[Iterator[list[str]]]:
    """Yield each way to see the file as a grid: a worksheet each, or a separator each."""
    if not path.is_file():
        raise InputError(f"The table {path} does not exist. Check its path.")
    try:
        if path.suffix.lower() in (".xlsx", ".xlsm"):
            import openpyxl

            for sheet in openpyxl.load_workbook(path, data_only=True):
                yield (["" if cell is None else str(cell) for cell in row] for row in sheet.values)
        else:
            text = path.read_text(encoding="utf-8-sig")
            for separator in ",;\t|":
                yield _delimited(text, separator, path)
    except (UnicodeDecodeError, zipfile.BadZipFile, KeyError):
        raise InputError(
            f"{path} is neither UTF-8 text nor an XLSX workbook. Save it as 'CSV UTF-8' or XLSX."
        ) from None


def _delimited(text: str, separator: str, path: Path) -> Iterator[list[str]]:
    try:
        yield from csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    except csv.Error as error:
        raise InputError(f"{path} is not a readable table ({error}). Look for a quote that is never closed.") from None


class Matcher:
    """Find an image by its path, file name, stem, or the number that ends its stem."""

    def __init__(self, paths: Sequence[str]) -> None:
        self.exact = set(paths)
        self.tails: dict[str, list[str]] = defaultdict(list)
        self.numbers: dict[int, list[str]] = defaultdict(list)
        for path in paths:
            parts = _fold(path).split("/")
            stem = parts[-1].rpartition(".")[0]
            for start in range(len(parts)):
                for last in (parts[-1], stem):
                    self.tails["/".join([*parts[start:-1], last])].append(path)
            if number := re.search(r"[0-9]+$", stem):
                self.numbers[int(number[0])].append(path)

    def __call__(self, given: str, where: str) -> str | None:
        if given in self.exact:
            return given
        parts = _fold(given).split("/")
        found = self.tails.get("/".join(parts))
        if not found and (number := re.fullmatch(r"([0-9]+)(\.0+)?", given)):
            found = self.numbers.get(int(number[1]))
        for start in range(1, len(parts)):  # a longer path, as on another machine, must end in an image's whole path
            found = found or [
                p for p in self.tails.get("/".join(parts[start:]), ()) if p.count("/") == len(parts) - start - 1
            ]
        if found and len(found) > 1:
            raise InputError(f"{where}: '{given}' could be {some(found, 3)}. Give its path from the dataset's folder.")
        return found[0] if found else None


def _fold(path: str) -> str:
    return unicodedata.normalize("NFC", path).replace("\\", "/").casefold().removeprefix("'").removeprefix("./")
