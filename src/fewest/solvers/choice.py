"""The one table that turns `solver=` into a solver."""

from collections.abc import Callable
from dataclasses import dataclass

from fewest import losses, penalties
from fewest.losses import Loss, own
from fewest.norms import GraphNorm
from fewest.penalties import Penalty
from fewest.penalties.own import Own
from fewest.penalties.separable import Separable
from fewest.penalties.structured import Normed
from fewest.problem import Problem
from fewest.solvers.base import Solver
from fewest.solvers.exact import Exact
from fewest.solvers.exchange import Exchange
from fewest.solvers.fista import FISTA
from fewest.solvers.iht import IHT
from fewest.solvers.relay import Relay
from fewest.solvers.stochastic import SGD, SVRG
from fewest.solvers.structured import ADMM, PrimalDual, Pursuit, SubspaceNewton
from fewest.solvers.subset import SubsetSearch
from fewest.solvers.working import ProximalNewton

_CONVEX = (penalties.L1, penalties.L1L2, penalties.Group)
_CONCAVE = (penalties.L0, penalties.Lq, penalties.SCAD, penalties.MCP, penalties.LogSum, penalties.CappedL1)
_CHEAP = (penalties.Fused, penalties.Tree)
_STRUCTURED = (*_CHEAP, penalties.Generalized, Normed, penalties.LatentGroup, penalties.Concave)
_PATTERNS = (penalties.TreeTopK, penalties.Segments)
_PLAIN = (losses.Squared, losses.Logistic)
_SMOOTH = (*_PLAIN, losses.Poisson, losses.Huber, losses.SquaredHinge, losses.Cox, own.Own)
_EVERY = (*_SMOOTH, losses.Quantile, losses.Hinge)
_LABELS: dict[type, str] = {
    Normed: "any other `Group`",
    penalties.Group: "plain `Group`",
    Own: "your own",
    own.Own: "your own",
}
_PROX_SCOPE = "bounds under the first three; outputs under all but `Fused`"
# Beyond this many features, an operator's columns cost more to gather than its products.
_LARGE_OPERATOR = 2000


def _by_rows(kinds: tuple[type[Loss], ...]) -> tuple[type[Loss], ...]:
    """Those that are a sum over the rows."""
    return tuple(kind for kind in kinds if kind is not losses.Cox)


def _is_simple(problem: Problem, penalty: Penalty) -> bool:
    return problem.box is None and problem.rows.width == 1


def _has_prox(problem: Problem, penalty: Penalty) -> bool:
    norm = getattr(penalty, "structure", None)
    several = isinstance(norm, GraphNorm) and problem.rows.width > 1
    return isinstance(penalty, Separable) or (problem.box is None and not several)


@dataclass(frozen=True)
class _Scope:
    solver: type[Solver]
    penalties: tuple[type[Penalty], ...]
    losses: tuple[type[Loss], ...]
    #: Whether it takes bounds, several tasks and three or more classes: in words, and for one problem.
    general: str = "yes"
    takes: Callable[[Problem, Penalty], bool] = lambda problem, penalty: True


# For "auto", the first that takes the problem.
_SOLVERS = {
    "search": _Scope(SubsetSearch, (penalties.TopK,), _PLAIN, "no", _is_simple),
    "exchange": _Scope(Exchange, (penalties.TopK,), _EVERY),
    "exact": _Scope(Exact, (penalties.TopK,), (*_PLAIN, losses.Poisson), "no", _is_simple),
    "pursuit": _Scope(Pursuit, _PATTERNS, _EVERY),
    "iht": _Scope(IHT, (penalties.TopK, *_PATTERNS), _PLAIN, "no", _is_simple),
    "newton": _Scope(ProximalNewton, _CONVEX + _CONCAVE, _EVERY),
    "subspace": _Scope(SubspaceNewton, _STRUCTURED, _EVERY),
    "relay": _Scope(Relay, (Own,), _SMOOTH, "all but bounds", _has_prox),
    "fista": _Scope(
        FISTA,
        (*_CONVEX, *_CHEAP, Own),
        _SMOOTH,
        _PROX_SCOPE,
        _has_prox,
    ),
    "svrg": _Scope(SVRG, (*_CONVEX, *_CHEAP), _by_rows(_SMOOTH), _PROX_SCOPE, _has_prox),
    "admm": _Scope(ADMM, (*_CONVEX, *_STRUCTURED, Own), _EVERY),
    "primal_dual": _Scope(PrimalDual, (*_CONVEX, *_STRUCTURED, Own), _EVERY),
    "sgd": _Scope(
        SGD,
        (*_CONVEX, *_CONCAVE, penalties.TopK, *_PATTERNS, *_CHEAP, penalties.Generalized, Normed, Own),
        _by_rows(_EVERY),
        "bounds under those before `TopK`",
        lambda problem, penalty: isinstance(penalty, Separable) or problem.box is None,
    ),
}


def default_seconds(solver: object) -> float:
    """The time limit that `solver=` implies."""
    if isinstance(solver, str) and solver in _SOLVERS:
        return _SOLVERS[solver].solver.default_seconds
    return (solver if isinstance(solver, Solver) else Solver).default_seconds


def choose_solver(solver: str | Solver, loss: Loss, problem: Problem) -> Solver:
    """`loss` is the caller's, and the problem's penalty is bound."""
    penalty = problem.penalty.base if isinstance(problem.penalty, penalties.Adaptive) else problem.penalty
    matching = [
        name
        for name, scope in _SOLVERS.items()
        if isinstance(penalty, scope.penalties) and isinstance(loss, scope.losses)
    ]
    suitable = [name for name in matching if _SOLVERS[name].takes(problem, penalty)]
    name = next((name for name, scope in _SOLVERS.items() if isinstance(solver, scope.solver)), solver)
    if isinstance(name, Solver):
        return name
    kind = "Group" if isinstance(penalty, Normed) else type(getattr(penalty, "given", penalty)).__name__
    subject = f"the penalty {kind} and the {loss.name} loss"
    if not suitable:
        raise ValueError(f"No built-in solver takes {subject}.")
    if name not in ("auto", *suitable):
        extra = ", with bounds or several outputs" if suitable != matching else ""
        raise ValueError(
            f"solver must be one of {['auto', *suitable]}, or its object from fewest.solvers, "
            f"for {subject}{extra}. Got {solver!r}."
        )
    if name == "auto":
        large = not problem.design.stored and problem.design.n_features > _LARGE_OPERATOR
        name = "fista" if large and suitable[:2] == ["newton", "fista"] else suitable[0]
    return solver if isinstance(solver, Solver) else _SOLVERS[name].solver()


def support_table() -> str:
    """The table in Markdown, for the manual."""
    lines = [
        "| `solver` | Object | Penalties | Losses | Bounds, tasks, three or more classes |",
        "|---" * 5 + "|",
    ]
    for name, scope in _SOLVERS.items():
        cells = [
            f'`"{name}"`',
            f"`{scope.solver.__name__}`",
            ", ".join(_LABELS.get(penalty, f"`{penalty.__name__}`") for penalty in scope.penalties),
            "all"
            if scope.losses == _EVERY
            else ", ".join(_LABELS.get(loss) or loss.name for loss in scope.losses),
            scope.general,
        ]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)
