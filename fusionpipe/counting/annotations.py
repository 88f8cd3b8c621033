"""Read labelled boxes: a table such as cells.csv, or Pascal VOC, YOLO or COCO files."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from xml.etree import ElementTree

from fusionpipe.counting.records import CORRECTED, CUT, DUPLICATE, SMALL, Box
from fusionpipe.data.tables import IMAGE_HEADINGS, SUFFIXES, heading, read_table
from fusionpipe.errors import InputError

EDGES = (("left", "top", "right", "bottom"), ("xmin", "ymin", "xmax", "ymax"))
NAME_FILES = ("classes.txt", "obj.names", "classes.names", "labels.txt", "_darknet.labels", "data.yaml", "dataset.yaml")
FRACTIONS = (1.0, 1.0)
NUMBERED = "Once `count` has taken corrections by cell number, corrections-applied.csv has their boxes."


@dataclass(frozen=True)
class Annotation:
    image: str  # as the file names it
    label: str
    edges: tuple[float, ...] = ()  # left, top, right, bottom; a correction may give only the cell's number
    frame: tuple[float, float] | None = None  # the width and height that the edges are measured in, if that is stated
    sample: str = ""
    cell: int | None = None
    fingerprint: str = ""
    by_model: bool = False  # a row of cells.csv that nobody has given a label
    cleared: bool = False  # one whose label was deleted
    order: int = 0  # among a run's corrections, where a later one wins

    def box(self, size: tuple[int, int]) -> Box | None:
        """Return the box in an image of this size, or None if it does not belong on such an image."""
        across, down = (own / stated for own, stated in zip(size, self.frame or size, strict=True))
        if self.frame != FRACTIONS and math.isclose(across * size[1] ** 2, down * size[0] ** 2) and across != down:
            return None  # it was drawn on the image lying on its side
        scaled = (round(edge * zoom) for edge, zoom in zip(self.edges, (across, down) * 2, strict=True))
        box = Box(*scaled).within(Box(0, 0, *size))
        return box if box.area else None


def read_boxes(path: Path) -> list[Annotation]:
    """Read one file, or all those of one format under a folder."""
    if not path.exists():
        raise InputError(f"boxes={path} does not exist. Check the path.")
    if path.is_file() and path.suffix.lower() in SUFFIXES:
        found = read_box_table(path)
        if not all(each.edges for each in found):
            raise InputError(f"{path} needs the columns {', '.join(EDGES[0])}, filled in for every row. {NUMBERED}")
        return found
    root = path if path.is_dir() else path.parent
    files = sorted(file for file in path.rglob("[!.]*") if file.is_file()) if path.is_dir() else [path]
    for suffix, read in (".xml", _voc), (".json", _coco), (".txt", _yolo):
        if found := read([file for file in files if file.suffix.lower() == suffix], root):
            return found
    if path.is_dir() and len(tables := [*path.glob("cells.csv")] or [*path.glob("[!.]*.csv")]) == 1:
        return read_boxes(tables[0])
    raise InputError(f"boxes={path} holds no boxes in VOC, YOLO or COCO files. Name those, or one table of boxes.")


def read_box_table(path: Path) -> list[Annotation]:
    def has_boxes(row: list[str]) -> bool:
        names = set(map(heading, row))
        return "cell" in names or any(names.issuperset(edges) for edges in EDGES)

    header, rows = read_table(path, has_boxes, f"the columns path, {', '.join(EDGES[0])} and label")
    names, found = list(map(heading, header)), []
    image = next(name for headings in IMAGE_HEADINGS for name in sorted(headings) if name in names)
    sides = next((edges for edges in EDGES if set(edges) <= set(names)), ())
    for number, values in rows:
        row = {name: re.sub(r"^'(?=[-=+@])", "", value) for name, value in zip(names, values, strict=False)}
        with _blame(f"{path}, row {number},"):
            edges = _numbers([row[side] for side in sides]) if any(row[side] for side in sides) else ()
            cell = None if edges else int(_numbers([row["cell"]])[0])
        label = row.get("label") or row.get("class", "")
        written = "" if row.get("flag", "").startswith((CUT, SMALL, DUPLICATE)) else row.get("predicted")
        untouched = "flag" in row and row["flag"] != CORRECTED and label in ("", written)
        known = (
            row.get("sample", ""),
            cell,
            row.get("fingerprint", ""),
            untouched,
            bool(untouched and written and not label),
        )
        found.append(Annotation(row[image], label, edges, None, *known))
    if all(max(each.edges, default=2) < 1.5 for each in found):
        return [replace(each, frame=FRACTIONS) for each in found]
    return found


@contextmanager
def _blame(where: object) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, LookupError, AttributeError, ElementTree.ParseError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise InputError(f"{where} cannot be read as boxes: {cause}. Mend it, or export it again.") from None


def _numbers(values: Sequence[object]) -> tuple[float, ...]:
    numbers = tuple(float(str(value).replace(",", ".")) for value in values)
    if not all(abs(number) < 1e9 for number in numbers):
        raise ValueError("a number is out of range")
    return numbers


def _frame(width: object, height: object) -> tuple[float, float] | None:
    across, down = _numbers([width or 0, height or 0])
    return (across, down) if min(across, down) >= 1 else None


def _image_of(file: Path, root: Path) -> str:
    """Name the image that a file of boxes is named after. YOLO keeps labels/ beside images/."""
    *folders, name = (root.absolute() / file.relative_to(root)).with_suffix("").parts
    return "/".join([*("images" if folder == "labels" else folder for folder in folders[1:]), name])


def _voc(files: list[Path], root: Path) -> list[Annotation]:
    """A file's own name says which image it is for, since <filename> is often stale."""
    found = []
    for file in files:
        with _blame(file):
            tree = ElementTree.parse(file)
            frame = _frame(tree.findtext("size/width"), tree.findtext("size/height"))
            for item in tree.findall("object"):
                edges = _numbers([item.findtext(f"bndbox/{side}") for side in EDGES[1]])
                found.append(Annotation(_image_of(file, root), item.findtext("name", "").strip(), edges, frame))
    return found


