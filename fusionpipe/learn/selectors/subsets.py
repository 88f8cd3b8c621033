"""Selectors that keep `k` of a block's columns."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from fusionpipe.learn.base import FLOATS
from fusionpipe.learn.scaling import moments, standardise
from fusionpipe.learn.selectors.relevance import relevance


class Subset(SelectorMixin, BaseEstimator):
    """Keep `k` columns, or all of them if there are no more. `columns_` lists them; `random_state` seeds the choice."""

    def __init__(self, k: int = 400, random_state: int | None = 0) -> None:
        self.k = k
        self.random_state = random_state

    def fit(self, X: np.ndarray, y: np.ndarray, groups: np.ndarray | None = None) -> Self:
        if self.k is not None and self.k < 1:
            raise ValueError(f"k must be at least 1; got {self.k}.")
        X, y = validate_data(self, X, y, dtype=FLOATS)
        self.columns_ = np.arange(X.shape[1])
        if self.k is None or self.k < X.shape[1]:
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
