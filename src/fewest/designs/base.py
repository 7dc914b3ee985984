"""What every design offers, and the part of centring and scaling that all storages share."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Self

import numpy as np

from fewest._arrays import Array, Floats, Indices, Mask
from fewest.partitioned import Partitioned
from fewest.partitioned.hosting import as_dense
from fewest.structures import Basis, Features


class Packed(NamedTuple):
    """Column j holds `values[starts[j]:starts[j + 1]]`, less `center[j]` in every row.

    `rows` says where each value lies, and is empty if every column is full.
    """

    starts: Indices
    rows: Array
    values: Floats
    center: Floats


class View(NamedTuple):
    """The centring and scaling of some columns, as `Design` describes."""

    center: Floats
    inverse_scale: Floats
    norms: Floats


class Design(ABC):
    """The matrix Z whose column j is (X[:, j] − center[j]) · inverse_scale[j], never formed whole.

    Vectors over the rows are stacked along the first axis, so a block of q of them has shape (q, n).
    A column that cannot help a fit, such as a constant one beside an intercept, has an `inverse_scale`
    of 0 and is exactly zero in Z. `norms` holds each column's mean square under the row weights.
    """

    #: Whether a few columns cost less than a product with them all.
    stored = True
    #: Whether X is in this process's memory. If not, a pass is dear, and so is gathering columns.
    in_memory = True

    def __init__(self, matrix: Any, center: Floats, inverse_scale: Floats, norms: Floats) -> None:
        self.matrix = matrix
        self.center = center
        self.inverse_scale = inverse_scale
        self.norms = norms
        self.n_rows: int = matrix.shape[0]
        self.n_features: int = matrix.shape[1]

    @classmethod
    @abstractmethod
    def view(
        cls, matrix: Any, weights: Floats, probe: Floats, features: Features, *, center: bool, scale: bool
    ) -> tuple[Self, Floats]:
        """The design and `probe` · Z, once the values are checked. `weights` sum to 1."""

    @property
    @abstractmethod
    def n_entries(self) -> int:
        """How many values a pass reads."""

    @property
    @abstractmethod
    def allowance(self) -> int:
        """How many float64 values a solver's temporary array may hold."""

    @abstractmethod
    def multiply(self, coefs: Floats) -> Floats:
        """coefs Zᵀ, for coefs of shape (q, p)."""

    @abstractmethod
    def correlate(self, vectors: Floats) -> Floats:
        """vectors Z, for vectors of shape (q, n)."""

    @abstractmethod
    def gram(self, weights: Floats, first: int = 0) -> Floats:
        """The rows from `first` on of Zᵀ diag(weights) Z, for a design with few columns."""

    @abstractmethod
    def block_grams(self, members: Indices, starts: Indices, weights: Floats) -> Floats:
        """The Gram matrices' lower triangles, row by row, for some blocks of columns.

        Block g holds `members[starts[g]:starts[g + 1]]`. `weights` has a row a block, or one row for all.
        """

    @abstractmethod
    def columns(self, features: Indices) -> Floats:
        """A few columns of Z as the rows of a new float64 array."""

    @abstractmethod
    def take(self, features: Indices, *, intercept: bool = False, grown: Design | None = None) -> Design:
        """A few columns, gathered for fast reuse, after a column of ones if `intercept` is set.

        `grown` is an earlier result for the first few of `features`, whose storage may be shared.
        """

    def combine(self, basis: Basis, weights: Floats, known: tuple[Design, Indices] | None = None) -> Design:
        """Z times a basis, gathered as by `take`. A column that cancels to rounding is exactly zero.

        `known` is an earlier result, and each column's place in it, or −1.
        """
        sizes = np.sqrt(self.norms) + 0.01 * np.abs(self.center * self.inverse_scale)
        noise = 1e-13 * basis.sums(sizes[basis.members] * np.abs(basis.values)) * (np.diff(basis.starts) > 1)
        return self._combine(basis, weights, noise * noise, known)

    @abstractmethod
    def _combine(
        self, basis: Basis, weights: Floats, floors: Floats, known: tuple[Design, Indices] | None
    ) -> Design: ...

    def pack(self, *, intercept: bool) -> Packed:
        """The result of `take` as flat arrays. `intercept` says whether it starts with the ones."""
        raise NotImplementedError

    @abstractmethod
    def sample(self, features: Indices, step: int) -> Floats:
        """Every `step`-th row of a few columns of X, neither centred nor scaled."""

    def refuse_outliers(self, weights: Floats, most: float, features: Features) -> None:
        """Raise if a value lies over `most` times its column's usual spread from the rest.

        A loss that can ignore such a row needs the very digits that centring on it loses.
        """
        # A glance can miss the steps of a column that is mostly one value, and those are usually 1.
        steps = np.minimum(self._small_steps(), 1.0) * self.inverse_scale * (0.1 * most)
        for index in np.flatnonzero((steps > 0) & (steps < np.sqrt(self.n_rows * self.norms))).tolist():
            values = self.sample(np.array([index]), 1)[weights > 0, 0]
            distances = np.abs(values - np.quantile(values, 0.5, method="lower"))
            if distances.any() and distances.max() > most * np.quantile(
                distances[distances > 0], 0.5, method="lower"
            ):
                raise ValueError(
                    f"X has the value {values[distances.argmax()]:g} in {features.describe(index)}, over "
                    f"{most:.0e} times the column's usual spread from the rest. Double precision cannot fit "
                    "that under this loss. Is it a code for a missing value?"
                )

    def _small_steps(self) -> Floats:
        """For each column, from a glance, a small difference between two of its values, or else 0 or ∞."""
        return np.zeros(self.n_features)

    def part(self, features: Indices) -> Design:
        """Some columns, for a product or two."""
        return self.take(features)

    def span(self, start: int, stop: int) -> Self:
        """A range of columns."""
        if stop - start == self.n_features:
            return self
        part = slice(start, stop)
        return type(self)(self.matrix[:, part], self.center[part], self.inverse_scale[part], self.norms[part])

    def normalized(self) -> tuple[Self, Floats]:
        """This design with columns of mean square 1, and the factor that each column was multiplied by."""
        usable = self.norms > 0
        factors = 1 / np.sqrt(self.norms + ~usable)
        norms = usable.astype(np.float64)
        return type(self)(self.matrix, self.center, self.inverse_scale * factors, norms), factors

    def to_design_units(self, coefs: Floats) -> Floats:
        """Coefficients of X's columns, as coefficients of Z's."""
        return np.divide(coefs, self.inverse_scale, out=np.zeros_like(coefs), where=self.inverse_scale > 0)

    def _distant_columns(self, spreads: float) -> Mask:
        """The columns whose centre is over this many standard deviations from 0."""
        return np.square(self.center * self.inverse_scale) > spreads * spreads * self.norms


