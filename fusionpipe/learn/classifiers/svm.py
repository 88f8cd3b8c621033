"""An SVM that works from dot products, so that several can share one Gram matrix."""

from concurrent.futures import ThreadPoolExecutor
from itertools import combinations
from timeit import repeat
from typing import Self

import numpy as np
from sklearn.utils import gen_batches

from fusionpipe.learn.base import CELLS, Classifier, class_weights, favour
from fusionpipe.learn.kernel import kernel
from fusionpipe.learn.threads import cores


def gram_fits(rows: int, memory: float) -> bool:
    """Say whether a float32 Gram matrix and the solver's cache of kernel rows fit in `memory` GB."""
    return 8 * rows**2 <= memory * 1e9


def expected_seconds(labels: np.ndarray, width: int) -> tuple[float, float]:
    """Return a range for one fit with no Gram matrix, from this machine's speed at matrix products."""
    left, right = np.ones((2, 1024, 1024), np.float32)
    rate = 1024**3 / min(repeat(lambda: left @ right, number=1, repeat=3))
    sizes = np.unique(labels, return_counts=True)[1]
    products = sum(float(first + second) ** 2 for first, second in combinations(sizes, 2)) * (width + 100)
    return 0.2 * products / rate, 3 * products / rate  # how often rows return to the working set depends on the data


def count_votes(margins: np.ndarray, classes: int) -> np.ndarray:
    """Return each class's votes in the pairs' contests, with its summed margin squeezed into a third of a vote."""
    if classes == 2:
        return -margins[:, 0]
    first, second = (np.eye(classes)[side] for side in np.triu_indices(classes, 1))
    votes, total = (margins > 0) @ first + (margins <= 0) @ second, margins @ (first - second)
    return favour(votes + total / (3 * (np.abs(total) + 1)), votes.argmax(1))  # libsvm gives a tie to the first class


class KernelSVC(Classifier):
    """A one-against-one SVM with the kernel (1 + x.z / n_features)^degree, or the Gaussian one for degree 0.

    It solves the same problem as scikit-learn's `SVC(gamma="auto", coef0=1)`. `gram` (X X') and `cross` (new rows
    times training rows) may be passed in where they are already known.

    Args:
        degree: 1 is linear, 2 quadratic and 3 cubic.
        C: the cost of a row inside the margin.
        balance: scale C so that each class has the same total.
        memory: about the most GB to use; a larger problem is solved in pieces.
    """

    takes_cross = True  # prediction can use known products of new and training rows

    def __init__(self, degree: int = 3, C: float = 1.0, balance: bool = False, memory: float = 3.0) -> None:
        self.degree = degree
        self.C = C
        self.balance = balance
        self.memory = memory

    def fit(self, X: np.ndarray, y: np.ndarray, gram: np.ndarray | None = None) -> Self:
        from fusionpipe.learn.classifiers.smo import solve

        X, codes = self._start(X, y)
        if gram is None and gram_fits(len(X), self.memory):
            gram = X @ X.T
        cost = self.C * class_weights(codes, self.balance)
        pairs = list(combinations(range(len(self.classes_)), 2))
        room = int(np.clip(np.sqrt(self.memory * 1e9 / 24), 16, 4096))

        def solve_pair(pair: tuple[int, int]) -> tuple[np.ndarray, np.ndarray, float]:
            rows = np.concatenate([np.flatnonzero(codes == code) for code in pair])
            bounds = np.where(codes[rows] == pair[0], cost[pair[0]], -cost[pair[1]])
            beta, intercept = solve(X, rows, bounds, gram, self.degree, 1 / X.shape[1], room)
            return rows[beta != 0], beta[beta != 0], intercept

        largest = np.sort(np.bincount(codes))[-2:].sum()
        spare = int((self.memory * 1e9 / 4 - len(X) ** 2) // largest**2)
        with ThreadPoolExecutor(1 if gram is None else max(1, min(cores(), spare))) as pool:
            solved = list(pool.map(solve_pair, pairs))
        self.support_ = np.unique(np.concatenate([rows for rows, _, _ in solved]))
        self.support_vectors_ = X[self.support_]
        self.coef_pairs_ = np.zeros((len(self.support_), len(pairs)), X.dtype)
        for index, (rows, beta, _) in enumerate(solved):
            self.coef_pairs_[np.searchsorted(self.support_, rows), index] = beta
        self.intercept_ = np.array([intercept for _, _, intercept in solved])
        return self

    def decision_function(self, X: np.ndarray, cross: np.ndarray | None = None) -> np.ndarray:
        """Return each class's votes, or the margin if there are two classes."""
        X, vectors = self._checked(X), self.support_vectors_
        margins = np.empty((len(X), len(self.intercept_)))
        for part in gen_batches(len(X), max(1, CELLS // len(vectors))):
            products = None if cross is None else cross[part].take(self.support_, 1)
            values = kernel(X[part], vectors, self.degree, 1 / X.shape[1], products)
            margins[part] = values @ self.coef_pairs_ + self.intercept_
        return count_votes(margins, len(self.classes_))

    def predict(self, X: np.ndarray) -> np.ndarray:
        values = self.decision_function(X)
        return self.classes_[values.argmax(1) if values.ndim == 2 else (values > 0).astype(int)]