def _coco(files: list[Path], root: Path) -> list[Annotation]:
    found = []
    for file in files:
        with _blame(file):
            if "annotations" not in (record := json.loads(file.read_bytes())):
                continue
            images = {image["id"]: image for image in record["images"]}
            names = {category["id"]: str(category["name"]) for category in record.get("categories", ())}
            for item in (item for item in record["annotations"] if not item.get("iscrowd")):
                image, (x, y, width, height) = images[item["image_id"]], _numbers(item["bbox"])
                name, frame = f"{file.parent.name}/{image['file_name']}", _frame(*map(image.get, ("width", "height")))
                label = names.get(item.get("category_id"), str(item.get("category_id", "")))
                found.append(Annotation(name, label, (x, y, x + width, y + height), frame))
    return found


def _yolo(files: list[Path], root: Path) -> list[Annotation]:
    found, names = [], _class_names(root) if files else {}
    for file in (file for file in files if file.name not in NAME_FILES):
        rows = [line.split() for line in file.read_text("utf-8-sig", "replace").splitlines() if line.strip()]
        if not (rows and re.fullmatch(r"[\d.]+", rows[0][0]) and len(rows[0]) > 1):
            continue  # a field without cells, a README or a list of images
        for code, *values in rows:
            with _blame(file):
                numbers, kind = _numbers(values), int(float(code))
                if len(numbers) < 4 or max(numbers) > 1.5:
                    raise ValueError("a line must hold a class, and a box as four fractions of the image")
            if len(numbers) > 5:  # a polygon
                edges = min(numbers[::2]), min(numbers[1::2]), max(numbers[::2]), max(numbers[1::2])
            else:
                x, y, width, height = numbers[:4]
                edges = x - width / 2, y - height / 2, x + width / 2, y + height / 2
            found.append(Annotation(_image_of(file, root), names.get(kind, str(kind)), edges, FRACTIONS))
    return found


def _class_names(root: Path) -> dict[int, str]:
    """Read YOLO's list of classes, which lies beside the boxes or up to two folders above them."""
    import yaml

    folders = [root, root / "labels", *root.absolute().parents[:2]]
    for file in (folder / name for folder in folders for name in NAME_FILES if (folder / name).is_file()):
        try:
            with _blame(file):
                text = file.read_text("utf-8-sig")
                names = yaml.safe_load(text)["names"] if file.suffix == ".yaml" else text.splitlines()
                pairs = names.items() if isinstance(names, dict) else enumerate(names)
                return {int(code): str(name).strip() for code, name in pairs}
        except yaml.YAMLError:
            raise InputError(f"{file} is not valid YAML. Mend it, or export it again.") from None
    return {}
