"""Selectors that add the best column, one at a time."""

import numpy as np

from fusionpipe.learn.scaling import moments, standardise
from fusionpipe.learn.selectors.relevance import class_sums, relevance
from fusionpipe.learn.selectors.subsets import Subset

RIDGE = 0.01  # added to the covariances of standardised columns


class MRMRSelector(Subset):
    """Minimum redundancy, maximum relevance, in Ding and Peng's quotient form.

    Each step adds the column with the largest ANOVA F over its mean absolute correlation with those already chosen.

    Args:
        k: the number of columns to keep.
    """

    def _choose(self, X: np.ndarray, codes: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
        Z = standardise(X, *moments(X))
        explained, products = relevance(Z, codes), _Products(Z, self.k)
        merit, redundancy = explained / np.maximum(1 - explained, 1e-9), np.full(Z.shape[1], 1e-9)
        chosen = []
        for _ in range(self.k):
            chosen.append(best := int(np.argmax(merit / redundancy)))
            merit[best] = -np.inf
            redundancy += np.maximum(np.abs(products[best]), 1e-3)
        return np.array(chosen)


class StepwiseSelector(Subset):
    """Forward stepwise discriminant analysis: each step adds the column that gives the least Wilks' lambda.

    Args:
        k: the number of columns to keep.
    """

    def _choose(self, X: np.ndarray, codes: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
        Z, counts = standardise(X, *moments(X)), np.bincount(codes)
        between = class_sums(Z, codes, len(counts)) / np.sqrt(counts * len(Z))[:, None]
        products, total = _Products(Z, self.k), np.einsum("ij,ij->j", Z, Z).astype(float) / len(Z)
        # For the total and the within-class covariance: Cholesky rows, and the variances that those leave.
        factors = np.empty((2, self.k, Z.shape[1]))
        left = np.stack([total, total - np.square(between).sum(0)]) + RIDGE
        chosen: list[int] = []
        for step in range(self.k):
            ratio = left[1] / left[0]
            ratio[chosen] = np.inf
            chosen.append(best := int(ratio.argmin()))
            row = products[best]
            for factor, variance, own in zip(factors, left, (row, row - between[:, best] @ between), strict=True):
                factor[step] = (own - factor[:step, best] @ factor[:step]) / np.sqrt(variance[best])
                np.maximum(variance - factor[step] ** 2, RIDGE, out=variance)
        return np.array(chosen)


class _Products:
    """Rows of the columns' correlation matrix. It is computed whole only where that is quicker than `wanted` rows."""

    def __init__(self, Z: np.ndarray, wanted: int) -> None:
        self.Z, self.whole = Z, Z.T @ Z if 20 * wanted > Z.shape[1] else None

    def __getitem__(self, column: int) -> np.ndarray:
        return (self.Z[:, column] @ self.Z if self.whole is None else self.whole[column]) / len(self.Z)
