"""The cell view: find the white cell in one image, and crop it at a standard scale and colour."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from fusionpipe.data.stain import NUCLEUS, RED_CELL, Stain, density, render

SIDE = 128  # of the crop, in pixels
SPAN = 2.8  # of the crop, in red-cell diameters
SEARCH = 96  # side of a square with the area at which the frame is searched


@dataclass(frozen=True)
class Cell:
    """A square crop around a white cell, or the whole frame if none was `found`."""

    found: bool
    plain: np.ndarray
    stain: Stain
    ruler: float = 0.0

    @cached_property
    def density(self) -> np.ndarray:
        """Optical density of the crop against the image's own glass."""
        return density(self.plain, self.stain.glass)

    @cached_property
    def standard(self) -> np.ndarray:
        """Optical density of the crop in the standard stain."""
        return self.stain.standardise(self.density)

    @cached_property
    def image(self) -> np.ndarray:
        """The crop in the standard stain, as uint8 RGB."""
        return render(self.standard) if self.found else self.plain


def find_cell(rgb: np.ndarray) -> Cell:
    """Return the most prominent white cell of a uint8 RGB image, using nothing but that image."""
    height, width = rgb.shape[:2]
    small = _shrink(rgb, SEARCH / np.sqrt(height * width))
    valid = ~_padding(small, 2)
    if valid.sum() < 16:
        return _frame(rgb, np.full(3, 255.0))
    green = small[..., 1]
    glass = _median(small[valid & (green >= _quantile(green[valid], 0.85))])
    od = density(small, glass)
    od[~valid] = 0
    purple = od[..., 1] - od[..., 2]
    unit = min(small.shape[:2]) / 5
    nucleus = _nucleus(purple, unit)
    if nucleus is None:
        return _frame(rgb, glass)
    colour = _median(od[nucleus & (purple >= _quantile(purple[nucleus], 0.3))])
    apart = cv2.distanceTransform((purple < 0.6 * (colour[1] - colour[2])).view(np.uint8), cv2.DIST_L2, 3) > 0.5 * unit
    level, _ = cv2.threshold(green[valid & apart], 0, 255, cv2.THRESH_OTSU) if (valid & apart).any() else (0, 0)
    red = valid & (green <= level)
    red_cell = _median(od[red & apart]) if (red & apart).sum() > 20 else RED_CELL
    ys, xs = np.nonzero(nucleus)
    centre = np.array([xs.min() + xs.max() + 1, ys.min() + ys.max() + 1]) / 2 / small.shape[1::-1]
    ruler = _ruler(od[..., 1], valid & apart) / unit
    plain = _crop(rgb, centre, SPAN * min(height, width) / 5, glass)
    return Cell(True, plain, Stain(glass, colour, red_cell), ruler)


def _ruler(green: np.ndarray, where: np.ndarray) -> float:
    return 0.0


def _frame(rgb: np.ndarray, glass: np.ndarray) -> Cell:
    return Cell(False, cv2.resize(rgb, (SIDE, SIDE), interpolation=cv2.INTER_AREA), Stain(glass, NUCLEUS, RED_CELL))


def _shrink(rgb: np.ndarray, factor: float) -> np.ndarray:
    size = [max(4, round(side * factor)) for side in rgb.shape[1::-1]]
    while rgb.shape[1] >= 2 * size[0] and rgb.shape[0] >= 2 * size[1]:  # exact halving is OpenCV's fast path
        half = rgb.shape[1] // 2, rgb.shape[0] // 2
        rgb = cv2.resize(rgb[: 2 * half[1], : 2 * half[0]], half, interpolation=cv2.INTER_AREA)
    return cv2.resize(rgb, size, interpolation=cv2.INTER_LINEAR)


def _padding(rgb: np.ndarray, margin: int) -> np.ndarray:
    """Mark black regions that touch the border, and a margin around them."""
    black = cv2.inRange(rgb, (0, 0, 0), (20, 20, 20))
    black = cv2.copyMakeBorder(black, 1, 1, 1, 1, cv2.BORDER_CONSTANT, value=255)
    cv2.floodFill(black, None, (0, 0), 1, flags=8)
    return cv2.dilate((black[1:-1, 1:-1] == 1).view(np.uint8), None, iterations=margin).view(bool)


def _quantile(values: np.ndarray, share: float) -> float:
    rank = int(share * (len(values) - 1))
    return float(np.partition(values, rank)[rank])


def _median(pixels: np.ndarray) -> np.ndarray:
    return np.partition(pixels, len(pixels) // 2, axis=0)[len(pixels) // 2].astype(np.float32)


def _nucleus(purple: np.ndarray, unit: float) -> np.ndarray | None:
    """Mark the lobes of the nucleus that is largest, most purple and nearest the middle."""
    height, width = purple.shape
    y, x = np.ogrid[:height, :width]
    middle = np.exp(-(((y + 0.5) / height - 0.5) ** 2 + ((x + 0.5) / width - 0.5) ** 2) / 0.03)
    smooth = cv2.GaussianBlur(purple, (0, 0), 0.25 * unit)
    base = _quantile(smooth.ravel(), 0.1)
    py, px = np.unravel_index(np.argmax((smooth - base) * (1 + middle)), purple.shape)
    distance = (y - py) ** 2 + (x - px) ** 2
    top = _quantile(purple[distance <= (0.4 * unit) ** 2], 0.85)
    if top - base < 0.12:
        return None
    mask = (purple > base + 0.62 * (top - base)) & (distance <= (1.5 * unit) ** 2)
    _, labels, stats, centres = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    keep = np.hypot(*(centres - (px, py)).T) < 1.05 * unit
    near = np.bincount(labels[mask & (distance <= (0.4 * unit) ** 2)], minlength=len(keep))
    main = near.argmax()
    keep &= stats[:, cv2.CC_STAT_AREA] > 0.15 * stats[main, cv2.CC_STAT_AREA]
    keep[0], keep[main] = False, True
    return keep[labels]


def _crop(rgb: np.ndarray, centre: np.ndarray, side: float, glass: np.ndarray) -> np.ndarray:
    """Cut a square of `side` pixels about `centre` (shares of the frame), with glass wherever there is no picture."""
    size = np.array(rgb.shape[1::-1])
    corner = centre * size - side / 2
    low, high = np.maximum(corner, 0).astype(int), np.minimum(np.ceil(corner + side), size).astype(int)
    part = _shrink(rgb[low[1] : high[1], low[0] : high[0]], SIDE / side)
    part[_padding(part, 3)] = glass
    x, y = np.rint((low - corner) * SIDE / side)
    shift = np.array([[1, 0, x], [0, 1, y]])
    return cv2.warpAffine(part, shift, (SIDE, SIDE), flags=cv2.INTER_NEAREST, borderValue=glass.tolist())
