"""Late fusion: a model for each block, joined by weights that are learnt on held-out groups."""

import hashlib
from contextlib import nullcontext
from typing import Self

import numpy as np
from numpy.random import Generator
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn.utils import check_random_state

from fusionpipe.learn.base import Classifier
from fusionpipe.learn.classifiers.ridge import chunks, fit_ridge, gaussian
from fusionpipe.learn.folds import Split, inner_folds
from fusionpipe.learn.scaling import moments, standardise
from fusionpipe.learn.threads import one_thread

FOLDS = 4
GAMMA = 0.3
LIMIT = 5  # standard deviations; one wild column must not make a row far from everything
SMALL = 4000  # rows
SAMPLE = 20_000  # rows are enough to fit a few parameters
Ridges = dict[tuple[bytes, ...], tuple[np.ndarray, np.ndarray, float]]


class StackedClassifier(Classifier):
    """Class-balanced late fusion of the blocks of a serial fusion.

    Each block gets a Gaussian kernel ridge model, whose penalty is tuned on inner grouped folds. The probabilities
    are the softmax of a weighted sum of the blocks' scores; the weights minimise the log loss on those folds.

    After `fit`, `block_weights_` and `penalties_` hold a value for each block.

    Args:
        widths, names: the blocks of X, in order; without `widths` there is one.
        random_state: seeds the inner folds and the landmark rows.
    """

    most_landmarks = 4000

    def __init__(
        self, widths: tuple[int, ...] | None = None, names: tuple[str, ...] | None = None, random_state: int = 0
    ) -> None:
        self.widths = widths
        self.names = names
        self.random_state = random_state

    def fit(
        self,
        X: np.ndarray,
        y: np.ndarray,
        groups: np.ndarray | None = None,
        seen: np.ndarray | None = None,
        ridges: Ridges | None = None,
    ) -> Self:
        """`seen` marks rows that a block's network was trained on. They flatter it, so the others weigh the blocks.

        `ridges` keeps each block's model, for other fusions that hold the same block.
        """
        X, labels = self._start(X, y)
        X = X.astype(np.float32, copy=False)
        widths = [X.shape[1]] if self.widths is None else list(self.widths)
        if sum(widths) != X.shape[1] or min(widths) < 1:
            raise ValueError(f"widths must be positive and add up to X's {X.shape[1]} columns; got {self.widths}.")
        if self.names is not None and len(self.names) != len(widths):
            raise ValueError(f"names must have one entry for each of {len(widths)} blocks; got {self.names}.")
        self.edges_ = np.cumsum([0, *widths])
        self.mean_, self.scale_ = moments(X)
        self.gamma_, self.limit_ = GAMMA, LIMIT
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))
        # On small tables the BLAS threads of NumPy and of SciPy spend their time waiting for each other.
        with one_thread() if len(X) < SMALL else nullcontext():
            folds = inner_folds(labels, groups, FOLDS, int(rng.integers(2**31)))
            seen = np.zeros(len(X), bool) if seen is None else np.asarray(seen, bool)
            self._fit(X, labels, folds, seen, rng, {} if ridges is None else ridges)
        return self

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        X = self._checked(X).astype(np.float32, copy=False)
        return np.concatenate([softmax(self._logits(X[rows]), 1) for rows in chunks(np.arange(len(X)))])

    def _block(self, X: np.ndarray, index: int) -> np.ndarray:
        span = slice(*self.edges_[index : index + 2])
        block = standardise(X[:, span], self.mean_[span], self.scale_[span])
        return np.clip(block, -self.limit_, self.limit_, out=block)

    def _fit(
        self, X: np.ndarray, labels: np.ndarray, folds: list[Split], seen: np.ndarray, rng: Generator, ridges: Ridges
    ) -> None:
        counts = np.bincount(labels)
        weights = (counts.mean() / counts).astype(np.float32)[labels]
        targets = (np.eye(len(counts), dtype=np.float32) - 1 / len(counts))[labels]
        chosen = _draw(np.sqrt(weights), int(np.clip(len(X) // 6, 1600, self.most_landmarks)), rng)
        held = [rows for _, rows in folds]
        scored = rng.permutation(np.concatenate([np.empty(0, int), *held]))
        scored = scored[~seen[scored]][:SAMPLE]
        self.landmarks_, self.coefficients_, self.penalties_, scores = [], [], [], []
        for index in range(len(self.edges_) - 1):
            block = self._block(X, index)
            self.landmarks_.append(block[chosen])
            key = tuple(hashlib.sha256(part.ravel().data).digest() for part in (block, labels, chosen, *held))
            if key not in ridges:
                ridges[key] = fit_ridge(block, targets, weights, self.landmarks_[-1], held, self.gamma_)
            coefficients, score, penalty = ridges[key]
            self.coefficients_.append(coefficients)
            self.penalties_.append(penalty)
            scores.append(score[scored])
        self.block_weights_ = _weigh(np.array(scores, float), labels[scored], weights[scored])

    def _logits(self, X: np.ndarray) -> np.ndarray:
        # In float64, so that a row's answer does not depend on the rows that come with it.
        scores = [
            gaussian(self._block(X, index).astype(float), landmarks.astype(float), self.gamma_)
            @ self.coefficients_[index]
            for index, landmarks in enumerate(self.landmarks_)
        ]
        return np.tensordot(self.block_weights_, scores, 1)


def _draw(weights: np.ndarray, size: int, rng: Generator) -> np.ndarray:
    """Return up to `size` distinct rows, drawn with these weights. Those drawn first come first."""
    return np.argsort(rng.exponential(size=len(weights)) / weights)[:size]


def _weigh(scores: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the positive weights of (block, row, class) scores that give the least log loss."""
    start = np.full(len(scores), 5 / len(scores))
    if not len(labels):
        return start
    truth, shares, prior = np.eye(scores.shape[2])[labels], weights[:, None] / weights.sum(), 0.05 / len(labels)

    def loss(mix: np.ndarray) -> tuple[float, np.ndarray]:
        logs = log_softmax(np.tensordot(mix, scores, 1), 1)
        slope = np.tensordot(scores, (np.exp(logs) - truth) * shares, 2)
        return prior * mix @ mix - (logs * truth * shares).sum(), slope + 2 * prior * mix

    return minimize(loss, start, jac=True, bounds=[(0.01, None)] * len(scores)).x
