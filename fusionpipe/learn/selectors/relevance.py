"""How far each column tells the classes apart."""

import numpy as np


def class_sums(Z: np.ndarray, codes: np.ndarray, classes: int) -> np.ndarray:
    return np.eye(classes, dtype=Z.dtype)[codes].T @ Z


def relevance(Z: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return the share of each standardised column's variance that the classes explain. It ranks as ANOVA's F does."""
    counts = np.bincount(codes)
    return (class_sums(Z, codes, len(counts)) ** 2 / counts[:, None]).sum(0) / len(Z)
