"""The paper's fitness of a subset: the mean over inner folds of (training accuracy + held-out accuracy) / 2.

The model is a linear discriminant, solved from cached statistics.
"""

import numpy as np
from numba import njit
from scipy.linalg import lapack

from fusionpipe.learn.selectors.relevance import class_sums
from fusionpipe.learn.selectors.separation import RIDGE


class Fitness:
    """Scores subsets from sub-matrices of each fold's covariance, which is computed once."""

    def __init__(self, Z: np.ndarray, codes: np.ndarray, held_out: list[np.ndarray]) -> None:
        self.columns, self.codes, self.classes = np.ascontiguousarray(Z.T), codes, int(codes.max()) + 1
        self.held = np.stack([np.isin(np.arange(len(Z)), rows) for rows in held_out])
        self.counts = np.stack([np.bincount(codes[~held], minlength=self.classes) for held in self.held])
        self.priors = np.where(self.counts, np.log(np.maximum(self.counts, 1)), -1e30)
        self._prepare(Z)

    def __call__(self, subsets: np.ndarray) -> np.ndarray:
        right = np.stack([_right(*self._models(subset), self.codes) for subset in subsets])
        return np.mean([(right & rows).sum(2) / rows.sum(1) for rows in (self.held, ~self.held)], (0, 2))

    def _prepare(self, Z: np.ndarray) -> None:
        parts = [(part := Z[rows]).T @ part for rows in [*self.held, ~self.held.any(0)]]
        scatter, self.folds = sum(parts[1:], parts[0]), []
        for held, part, counts in zip(self.held, parts, self.counts, strict=False):
            sums = class_sums(Z[~held], self.codes[~held], self.classes)
            means = (sums / np.maximum(counts, 1)[:, None]).astype(np.float32)
            covariance = np.subtract(scatter, part, out=part)
            covariance -= sums.T @ means
            covariance /= np.float32(counts.sum())
            covariance.flat[:: len(covariance) + 1] += RIDGE
            self.folds.append((covariance, means))

    def _models(self, subset: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the logits by fold, class and row, without their intercepts, and those."""
        means = np.stack([means[:, subset] for _, means in self.folds])
        weights = np.stack(
            [
                lapack.sposv(_square(covariance, subset).T, own.T, lower=True, overwrite_a=True)[1].T
                for (covariance, _), own in zip(self.folds, means, strict=True)
            ]
        )
        logits = weights.reshape(-1, len(subset)) @ self.columns[subset]
        return logits.reshape(*self.priors.shape, -1), (self.priors - (weights * means).sum(2) / 2).astype(np.float32)


class FitnessOfFewRows(Fitness):
    """The same numbers from the rows' products, which are the smaller matrix where columns outnumber rows."""

    def _prepare(self, Z: np.ndarray) -> None:
        self.folds = []
        for held, counts in zip(self.held, self.counts, strict=True):
            averaging = np.eye(self.classes)[self.codes[~held]].T / np.maximum(counts, 1)[:, None]
            self.folds.append((np.flatnonzero(~held), averaging))

    def _models(self, subset: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        products, logits, lengths = ((chosen := self.columns[subset]).T @ chosen).astype(float), [], []
        for rows, averaging in self.folds:
            codes, with_means = self.codes[rows], averaging @ products[rows]
            centred = products[rows] - with_means[codes]  # a training row less its class's mean, times every row
            with_centred = centred[:, rows] @ averaging.T
            system = centred[:, rows] - with_centred[:, codes]
            system.flat[:: len(rows) + 1] += RIDGE * len(rows)
            solved = lapack.dposv(system.T, with_centred, lower=True, overwrite_a=True)[1]
            logits.append((with_means - solved.T @ centred) / RIDGE)  # by the Woodbury identity
            lengths.append((logits[-1][:, rows] * averaging).sum(1))
        return np.stack(logits, dtype=np.float32), (self.priors - np.stack(lengths) / 2).astype(np.float32)


@njit(cache=True, nogil=True)
def _square(matrix: np.ndarray, subset: np.ndarray) -> np.ndarray:
    """Gather the upper triangle of a sub-matrix."""
    result = np.empty((len(subset), len(subset)), matrix.dtype)
    for i in range(len(subset)):
        row = matrix[subset[i]]
        for j in range(i, len(subset)):
            result[i, j] = row[np.uint64(subset[j])]
    return result


@njit(cache=True, nogil=True)
def _right(logits: np.ndarray, intercepts: np.ndarray, codes: np.ndarray) -> np.ndarray:
    folds, classes, n = logits.shape
    right = np.zeros((folds, n), np.bool_)
    for fold in range(folds):
        top = np.full(n, -np.inf, np.float32)
        for code in range(classes):
            for i in range(n):
                value = logits[fold, code, i] + intercepts[fold, code]
                right[fold, i] = (codes[i] == code) if value > top[i] else right[fold, i]
                top[i] = max(value, top[i])
    return right
