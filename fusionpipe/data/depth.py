"""Bring files of more than 8 bits down to 8, with one scale for all the files of one camera."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

WHITES = (1, 1 << 8, 1 << 10, 1 << 12, 1 << 14, 1 << 16)  # floats may span 0 to 1
HEADROOM = 1.05  # highlights just past a white are clipped, as the next white is four times as dark
GAP = 3  # files whose brightest levels are no further apart than this factor are of one bit depth
DIMMEST = 0.2  # of a scale's white; dimmer files that stand apart from the rest are another camera's


class Scale(NamedTuple):
    """The range of some files' brightest levels, and the value that is white in all of them."""

    low: float
    high: float
    white: int


def brightest(pixels: np.ndarray) -> float:
    """Return the brightest level of a picture, leaving out hot pixels and small clumps of them."""
    import cv2

    smooth = cv2.medianBlur(np.ascontiguousarray(pixels, np.uint16 if pixels.dtype == np.uint16 else np.float32), 5)
    top = float(smooth.max())
    if not (np.isfinite(pixels).all() and -0.1 * top <= smooth.min() and top <= HEADROOM * WHITES[-1]):
        raise ValueError("pixel values outside 0 to 65,535; export it as an 8- or 16-bit image")
    return top if pixels.dtype.kind == "f" else max(top, 2)


def least_white(top: float) -> int:
    return next((white for white in WHITES if top <= HEADROOM * white), WHITES[-1])


def find_scales(tops: Iterable[float]) -> list[Scale]:
    """Return the scales of a set, from the brightest level of each deep file. One camera gives one scale."""
    levels, runs = np.sort(np.fromiter(tops, float)), list[np.ndarray]()
    for run in filter(len, reversed(np.split(levels, 1 + np.flatnonzero(levels[1:] > GAP * levels[:-1])))):
        underexposed = runs and len(run) <= len(runs[-1]) and run[-1] >= DIMMEST * least_white(runs[-1][-1])
        runs.append(np.concatenate([run, runs.pop()]) if underexposed else run)
    return [Scale(float(run[0]), float(run[-1]), least_white(run[-1])) for run in reversed(runs)]


def find_whites(tops: Sequence[float | None], trained: Sequence[Scale] = ()) -> list[int | None]:
    """Return each deep file's white. Files about as bright as those of a `trained` scale take that scale's."""
    familiar = [Scale(low / 3, min(3 * high, 1.25 * white), white) for low, high, white in trained]
    scales = familiar + find_scales(top for top in tops if top is not None)
    return [None if top is None else next(s.white for s in scales if s.low <= top <= s.high) for top in tops]


def to_8_bits(pixels: np.ndarray, white: int) -> np.ndarray:
    scaled = np.rint(pixels * 255.0) if white == 1 else pixels * np.float32(256 / white)
    return scaled.clip(0, 255).astype(np.uint8)
