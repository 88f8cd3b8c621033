"""Local binary patterns (Ojala et al. 2002) at radius 2, equal to scikit-image's codes."""

from functools import cache

import cv2
import numpy as np
from numba import njit

RADIUS = 2
COLUMNS = (*(f"lbp_nri14_{code:03}" for code in range(185)), *(f"lbp_uniform16_{code:02}" for code in range(18)))


def lbp(image: np.ndarray) -> np.ndarray:
    """Return the histograms of `nri_uniform` codes with 14 points and of `uniform` codes with 16, each summing to 1."""
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    padded = cv2.copyMakeBorder(grey, *[RADIUS + 1] * 4, cv2.BORDER_CONSTANT).astype(np.float64)
    histograms = [_histogram(padded, *_pattern(points, invariant)) for points, invariant in ((14, False), (16, True))]
    return (np.concatenate(histograms) / grey.size).astype(np.float32)


@cache
def _pattern(points: int, invariant: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the sampling offsets, and the bin of every raw code."""
    angles = 2 * np.pi * np.arange(points) / points
    bits = (np.arange(1 << points)[:, None] >> np.arange(points)) & 1
    ones = bits.sum(1)
    uniform = np.abs(np.diff(bits)).sum(1) <= 2
    if invariant:
        bins = np.where(uniform, ones, points + 1)
    else:
        turn = np.where(bits[:, 0], ones - bits.argmin(1), points - bits.argmax(1))
        full = points * (points - 1) + 1
        bins = np.select([~uniform, ones == 0, ones == points], [full + 1, 0, full], 1 + (ones - 1) * points + turn)
    return np.round(-RADIUS * np.sin(angles), 5), np.round(RADIUS * np.cos(angles), 5), bins.astype(np.uint8)


@njit(cache=True, nogil=True)
def _histogram(padded: np.ndarray, down: np.ndarray, right: np.ndarray, bins: np.ndarray) -> np.ndarray:
    """Interpolate in scikit-image's order of operations: its rounding decides the ties in flat areas."""
    pad = RADIUS + 1
    height, width = padded.shape[0] - 2 * pad, padded.shape[1] - 2 * pad
    across = np.arange(width) + right.reshape(-1, 1)
    across -= np.floor(across)
    counts = np.zeros(int(bins.max()) + 1, np.int64)
    codes = np.empty(width, np.int64)
    for row in range(height):
        codes[:] = 0
        centre = padded[row + pad, pad:]
        for point in range(len(down)):
            y, x = int(np.floor(down[point])) + row, int(np.floor(right[point])) + pad
            dy, dx, bit = row + down[point] - y, across[point], 1 << point
            upper, lower = padded[y + pad, x:], padded[y + pad + 1, x:]
            for i in range(width):
                top = (1 - dx[i]) * upper[i] + dx[i] * upper[i + 1]
                bottom = (1 - dx[i]) * lower[i] + dx[i] * lower[i + 1]
                codes[i] |= bit if (1 - dy) * top + dy * bottom >= centre[i] else 0
        for i in range(width):
            counts[bins[np.uint64(codes[i])]] += 1
    return counts
