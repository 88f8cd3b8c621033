"""How well a set of columns parts each pair of classes, updated as columns come and go. Nothing is refitted.

A pair's squared Mahalanobis distance d gives it the confusion weight / (1 + d / SPREAD)^2. That falls more slowly than
a Gaussian's error, because real classes have outliers. A column's gain is the confusion that it would remove.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from fusionpipe.learn.selectors.relevance import class_sums

SPREAD = 12.0
RIDGE = 0.01  # added to the covariance of standardised columns
ROUGH = 100  # the columns of the first discriminant
FOCUS = 0.8  # the part of a class's weight in the covariance that comes from its confusion, and not from its size
MOST_PAIRS = 200  # of classes; the most confused are kept
compiled = njit(cache=True, nogil=True, fastmath={"reassoc", "contract", "arcp"}, error_model="numpy")


class Classes(NamedTuple):
    """The classes' statistics, on standardised columns."""

    covariance: np.ndarray  # within the classes; only the `known` rows are filled
    known: np.ndarray
    residuals: np.ndarray  # (columns, rows), from which other rows of the covariance are computed when needed
    variances: np.ndarray  # its diagonal, with the ridge
    means: np.ndarray
    pairs: np.ndarray
    weights: np.ndarray  # of the pairs


class Path(NamedTuple):
    """Chosen columns, with what the other columns have left once the chosen ones are regressed out of them."""

    columns: np.ndarray
    inverse: np.ndarray  # of the chosen columns' covariance
    coefficients: np.ndarray  # (chosen columns, classes), of their discriminant
    variances: np.ndarray
    means: np.ndarray
    distances: np.ndarray  # squared, of the pairs


def describe_classes(Z: np.ndarray, codes: np.ndarray, few_rows: bool) -> Classes:
    """Pool the classes' covariances, counting most those classes that a first, rough discriminant confuses."""
    counts, width = np.bincount(codes), Z.shape[1]
    means = (class_sums(Z, codes, len(counts)) / counts[:, None]).astype(np.float32)
    residuals, shares, pairs = Z - means[codes], counts / len(Z), np.transpose(np.triu_indices(len(counts), 1))
    rough, weights = np.argsort(-(shares @ means**2), kind="stable")[:ROUGH], np.sqrt(shares[pairs].prod(1))
    own, centres = residuals[:, rough], means[:, rough]
    products = centres @ np.linalg.solve(own.T @ own / len(Z) + 5 * RIDGE * np.eye(len(rough)), centres.T)
    confusion = weights / (1 + (products.diagonal()[pairs].sum(1) - 2 * products[*pairs.T]) / SPREAD) ** 2
    confused = np.bincount(pairs.ravel(), confusion.repeat(2)) / (2 * confusion.sum())
    residuals *= np.sqrt((FOCUS * confused + (1 - FOCUS) * shares) / counts).astype(np.float32)[codes, None]
    variances = np.einsum("ij,ij->j", residuals, residuals) + np.float32(RIDGE)
    if few_rows:
        covariance, residuals = np.empty((width, width), np.float32), np.ascontiguousarray(residuals.T)
    else:
        covariance, residuals = residuals.T @ residuals, np.empty((0, 0), np.float32)
    kept, known = np.argsort(-confusion, kind="stable")[:MOST_PAIRS], np.full(width, not few_rows)
    return Classes(covariance, known, residuals, variances, means, np.ascontiguousarray(pairs[kept]), weights[kept])


@compiled
def empty_path(classes: Classes, room: int) -> Path:
    inverse, coefficients = np.zeros((room, room)), np.zeros((room, len(classes.means)))
    variances, means, distances = classes.variances.copy(), classes.means.copy(), np.zeros(len(classes.pairs))
    return Path(np.empty(room, np.int64), inverse, coefficients, variances, means, distances)


