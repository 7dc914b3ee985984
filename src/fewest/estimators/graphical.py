"""Gaussian graphical models: which variables depend on each other, given all the rest."""

from collections.abc import Callable
from dataclasses import KW_ONLY, replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import LinearOperator
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from fewest import networks
from fewest._arrays import Floats
from fewest._checks import flag, real_number, whole_number
from fewest._memory import require_memory
from fewest.covariance import (
    Correlations,
    Estimate,
    GraphProblem,
    GraphSolver,
    LatentSolver,
    Radii,
    Stored,
    Units,
)
from fewest.covariance.latent import MOST_VARIABLES
from fewest.covariance.problem import NO_WEIGHTS
from fewest.documents import Displayed, Document
from fewest.drawing import draw_network
from fewest.estimators.base import parameters, remember_columns
from fewest.estimators.data import Data
from fewest.estimators.summary import describe_graph
from fewest.graph_tasks import GraphTask
from fewest.partitioned import Partitioned
from fewest.progress import Progress
from fewest.solvers.base import Settings
from fewest.structures import Features
from fewest.tables import Encoding, frame_library, read_square, require_numbers
from fewest.vectors import read_weights


@parameters
class GraphModel(Displayed, BaseEstimator):  # type: ignore[misc]
    """The base of the graph estimators. `GraphicalLasso` describes the parameters."""

    alpha: Any = 0.01
    _: KW_ONLY
    covariance: str | None = None
    penalize_diagonal: bool = False
    standardize: bool = False
    sample_size: float | None = None
    missing: str = "error"
    tol: float = 1e-6
    max_iter: int | None = None
    time_limit: float | None = None
    verbose: bool = False

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to a table, or with `covariance="precomputed"` to a covariance matrix. y is ignored."""
        with Progress("Fitting", verbose=self.verbose) as progress:
            return self._fit(Data.read(X, y, sample_weight, None, estimator=self), self._settings(progress))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean Gaussian log-likelihood of some rows. After a precomputed fit the mean is taken as 0."""
        check_is_fitted(self)
        matrix = self._encoding.apply(X, type(self).__name__)
        _require_stored(matrix)
        counts = read_weights(sample_weight, matrix.shape[0])
        return float(self._units.likelihoods(matrix, np.arange(len(counts)), counts, [self._estimate])[0])

    @property
    def covariance_(self) -> Floats:
        """The model's covariance matrix, which is dense and is computed on each use."""
        check_is_fitted(self)
        precision, loadings, scales = self._estimate.precision, self._estimate.loadings, self._units.scales
        require_memory(16 * len(scales) ** 2, f"The covariance matrix of {len(scales):,} variables")
        labels = connected_components(precision, directed=False)[1] * (loadings.size == 0)
        covariance, order = np.zeros(precision.shape), labels.argsort(kind="stable")
        alone = np.flatnonzero(np.bincount(labels)[labels] == 1)
        covariance[alone, alone] = (
            scales[alone] ** 2 / (precision.diagonal() - (loadings**2).sum(axis=1))[alone]
        )
        for members in np.split(order, np.flatnonzero(np.diff(labels[order])) + 1):
            if len(members) > 1:
                block = precision[members][:, members].toarray() - loadings[members] @ loadings[members].T
                block = np.linalg.inv(block)
                covariance[np.ix_(members, members)] = (
                    (block + block.T) / 2 * np.outer(scales[members], scales[members])
                )
        return covariance

    @property
    def partial_correlations_(self) -> Any:
        """Each pair's correlation given all the others, as a sparse array with a diagonal of ones."""
        check_is_fitted(self)
        return networks.partial_correlations(self.precision_)

    def edges(self) -> Any:
        """A data frame of `source`, `target` and `partial_correlation`, with the strongest edge first.

        It is of the library that X came from, and of Polars if X was an array.
        """
        check_is_fitted(self)
        return networks.edge_table(self.precision_, self._names, self._library)

    def to_networkx(self) -> Any:
        """A graph whose nodes are the column names, or indices if there were none.

        Each edge has its `partial_correlation`, the same as `weight`, and its size as `strength`.
        """
        check_is_fitted(self)
        return networks.as_networkx(self.precision_, list(self._features.names or range(self.n_features_in_)))

    def plot(self, axes: Any = None, *, groups: Any = None, max_edges: int = 1000) -> Any:
        """Draw the strongest edges, and return the axes. `groups`, one label a variable, gives colours."""
        check_is_fitted(self)
        labels = None if groups is None else self._features.align(groups, "groups")
        if labels is not None and len(labels) != self.n_features_in_:
            raise ValueError(f"groups has {len(labels)} labels, for {self.n_features_in_} variables.")
        return draw_network(
            self.precision_, self._names, axes, labels, whole_number("max_edges", max_edges, 1)
        )

    def summary(self) -> str:
        """The strongest edges and the certificate, as text to print."""
        return self._describe().text()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.input_tags.allow_nan = True, self.missing == "impute"
        return tags

    @property
    def _is_entrywise(self) -> bool:
        return hasattr(self.alpha, "__len__") and not isinstance(self.alpha, str)

    @property
    def _features(self) -> Features:
        encoding: Encoding = self._encoding
        return encoding.columns

    @property
    def _names(self) -> list[str]:
        return self._features.names_of(np.arange(self.n_features_in_))

    def _fit(self, data: Data, settings: Settings) -> Self:
        alpha = 1.0 if self._is_entrywise else real_number("alpha", self.alpha)
        task = self._task(data, settings)
        self._adopt(task, task.solve([alpha], goes_on=False)[0], alpha)
        return self

    def _describe(self) -> Document:
        check_is_fitted(self)
        return describe_graph(self)

    def _describe_rest(self) -> str:
        return ""

    def _solver(self, problem: GraphProblem) -> GraphSolver | LatentSolver:
        return GraphSolver(problem)

    def _settings(self, progress: Callable[[float | None], None]) -> Settings:
        return Settings.read(
            self.tol, self.max_iter, self.time_limit, verbose=bool(self.verbose), progress=progress
        )

    def _set_strength(self, strength: Any) -> Self:
        if not self._is_entrywise:
            self.alpha = strength
        elif strength:
            self.alpha = (
                strength * self.alpha if hasattr(self.alpha, "shape") else strength * np.array(self.alpha)
            )
        else:
            self.alpha = np.where(np.isinf(np.asarray(self.alpha, np.float64)), np.inf, 0.0)
        return self

    def _task(self, data: Data, settings: Settings, whole: Units | None = None) -> GraphTask:
        """In a fold, a column that is constant there has no edge, and its spread in the `whole` table."""
        if data.offset is not None:
            raise ValueError(f"{type(self).__name__} takes no offset.")
        if not (
            self.covariance is None
            or (isinstance(self.covariance, str) and self.covariance in ("rank", "precomputed"))
        ):
            raise ValueError(
                "covariance must be None, 'rank' or 'precomputed'. With the last, give the matrix to fit."
            )
        _require_stored(data.matrix)
        require_numbers(data.encoding, "A graph")
        features, weights = data.features, NO_WEIGHTS
        on_diagonal = flag("penalize_diagonal", self.penalize_diagonal)
        if self._is_entrywise:
            weights = _read_weights(self.alpha, features, on_diagonal=on_diagonal)
        if self.covariance == "precomputed":
            units, correlations = _read_covariance(data)
            size = (
                None
                if self.sample_size is None
                else real_number("sample_size", self.sample_size, positive=True)
            )
        else:
            if self.sample_size is not None:
                raise ValueError(
                    "sample_size is only for covariance='precomputed'. A table's rows are counted."
                )
            units, correlations = Units.measure(
                data.matrix, data.counts, features, by_rank=self.covariance == "rank"
            )
            units, size = _without_constants(units, data, whole), float(data.counts.sum())
        factors = np.ones(features.count) if flag("standardize", self.standardize) else 1 / units.scales
        problem = GraphProblem(correlations, Radii(factors, weights, on_diagonal), units.scales)
        return GraphTask(
            problem, self._solver(problem), settings, data.encoding, units, size, frame_library(data.source)
        )

    def _adopt(self, task: GraphTask, estimate: Estimate, strength: Any) -> None:
        self._estimate, self._units = estimate, task.units
        self._library = task.library
        self.precision_, self.location_ = task.precision(estimate), task.location
        self.n_edges_, self.certificate_, self.n_iter_ = (
            estimate.n_edges,
            estimate.certificate,
            estimate.n_iter,
        )
        self._name_columns(task.encoding)

    def _name_columns(self, encoding: Encoding) -> None:
        remember_columns(self, encoding)


