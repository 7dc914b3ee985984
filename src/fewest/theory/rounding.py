"""A prefix code for linear classifiers, fixed before any data is seen, and the models that it can write.

A model is its features, and for each class but the first, their coefficients and an intercept, in raw units.
Scaling changes no decision, so the first coefficient that is not 0 is ±1. Any other number is 0, or
±m · 2^e with m in [1, 2). The coefficients' m all have one number of binary digits, and the intercepts'
another. Each part has a probability, those of all models sum to at most 1, and a length is −log₂ of their
product.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import gammaln

from fewest._arrays import Array, Floats, Indices, Mask
from fewest.tables import Encoding, linear_predictor
from fewest.vectors import read_labels

_ZERO = 1 / 32
# Exponents up to about this size are alike in probability.
_USUAL_EXPONENT = 4
MOST_DIGITS = 52


@dataclass(frozen=True, eq=False)
class RoundedClassifier:
    """The model that a guarantee covers. Only its decisions mean anything, so it gives no probabilities."""

    coef_: Floats
    intercept_: Floats
    classes_: Array
    _encoding: Encoding

    @property
    def support_(self) -> Mask:
        return self._encoding.used(self.coef_)

    @property
    def selected_features_(self) -> Array:
        return np.array(self._encoding.columns.names_of(self.support_.nonzero()[0]), dtype=object)

    def decision_function(self, X: Any) -> Floats:
        return self._values(self._encoding.apply(X, "RoundedClassifier", self.support_))

    def predict(self, X: Any) -> Array:
        return self._labels(self.decision_function(X))

    def score(self, X: Any, y: Any) -> float:
        predicted = self.predict(X)
        return float((predicted == read_labels(y, len(predicted))).mean())

    def _values(self, matrix: Any) -> Floats:
        return linear_predictor(matrix, self.coef_) + self.intercept_

    def _labels(self, values: Floats) -> Array:
        return np.asarray(self.classes_[(values > 0) * 1 if values.ndim == 1 else values.argmax(axis=1)])


def support_length(encoding: Encoding, used: Indices) -> float:
    """The bits that say which terms a model has. Levels are found in the data, so each is spelt out."""
    size, count = len(used), encoding.count
    if not encoding.levels:
        return float(gammaln(count + 1) - gammaln(size + 1) - gammaln(count - size + 1)) / math.log(2)
    bits, columns = size * math.log2(count) - float(gammaln(size + 1)) / math.log(2), encoding.columns
    for term, source in zip(used.tolist(), columns.sources[used].tolist(), strict=True):
        if source in encoding.levels:
            length = len(
                encoding.levels[source][1 + term - columns.firsts[source]].encode(errors="surrogatepass")
            )
            bits += _count_bits(length) + 8 * length
    return bits


def code_length(coefs: Floats, intercepts: Floats) -> float:
    """The other bits. `coefs` has a column for each term in the model, and a row for each class but the
    first.
    """
    size, flat = coefs.shape[1], coefs.ravel()
    bits = _count_bits(size) + _number_bits(intercepts)
    if size:
        first = int(flat.nonzero()[0][0])
        assert abs(flat[first]) == 1
        bits += 1 - math.log2(1 - _ZERO) + _number_bits(np.delete(flat, first))
    return bits


def _count_bits(count: int) -> float:
    return math.log2((count + 1) * (count + 2))


def _number_bits(values: Floats) -> float:
    """Of some numbers that share a count of digits."""
    mantissas, exponents = np.frexp(values[values != 0])
    bits = -math.log2(_ZERO) * (len(values) - len(mantissas))
    if not len(mantissas):
        return bits
    digits = next(count for count in range(MOST_DIGITS + 1) if not (np.ldexp(mantissas, count + 1) % 1).any())
    sizes, total = np.abs(exponents - 1.0) + _USUAL_EXPONENT, 1 / _USUAL_EXPONENT + 1 / (_USUAL_EXPONENT + 1)
    bits += float(np.log2(sizes * (sizes + 1) * total).sum())
    return bits + _count_bits(digits) + len(mantissas) * (1 + digits - math.log2(1 - _ZERO))


def round_to(values: Any, digits: int) -> Floats:
    """To this many binary digits after the leading one."""
    mantissas, exponents = np.frexp(values)
    return np.asarray(np.ldexp(np.rint(np.ldexp(mantissas, digits + 1)), exponents - digits - 1))


def neighbours(values: Floats, digits: int, fixed: int | None = None) -> Iterator[Floats]:
    """Copies with one number, other than the `fixed` one, moved by a step of its last digit."""
    for place in values.ravel().nonzero()[0]:
        for direction in (-1, 1) if place != fixed else ():
            moved = values.copy()
            moved.flat[place] = round_to(moved.flat[place] * (1 + 0.51 * direction * 2.0**-digits), digits)
            yield moved
