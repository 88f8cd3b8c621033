"""The `crop` stage."""

import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

from fusionpipe.console import say, some
from fusionpipe.counting.annotations import read_boxes
from fusionpipe.counting.cropping import HEADER, choose_boxes, write_crops
from fusionpipe.counting.photos import list_photos
from fusionpipe.options.base import split
from fusionpipe.options.samples import Crop
from fusionpipe.workspace import Workspace


def run(options: Crop) -> list[dict[str, Any]]:
    """Cut single cells from fields. Return a row a cell: its `path`, `label`, `group`, `field` and box."""
    if not options.boxes:
        options.refuse(["classes"], "without boxes=, as detected cells have no class")
    out, boxes = options.folder("cells"), None
    with tempfile.TemporaryDirectory() as scratch:
        photos = list_photos(options.images, options.samples, Path(scratch), Workspace.at(options.workspace))
        if options.boxes:
            boxes = choose_boxes(read_boxes(Path(options.boxes).expanduser()), photos, split(options.classes))
        named = bool(options.samples.pattern or options.samples.sheet or options.samples.columns)
        crops = write_crops(photos, boxes, out.resolve(), options.masks == "yes", named)
    classes = [f"{count:,} {name or 'without a class'}" for name, count in Counter(c.label for c in crops).items()]
    say(f"{len(crops):,} cells in {len({crop.group for crop in crops}):,} groups: {some(classes, 20)}\nDataset: {out}")
    return [dict(zip(HEADER, crop.row, strict=True)) for crop in crops]