@parameters
class GraphicalLasso(GraphModel):
    """The sparse precision matrix Θ that minimises −log det Θ + tr(SΘ) + α ‖Θ‖₁.

    Parameters
    ----------
    alpha : a number, or a symmetric matrix with one for each pair. 0 leaves an edge free and ∞ forbids it.
    covariance : None for S to be X's covariance, with divisor n; "rank" for the correlation of its columns'
        normal scores; "precomputed" if X is S itself.
    penalize_diagonal : whether ‖Θ‖₁ includes the diagonal.
    standardize : whether α acts on the correlation matrix. The results stay in the caller's units.
    sample_size : the number of rows behind a precomputed S, which `PathIC` needs.
    missing : "error", or "impute" to fill gaps with the columns' means, which weakens their edges.
    tol : the status is "optimal" once the gap is at most `tol` × the number of variables.
    max_iter, time_limit : limits on the sweeps over each component, and on the seconds.

    Attributes
    ----------
    precision_ : Θ, a symmetric and positive definite SciPy sparse array.
    covariance_, partial_correlations_ : computed from it on each use.
    location_ : the columns' means, or zeros for ranks and a precomputed S.
    n_edges_, certificate_, n_iter_ : the number of edges, the proof of optimality and the sweeps.
    """

    covariance: str | None = None
    penalize_diagonal: bool = False


