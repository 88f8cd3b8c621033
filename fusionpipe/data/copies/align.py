"""Find the affine maps on which many matching keypoints of two images agree."""

from collections.abc import Iterator

import cv2
import numba
import numpy as np

from fusionpipe.data.copies.keypoints import LENGTH
from fusionpipe.data.copies.sketch import Sketch

MIN_LIKENESS = 0.75 * LENGTH**2
MIN_INLIERS = 6
MAX_ZOOM = 3.3
MAX_STRETCH = 2
GUESSES = 3  # a caption or reflected padding can gather more matches than the picture itself


def alignments(first: Sketch, second: Sketch) -> Iterator[np.ndarray]:
    """Yield 2x3 maps from the first thumbnail to the second, the best supported first."""
    if min(len(first.keypoints), len(second.keypoints)) < MIN_INLIERS:
        return
    rows, partners = _match(first.descriptors, second.descriptors)
    source, target = first.keypoints[rows], second.keypoints[partners]
    for _ in range(GUESSES):
        agree = _consensus(source, target)
        if np.count_nonzero(agree) < MIN_INLIERS:
            return
        warp, inliers = cv2.estimateAffine2D(
            source[agree, :2], target[agree, :2], ransacReprojThreshold=1.5, maxIters=50, refineIters=3
        )
        if warp is not None and inliers.sum() >= MIN_INLIERS and np.isfinite(warp).all():
            long, short = np.linalg.svd(warp[:, :2], compute_uv=False)
            if short > 1 / MAX_ZOOM and long < min(MAX_ZOOM, MAX_STRETCH * short):
                yield warp
        source, target = source[~agree], target[~agree]


def _match(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows of two sets of descriptors that are each other's nearest. Their products are exact."""
    likeness = first.astype(np.float32) @ second.T.astype(np.float32)
    rows, partners = np.arange(len(first)), likeness.argmax(1)
    mutual = (likeness.argmax(0)[partners] == rows) & (likeness[rows, partners] > MIN_LIKENESS)
    return rows[mutual], partners[mutual]


@numba.njit(nogil=True, cache=True)
def _consensus(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Mark the largest set of matched keypoints that roughly follow the similarity transform which one implies."""
    count = len(first)
    best, most = np.zeros(count, np.bool_), 0
    for i in range(count):
        flip = first[i, 4] * second[i, 4]
        turn, zoom = second[i, 3] - flip * first[i, 3], second[i, 2] / first[i, 2]
        cos, sin = zoom * np.cos(turn), zoom * np.sin(turn)
        agree, total = np.zeros(count, np.bool_), 0
        for j in range(count):
            if first[j, 4] * second[j, 4] != flip or not 0.7 < second[j, 2] / first[j, 2] / zoom < 1.43:
                continue
            x, y = first[j, 0] - first[i, 0], flip * (first[j, 1] - first[i, 1])
            u, v = second[j, 0] - second[i, 0], second[j, 1] - second[i, 1]
            miss = (cos * x - sin * y - u) ** 2 + (sin * x + cos * y - v) ** 2
            if miss < 4 + 0.06 * (u * u + v * v) and np.cos(second[j, 3] - flip * first[j, 3] - turn) > 0.8:
                agree[j] = True
                total += 1
        if total > most:
            best, most = agree, total
    return best
