"""Serial fusion: select within each block, standardise, and join the blocks side by side."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.utils.validation import check_is_fitted, validate_data

from fusionpipe.learn.base import FLOATS, fit_with
from fusionpipe.learn.catalogue import make_selector
from fusionpipe.learn.selectors import moments, standardise


@dataclass(frozen=True)
class Part:
    """One block of an experiment, and how it is reduced."""

    block: str
    keep: int | None = None
    selector: str = "none"

    def __str__(self) -> str:
        return f"{self.block}:{self.keep}" if self.keep else self.block

    def make(self, width: int, seed: int) -> Any:
        """Return its selector, or None if the block passes whole."""
        return None if self.keep and self.keep >= width else make_selector(self.selector, self.keep, seed)


class Reduction:
    """A block's fitted selector, with the means and scales of what it keeps."""

    def __init__(self, selector: Any, X: np.ndarray, y: np.ndarray, groups: np.ndarray | None) -> None:
        self.selector = selector and fit_with(clone(selector), X, y, groups=groups)
        self.mean, self.scale = moments(self._select(X))

    def write(self, X: np.ndarray, out: np.ndarray) -> None:
        standardise(self._select(X), self.mean, self.scale, out)

    def _select(self, X: np.ndarray) -> np.ndarray:
        if hasattr(self.selector, "columns_"):
            return X.take(self.selector.columns_, 1)
        return X if self.selector is None else self.selector.transform(X)


def fuse(reductions: Sequence[Reduction], blocks: Sequence[np.ndarray], rows: np.ndarray, weigh: bool) -> np.ndarray:
    """Return the fusion of `rows`. With `weigh`, every block has the same total variance, however wide it is."""
    edges = np.cumsum([0, *(len(reduction.mean) for reduction in reductions)])
    fused = np.empty((len(rows), edges[-1]), blocks[0].dtype)
    for reduction, block, left, right in zip(reductions, blocks, edges, edges[1:], strict=False):
        for start in range(0, len(rows), 512):
            reduction.write(block[rows[start : start + 512]], fused[start : start + 512, left:right])
        if weigh:
            fused[:, left:right] *= float(np.sqrt(edges[-1] / len(blocks) / (right - left)))
    return fused


class SerialFusion(TransformerMixin, BaseEstimator):
    """The fusion as a scikit-learn step. X holds blocks of these `widths`, each with a selector or None."""

    def __init__(
        self, widths: Sequence[int] | None = None, selectors: Sequence[Any] | None = None, weigh: bool = False
    ) -> None:
        self.widths = widths
        self.selectors = selectors
        self.weigh = weigh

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
        return fuse(self.reductions_, self._blocks(X), np.arange(len(X)), self.weigh)

    def _blocks(self, X: np.ndarray) -> list[np.ndarray]:
        return np.split(X, np.cumsum(self.widths)[:-1], axis=1) if self.widths else [X]
