"""Keep a correction's examples, and keep it from spreading to the classes that it has no examples of."""

import numpy as np
from scipy.special import softmax

from fusionpipe.learn.base import CELLS
from fusionpipe.learn.classifiers.adapted import Adapted
from fusionpipe.learn.kernel import squared_distances

REACH = 1.5  # of a class's examples, in their usual squared distance to the nearest other one
SAME = 1e-4  # the squared distance, over a row's squared length, within which two rows are of one image
Examples = tuple[np.ndarray, ...]  # rows, with their classes and groups


class Taught:
    """A calibrated correction, whose scores are log probabilities.

    Nothing shows the correction that a class without examples is still there. So where the base gives such a class,
    the base's answer stands, unless the row is about as near to a class's examples as those are to each other, and
    nearer to them than to the rows that the base has `known`.
    """

    def __init__(self, correction: Adapted, sharpness: float, examples: Examples, known: np.ndarray) -> None:
        self.correction, self.sharpness, (self.X, self.codes, self.groups) = correction, sharpness, examples
        self.reach = [REACH * _spacing(self.X[self.codes == code]) for code in np.unique(self.codes)]
        theirs = correction.chances(known).argmax(1) if len(known) else np.zeros(0, int)
        self.known = known[untaught := ~np.isin(theirs, self.codes)]
        per_class = untaught.sum() / max(1, len(set(theirs[untaught])))
        self.skipped = max(0, int(per_class * len(self.reach) / len(self.X)) - 1)  # more rows would always lie nearer

    def decision_function(self, X: np.ndarray) -> np.ndarray:
        old, taught = self.correction.chances(X), np.unique(self.codes)
        new = softmax(self.correction.corrected(X, old) * self.sharpness, axis=1)
        distances = np.stack([_nearest(X, self.X[self.codes == code]) for code in taught], 1)
        rival = np.maximum(_nearest(X, self.known, self.skipped), 1e-9) if len(self.known) else np.inf
        far = np.maximum((distances / self.reach).min(1), (distances.min(1) / rival) ** 2)
        kept = np.delete(old, taught, 1).sum(1) * (1 - 1 / (1 + far**4))
        return np.log(np.maximum(new + kept[:, None] * (old - new), 1e-30))

    def joined(self, X: np.ndarray, codes: np.ndarray, groups: np.ndarray) -> Examples:
        """Return these examples and its own. An image that is labelled again keeps only its new label."""
        others = _nearest(self.X, X) > _same(self.X)
        own = self.X[others], self.codes[others], self.groups[others] + groups.max() + 1
        return tuple(map(np.concatenate, zip((X, codes, groups), own, strict=True)))


def _same(X: np.ndarray) -> float:
    return SAME * float(np.square(X).sum(1).mean()) + 1e-12


def _spacing(X: np.ndarray) -> float:
    distances = _nearest(X, X, beyond=_same(X))
    return float(np.median(distances)) if np.isfinite(distances).all() else _same(X)


def _nearest(X: np.ndarray, others: np.ndarray, skipped: int = 0, beyond: float = -np.inf) -> np.ndarray:
    """Return each row's least squared distance to the others, after `skipped` of them."""
    found = []
    for part in np.array_split(X, 1 + len(X) * len(others) // CELLS):
        distances = squared_distances(part, others)
        found.append(np.partition(np.where(distances > beyond, distances, np.inf), skipped, 1)[:, skipped])
    return np.concatenate(found).astype(float)
