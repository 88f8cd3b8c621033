"""Correct a fitted classifier from a few labelled rows."""

from typing import Any, Self

import numpy as np
from scipy.special import softmax

from fusionpipe.learn.base import scores

TRUST = 0.3  # in the base, for the classes that have examples
PENALTY = 0.3
OFFSET = 0.55  # a constant column, whose weights are the intercepts


class Adapted:
    """A class-balanced ridge regression of what `base` gets wrong, on the rows' directions from their own centre.

    Its classes are the base's, then any new ones.
    """

    def __init__(self, base: Any, sharpness: float, classes: int) -> None:
        self.base, self.sharpness, self.classes = base, sharpness, classes

    def fit(self, X: np.ndarray, codes: np.ndarray) -> Self:
        counts = np.bincount(codes, minlength=self.classes)
        self.trust_, self.offset_ = np.where(counts, TRUST, 1), OFFSET
        weights = (counts[counts > 0].mean() / counts[codes])[:, None]
        self.centre_ = (weights * X).mean(0)
        rows, wanted = self._directions(X), np.eye(self.classes)[codes] - self.chances(X) * self.trust_
        self.coef_ = np.linalg.solve(
            rows.T @ (weights * rows) + PENALTY * np.eye(rows.shape[1]), rows.T @ (weights * wanted)
        )
        return self

    def decision_function(self, X: np.ndarray) -> np.ndarray:
        return self.corrected(X, self.chances(X))

    def corrected(self, X: np.ndarray, chances: np.ndarray) -> np.ndarray:
        return chances * self.trust_ + self._directions(X) @ self.coef_

    def chances(self, X: np.ndarray) -> np.ndarray:
        """Return the base's probabilities."""
        chances = softmax(scores(self.base, X) * self.sharpness, axis=1)
        return np.pad(chances, ((0, 0), (0, self.classes - chances.shape[1])))

    def _directions(self, X: np.ndarray) -> np.ndarray:
        rows = X - self.centre_
        rows /= np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-9)
        return np.pad(rows, ((0, 0), (0, 1)), constant_values=self.offset_)
