"""What solvers need from a loss."""

from abc import ABC, abstractmethod
from typing import ClassVar

from fewest._arrays import Floats


class Loss(ABC):
    """A smooth convex loss of one row, whose least value is 0.

    `y` has shape (n,). `predictor` has shape (n,), or (q, n) for several models at once.
    """

    name: ClassVar[str]
    #: Whether y holds classes, coded −1 and +1.
    classifies: ClassVar[bool] = False
    #: Whether the second derivative is the same everywhere.
    quadratic: ClassVar[bool] = False
    #: The largest second derivative.
    smoothness: ClassVar[float]

    @abstractmethod
    def derivatives(self, y: Floats, predictor: Floats) -> tuple[Floats, Floats, Floats]:
        """Each row's loss, and its first and second derivatives in the predictor."""

    @abstractmethod
    def conjugate(self, y: Floats, slope: Floats) -> Floats:
        """Each row's supremum over η of slope · η − loss(y, η), which may be infinite."""

    @abstractmethod
    def best_constant(self, y: Floats, weights: Floats) -> float:
        """The constant predictor of least loss, for weights that sum to 1."""

    @abstractmethod
    def resolution(self, y: Floats, weights: Floats, null_loss: float) -> float:
        """The mean loss below which a fit counts as exact."""

    @abstractmethod
    def deviance(self, mean_loss: float, sample_size: float) -> float:
        """−2 × the log-likelihood, up to a constant."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"
