"""The polynomial and Gaussian kernels, from dot products."""

from typing import Any

import numpy as np

RBF = 0  # the `degree` that stands for the Gaussian kernel


def from_products(products: Any, left: Any, right: Any, degree: int, gamma: float) -> Any:
    """Return the kernel from dot products and squared norms. They may be arrays, or numbers in compiled code."""
    if degree == RBF:
        power = 2 * products
        power -= left
        power -= right
        power *= gamma
        return np.exp(np.minimum(np.maximum(power, -30), 0))
    base = products * gamma
    base += 1
    return base * base * base if degree == 3 else base**degree


def kernel(A: np.ndarray, B: np.ndarray, degree: int, gamma: float, products: np.ndarray | None = None) -> np.ndarray:
    """Return the kernel between the rows of two tables, whose `products` may be known."""
    left, right = (np.einsum("ij,ij->i", rows, rows) if degree == RBF else np.zeros(1) for rows in (A, B))
    return from_products(A @ B.T if products is None else products, left[:, None], right, degree, gamma)


def squared_distances(A: np.ndarray, B: np.ndarray) -> np.ndarray:
    return np.square(A).sum(1)[:, None] - 2 * A @ B.T + np.einsum("ij,ij->i", B, B)
