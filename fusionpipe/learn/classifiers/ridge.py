"""Class-balanced kernel ridge on landmarks, with its penalty tuned on given folds, in memory linear in the rows."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import cho_factor, cho_solve, lapack

from fusionpipe.learn.kernel import RBF, kernel

PENALTIES = (0.01, 0.1, 1.0, 10.0)
CHUNK, PANEL = 2048, 256
FIRST = 600  # landmarks


def gaussian(A: np.ndarray, B: np.ndarray, gamma: float) -> np.ndarray:
    """Return the Gaussian kernel of the mean squared difference of columns, so that their number cancels out."""
    return kernel(A, B, RBF, gamma / A.shape[1])


def chunks(rows: np.ndarray) -> list[np.ndarray]:
    return [rows[start : start + CHUNK] for start in range(0, len(rows), CHUNK)]


def _times_upper(A: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """Multiply by a triangle, in place. SciPy's routine for that holds the GIL."""
    for start in reversed(range(0, len(upper), PANEL)):
        stop = start + PANEL
        A[:, start:stop] = A[:, :stop] @ upper[:stop, start:stop]
    return A


def fit_ridge(
    X: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    landmarks: np.ndarray,
    folds: Sequence[np.ndarray],
    gamma: float,
) -> tuple[np.ndarray, np.ndarray, float]:
    """Return coefficients for the kernel with `landmarks`, each row's held-out scores, and the penalty chosen.

    `folds` lists the held-out rows of each fold. One pass over the rows gives the normal equations in Nystrom features.
    The first features depend only on the first landmarks, so they make a smaller model, which is enough for the folds.
    """
    size, exact = len(landmarks), landmarks.astype(float)
    inner = gaussian(exact, exact, gamma) + 1e-4 * np.eye(size)
    whiten = lapack.dtrtri(np.linalg.cholesky(inner).T)[0].astype(np.float32)
    scale, first = np.sqrt(weights)[:, None], np.empty((len(X), min(size, FIRST)), np.float32)
    gram, moment = np.zeros((size, size), np.float32), np.zeros((size, targets.shape[1]), np.float32)
    for chunk in chunks(np.arange(len(X))):
        features = _times_upper(gaussian(X[chunk], landmarks, gamma), whiten)
        features *= scale[chunk]
        gram += features.T @ features
        moment += features.T @ (targets[chunk] * scale[chunk])
        first[chunk] = features[:, :FIRST]

    def solve(gram: np.ndarray, moment: np.ndarray, penalty: float) -> np.ndarray:
        system = gram.copy().T  # symmetric, and now in the order that LAPACK wants
        system[np.diag_indices(len(gram))] += penalty + 3e-7 * len(X)  # more than float32's rounding of the sums
        return cho_solve(cho_factor(system, overwrite_a=True, check_finite=False), moment, check_finite=False)

    held = np.zeros((len(PENALTIES), *targets.shape), np.float32)
    for rows in folds:  # a fold's model is solved from the total less its own share
        own = first[rows]
        rest = gram[:FIRST, :FIRST] - own.T @ own, moment[:FIRST] - own.T @ (targets[rows] * scale[rows])
        held[:, rows] = own @ np.array([solve(*rest, penalty) for penalty in PENALTIES]) / scale[rows]
    errors = [weights @ np.square(scores - targets).sum(1) for scores in held]
    best = int(np.argmin(errors)) if folds else 1
    return whiten @ solve(gram, moment, PENALTIES[best]), held[best].copy(), PENALTIES[best]
