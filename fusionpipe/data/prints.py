"""Tiny grey thumbnails, by which a network's training images are known again once their files are gone."""

import base64
from collections.abc import Iterable, Sequence

import numpy as np

from fusionpipe.data.sources import Source, Sources
from fusionpipe.files import read_cache, write_json
from fusionpipe.parallel import in_batches

SIDE = 12
LIKENESS = 0.995  # the least correlation of two prints of one picture
MOST_FLIPS = 8  # among the signs of two prints of one picture
CHUNK = 512


def prints_of(sources: Sources, rows: Iterable[int] | None = None) -> list[str]:
    """Return the prints of a dataset's images, or of some. Its cache keeps them."""
    keys, path = sources.keys(hides=0), sources.dataset.cache / "prints.json"
    known, rows = read_cache(path), list(range(len(keys)) if rows is None else rows)
    if fresh := {keys[row]: sources[row] for row in rows if keys[row] not in known}:
        known |= zip(fresh, take_prints([*fresh.values()]), strict=True)
        write_json(path, known)
    return [known[keys[row]] for row in rows]


def take_prints(sources: Sequence[Source]) -> list[str]:
    return [text for batch in in_batches(sources, 64, _take) for text in batch]


def _take(sources: Sequence[Source]) -> list[str]:
    import cv2

    greys = (cv2.cvtColor(source.read(), cv2.COLOR_RGB2GRAY) for source in sources)
    return [base64.b64encode(cv2.resize(grey, (SIDE, SIDE), interpolation=cv2.INTER_AREA)).decode() for grey in greys]


def alike(prints: Sequence[str], known: Sequence[str]) -> np.ndarray:
    """Mark the prints that are a known one: saved again, resized, brightened, mirrored or given quarter turns."""
    return _matched(_patterns(prints), _patterns(known).reshape(len(known), -1), LIKENESS)


def signs_of(prints: Sequence[str]) -> np.ndarray:
    """Return a hash of each print, which keeps a bit of each pixel: is it brighter than its neighbours?"""
    return np.packbits(_patterns(prints).reshape(len(prints), -1) > 0, axis=1)


def alike_in_signs(prints: Sequence[str], signs: np.ndarray) -> np.ndarray:
    own, known = (np.unpackbits(bits, axis=1).astype(np.float32) * 2 - 1 for bits in (signs_of(prints), signs))
    return _matched(own.reshape(-1, SIDE, SIDE), known, SIDE**2 - 2 * MOST_FLIPS - 1)


def _matched(own: np.ndarray, others: np.ndarray, least: float) -> np.ndarray:
    found = np.zeros(len(own), bool)
    for pose in (np.rot90(side, turn, (1, 2)) for side in (own, own[:, ::-1]) for turn in range(4)):
        for start in range(0, len(own), CHUNK):
            rows = slice(start, start + CHUNK)
            found[rows] |= (pose[rows].reshape(-1, SIDE**2) @ others.T).max(1, initial=0) > least
    return found


def _patterns(prints: Sequence[str]) -> np.ndarray:
    """Return each print's fine detail, of length 1. Any two centred cells agree in their coarse shape."""
    from scipy.ndimage import uniform_filter

    grey = np.frombuffer(b"".join(map(base64.b64decode, prints)), np.uint8).reshape(-1, SIDE, SIDE).astype(np.float32)
    detail = grey - uniform_filter(grey, (1, 3, 3))
    return detail / np.maximum(np.linalg.norm(detail, axis=(1, 2), keepdims=True), 1)
