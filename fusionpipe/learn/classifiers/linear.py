"""Linear classifiers, and the approximate kernel classifier that is linear in its landmarks."""

import warnings
from functools import partial
from typing import Literal, Self

import numpy as np
from scipy import linalg
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import gen_batches

from fusionpipe.learn.base import SoftmaxClassifier, class_weights
from fusionpipe.learn.kernel import kernel

BATCH = 8192


class Linear(SoftmaxClassifier):
    coef_: np.ndarray
    intercept_: np.ndarray

    def _logits(self, X: np.ndarray) -> np.ndarray:
        return X @ self.coef_.T + self.intercept_


class LDA(Linear):
    """Linear discriminant analysis with one pooled covariance, shrunk towards its diagonal by `shrinkage`.

    'auto' shrinks only where the rows are too few to estimate that covariance. 0 is the textbook discriminant.
    `balance` gives the classes equal priors.
    """

    def __init__(self, shrinkage: float | Literal["auto"] = "auto", balance: bool = False) -> None:
        self.shrinkage = shrinkage
        self.balance = balance

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        X, codes = self._start(X, y)
        counts = np.bincount(codes)
        means = np.stack([X[codes == code].mean(0, dtype=np.float64) for code in range(len(counts))])
        freedom, width = max(1, len(X) - len(counts)), X.shape[1]
        if wide := width >= freedom:  # the rows' products are then the smaller matrix, with the same spectrum
            rows = X - means[codes]
            rows /= (scale := _scale(np.square(rows).sum(0)))
            products = rows @ rows.T
        else:
            products = np.zeros((width, width))
            for part in gen_batches(len(X), BATCH):
                centred = X[part] - means[codes[part]]
                products += centred.T @ centred
            scale = _scale(products.diagonal())
            products /= scale * scale[:, None]
        shrinkage = _shrinkage(products, width, freedom) if self.shrinkage == "auto" else self.shrinkage
        centre = counts @ means / len(X)
        offsets = ((means - centre) / scale).T
        if wide and not shrinkage:  # use only the directions in which the rows vary
            _, spread, axes = linalg.svd(rows, full_matrices=False, check_finite=False)
            axes = axes[spread > 1e-4] / spread[spread > 1e-4, None]
            solved = axes.T @ (axes @ offsets)
        else:
            products *= 1 - shrinkage
            products.flat[:: len(products) + 1] += (ridge := shrinkage + 1e-8)  # columns may repeat each other
            solve = partial(linalg.cho_solve, (np.linalg.cholesky(products).T, False))  # NumPy frees the GIL
            solved = (offsets - (1 - shrinkage) * rows.T @ solve(rows @ offsets)) / ridge if wide else solve(offsets)
        self.coef_ = freedom * solved.T / scale
        priors = counts * class_weights(codes, self.balance)
        self.intercept_ = np.log(priors) - ((means + centre) * self.coef_).sum(1) / 2
        return self


def _scale(squares: np.ndarray) -> np.ndarray:
    return np.sqrt(np.where(squares > 1e-12, squares, 1))


def _shrinkage(products: np.ndarray, width: int, freedom: int) -> float:
    """Return the oracle approximating shrinkage (Chen et al. 2010), phased in from ten rows a column to two."""
    squares, trace = np.vdot(products, products), products.trace()
    excess = (freedom + 1) * (squares - trace**2 / width)
    best = min(1, (squares + trace**2) / excess) if excess > 0 else 1
    return float(best * np.interp(width / freedom, (0.1, 0.5), (0, 1)))


class Logistic(Linear):
    """Multinomial logistic regression with an L2 penalty of 1 / `C`. `balance` gives each class the same weight."""

    def __init__(self, C: float = 1.0, balance: bool = False) -> None:
        self.C = C
        self.balance = balance

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        from sklearn.linear_model import LogisticRegression

        X, codes = self._start(X, y)
        model = LogisticRegression(C=self.C, class_weight="balanced" if self.balance else None, max_iter=300)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.fit(X, codes)
        first = len(self.classes_) - len(model.coef_)  # with two classes, the first has a logit of 0
        self.coef_ = np.pad(model.coef_, ((first, 0), (0, 0)))
        self.intercept_ = np.pad(model.intercept_, (first, 0))
        return self


class ApproximateCubic(Linear):
    """An approximation of the cubic SVM in linear time: a discriminant on the kernel with random rows.

    `random_state` draws at most `landmarks` of them, and `balance` gives the classes equal priors.
    """

    def __init__(self, landmarks: int = 3000, balance: bool = False, random_state: int | None = 0) -> None:
        self.landmarks = landmarks
        self.balance = balance
        self.random_state = random_state

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        X, codes = self._start(X, y)
        self.rows_ = X[np.random.default_rng(self.random_state).permutation(len(X))[: self.landmarks]]
        model = LDA(1e-3, self.balance).fit(self._lift(X), codes)
        self.coef_, self.intercept_ = model.coef_, model.intercept_
        return self

    def _lift(self, X: np.ndarray) -> np.ndarray:
        lifted = np.empty((len(X), len(self.rows_)), X.dtype)
        for part in gen_batches(len(X), BATCH):
            lifted[part] = kernel(X[part], self.rows_, 3, 1 / X.shape[1])
        return lifted

    def _logits(self, X: np.ndarray) -> np.ndarray:
        return np.vstack([Linear._logits(self, self._lift(X[part])) for part in gen_batches(len(X), BATCH)])