class StoredDesign(Design):
    """A design whose values lie in memory, where one pass measures and checks them."""

    @classmethod
    def view(
        cls, matrix: Any, weights: Floats, probe: Floats, features: Features, *, center: bool, scale: bool
    ) -> tuple[Self, Floats]:
        matrix = cls._adopt(matrix)
        # Measuring from a value in the column avoids cancellation, and makes a constant column exactly 0.
        shift = cls._row(matrix, int(weights.argmax()))
        moments = cls._moments(matrix, weights, probe, shift)
        view, products = measured(matrix, shift, moments, probe, features, center=center, scale=scale)
        return cls(matrix, *view), products

    @staticmethod
    @abstractmethod
    def _adopt(matrix: Any) -> Any:
        """The caller's matrix in the form that this class holds."""

    @staticmethod
    @abstractmethod
    def _row(matrix: Any, row: int) -> Floats: ...

    @staticmethod
    @abstractmethod
    def _moments(matrix: Any, weights: Floats, probe: Floats, shift: Floats) -> Floats:
        """For D = matrix − shift, the rows weights · D, weights · D² and probe · D."""


def measured(
    matrix: Any,
    shift: Floats,
    moments: Floats,
    probe: Floats,
    features: Features,
    *,
    center: bool,
    scale: bool,
) -> tuple[View, Floats]:
    """The view and `probe` · Z, from the result of `StoredDesign._moments`."""
    sums, squares, products = moments
    if (bad := first_bad_column(shift, sums, squares)) is not None:
        raise bad_column_error(matrix, bad, features)
    view = scaled_view(shift + sums, np.maximum(squares - sums * sums, 0.0), center=center, scale=scale)
    products -= (sums if center else -shift) * probe.sum()
    products *= view.inverse_scale
    return view, products


def scaled_view(mean: Floats, variance: Floats, *, center: bool, scale: bool) -> View:
    norms = variance if center else variance + mean * mean
    inverse_scale = (norms > 0).astype(np.float64)
    if scale:
        inverse_scale /= np.sqrt(variance + (variance == 0))
        norms = norms * inverse_scale * inverse_scale
    return View(mean if center else np.zeros(len(mean)), inverse_scale, norms)


def first_bad_column(shift: Floats, sums: Floats, squares: Floats) -> int | None:
    """A column that holds NaN or infinity, or whose squares leave the range of float64."""
    if squares.min() > 1e-280 and squares.max() < 1e280 and np.abs(shift).max() < 1e140:
        return None
    good = (squares < 1e280) & (np.abs(shift) < 1e140) & ((squares > 1e-280) | (sums == 0) & (squares == 0))
    return None if good.all() else int(np.argmin(good))


def columns_of(matrix: Any, columns: Indices) -> Any:
    """A few of X's own columns, in memory."""
    if isinstance(matrix, Partitioned):
        return matrix.select(columns).collect() if len(columns) else np.empty((matrix.shape[0], 0))
    return matrix[:, columns]


def bad_column_error(matrix: Any, index: int, features: Features) -> ValueError:
    values, column = columns_of(matrix, np.array([index])), features.describe(index)
    values = as_dense(values)[:, 0]
    rows = np.flatnonzero(~np.isfinite(values))
    if len(rows):
        kind = "NaN" if np.isnan(values[rows[0]]) else "infinity"
        advice = " missing='impute' fills gaps." * (kind == "NaN")
        return ValueError(f"X contains {kind} in {column}, row {rows[0]}.{advice}")
    return ValueError(f"X has values too large or too small to square in {column}. Change its units.")


def triangle_ends(starts: Indices) -> Indices:
    """Where each block's triangle ends in the result of `block_grams`, after a leading 0."""
    sizes = starts[1:] - starts[:-1]
    ends = np.zeros(len(starts), dtype=np.intp)
    (sizes * (sizes + 1) // 2).cumsum(out=ends[1:])
    return ends


def triangle_entries(starts: Indices) -> tuple[Indices, Indices]:
    """The row and column, among all the blocks' members, of each entry in the result of `block_grams`."""
    positions = np.arange(starts[-1])
    lengths = positions + 1 - starts[:-1].repeat(np.diff(starts))
    rows = positions.repeat(lengths)
    return rows, rows + np.arange(1, len(rows) + 1) - lengths.cumsum().repeat(lengths)
