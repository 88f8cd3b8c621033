"""Selectors that keep `k` of a block's columns, and PCA."""

from typing import Any, Self

import numpy as np
from scipy import linalg
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from fusionpipe.learn.base import FLOATS


def moments(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's mean and standard deviation, which is 1 for a constant column."""
    mean = X.mean(0, dtype=np.float64).astype(X.dtype)
    parts = (X[start : start + 256] - mean for start in range(0, len(X), 256))
    scale = np.sqrt(sum(np.einsum("ij,ij->j", part, part).astype(np.float64) for part in parts) / len(X))
    return mean, np.where(scale > 1e-6 * np.abs(mean) + 1e-18, scale, 1).astype(X.dtype)


def standardise(X: np.ndarray, mean: np.ndarray, scale: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    out = np.subtract(X, mean, out=out)
    out /= scale
    return out


def class_sums(Z: np.ndarray, codes: np.ndarray, classes: int) -> np.ndarray:
    return np.eye(classes, dtype=Z.dtype)[codes].T @ Z


def relevance(Z: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return the share of each standardised column's variance that the classes explain. It ranks as ANOVA's F does."""
    counts = np.bincount(codes)
    return (class_sums(Z, codes, len(counts)) ** 2 / counts[:, None]).sum(0) / len(Z)


class Subset(SelectorMixin, BaseEstimator):
    """Keep `k` columns, or all of them if there are no more."""

    def __init__(self, k: int = 400, random_state: int | None = 0) -> None:
        self.k = k
        self.random_state = random_state

    def fit(self, X: np.ndarray, y: np.ndarray, groups: np.ndarray | None = None) -> Self:
        if self.k < 1:
            raise ValueError(f"k must be at least 1; got {self.k}.")
        X, y = validate_data(self, X, y, dtype=FLOATS)
        self.columns_ = np.arange(X.shape[1])
        if self.k < X.shape[1]:
            self.columns_ = np.sort(self._choose(X, np.unique(y, return_inverse=True)[1], groups))
        return self

    def _choose(self, X: np.ndarray, codes: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
        raise NotImplementedError

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return np.isin(np.arange(self.n_features_in_), self.columns_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


class AnovaSelector(Subset):
    """Keep the `k` columns with the largest ANOVA F."""

    def _choose(self, X: np.ndarray, codes: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
        return np.argsort(-relevance(standardise(X, *moments(X)), codes), kind="stable")[: self.k]


class RandomSelector(Subset):
    """Keep `k` columns at random: the baseline that a selector has to beat."""

    def _choose(self, X: np.ndarray, codes: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
        return np.random.default_rng(self.random_state).permutation(X.shape[1])[: self.k]


class PCASelector(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Keep `k` principal components of the standardised columns or, with no `k`, 95% of their variance."""

    def __init__(self, k: int | None = None) -> None:
        self.k = k

    def fit(self, X: np.ndarray, y: np.ndarray | None = None) -> Self:
        X = validate_data(self, X, dtype=FLOATS)
        self.mean_, self.scale_ = moments(X)
        Z = standardise(X, self.mean_, self.scale_)
        wide = Z.shape[1] > len(Z)
        values, vectors = linalg.eigh(Z @ Z.T if wide else Z.T @ Z, driver="evd", check_finite=False)
        values, vectors = values[::-1], vectors[:, ::-1]
        count = self.k or int(np.searchsorted(np.cumsum(values), 0.95 * values.sum())) + 1
        vectors = vectors[:, : max(1, min(count, (values > 1e-6 * values[0]).sum()))]  # the rest is rounding error
        vectors = Z.T @ vectors if wide else vectors
        signs = np.sign(vectors[np.abs(vectors).argmax(0), np.arange(vectors.shape[1])])
        self.components_ = (vectors * signs / np.maximum(np.linalg.norm(vectors, axis=0), 1e-30)).T
        return self

    def transform(self, X: np.ndarray) -> np.ndarray:
        check_is_fitted(self)
        X = validate_data(self, X, dtype=FLOATS, reset=False)
        return standardise(X, self.mean_, self.scale_) @ self.components_.T

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)
