"""Propose pairs of images that may be copies, without comparing all pairs."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor

import numba
import numpy as np

TREES = 4
LEAF = 512
CHUNK = 1 << 16
MIN_VOTES = 2


def candidates(descriptors: Sequence[np.ndarray], groups: np.ndarray, seed: int, pool: Executor) -> np.ndarray:
    """Return rows of (image, image of another group), those with the most votes first.

    Each descriptor votes for the image that holds its nearest neighbour in a forest of random projection trees.
    """
    owner = np.repeat(np.arange(len(descriptors), dtype=np.int32), [len(rows) for rows in descriptors])
    points, group = np.concatenate(descriptors), groups.astype(np.int32)[owner]
    best, voted = np.zeros(len(points), np.int16), owner.copy()
    for likeness, nearest in pool.map(lambda tree: _neighbours(points, group, [seed, tree]), range(TREES)):
        closer = likeness > best
        best[closer], voted[closer] = likeness[closer], owner[nearest[closer]]
    keys = np.minimum(owner, voted).astype(np.int64) * len(descriptors) + np.maximum(owner, voted)
    keys, votes = np.unique(keys[best > 0], return_counts=True)
    keys = keys[np.argsort(-votes, kind="stable")[: np.count_nonzero(votes >= MIN_VOTES)]]
    return np.stack(np.divmod(keys, len(descriptors)), axis=1)


def _neighbours(points: np.ndarray, group: np.ndarray, seed: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """For each point, the likest one of another group in its leaf. Products of int8 are exact in float32."""
    likeness, nearest = np.zeros(len(points), np.int16), np.zeros(len(points), np.int32)
    for leaf in _leaves(points, np.random.default_rng(seed)):
        block = points[leaf].astype(np.float32)
        likeness[leaf], rank = np.divmod(_best(block @ block.T.copy(), group[leaf]), LEAF)
        nearest[leaf] = leaf[LEAF - 1 - rank]
    return likeness, nearest


@numba.njit(nogil=True, cache=True)
def _best(products: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return each row's largest product in another group. Its place goes in the low bits, for a quick loop."""
    best = np.empty(len(labels), np.int32)
    for i in range(len(labels)):
        row, own, top = products[i], labels[i], np.int32(0)
        for j in range(len(labels)):
            top = max(top, np.int32(np.int32(row[j]) * (labels[j] != own) * LEAF + LEAF - 1 - j))
        best[i] = top
    return best


def _leaves(points: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Halve the points along the line between two of them, until the parts are small."""
    parts = [np.arange(len(points), dtype=np.int32)] if len(points) else []
    while parts:
        part = parts.pop()
        if len(part) <= LEAF:
            yield part
            continue
        one, other = points[part[rng.integers(len(part), size=2)]].astype(np.float32)
        along = np.concatenate(
            [points.take(part[start : start + CHUNK], axis=0) @ (one - other) for start in range(0, len(part), CHUNK)]
        )
        half = len(part) // 2
        order = np.argpartition(along.astype(np.int64) * len(points) + part, half)  # no ties, so one answer
        parts += [np.sort(part[order[:half]]), np.sort(part[order[half:]])]
