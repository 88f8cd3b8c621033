"""Find the affine maps on which many matching keypoints of two images agree."""

import numba
import numpy as np

MIN_LIKENESS = 0.75 * 127**2
MIN_INLIERS = 4


@numba.njit(nogil=True, cache=True)
def match(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return, for each row of the first descriptors, its mutual nearest neighbour in the second, or -1."""
    forward, backward = np.full(len(first), -1), np.full(len(second), -1)
    best = np.full(len(second), MIN_LIKENESS)
    for i in range(len(first)):
        top = MIN_LIKENESS
        for j in range(len(second)):
            likeness = 0
            for k in range(32):
                likeness += np.int16(first[i, k]) * np.int16(second[j, k])
            if likeness > top:
                top, forward[i] = likeness, j
            if likeness > best[j]:
                best[j], backward[j] = likeness, i
    for i in range(len(first)):
        if forward[i] >= 0 and backward[forward[i]] != i:
            forward[i] = -1
    return forward


@numba.njit(nogil=True, cache=True)
def consensus(first: np.ndarray, second: np.ndarray) -> np.ndarray:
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