@parameters
class LatentGraphicalLasso(GraphModel):
    """A sparse graph beside a few hidden factors: Θ = P − L, with α on P and `rank_penalty` on tr L.

    It has the parameters and attributes of `GraphicalLasso`. `precision_`, the edges and the partial
    correlations are those of P, the graph given the factors. `covariance_` is the inverse of P − L.
    `low_rank_` is L, of rank `rank_`, and equals `loadings_ @ loadings_.T`.
    """

    rank_penalty: float = 1.0

    @property
    def low_rank_(self) -> Floats:
        check_is_fitted(self)
        return self.loadings_ @ self.loadings_.T

    def _describe_rest(self) -> str:
        return f", and {self.rank_} hidden factor{'s' * (self.rank_ != 1)}"

    def _task(self, data: Data, settings: Settings, whole: Units | None = None) -> GraphTask:
        if data.features.count > MOST_VARIABLES:
            raise ValueError(
                f"X has {data.features.count:,} columns, past the latent model's limit of {MOST_VARIABLES:,}."
            )
        return super()._task(data, settings, whole)

    def _solver(self, problem: GraphProblem) -> LatentSolver:
        return LatentSolver(problem, real_number("rank_penalty", self.rank_penalty, positive=True))

    def _adopt(self, task: GraphTask, estimate: Estimate, strength: Any) -> None:
        super()._adopt(task, estimate, strength)
        self.loadings_: Floats = estimate.loadings / task.problem.scales[:, None]
        self.rank_ = estimate.loadings.shape[1]


def _require_stored(matrix: Any) -> None:
    if isinstance(matrix, LinearOperator):
        raise ValueError("A graph needs X's values, which a LinearOperator does not give.")


def _read_covariance(data: Data) -> tuple[Units, Correlations]:
    matrix = data.matrix.toarray() if sparse.issparse(data.matrix) else data.matrix
    matrix = matrix.in_memory("covariance='precomputed'") if isinstance(matrix, Partitioned) else matrix
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(
            f"A precomputed covariance matrix must be square, but X has the shape {matrix.shape}."
        )
    if data.unfilled is not None:
        raise ValueError("A precomputed covariance matrix has a gap, which a mean cannot fill.")
    if (data.counts != 1).any():
        raise ValueError(
            "A precomputed covariance matrix has no rows to weigh, so it takes no sample_weight."
        )
    correlations, spreads = Stored.read(matrix, data.features)
    return Units(np.zeros(len(spreads)), spreads), correlations


def _without_constants(units: Units, data: Data, whole: Units | None) -> Units:
    if units.spreads.all():
        return units
    if whole is not None:
        return replace(units, spreads=np.where(units.spreads > 0, units.spreads, whole.spreads))
    if np.count_nonzero(data.counts) == 1:
        raise ValueError("X has only 1 sample with weight, and a covariance needs two.")
    constant = np.flatnonzero(units.spreads == 0)
    others = f", as are {len(constant) - 1} more" * (len(constant) > 1)
    raise ValueError(
        f"X's {data.features.describe(int(constant[0]))} is constant{others}. "
        "Its precision would be infinite, so leave it out."
    )


def _read_weights(alpha: Any, features: Features, *, on_diagonal: bool) -> Floats:
    weights = read_square(alpha, features, "alpha")
    faults = {
        "is negative or NaN": ~(weights >= 0),
        "is not symmetric": ~np.isclose(weights, weights.T, rtol=1e-6, atol=0),
        "is infinite on the diagonal": np.diag(np.isinf(weights.diagonal()) & on_diagonal),
    }
    for fault, where in faults.items():
        if where.any():
            first, second = (features.describe(int(side)) for side in divmod(where.argmax(), features.count))
            raise ValueError(f"alpha {fault}: see its entry for {first} and {second}.")
    return np.ascontiguousarray(np.maximum(weights, weights.T))
