"""Serial fusion: select within each block, standardise, and join the blocks side by side."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.utils.validation import check_is_fitted, validate_data

from fusionpipe.learn.base import FLOATS, fit_with
from fusionpipe.learn.scaling import moments, standardise


@dataclass
class Kept:
    """The columns that were chosen of a block: all that a model needs of a selector."""

    columns_: np.ndarray
    n_features_in_: int


class Reduction:
    """A block's fitted selector, with the means and scales of what it keeps."""

    def __init__(self, selector: Any, X: np.ndarray, y: np.ndarray, groups: np.ndarray | None) -> None:
        self.selector: Any = None if selector is None else fit_with(clone(selector), X, y, groups=groups)
        self.mean, self.scale = moments(self._select(X))

    def divide(self, widths: Sequence[int]) -> list[Self]:
        """Return each block's share of a selection from blocks that lay side by side. A share may be empty."""
        columns, shares = getattr(self.selector, "columns_", np.arange(len(self.mean))), []
        for left, right in pairwise(np.cumsum([0, *widths]).tolist()):
            inside, share = (left <= columns) & (columns < right), copy(self)
            share.selector = Kept(columns[inside] - left, right - left)
            share.mean, share.scale = self.mean[inside], self.scale[inside]
            shares.append(share)
        return shares

    def write(self, X: np.ndarray, out: np.ndarray) -> None:
        standardise(self._select(X), self.mean, self.scale, out)

    def _select(self, X: np.ndarray) -> np.ndarray:
        if hasattr(self.selector, "columns_"):
            return X.take(self.selector.columns_, 1)
        return X if self.selector is None else self.selector.transform(X)


class SerialFusion(TransformerMixin, BaseEstimator):
    """Reduce each block of X by itself, standardise what is left, and join the blocks side by side.

    Args:
        widths: the widths of the blocks of X, in order; without them there is one.
        selectors: a selector, or None, for each block.
        weigh: give every block the same total variance, however wide it is.
    """

    def __init__(
        self, widths: Sequence[int] | None = None, selectors: Sequence[Any] | None = None, weigh: bool = False
    ) -> None:
        self.widths = widths
        self.selectors = selectors
        self.weigh = weigh

    @classmethod
    def of(cls, reductions: Sequence[Reduction], weigh: bool) -> Self:
        """Return the fusion of blocks that are already fitted."""
        fusion = cls(weigh=weigh)
        fusion.reductions_ = list(reductions)
        return fusion

    def fit(self, X: np.ndarray, y: np.ndarray | None = None, groups: np.ndarray | None = None) -> Self:
        X = validate_data(self, X, dtype=FLOATS)
        if self.widths and sum(self.widths) != X.shape[1]:
            raise ValueError(f"widths must add up to X's {X.shape[1]} columns; got {self.widths}.")
        blocks = self._blocks(X)
        pairs = zip(self.selectors or [None] * len(blocks), blocks, strict=True)
        self.reductions_ = [Reduction(selector, block, np.asarray(y), groups) for selector, block in pairs]
        return self

    def transform(self, X: np.ndarray) -> np.ndarray:
        check_is_fitted(self)
        X = validate_data(self, X, dtype=FLOATS, reset=False)
        return self.join(self._blocks(X))

    def join(self, blocks: Sequence[np.ndarray], rows: np.ndarray | None = None) -> np.ndarray:
        """Return the fusion of these rows of separate blocks."""
        rows = np.arange(len(blocks[0])) if rows is None else rows
        edges = np.cumsum([0, *(len(reduction.mean) for reduction in self.reductions_)])
        fused = np.empty((len(rows), edges[-1]), blocks[0].dtype)
        for reduction, block, (left, right) in zip(self.reductions_, blocks, pairwise(edges), strict=True):
            for start in range(0, len(rows), 512):
                reduction.write(block[rows[start : start + 512]], fused[start : start + 512, left:right])
        if self.weigh:
            fused *= self.weights().astype(fused.dtype)
        return fused

    def weights(self) -> np.ndarray:
        """Return the factor for each column that gives every block the same total variance."""
        widths = np.array([len(reduction.mean) for reduction in self.reductions_])
        return np.sqrt(widths.sum() / np.count_nonzero(widths) / np.repeat(widths, widths))

    def _blocks(self, X: np.ndarray) -> list[np.ndarray]:
        return np.split(X, np.cumsum(self.widths)[:-1], axis=1) if self.widths else [X]
