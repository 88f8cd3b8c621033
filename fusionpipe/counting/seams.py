"""Find the cells on a seam between two tiles, where each tile shows too little around them for keypoints to match."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from fusionpipe.counting.records import Box, Cell
from fusionpipe.data.copies.sketch import Sketch

NEAR = 0.15  # a box this close to the border, in its own sides, lies on it
STRIP = 6  # the width of what is looked for, in pixels of a sketch
RIGHT, BOTTOM = 2, 3


def borders_of(box: Box, size: tuple[int, int]) -> list[int]:
    """Return the borders that a box lies on, numbered as its own edges are."""
    gaps = box.left, box.top, size[0] - box.right, size[1] - box.bottom
    return [edge for edge, gap in enumerate(gaps) if gap < NEAR * box.side]


def cut_by_shape(box: Box, size: tuple[int, int]) -> float:
    """Return the share of a round cell that lies beyond a border, from how flat its box is there."""
    borders, sides, shown = borders_of(box, size), (box.right - box.left, box.bottom - box.top), 1.0
    for edge in (edge for edge in borders if (edge + 2) % 4 not in borders):
        shown = min(shown, sides[edge % 2] / sides[1 - edge % 2])
    angle = 2 * np.arccos(2 * shown - 1)
    return float((angle - np.sin(angle)) / (2 * np.pi))


def facing(cells: Sequence[Cell]) -> Iterator[tuple[int, int, int]]:
    """Yield two cells that lie level with each other on opposite borders of two images, and the first one's border."""
    for edge in RIGHT, BOTTOM:
        firsts, seconds = (
            np.array([row for row, cell in enumerate(cells) if own in cell.borders and not cell.unfit], int)
            for own in (edge, edge - 2)
        )
        levels = np.array([cell.box.centre[BOTTOM - edge] for cell in cells])
        for a in firsts.tolist():
            level = seconds[np.abs(levels[seconds] - levels[a]) < cells[a].box.side]
            yield from ((a, b, edge) for b in level.tolist() if cells[a].photo != cells[b].photo)


def shift(first: Sketch, second: Sketch, zoom: float, edge: int) -> Iterator[np.ndarray]:
    """Yield the map, without any turn, that best lays the first sketch's strip along a border on the second sketch."""
    one, other = cv2.resize(first.thumbnail, None, fx=zoom, fy=zoom), second.thumbnail
    low, high = (np.rint(zoom * ends).astype(int) for ends in (first.outline.min(0), first.outline.max(0)))
    room = np.array([second.outline.min(0), second.outline.max(0)]) + zoom * len(other) / 2 - len(other) / 2
    low, high = np.maximum(low, room[0]).astype(int) + STRIP, np.minimum(high, room[1]).astype(int) - STRIP
    high[edge % 2] = round(zoom * first.outline[:, edge % 2].max()) - 1
    low[edge % 2] = high[edge % 2] - STRIP
    if (strip := one[max(low[1], 0) : high[1], max(low[0], 0) : high[0]]).size and max(strip.shape) <= len(other):
        place = cv2.minMaxLoc(cv2.matchTemplate(other, strip, cv2.TM_CCOEFF_NORMED))[3]
        yield np.c_[zoom * np.eye(2), place - low + (zoom - 1) / 2]
