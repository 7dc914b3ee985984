from collections.abc import Mapping
from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
from scipy.special import log_softmax, softmax
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if

from fewest._arrays import Array, Floats, Indices
from fewest._checks import real_number
from fewest.estimators.base import Response, parameters
from fewest.estimators.online import OnlineModel, online
from fewest.losses import Logistic, Loss
from fewest.penalties import Penalty
from fewest.vectors import fetched, read_labels

# Far more classes than this are identifiers, or a response to regress on.
_MOST_CLASSES = 1000


def _is_logistic(classifier: LinearClassifier) -> bool:
    return classifier.loss == "logistic" or isinstance(classifier.loss, Logistic)


@parameters
class LinearClassifier(ClassifierMixin, OnlineModel):  # type: ignore[misc]
    _: KW_ONLY
    loss: str | Loss = "logistic"
    class_weight: Any = None

    @staticmethod
    def _takes(loss: type[Loss]) -> bool:
        return loss.classifies

    @online  # type: ignore[untyped-decorator]
    def partial_fit(
        self,
        X: Any,
        y: Any,
        classes: Any = None,
        sample_weight: Any = None,
        offset: Any = None,
        *,
        forgetting: float = 0.0,
    ) -> Self:
        """Take one pass of stochastic steps over one more batch of rows.

        The first call needs `classes`, unless its batch holds them all. `forgetting` is as for a regressor.
        """
        if isinstance(self.class_weight, str):
            raise ValueError("partial_fit cannot know the classes' shares. Give class_weight as a dict.")
        given = None if classes is None else np.unique(read_labels(classes, len(classes), "classes"))
        known: Any = getattr(self, "classes_", given)
        if given is not None and not np.array_equal(given, known):
            raise ValueError(
                f"classes is {given.tolist()}, which is not the same as on the first call to partial_fit."
            )
        return self._learn(X, y, sample_weight, offset, forgetting, known)

    def decision_function(self, X: Any, offset: Any = None) -> Floats:
        """The linear predictor: for `classes_[1]` of two classes, and otherwise a column for each."""
        return self._linear_predictor(X, offset)

    def predict(self, X: Any, offset: Any = None) -> Array:
        chosen = self._by_class(X, offset).argmax(axis=1)
        labels: Array = self.classes_[chosen]
        return labels

    @available_if(_is_logistic)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any, offset: Any = None) -> Floats:
        probabilities: Floats = softmax(self._by_class(X, offset), axis=1)
        return probabilities

    @available_if(_is_logistic)  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Any, offset: Any = None) -> Floats:
        logarithms: Floats = log_softmax(self._by_class(X, offset), axis=1)
        return logarithms

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """The share of rows that are predicted rightly."""
        from sklearn.metrics import accuracy_score  # Fitting need not wait for this import.

        predicted = self.predict(X, offset)
        return float(
            accuracy_score(read_labels(y, len(predicted)), predicted, sample_weight=fetched(sample_weight))
        )

    def _by_class(self, X: Any, offset: Any) -> Floats:
        predictor = self.decision_function(X, offset)
        return predictor if predictor.ndim == 2 else np.column_stack([np.zeros(len(predictor)), predictor])

    def _describe_loss(self) -> str:
        if len(self.classes_) > 2:
            return f"{super()._describe_loss()}, {len(self.classes_)} classes"
        negative, positive = self.classes_.tolist()
        scale = "log odds" if _is_logistic(self) else "margin"
        return f"{super()._describe_loss()}, {scale} of {positive!r} against {negative!r}"

    def _name_outputs(self) -> list[str]:
        return list(map(str, self.classes_.tolist()))

    def _response(self, y: Any, weights: Floats, classes: Any) -> Response:
        labels = read_labels(y, len(weights))
        present = np.unique(labels[weights > 0])
        if classes is None:
            classes = present
        elif unknown := set(present.tolist()) - set(classes.tolist()):
            raise ValueError(
                f"y has the label {unknown.pop()!r}, which is not among {classes.tolist()[:10]}. "
                "Give every class as classes= in the first call to partial_fit."
            )
        if len(classes) == 1:
            raise ValueError(
                f"y has only one class, {classes.tolist()[0]!r}, among the rows with weight. "
                "In partial_fit, name them all with classes=."
            )
        if len(classes) > 2 and labels.dtype.kind == "f" and (classes % 1).any():
            raise ValueError("Unknown label type: y is continuous. A regressor fits such a response.")
        if len(classes) > _MOST_CLASSES:
            raise ValueError(f"y has {len(classes):,} classes, past the limit of {_MOST_CLASSES:,}.")
        # A row with no weight may hold another label, and counts as any class.
        codes = np.minimum(classes.searchsorted(labels), len(classes) - 1)
        factors = None if self.class_weight is None else self._class_weights(classes, codes, weights)[codes]
        own = codes if len(classes) == 2 else codes == np.arange(len(classes))[:, None]
        return Response(2.0 * own - 1.0, factors, classes)

    def _class_weights(self, classes: Array, codes: Indices, weights: Floats) -> Floats:
        if isinstance(self.class_weight, str) and self.class_weight == "balanced":
            balanced: Floats = weights.sum() / (len(classes) * np.bincount(codes, weights))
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


@parameters
class SparseClassifier(LinearClassifier):
    """A linear model for two or more classes. With two, a positive predictor means `classes_[1]`.

    It has the parameters and attributes of `SparseRegressor`. `coef_` has one row for two classes, and
    otherwise a row for each. `loss` is "logistic", "hinge" or "squared_hinge". `class_weight` is "balanced"
    or a dict from class to weight, and multiplies `sample_weight`.
    """

    penalty: Penalty | None = None
