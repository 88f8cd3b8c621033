"""The default classifier: late fusion, with the votes of an SVM on all blocks together."""

import numpy as np
from numpy.random import Generator

from fusionpipe.learn.base import scores
from fusionpipe.learn.classifiers.stacking import Ridges, StackedClassifier
from fusionpipe.learn.classifiers.svm import KernelSVC
from fusionpipe.learn.folds import Split
from fusionpipe.learn.kernel import RBF

COST = 5
SVM_ROWS = 19_000  # their Gram matrix fits in memory, and where classes overlap the time grows with their square
PRIOR = 0.5  # the power of the training shares: 0 would give up accuracy, and 1 the rare classes


class AutoClassifier(StackedClassifier):
    """A `StackedClassifier` whose log probabilities are added to the votes of a Gaussian SVM.

    The stack finds which blocks to trust, and keeps rare classes. The SVM sees the blocks together, each with the
    variance that the stack's weight gives it, and draws the borders between close classes more finely.
    """

    most_landmarks = 1600

    def _fit(
        self, X: np.ndarray, labels: np.ndarray, folds: list[Split], seen: np.ndarray, rng: Generator, ridges: Ridges
    ) -> None:
        super()._fit(X, labels, folds, seen, rng, ridges)
        self.log_prior_ = PRIOR * np.log(np.bincount(labels))
        shares = self.block_weights_ / self.block_weights_.sum()
        self.gains_ = np.sqrt(self.gamma_ * shares * X.shape[1] / np.diff(self.edges_)).astype(np.float32)
        classes = [rng.permutation(np.flatnonzero(labels == label)) for label in range(len(self.classes_))]
        rows = np.sort(np.concatenate([own[: -(-len(own) * SVM_ROWS // len(X))] for own in classes]))
        self.svm_ = KernelSVC(RBF, COST).fit(self._joined(X[rows]), labels[rows])

    def _joined(self, X: np.ndarray) -> np.ndarray:
        return np.hstack([self._block(X, index) * gain for index, gain in enumerate(self.gains_)])

    def _logits(self, X: np.ndarray) -> np.ndarray:
        return super()._logits(X) + self.log_prior_ + scores(self.svm_, self._joined(X).astype(float))
