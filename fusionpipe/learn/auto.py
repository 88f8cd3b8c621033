"""The default classifier."""

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data


class AutoClassifier(ClassifierMixin, BaseEstimator):
    """Class-balanced classifier of a serial fusion whose blocks have the given `widths` and `names`."""

    def __init__(
        self, widths: tuple[int, ...] | None = None, names: tuple[str, ...] | None = None, random_state: int = 0
    ) -> None:
        self.widths = widths
        self.names = names
        self.random_state = random_state

    def fit(self, X: np.ndarray, y: np.ndarray, groups: np.ndarray | None = None) -> "AutoClassifier":
        X, y = validate_data(self, X, y)
        check_classification_targets(y)
        widths = np.array(self.widths or (X.shape[1],))
        self.scale_ = np.repeat(widths**-0.5, widths).astype(np.float32)
        self.model_ = LogisticRegression(C=3, class_weight="balanced", max_iter=300).fit(X * self.scale_, y)
        self.classes_ = self.model_.classes_
        return self

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        check_is_fitted(self)
        return self.model_.predict_proba(validate_data(self, X, reset=False) * self.scale_)

    def predict(self, X: np.ndarray) -> np.ndarray:
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]


class StackedClassifier(AutoClassifier):
    """Late fusion."""
