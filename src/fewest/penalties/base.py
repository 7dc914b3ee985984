"""What solvers need from a penalty."""

from abc import ABC, abstractmethod
from copy import copy
from typing import Any, ClassVar, Self

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from fewest._arrays import Floats, Indices
from fewest.structures import Features


class Penalty(BaseEstimator, ABC):  # type: ignore[misc]
    """A function of the coefficients with one strength, its first argument. A constraint is 0 or infinite."""

    #: The name of the argument that a path varies.
    strength: str = "alpha"
    #: The length of a default path of α.
    n_points = 100
    #: Whether it can take a text column's levels as one feature. If not, such a column is left free.
    joins_levels: ClassVar[bool] = True

    @abstractmethod
    def value(self, w: ArrayLike) -> float: ...

    @abstractmethod
    def prox(self, v: ArrayLike, step: float = 1.0) -> Floats:
        """The w that minimises ½ ‖w − v‖² + step · value(w)."""

    def value_of_prox(self, w: Floats) -> float:
        """The value at a result of `prox`."""
        return self.value(w)

    def bind(self, features: Features, keep: Indices) -> Penalty:
        """A checked copy for these features, with names resolved and the features in `keep` left free.

        The copy acts on their coefficients, of which a text column has several.
        """
        return self

    @property
    def level(self) -> Any:
        """The strength's value."""
        return getattr(self, self.strength)

    @property
    def degree(self) -> float:
        """A default path ends at the usual share of its start, to this power."""
        return 1.0

    def at(self, strength: Any) -> Self:
        """A copy with another strength."""
        other = copy(self)
        setattr(other, self.strength, strength)
        return other
