"""Grey-level co-occurrence features (Haralick et al. 1973), as scikit-image defines them."""

from typing import Any

import cv2
import numpy as np
from numba import njit

PROPERTIES = ("contrast", "dissimilarity", "homogeneity", "energy", "correlation", "asm")
COLUMNS = tuple(f"glcm_{name}_{angle}" for name in PROPERTIES for angle in (0, 45, 90, 135))


def glcm(image: np.ndarray) -> np.ndarray:
    """Return six properties of the symmetric 256-level matrix at distance 1 and four angles."""
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    steps = (0, 1), (1, 1), (1, 0), (1, -1)
    return np.array([_properties(grey, down, right) for down, right in steps], np.float32).T.ravel()


@njit(cache=True, nogil=True)
def _properties(grey: np.ndarray, down: int, right: int) -> tuple[Any, ...]:
    height, width = grey.shape
    left, span = max(0, -right), width - abs(right)
    counts = np.zeros((256, 256), np.uint32)  # indexed by the difference of a pair and its lower level
    for row in range(height - down):
        first, second = grey[row, left : left + span], grey[row + down, left + right : left + right + span]
        for i in range(span):
            low, high = min(first[i], second[i]), max(first[i], second[i])
            counts[np.uint8(high - low), low] += 1
    total = (height - down) * span
    contrast = dissimilarity = homogeneity = asm = mean = square = np.float64(0)
    for gap in range(256):
        n = squares = lows = low_squares = np.int64(0)
        for level in range(256):
            count = np.int64(counts[gap, level])
            n += count
            squares += count * count
            lows += count * level
            low_squares += count * level * level
        contrast += n * gap * gap
        dissimilarity += n * gap
        homogeneity += n / (1 + gap * gap)
        asm += squares / 2 if gap else squares  # a pair of unequal levels is shared between two cells
        mean += lows + n * gap / 2
        square += low_squares + lows * gap + n * gap * gap / 2
    contrast, asm, variance = contrast / total, asm / total**2, square / total - (mean / total) ** 2
    correlation = 1 - contrast / (2 * variance) if variance > 1e-12 else 1.0
    return contrast, dissimilarity / total, homogeneity / total, np.sqrt(asm), correlation, asm
