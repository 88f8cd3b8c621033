"""The SVMs' kernels, from dot products."""

import numpy as np

RBF = 0  # the `degree` that stands for the Gaussian kernel


def kernel(products: np.ndarray, left: np.ndarray, right: np.ndarray, degree: int, gamma: float) -> np.ndarray:
    """Return the kernel from dot products and the two sides' squared norms."""
    if degree == RBF:
        return np.exp(gamma * np.minimum(2 * products - left[:, None] - right, 0))
    base = products * gamma
    base += 1
    result = base
    for _ in range(degree - 1):
        result = result * base
    return result
