"""Find and label the white cells of each field, and decide which of them count."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fusionpipe.cells.boxed import MOST_CUT, Boxed, crop_box
from fusionpipe.cells.detect import detect
from fusionpipe.cells.picture import Picture
from fusionpipe.counting import pictures
from fusionpipe.counting.annotations import Annotation
from fusionpipe.counting.corrections import correct
from fusionpipe.counting.photos import each_photo
from fusionpipe.counting.records import CUT, SMALL, Box, Cell, Field, Photo
from fusionpipe.counting.repeats import mark_repeats, sketch_cell
from fusionpipe.counting.seams import borders_of, cut_by_shape
from fusionpipe.counting.spool import Spool
from fusionpipe.data.given_groups import members
from fusionpipe.extractors.extract import Extractor
from fusionpipe.model.model import Model
from fusionpipe.networks.devices import pick_device

LEAST_SIDE = 24  # pixels, of the usual cell at the least magnification that can be classified
SPREAD = 2.5  # cells of one magnification are within this factor of the usual one
SURE = 0.8  # a detection that scores less is dropped if the model too sees no white cell
PAGE_PIXELS = 300e6  # of all the fields on the page together


def find_cells(photo: Photo, frame: np.ndarray) -> dict[Cell, float]:
    """Return the cells of a frame, each with the detector's score."""
    cells, size = {}, (frame.shape[1], frame.shape[0])
    for number, found in enumerate(detect(frame), 1):
        box = Box(found.left, found.top, found.right, found.bottom)
        cells[Cell(photo, number, box, max(found.cut, cut_by_shape(box, size)), borders_of(box, size))] = found.score
    return cells


def survey(
    photos: Sequence[Photo], model: Model, corrections: Mapping[str, Sequence[Annotation]], spool: Spool
) -> list[Field]:
    """Return the readable fields. `corrections` are by image, and `spool` takes the pictures."""
    device = pick_device(model.device) if any(block.weights for block in model.blocks) else "cpu"
    reader = FieldReader(model, Extractor(model.blocks, device).open(), corrections, spool, PAGE_PIXELS / len(photos))
    fields = list(each_photo("Counting", photos, reader.read))
    _mark_unfit(fields)
    fit = [cell for field in fields for cell in field.cells if not cell.unfit]
    for cell, flag in zip(fit, model.flags([cell.doubt for cell in fit]), strict=True):
        cell.warning = flag
    mark_repeats([cell for field in fields for cell in field.cells], spool)
    return fields


@dataclass(frozen=True)
class FieldReader:
    model: Model
    extractor: Extractor
    corrections: Mapping[str, Sequence[Annotation]]
    spool: Spool
    page_pixels: float

    def read(self, photo: Photo, frame: np.ndarray, fingerprint: str) -> Field:
        scores = find_cells(photo, frame)
        field = Field(photo, (frame.shape[1], frame.shape[0]), fingerprint, list(scores))
        correct(field, self.corrections.get(photo.path, ()))
        cells, field.cells, batch = field.cells, [], self.extractor.batch
        for start in range(0, len(cells), batch):
            some = cells[start : start + batch]
            for cell, seen in zip(some, self._label(frame, some), strict=True):
                if seen or cell.correction or scores.get(cell, 0) >= SURE or cell.box.side < LEAST_SIDE:
                    cell.picture = self.spool.put(pictures.portrait(frame, cell.box))
                    cell.sketch = self.spool.put(sketch_cell(frame, cell.box))
                    field.cells.append(cell)
        if boxes := [cell.box for cell in field.cells]:
            field.picture = self.spool.put(pictures.overview(frame, boxes, self.page_pixels))
        return field

    def _label(self, frame: np.ndarray, cells: Sequence[Cell]) -> np.ndarray:
        """Fill in the cells' predictions. Return for each whether the model sees a white cell there."""
        features = self.extractor.measure([self._picture(frame, cell.box) for cell in cells])
        for cell, found in zip(cells, self.model.predictions([""] * len(cells), features), strict=True):
            cell.predicted, cell.chances, cell.doubt = found.label, found.chances, found.doubt or 0
        return self.model.count_cells(np.ones(len(cells)), features) > 0

    def _picture(self, frame: np.ndarray, box: Box) -> Picture:
        """Return the cell as an image of its own. The box view is made from the field, without detecting again."""
        picture = Picture(pictures.single_cell(frame, box))
        if any(block.view.method.find == "box" for block in self.model.blocks):
            picture.cells["box"] = Boxed(1, crop_box(frame, *box))
        return picture


def _mark_unfit(fields: Sequence[Field]) -> None:
    """Size is judged among a sample's images of one shape. A limit for each cell alone would drop the lymphocytes."""
    for rows in members((field.photo.sample, field.size) for field in fields).values():
        cells = [cell for row in rows for cell in fields[row].cells]
        usual = float(np.median([cell.box.side for cell in cells])) if cells else 0
        least = SPREAD * LEAST_SIDE if usual < LEAST_SIDE else min(LEAST_SIDE, usual / SPREAD)
        for cell in cells:
            if cell.cut >= MOST_CUT:
                cell.unfit = CUT
            elif cell.box.side < least:
                cell.unfit = SMALL
