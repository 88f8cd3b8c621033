"""Fit another library's estimator by this package's rules."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.base import clone

from fusionpipe.errors import InputError
from fusionpipe.learn.base import fit_with
from fusionpipe.learn.dotted import text_of
from fusionpipe.learn.folds import inner_folds


@contextmanager
def blame(estimator: Any) -> Iterator[None]:
    """Report that an estimator's parameters do not suit the data as a fault in the input."""
    try:
        yield
    except (ValueError, TypeError) as error:
        cause = str(error).strip().rstrip(".")
        raise InputError(f"{text_of(estimator)} fails on these features: {cause}. Change its parameters.") from error


def fit_foreign(
    estimator: Any, X: np.ndarray, codes: np.ndarray, groups: np.ndarray | None, seed: int | None, **extras: Any
) -> Any:
    """Return a fitted copy. It gets the seed where it has none, and folds that respect groups if it has a `cv`."""
    fitted, parameters = clone(estimator), estimator.get_params()
    unseeded = [key for key, value in parameters.items() if key.endswith("random_state") and value is None]
    fitted.set_params(**dict.fromkeys(unseeded, seed))
    with blame(estimator):
        for key in _folded(estimator):
            cv = parameters[key]
            if hasattr(cv, "split") and "Group" in type(cv).__name__:
                fitted.set_params(**{key: list(cv.split(X, codes, groups))})
            else:
                count = cv if isinstance(cv, int) else getattr(cv, "n_splits", 5)
                fitted.set_params(**{key: inner_folds(codes, groups, count, seed)})
        fit_with(fitted, X, codes, **extras, **({} if "cv" in parameters else {"groups": groups}))
    return fitted


def _folded(estimator: Any) -> list[str]:
    """Return the `cv` parameters that split the very rows that `fit` is given: its own, or its pipeline steps'."""
    steps = [f"{name}__{key}" for name, step in getattr(estimator, "steps", ()) for key in _folded(step)]
    return ["cv"] if hasattr(estimator, "get_params") and "cv" in estimator.get_params(deep=False) else steps


def size_parameter(selector: Any) -> str:
    return next((key for key in ("k", "n_features_to_select", "max_features") if key in selector.get_params()), "")
