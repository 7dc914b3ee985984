from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import expit, log_expit
from sklearn.base import ClassifierMixin

from fewest._arrays import Array, Floats
from fewest._checks import real_number
from fewest.estimators.base import SparseModel
from fewest.estimators.vectors import read_labels
from fewest.losses import Logistic, Loss
from fewest.penalties import Penalty
from fewest.solvers import Solver


class SparseClassifier(ClassifierMixin, SparseModel):  # type: ignore[misc]
    """A linear model for two classes. A positive predictor means `classes_[1]`.

    It has the parameters and attributes of `SparseRegressor`, with `coef_` of shape (1, p). `class_weight`
    is "balanced" or a dict from class to weight, and multiplies `sample_weight`.
    """

    _losses = (Logistic,)

    def __init__(
        self,
        penalty: Penalty | None = None,
        *,
        loss: str | Loss = "logistic",
        ridge: float | str = 0.0,
        solver: str | Solver = "auto",
        fit_intercept: bool = True,
        standardize: bool = False,
        keep: Any = None,
        tol: float = 1e-6,
        max_iter: int | None = None,
        time_limit: float | None = None,
        warm_start: bool = False,
        random_state: Any = 0,
        verbose: bool = False,
        class_weight: Any = None,
    ) -> None:
        self._store(locals())

    def decision_function(self, X: Any, offset: Any = None) -> Floats:
        """The log odds of `classes_[1]`."""
        return self._linear_predictor(X, offset)

    def predict(self, X: Any, offset: Any = None) -> Array:
        positive = self.decision_function(X, offset) > 0
        labels: Array = self.classes_[positive.astype(np.intp)]
        return labels

    def predict_proba(self, X: Any, offset: Any = None) -> Floats:
        probabilities: Floats = expit(np.outer(self.decision_function(X, offset), [-1.0, 1.0]))
        return probabilities

    def predict_log_proba(self, X: Any, offset: Any = None) -> Floats:
        logarithms: Floats = log_expit(np.outer(self.decision_function(X, offset), [-1.0, 1.0]))
        return logarithms

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """The share of rows that are predicted rightly."""
        from sklearn.metrics import accuracy_score  # Fitting need not wait for this import.

        predicted = self.predict(X, offset)
        return float(accuracy_score(read_labels(y, len(predicted)), predicted, sample_weight=sample_weight))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _describe_loss(self) -> str:
        negative, positive = self.classes_.tolist()
        return f"{super()._describe_loss()}, log odds of {positive!r} against {negative!r}"

    def _response(self, y: Any, weights: Floats) -> tuple[Floats, Floats | None, Array]:
        labels = read_labels(y, len(weights))
        classes = np.unique(labels[weights > 0])
        if len(classes) == 1:
            raise ValueError(f"y has only one class, {classes.tolist()[0]!r}, among the rows with weight.")
        if len(classes) > 2:
            if labels.dtype.kind == "f" and (classes % 1).any():
                raise ValueError("Unknown label type: y is continuous. A regressor fits such a response.")
            raise ValueError(f"Only binary classification is supported, but y has {len(classes)} classes.")
        positive = labels == classes[1]
        factors = None
        if self.class_weight is not None:
            factors = self._class_weights(classes, positive, weights)[positive.astype(np.intp)]
        return np.where(positive, 1.0, -1.0), factors, classes

    def _class_weights(self, classes: Array, positive: Array, weights: Floats) -> Floats:
        if isinstance(self.class_weight, str) and self.class_weight == "balanced":
            balanced: Floats = weights.sum() / (2 * np.bincount(positive, weights))
            return balanced
        labels = classes.tolist()
        if not isinstance(self.class_weight, Mapping) or not set(self.class_weight) <= set(labels):
            raise ValueError(
                f"class_weight must be 'balanced' or a dict with keys among {labels}, "
                f"got {self.class_weight!r}."
            )
        return np.array(
            [
                real_number("class_weight", self.class_weight.get(label, 1.0), positive=True)
                for label in labels
            ]
        )
