"""A classifier in which features that go together get like coefficients."""

from dataclasses import KW_ONLY
from typing import Any

from scipy import sparse

from fewest._checks import real_number
from fewest.covariance import Units
from fewest.covariance.guide import learn_graph, usual_alpha
from fewest.estimators.base import parameters, require_counts, set_optional
from fewest.estimators.classifier import LinearClassifier
from fewest.estimators.data import Data
from fewest.penalties import Fused, Penalty
from fewest.problem import Solution
from fewest.solvers.base import Settings
from fewest.structures import Graph
from fewest.tasks import Task


class _Guided(Fused):
    """`Fused` on a parsed graph, with the α that it was learned at."""

    graph_alpha: float | None = None
    # The ridge keeps the score smooth along the path, and each point is costly.
    n_points = 30


@parameters
class GraphGuidedClassifier(LinearClassifier):
    """Logistic regression with a ridge and α Σ |wᵢ − sign · wⱼ| over the edges of a graph.

    The graph is the graphical lasso's at `graph_alpha`, on the correlations of the training rows, and the
    sign is that of the partial correlation. `graph_alpha=None` leaves a typical feature up to five
    neighbours. Or give `graph`, in any form that `Fused` takes. `l1_ratio` gives a share of α to ‖w‖₁.

    `graph_` is the symmetric sparse matrix of the edges' weights, and `graph_alpha_` the value used. The
    other parameters and attributes are those of `SparseClassifier`.
    """

    alpha: float = 0.001
    graph_alpha: float | None = None
    graph: Any = None
    _: KW_ONLY
    l1_ratio: float = 0.0
    ridge: float | str = "auto"
    standardize: bool = True

    def _penalty(self) -> tuple[Penalty, bool]:
        return Fused(self.alpha, self.graph, self.l1_ratio), False

    def _penalty_for(self, data: Data, settings: Settings) -> tuple[Penalty, bool]:
        alpha = None if self.graph_alpha is None else real_number("graph_alpha", self.graph_alpha)
        columns = data.encoding.columns
        if self.graph is not None:
            if alpha is not None:
                raise ValueError("Give graph_alpha to learn a graph, or give graph, but not both.")
            graph = Graph.parse(self.graph, columns)
        else:
            correlations = Units.measure(data.matrix, data.counts, data.features)[1]
            if alpha is None:
                require_counts(data.counts)
                alpha = usual_alpha(correlations, float(data.counts.sum()), settings)
            # The graph must not depend on how closely the caller wants the coefficients.
            graph = learn_graph(correlations, alpha, settings.quietly(tol=Settings.tol))
            if columns.sizes is not None:
                graph = graph.without(columns.spread((columns.sizes > 1).nonzero()[0])).renumbered(
                    columns.count, columns.sources
                )
        penalty = _Guided(self.alpha, graph, self.l1_ratio)
        penalty.graph_alpha = alpha
        return penalty, False

    def _penalty_again(self) -> tuple[Penalty, bool]:
        penalty = _Guided(self.alpha, Graph.parse(self.graph_, self._encoding.columns), self.l1_ratio)
        penalty.graph_alpha = getattr(self, "graph_alpha_", None)
        return penalty, False

    def _adopt(self, task: Task, solution: Solution, strength: Any) -> None:
        super()._adopt(task, solution, strength)
        penalty = task.problem.penalty
        assert isinstance(penalty, _Guided)
        graph = penalty.graph
        upper = sparse.csr_array((graph.weights, (graph.tails, graph.heads)), shape=(graph.size,) * 2)
        self.graph_ = upper + upper.T
        set_optional(self, graph_alpha_=penalty.graph_alpha)