@compiled
def gains(classes: Classes, path: Path, out: np.ndarray) -> None:
    """Write the confusion that each further column would remove."""
    one, scale = np.float32(1), np.float32(1 / SPREAD) / np.maximum(path.variances, np.float32(RIDGE))
    out[:] = 0
    for pair in range(len(classes.pairs)):
        first, second = path.means[classes.pairs[pair, 0]], path.means[classes.pairs[pair, 1]]
        near = np.float32(1 / (1 + path.distances[pair] / SPREAD))
        confusion = np.float32(classes.weights[pair]) * near * near
        for j in range(len(out)):
            step = (first[j] - second[j]) * (first[j] - second[j]) * scale[j] * near
            out[j] += confusion * step * (step + one + one) / ((step + one) * (step + one))


@compiled
def least_useful(classes: Classes, path: Path, size: int) -> int:
    """Return the place in the path of the column whose removal would leave the least confusion."""
    found, least = 0, np.inf
    for place in range(size):
        own, confusion = path.coefficients[place], 0.0
        for pair in range(len(classes.pairs)):
            loss = (own[classes.pairs[pair, 0]] - own[classes.pairs[pair, 1]]) ** 2 / path.inverse[place, place]
            confusion += classes.weights[pair] / (1 + max(path.distances[pair] - loss, 0) / SPREAD) ** 2
        if confusion <= least:
            found, least = place, confusion
    return found


@compiled
def add(classes: Classes, path: Path, size: int, column: int) -> None:
    """Add a column to a path of `size`."""
    if not classes.known[column]:
        np.dot(classes.residuals, classes.residuals[column], classes.covariance[column])
        classes.known[column] = True
    path.columns[size] = column
    shared, regression = np.empty(size), np.ones(size + 1)
    for i in range(size):
        shared[i] = classes.covariance[column, path.columns[i]]
    variance = np.float64(classes.variances[column])
    for i in range(size):
        total = 0.0
        for j in range(size):
            total += path.inverse[i, j] * shared[j]
        regression[i], variance = -total, variance - total * shared[i]
    path.inverse[size], path.inverse[:, size], path.coefficients[size] = 0, 0, 0
    _update(classes, path, regression, max(variance, RIDGE), 1.0)


@compiled
def remove(classes: Classes, path: Path, size: int, place: int) -> None:
    """Remove a column from a path of `size`. The last one takes its place."""
    _update(classes, path, path.inverse[place, :size].copy(), path.inverse[place, place], -1.0)
    last = size - 1
    path.columns[place] = path.columns[last]
    for code in range(len(path.means)):
        path.coefficients[place, code] = path.coefficients[last, code]
    for i in range(size):
        path.inverse[place, i] = path.inverse[last, i]
    for i in range(size):
        path.inverse[i, place] = path.inverse[i, last]


@compiled
def _update(classes: Classes, path: Path, direction: np.ndarray, variance: float, sign: float) -> None:
    """Add or take away a direction among the path's first columns, which has this `variance` within the classes."""
    along, offsets = np.zeros(len(path.variances), np.float32), np.zeros(len(path.means))
    for i in range(len(direction)):
        direction[i] /= np.sqrt(variance)
        column, amount = path.columns[i], np.float32(direction[i])
        row = classes.covariance[column]
        for j in range(len(along)):
            along[j] += amount * row[j]
        along[column] += amount * RIDGE
        for code in range(len(offsets)):
            offsets[code] += direction[i] * classes.means[code, column]
    for i in range(len(direction)):
        signed, inverse = sign * direction[i], path.inverse[i]
        for j in range(len(direction)):
            inverse[j] += signed * direction[j]
        for code in range(len(offsets)):
            path.coefficients[i, code] += signed * offsets[code]
    for code in range(len(offsets)):
        amount, means = np.float32(sign * offsets[code]), path.means[code]
        for j in range(len(along)):
            means[j] -= amount * along[j]
    for j in range(len(along)):
        path.variances[j] -= np.float32(sign) * along[j] * along[j]
    for pair in range(len(classes.pairs)):
        path.distances[pair] += sign * (offsets[classes.pairs[pair, 0]] - offsets[classes.pairs[pair, 1]]) ** 2
