"""The fields, boxes and cells that a count is made of."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from fusionpipe.data.scan import content_hash

NOT_A_CELL, WITHDRAWN = "not a cell", "no correction"
CUT, SMALL, CORRECTED, DUPLICATE = "cut by the border", "too small to classify", "corrected", "duplicate of"


class Box(NamedTuple):
    """Pixels of the upright image: `frame[top:bottom, left:right]`."""

    left: int
    top: int
    right: int
    bottom: int

    @property
    def centre(self) -> tuple[float, float]:
        return (self.left + self.right) / 2, (self.top + self.bottom) / 2

    @property
    def side(self) -> int:
        return max(self.right - self.left, self.bottom - self.top)

    @property
    def area(self) -> int:
        return max(self.right - self.left, 0) * max(self.bottom - self.top, 0)

    def within(self, other: "Box") -> "Box":
        return Box(*map(max, self[:2], other[:2]), *map(min, self[2:], other[2:]))

    def overlap(self, other: "Box") -> float:
        """Return the intersection over the union."""
        shared = self.within(other).area
        return shared / max(self.area + other.area - shared, 1)


class Photo(NamedTuple):
    """An image file that is to be read."""

    path: str  # as shown
    file: Path
    sample: str
    white: int | None = None  # the scale of a deep file


@dataclass(eq=False)
class Cell:
    photo: Photo
    number: int  # within its image, from 1
    box: Box
    cut: float = 0
    borders: Sequence[int] = ()  # those of its image that it lies on, numbered as a box's edges are
    correction: str = ""  # the label that a person gave it
    order: int = 0  # of that correction among all
    predicted: str = ""
    chances: Sequence[float | None] = ()
    doubt: float = 0
    warning: str = ""  # the model's own flag
    unfit: str = ""  # CUT or SMALL
    same_as: "Cell | None" = None  # another photograph of it, which is counted in its place
    picture: int = 0  # keys in the spool
    sketch: int = 0

    @property
    def label(self) -> str:
        """The class that it is counted in, or '' if it is not counted."""
        if self.same_as or self.rejected:
            return ""
        return self.correction or ("" if self.unfit else self.predicted)

    @property
    def rejected(self) -> bool:
        return (self.same_as or self).correction == NOT_A_CELL

    @property
    def flag(self) -> str:
        if other := self.same_as:
            return f"{DUPLICATE} cell {other.number} in {other.photo.path}"
        return CORRECTED if self.correction else self.unfit or self.warning


@dataclass
class Field:
    photo: Photo
    size: tuple[int, int]  # width and height
    fingerprint: str
    cells: list[Cell] = field(default_factory=list)
    picture: int | None = None  # a key in the spool, if it has cells


def fingerprint(data: bytes) -> str:
    """Name a file by its contents. The letter stops a spreadsheet from reading that as a number."""
    return "f" + content_hash(data)[:12]
