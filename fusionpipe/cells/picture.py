"""Make the views of one decoded image."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from fusionpipe.cells.boxed import find_boxed
from fusionpipe.cells.cell import find_cell, whole_frame
from fusionpipe.cells.detect import principal
from fusionpipe.cells.views import View
from fusionpipe.data.surround import blacken, find_margin, find_surround


def clahe(image: np.ndarray) -> np.ndarray:
    """Equalise each of R, G and B adaptively, with clip limit 2 and 8x8 tiles."""
    equaliser = cv2.createCLAHE(2.0, (8, 8))
    return cv2.merge([equaliser.apply(channel) for channel in cv2.split(image)])


def without_margin(frame: np.ndarray) -> np.ndarray:
    """Cut off a white margin, and blacken what is left of it. Around a cut-out cell, the white is its glass."""
    if (outside := find_margin(frame)) is None:
        return frame
    left, top, width, height = cv2.boundingRect((dark := blacken(frame, outside)).max(2))
    cell = principal(frame)
    if cell and (cell.right - cell.left) * (cell.bottom - cell.top) > width * height / 2:
        return frame
    return np.ascontiguousarray(dark[top : top + height, left : left + width]) if width else frame


FIND: dict[str, Callable[[np.ndarray], Any]] = {
    "whole": whole_frame,
    "spot": find_cell,
    "spot_in_field": lambda frame: find_cell(blacken(frame, find_surround(frame))),
    "spot_in_picture": lambda frame: FIND["spot_in_field"](without_margin(frame)),
    "box": find_boxed,
}
ENHANCE = {"none": lambda image: image, "clahe": clahe, "mean-clahe": lambda image: clahe(cv2.blur(image, (5, 5)))}


def resize(image: np.ndarray, side: int, out: np.ndarray | None = None) -> np.ndarray:
    """Stretch to a square. Large images are averaged down, as plain interpolation would alias their texture."""
    method = cv2.INTER_AREA if max(image.shape[:2]) > 1.5 * side else cv2.INTER_LINEAR
    return cv2.resize(image, (side, side), out, interpolation=method)


class Picture:
    """A decoded image, whose views are each made once however many blocks use them."""

    def __init__(self, frame: np.ndarray) -> None:
        self.frame = frame
        self.cells: dict[str, Any] = {}
        self.seen: dict[View, np.ndarray] = {}

    def cell(self, view: View) -> Any:
        if (find := view.method.find) not in self.cells:
            self.cells[find] = FIND[find](self.frame)
        return self.cells[find]

    def view(self, view: View) -> np.ndarray:
        if view not in self.seen:
            image = getattr(self.cell(view), view.method.draw) if view.method.draw else self.frame
            self.seen[view] = ENHANCE[view.enhance](image)
        return self.seen[view]
