"""The fuzzy colour histogram (Han and Ma 2002)."""

from functools import cache

import cv2
import numpy as np

COLUMNS = tuple(f"fch_{cluster:02}" for cluster in range(16))


def fch(image: np.ndarray) -> np.ndarray:
    """Share a 16x16x16 RGB histogram among 16 fixed colour clusters. The values sum to 1."""
    counts = cv2.calcHist([image], [0, 1, 2], None, [16] * 3, [0, 256] * 3).ravel()
    used = np.flatnonzero(counts)
    return (counts[used] @ memberships()[used] / counts.sum()).astype(np.float32)


@cache
def memberships() -> np.ndarray:
    """Return (4096, 16) fuzzy c-means memberships (m = 2) of the bins' centres in CIELAB, from a fixed start."""
    levels = (np.indices((16, 16, 16)).reshape(3, -1).T + 0.5) / 16
    lab = cv2.cvtColor(levels[None].astype(np.float32), cv2.COLOR_RGB2Lab)[0].astype(np.float64)
    centres = lab.reshape(2, 8, 4, 4, 2, 8, 3).mean((1, 3, 5)).reshape(16, 3)
    for _ in range(30):
        closeness = 1 / ((lab**2).sum(1)[:, None] - 2 * lab @ centres.T + (centres**2).sum(1) + 1e-9)
        shares = closeness / closeness.sum(1, keepdims=True)
        centres = (shares**2).T @ lab / (shares**2).sum(0)[:, None]
    return shares
