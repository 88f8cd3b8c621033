"""Scores, their intervals, and a paired test. Groups, not images, are the independent units."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.stats import rankdata

RESAMPLES = 1000
LEVEL = 0.05
HEADLINES = "accuracy", "balanced_accuracy", "macro_f1"
RATES = "sensitivity", "specificity", "precision", "f1"


def confusion(truth: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Count the images of each true class, in rows, by the class that they were called."""
    classes = scores.shape[1]
    return np.bincount(truth * classes + scores.argmax(1), minlength=classes**2).reshape(classes, classes)


def per_class(matrix: np.ndarray) -> dict[str, np.ndarray]:
    """Return each class's counts and rates against the rest. A rate with nothing to divide by is NaN."""
    tp = matrix.diagonal()
    fp, fn = matrix.sum(0) - tp, matrix.sum(1) - tp
    tn = matrix.sum() - tp - fp - fn
    hits, whole = _fractions(np.array([[tp, tp + fn, tp + fp]]))
    with np.errstate(invalid="ignore"):
        return dict(zip(RATES, (hits / whole)[0], strict=True)) | {"tp": tp, "fp": fp, "tn": tn, "fn": fn}


def summarise(truth: np.ndarray, scores: np.ndarray, groups: np.ndarray, seed: int = 0) -> dict[str, float | None]:
    """Return the headline scores with 95% intervals. Means over classes cover those that have scored images."""
    predicted, classes, present = scores.argmax(1), scores.shape[1], np.unique(truth)
    counts = _count(truth, scores, groups)
    values = _headlines(counts.sum(0, dtype=float)).tolist()
    bounds = _intervals(counts, np.random.default_rng(seed)).tolist() if len(counts) > 1 else [(None, None)] * 3
    result: dict[str, float | None] = {}
    for name, value, (low, high) in zip(HEADLINES, values, bounds, strict=True):
        result |= {name: value, f"{name}_low": low, f"{name}_high": high}
    areas = [_area(truth == code, scores[:, code]) for code in present if len(present) > 1]
    result["auc"] = float(np.mean(areas)) if areas else None
    return result | {"one_vs_rest_accuracy": 1 - 2 * float((truth != predicted).mean()) / classes}


def class_intervals(truth: np.ndarray, scores: np.ndarray, groups: np.ndarray, seed: int = 0) -> dict[str, list]:
    """Return each of `RATES` with a [low, high] for each class, by the method of `_intervals`. One group gives none."""
    if len(counts := _count(truth, scores, groups)) < 2:
        return {}
    kinds, _, drawn, weight = _resample(counts, np.random.default_rng(seed))
    extra, (hits, whole) = weight * _fractions(kinds)[1].max(0).clip(1), _fractions(drawn)
    bounds = np.quantile(hits / (whole + extra), 0.025, 0), np.quantile((hits + extra) / (whole + extra), 0.975, 0)
    return dict(zip(RATES, np.stack(bounds, -1).round(5).tolist(), strict=True))


