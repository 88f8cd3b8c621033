"""Turn fields into a dataset of single cells: a folder a class, and a sheet that keeps each source in one group."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePath
from typing import NamedTuple

import numpy as np

from fusionpipe.cells.boxed import MOST_CUT
from fusionpipe.console import notice, some
from fusionpipe.counting import pictures
from fusionpipe.counting.annotations import Annotation
from fusionpipe.counting.corrections import by_image, spaced_key
from fusionpipe.counting.folders import distinct, is_replaceable, replacing, safe_name
from fusionpipe.counting.photos import each_photo
from fusionpipe.counting.records import NOT_A_CELL, WITHDRAWN, Box, Photo
from fusionpipe.counting.survey import find_cells
from fusionpipe.data.layout import class_key, one_spelling, split_kind
from fusionpipe.data.listing import CROPS
from fusionpipe.data.tables import Matcher, only
from fusionpipe.errors import InputError, unknown
from fusionpipe.files import write_csv

HEADER = ["path", "label", "group", "field", *Box._fields]


class Crop(NamedTuple):
    path: str  # in the dataset
    label: str
    group: str
    field: str
    box: Box

    @property
    def row(self) -> list[object]:
        return [*self[:-1], *self.box]


def choose_boxes(
    found: Sequence[Annotation], photos: Sequence[Photo], classes: Sequence[str] = ()
) -> dict[str, list[Annotation]]:
    """Return each image's boxes. Those that `count` left out, or that a person called no cell, are dropped."""
    found = [each for each in found if spaced_key(each.label) not in (NOT_A_CELL, WITHDRAWN)]
    found = [each for each in found if each.label or not each.by_model]
    present, wanted = {class_key(each.label): each.label for each in found}, {class_key(name): name for name in classes}
    for key in wanted.keys() - present.keys():
        raise unknown("class", wanted[key], present.values())
    found = [each for each in found if not wanted or class_key(each.label) in wanted]
    match, boxes = Matcher([photo.path for photo in photos]), defaultdict[str, list[Annotation]](list)

    @cache
    def image(name: str) -> str:
        """Boxes often lie in other folders than their images, so the longest end of the name that fits decides."""
        parts = name.replace("\\", "/").split("/")
        fitting = (match.candidates("/".join(parts[start:])) for start in range(len(parts)))
        return only(next(filter(None, fitting), []), parts[-1], "boxes=") or ""

    boxes.update(by_image([each for each in found if each.fingerprint], photos))
    for each in (each for each in found if not each.fingerprint):
        boxes[image(each.image)].append(each)
    lost = list(dict.fromkeys(each.image.rpartition("/")[2] for each in boxes.pop("", ())))
    if not boxes:
        raise InputError(f"No box of a cell names one of the images, such as {photos[0].path}. {some(lost, 3)}".strip())
    if lost:
        notice(f"{len(lost):,} image(s) have boxes but are not among the images: {some(lost, 3)}.")
    return boxes


def write_crops(
    photos: Sequence[Photo], boxes: Mapping[str, Sequence[Annotation]] | None, out: Path, masks: bool, named: bool
) -> list[Crop]:
    """Cut at `boxes`, or else at the detector's whole cells. `named` says that an option gave the samples."""
    if not is_replaceable(out):
        raise InputError(f"{out} holds files that `crop` did not write, or that were changed since. Give another out=.")
    groups = _groups(photos, boxes or {}, named)
    photos = [photo for photo in photos if boxes is None or photo.path in boxes]
    stems = distinct(safe_name("_".join(PurePath(photo.path).with_suffix("").parts[-3:])) for photo in photos)
    spelling = one_spelling(each.label for own in (boxes or {}).values() for each in own)
    names = {photo.path: stem for photo, stem in zip(photos, stems, strict=True)}
    with replacing(out) as folder:
        cutter = Cutter(folder, names, groups, boxes, spelling, masks)
        crops = [crop for own in each_photo("Cropping", photos, cutter.cut) for crop in own]
        if not crops:
            raise InputError("No white cell was found." if boxes is None else "No box lies within its image.")
        _write_metadata(folder / "metadata.csv", crops)
        write_csv(folder / "sources.csv", HEADER, (crop.row for crop in crops))
        (folder / CROPS).touch()
    if boxes and (missed := Counter({p.path: len(boxes[p.path]) for p in photos}) - Counter(c.field for c in crops)):
        notice(f"{missed.total():,} box(es) are empty or do not fit their image, in {some(list(missed), 3)}.")
    return crops


def _write_metadata(path: Path, crops: Sequence[Crop]) -> None:
    """Files go by name alone, so that one keeps its group when a person moves it to another class."""
    columns = {"file": [PurePath(crop.path).name for crop in crops], "group": [crop.group for crop in crops]}
    splits = [next(filter(None, map(split_kind, crop.field.split("/")[:-1])), "train") for crop in crops]
    if len(set(splits)) > 1:
        columns["split"] = splits
    write_csv(path, list(columns), zip(*columns.values(), strict=True))


def _groups(photos: Sequence[Photo], boxes: Mapping[str, Sequence[Annotation]], named: bool) -> dict[str, str]:
    """Group by the images' samples or by those of the boxes' table. If there is only one, group by field.

    The table's come first where the images' are only their folders. A folder such as train is no sample.
    """
    given = {photo.path: photo.sample for photo in photos}
    listed = {path: own[0].sample for path, own in boxes.items()}
    folders = {(photo.file.parent, photo.sample) for photo in photos}
    by_folder = not named and len(folders) == len(dict(folders)) == len(set(given.values()))
    for names in (listed, given) if by_folder else (given, listed):
        samples = {path: "/".join(p for p in name.split("/") if not split_kind(p)) for path, name in names.items()}
        if len(set(samples.values())) > 1 and all(samples.values()):
            return samples
    return {path: path for path in given}


@dataclass(frozen=True)
class Cutter:
    folder: Path
    stems: Mapping[str, str]
    groups: Mapping[str, str]
    boxes: Mapping[str, Sequence[Annotation]] | None
    spelling: Mapping[str, str]
    masks: bool

    def cut(self, photo: Photo, frame: np.ndarray, _: str) -> list[Crop]:
        if self.boxes is None:
            places = {cell.box: "" for cell in find_cells(photo, frame) if cell.cut < MOST_CUT}
        else:
            size = frame.shape[1], frame.shape[0]
            places = {box: self.spelling[each.label] for each in self.boxes[photo.path] if (box := each.box(size))}
        crops = []
        for number, (box, label) in enumerate(places.items(), 1):
            name = f"{self.stems[photo.path]}-cell{number}.png"
            path = f"{safe_name(label)}/{name}" if label else name
            self._save(path, pictures.single_cell(frame, box))
            if self.masks:
                self._save(f"masks/{name}", pictures.mask(frame, box))
            crops.append(Crop(path, label, self.groups[photo.path], photo.path, box))
        return crops

    def _save(self, path: str, image: np.ndarray) -> None:
        (file := self.folder / path).parent.mkdir(exist_ok=True)
        file.write_bytes(pictures.encode(image, ".png"))
