"""Scores, their intervals, and a paired test. Groups, not images, are the independent units."""

import numpy as np

RESAMPLES = 1000


def confusion(truth: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """Return counts with a row a true class and a column a predicted one."""
    return np.bincount(truth * classes + predicted, minlength=classes**2).reshape(classes, classes)


def per_class(matrix: np.ndarray) -> dict[str, np.ndarray]:
    """Return each class's counts and rates against the rest. A rate with nothing to divide by is NaN."""
    tp = matrix.diagonal()
    fp, fn = matrix.sum(0) - tp, matrix.sum(1) - tp
    tn = matrix.sum() - tp - fp - fn
    with np.errstate(invalid="ignore"):
        rates = {"sensitivity": tp / (tp + fn), "specificity": tn / (tn + fp), "precision": tp / (tp + fp)}
        return rates | {"f1": 2 * tp / (2 * tp + fp + fn), "tp": tp, "fp": fp, "tn": tn, "fn": fn}


def roc(positive: np.ndarray, score: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the false and true positive rates at each distinct threshold."""
    order = np.argsort(-score, kind="stable")
    last = np.append(np.diff(score[order]) != 0, True)
    false, true = (np.append(0, np.cumsum(hits[order])[last]) for hits in (~positive, positive))
    return false / false[-1], true / true[-1]


def summarise(truth: np.ndarray, scores: np.ndarray, groups: np.ndarray, seed: int = 0) -> dict[str, float | None]:
    """Return the headline scores with 95% intervals. Means over classes cover those that have scored images."""
    predicted, classes = scores.argmax(1), scores.shape[1]
    members, present = np.unique(groups, return_inverse=True)[1], np.unique(truth)
    counts = np.zeros((members.max() + 1, 3, classes), np.float32)
    for kind, (rows, codes) in enumerate([(truth == predicted, truth), (slice(None), truth), (slice(None), predicted)]):
        np.add.at(counts[:, kind], (members[rows], codes[rows]), 1)
    # Groups with the same counts are drawn together, which makes resampling single images nearly free.
    kinds, sizes = np.unique(counts.reshape(len(counts), -1), axis=0, return_counts=True)
    draws = np.vstack([sizes, np.random.default_rng(seed).multinomial(len(counts), sizes / len(counts), RESAMPLES)])
    right, actual, called = (draws @ kinds.astype(float)).reshape(-1, 3, classes).transpose(1, 0, 2)
    seen = (actual > 0) / (actual > 0).sum(1, keepdims=True)
    samples = {
        "accuracy": right.sum(1) / actual.sum(1),
        "balanced_accuracy": (seen * right / np.maximum(actual, 1)).sum(1),
        "macro_f1": (seen * 2 * right / np.maximum(actual + called, 1)).sum(1),
    }
    result: dict[str, float | None] = {}
    for name, values in samples.items():
        low, high = np.quantile(values[1:], [0.025, 0.975]).tolist() if len(counts) > 1 else (None, None)
        if low is not None:  # resampling alone would call a perfect score on few groups certain
            low = min(low, 0.025 ** (1 / len(counts)))
        result |= {name: float(values[0]), f"{name}_low": low, f"{name}_high": high}
    curves = [roc(truth == code, scores[:, code]) for code in present if len(present) > 1]
    result["auc"] = float(np.mean([np.trapezoid(true, false) for false, true in curves])) if curves else None
    return result | {"one_vs_rest_accuracy": 1 - 2 * float((truth != predicted).mean()) / classes}


def paired_test(first: np.ndarray, second: np.ndarray, groups: np.ndarray) -> tuple[float, float]:
    """Compare two experiments by which of the same images each got right: the difference in accuracy, and its p.

    It is the exact two-sided test that flips the sign of each group's difference; for single images, McNemar's.
    """
    gains = np.bincount(np.unique(groups, return_inverse=True)[1], first.astype(int) - second.astype(int))
    sizes, counts = np.unique(np.abs(gains), return_counts=True)
    points = 2 * int(sizes @ counts) + 1
    angles = 2 * np.pi * np.arange(points // 2 + 1) / points
    transform = np.prod([np.cos(size * angles) ** count for size, count in zip(sizes, counts, strict=True)], axis=0)
    chances = np.fft.irfft(transform, points)[: points // 2 + 1] if points > 1 else np.ones(1)
    return float(gains.sum() / len(first)), float(np.clip(2 * chances[int(abs(gains.sum())) :].sum(), 0, 1))