def _fractions(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Turn (n, 3, classes) counts into the (n, 4, classes) numerators and denominators of `RATES`."""
    right, actual, called = np.moveaxis(counts, 1, 0)
    others = actual.sum(1, keepdims=True) - actual
    hits = np.stack([right, others - called + right, right, 2 * right], 1)
    return hits, np.stack([actual, others, called, actual + called], 1)


def _area(positive: np.ndarray, scores: np.ndarray) -> float:
    """Return the area under the ROC curve, from ranks. scikit-learn's takes several times as long, in every row."""
    count = positive.sum()
    return (rankdata(scores)[positive].mean(dtype=float) - (count + 1) / 2) / (len(scores) - count)


def _count(truth: np.ndarray, scores: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Count the images that are right, actual and called, by group and class."""
    predicted, members = scores.argmax(1), np.unique(groups, return_inverse=True)[1]
    counts = np.zeros((members.max() + 1, 3, scores.shape[1]), np.float32)
    for kind, (rows, codes) in enumerate([(truth == predicted, truth), (slice(None), truth), (slice(None), predicted)]):
        np.add.at(counts[:, kind], (members[rows], codes[rows]), 1)
    return counts


def _resample(counts: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the distinct groups, how often each occurs, the weighted totals of each draw, and one more weight."""
    # Groups with the same counts are drawn together, which makes resampling single images nearly free.
    flat = counts.reshape(len(counts), -1)
    _, first, repeats = np.unique(flat.view(f"V{flat[0].nbytes}"), return_index=True, return_counts=True)
    kinds = counts[first].astype(float)
    drawn = np.tensordot(rng.standard_gamma(repeats, (RESAMPLES, len(kinds))), kinds, 1)
    return kinds, repeats, drawn, rng.standard_exponential((RESAMPLES, 1, 1))


def _headlines(counts: np.ndarray) -> np.ndarray:
    """Turn (..., 3, classes) counts into (3, ...) scores, in the order of `HEADLINES`."""
    right, actual, called = np.moveaxis(counts, -2, 0)
    seen = actual > 0
    recall, f1 = (right / np.where(seen, whole, 1) for whole in (actual, (actual + called) / 2))
    return np.array([right.sum(-1) / actual.sum(-1), recall.sum(-1) / seen.sum(-1), f1.sum(-1) / seen.sum(-1)])


def _intervals(counts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return each headline's bounds, from a Bayesian bootstrap of the groups and of one more that was not drawn.

    Few groups can miss a kind of group altogether. So the extra one is as weighty as any that was seen, and is all
    wrong for the lower bound and all right for the upper (Gaffke 2005). For single images, that is Clopper-Pearson.
    """
    kinds, repeats, drawn, weight = _resample(counts, rng)
    actual = kinds[:, 1]
    totals, holders = repeats @ actual, repeats @ (actual > 0)  # each class's images and groups
    weightiest = [actual[(actual / whole).sum(1).argmax()] for whole in (1, np.maximum(totals, 1))]
    lows, highs = [], []
    for extra in *weightiest, totals * (holders == 1):  # a class in one group shows no spread of its own
        wrong = np.array([0 * extra, extra, (extra.sum() - extra) / max(1, len(extra) - 1)])
        lows.append(np.quantile(_headlines(drawn + weight * wrong), 0.025, axis=1))
        highs.append(np.quantile(_headlines(drawn + weight * np.array([extra] * 3)), 0.975, axis=1))
    scores = _headlines(counts.sum(0, dtype=float))
    reach = np.maximum([scores - np.min(lows, 0), np.max(highs, 0) - scores], 0)
    # Means over classes need more room. A class of m groups varies (m - 1) / (m + 1) as much under these weights as
    # between samples; and F1 falls with noise, once in the sample and once more in the draws.
    share = np.mean(1 / np.maximum(holders[holders > 0], 2))
    reach[:, 1:] *= np.sqrt((1 + share) / (1 - share))
    reach[1, 2] += 2 * max(0, scores[2] - _headlines(drawn)[2].mean())
    return np.stack([scores - reach[0], scores + reach[1]], 1).clip(0, 1)


def paired_test(first: np.ndarray, second: np.ndarray, groups: np.ndarray) -> tuple[float, float]:
    """Compare two experiments by which of the same images each got right: the difference in accuracy, and its p.

    It is the exact two-sided test that flips the sign of each group's difference; for single images, McNemar's.
    """
    gains = np.bincount(np.unique(groups, return_inverse=True)[1], first.astype(int) - second.astype(int))
    sizes, counts = np.unique(np.abs(gains), return_counts=True)
    # Sums beyond nine standard deviations are rarer than a rounding error.
    reach = int(min(sizes @ counts, 9 * np.linalg.norm(gains)))
    angles = 2 * np.pi * np.arange(reach + 1) / (2 * reach + 1)
    transform = np.prod([np.cos(size * angles) ** count for size, count in zip(sizes, counts, strict=True)], axis=0)
    chances = np.fft.irfft(transform, 2 * reach + 1)[: reach + 1] if reach else np.ones(1)
    return float(gains.sum() / len(first)), float(np.clip(2 * chances[int(abs(gains.sum())) :].sum(), 0, 1))


def paired_interval(first: np.ndarray, second: np.ndarray, groups: np.ndarray) -> tuple[float, float, float]:
    """Return the first experiment's gain in accuracy on the same images, with its 95% interval.

    The Bayesian bootstrap's one more group loses, or gains, as many images as any group that was seen.
    """
    members = np.unique(groups, return_inverse=True)[1]
    counts = np.stack([np.bincount(members, first.astype(float) - second), np.bincount(members)], 1)
    _, _, drawn, weight = _resample(counts, np.random.default_rng(0))
    (gains, sizes), extra = drawn.T, weight.ravel() * max(1, np.abs(counts[:, 0]).max())
    low, high = (np.quantile((gains + sign * extra) / (sizes + extra), q) for sign, q in ((-1, 0.025), (1, 0.975)))
    return float(counts[:, 0].sum() / len(first)), float(low), float(high)


def optimism(right: Sequence[np.ndarray], groups: np.ndarray) -> tuple[float, float, float]:
    """Return how much picking flatters the best of these experiments, and 95% bounds on the accuracy of a pick.

    This is bootstrap bias correction (Tsamardinos et al. 2018): pick on a resample of the groups, and score the pick
    on the groups that were not drawn. `right` holds each experiment's credit for each image; it needs two groups.
    """
    members, rng = np.unique(groups, return_inverse=True)[1], np.random.default_rng(0)
    sizes, hits = np.bincount(members), np.array([np.bincount(members, each) for each in right], np.float32)
    winner, accuracies, gaps = hits.sum(1).argmax(), [], []
    # A group on which all experiments agree has no say in a pick, and adds nothing to a gap.
    disputed = np.ptp(hits, axis=0) > 0
    leads, agreed = (hits - hits[winner])[:, disputed], np.stack([sizes, hits[winner]], 1).astype(np.float32)
    for _ in range(RESAMPLES // 100):
        drawn = np.array([np.bincount(rng.integers(len(sizes), size=len(sizes)), None, len(sizes)) for _ in range(100)])
        drawn = drawn[(drawn == 0).any(1)]
        totals = drawn[:, disputed].astype(np.float32) @ leads.T
        picks = (totals + rng.uniform(0, 1e-2, totals.shape)).argmax(1)  # ties must not go to the winner
        images, won = ((left := (drawn == 0).astype(np.float32)) @ agreed).T
        lead = (left[:, disputed] * leads[picks]).sum(1)
        accuracies.append((won + lead) / images)
        gaps.append(-lead / images)
    low, high = np.quantile(np.concatenate(accuracies), [0.025, 0.975])
    return max(0.0, float(np.concatenate(gaps).mean())), float(low), float(high)


def stability(counts: Sequence[int], folds: int, width: int) -> float:
    """Return Nogueira's index from how many folds chose each column: 1 if all agree, and about 0 by chance."""
    shares = np.array(counts) / folds
    kept = shares.sum() / width
    return float(1 - (shares * (1 - shares)).sum() * folds / (folds - 1) / (width * kept * (1 - kept)))


def allow_for_choice(p: Sequence[float]) -> np.ndarray:
    """Correct the p of each other experiment against the best, which was picked from the same data.

    Any pair might have been the best and the worst, so every pair counts as a comparison. As in a model confidence
    set (Hansen, Lunde and Nason 2011), an experiment that is shown to be worse leaves the field, with its pairs.
    """
    order, others = np.argsort(p, kind="stable"), np.arange(len(p), 0, -1)
    corrected = np.empty(len(p))
    corrected[order] = np.maximum.accumulate(np.asarray(p)[order] * others * (others + 1) / 2)
    return np.minimum(corrected, 1)


def enough_groups(groups: int, experiments: int) -> bool:
    """Say whether an experiment that lost to the best in every group would be shown to be worse."""
    return 2.0 ** (1 - groups) * math.comb(experiments, 2) < LEVEL
