"""The catalogue of what a block can see of an image. A saved model names a view with its revision."""

from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True)
class Method:
    """How one revision of a view is made. `find` is a key of `picture.FIND`, and `draw` a property of its result."""

    find: str
    draw: str | None  # None keeps the frame as it is
    description: str
    hides: int = 0  # 1 for a grey surround, 2 for a white margin too; an image with one then has a key of its own
    counts: bool = False  # it says for itself how many cells an image shows
    stores: int = 1  # the revision whose stores it shares, because they agree wherever the keys do


STANDARD, PLAIN = "cropped around the white cell and normalised in colour", "cropped around the white cell"
VIEWS = {
    ("cell", 1): Method("spot", "image", STANDARD),
    ("cell", 2): Method("spot_in_field", "image", STANDARD, hides=1),
    ("cell", 3): Method("spot_in_picture", "image", STANDARD, hides=2),
    ("frame", 1): Method("whole", None, "used whole"),
    ("cell-plain", 1): Method("spot", "plain", PLAIN),
    ("cell-plain", 2): Method("spot_in_field", "plain", PLAIN, hides=1),
    ("cell-plain", 3): Method("spot_in_picture", "plain", PLAIN, hides=2),
    ("box", 1): Method("box", "image", "cropped around the detected white cell and balanced in colour", counts=True),
}
NEWEST = dict(VIEWS.keys())
VIEW_NAMES = tuple(NEWEST)
ENHANCERS = {"none": "", "clahe": "CLAHE on each colour channel", "mean-clahe": "a 5x5 mean filter and then CLAHE"}


class View(NamedTuple):
    name: str
    enhance: str
    revision: int

    @classmethod
    def newest(cls, name: str, enhance: str = "none") -> "View":
        return cls(name, enhance, NEWEST[name])

    @property
    def method(self) -> Method:
        return VIEWS[self.name, self.revision]

    @property
    def crops(self) -> bool:
        return self.method.draw is not None
