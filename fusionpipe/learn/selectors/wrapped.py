"""Any scikit-learn selector, as one of this package's."""

from typing import Any

import numpy as np
from sklearn.base import clone

from fusionpipe.errors import InputError
from fusionpipe.learn.dotted import text_of
from fusionpipe.learn.foreign import fit_foreign, size_parameter
from fusionpipe.learn.scaling import moments, standardise
from fusionpipe.learn.selectors.subsets import Subset


class WrappedSelector(Subset):
    """Keep the columns that `selector` supports. One that holds a model sees them standardised.

    Args:
        selector: any scikit-learn selector.
        k: the number of columns to keep; without it, the selector's own parameters decide.
        random_state: seeds the selector, where it has no seed of its own.
    """

    def __init__(self, selector: Any, k: int | None = None, random_state: int | None = 0) -> None:
        self.selector = selector
        self.k = k  # type: ignore[assignment]
        self.random_state = random_state

    def _choose(self, X: np.ndarray, codes: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
        selector, parameters = clone(self.selector), self.selector.get_params()
        if self.k:
            selector.set_params(**{size_parameter(selector): self.k})
            if "max_features" in parameters and parameters.get("threshold", 0) is None:
                selector.set_params(threshold=-np.inf)  # or it would keep fewer
        if getattr(score := parameters.get("score_func"), "__name__", "") == "mutual_info_classif":
            selector.set_params(score_func=lambda X, y: score(X, y, random_state=self.random_state))
        X = standardise(X, *moments(X)) if "estimator" in parameters else X
        columns = np.flatnonzero(fit_foreign(selector, X, codes, groups, self.random_state).get_support())
        if not len(columns):
            raise InputError(f"{text_of(self.selector)} keeps no features. Make it less strict.")
        return columns
