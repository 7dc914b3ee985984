"""The one table that turns `solver=` into a solver."""

from collections.abc import Callable
from dataclasses import dataclass

from fewest import losses, penalties
from fewest.losses import Loss, built_in, own
from fewest.losses.kinked import Kinked
from fewest.norms import GraphNorm
from fewest.penalties import Penalty
from fewest.penalties.own import Own
from fewest.penalties.patterns import Patterned
from fewest.penalties.separable import Separable
from fewest.penalties.structured import Normed, Structured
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

_Test = Callable[[type], bool]


def _among(*kinds: type | _Test) -> _Test:
    """A test for a subclass of any of some classes, or one that passes any of some tests."""
    return lambda kind: any(issubclass(kind, one) if isinstance(one, type) else one(kind) for one in kinds)


def _convex(kind: type) -> bool:
    return issubclass(kind, Separable) and kind.convex


def _smooth(kind: type) -> bool:
    return not issubclass(kind, Kinked)


def _by_rows(kind: type) -> bool:
    """Whether a loss is a sum over the rows."""
    return not issubclass(kind, losses.Cox)


_EVERY, _SUBSET, _PLAIN = _among(Loss), _among(penalties.TopK), _among(losses.Squared, losses.Logistic)
_CHEAP = _among(_convex, penalties.Fused, penalties.Tree)
_STRUCTURED = _among(Structured, penalties.Concave)
_SPLIT = _among(_convex, _STRUCTURED, Own)
_LABELS: dict[type, str] = {
    Normed: "any other `Group`",
    penalties.Group: "plain `Group`",
    Own: "your own",
    own.Own: "your own",
}
_PROX_SCOPE = "bounds under all but `Fused` and `Tree`; outputs under all but `Fused`"
# Beyond this many features, an operator's columns cost more to gather than its products.
_LARGE_OPERATOR = 2000


def _is_simple(problem: Problem, penalty: Penalty) -> bool:
    return problem.box is None and problem.rows.width == 1


def _has_prox(problem: Problem, penalty: Penalty) -> bool:
    norm = getattr(penalty, "structure", None)
    several = isinstance(norm, GraphNorm) and problem.rows.width > 1
    return isinstance(penalty, Separable) or (problem.box is None and not several)


@dataclass(frozen=True)
class _Scope:
    solver: type[Solver]
    penalties: _Test
    losses: _Test
    #: Whether it takes bounds, several tasks and three or more classes: in words, and for one problem.
    general: str = "yes"
    takes: Callable[[Problem, Penalty], bool] = lambda problem, penalty: True


# For "auto", the first that takes the problem.
_SOLVERS = {
    "search": _Scope(
        SubsetSearch, _SUBSET, SubsetSearch.takes_loss, "no", lambda problem, _: SubsetSearch.takes(problem)
    ),
    "exchange": _Scope(Exchange, _SUBSET, _EVERY),
    "exact": _Scope(Exact, _SUBSET, _among(_PLAIN, losses.Poisson), "no", _is_simple),
    "pursuit": _Scope(Pursuit, _among(Patterned), _EVERY),
    "iht": _Scope(IHT, _among(_SUBSET, Patterned), _PLAIN, "no", _is_simple),
    "newton": _Scope(ProximalNewton, _among(Separable), _EVERY),
    "subspace": _Scope(SubspaceNewton, _STRUCTURED, _EVERY),
    "relay": _Scope(Relay, _among(Own), _smooth, "all but bounds", _has_prox),
    "fista": _Scope(FISTA, _among(_CHEAP, Own), _smooth, _PROX_SCOPE, _has_prox),
    "svrg": _Scope(SVRG, _CHEAP, lambda kind: _smooth(kind) and _by_rows(kind), _PROX_SCOPE, _has_prox),
    "admm": _Scope(ADMM, _SPLIT, _EVERY),
    "primal_dual": _Scope(PrimalDual, _SPLIT, _EVERY),
    "sgd": _Scope(
        SGD,
        lambda kind: not issubclass(kind, penalties.LatentGroup | penalties.Concave),
        _by_rows,
        'bounds under the penalties of `"newton"`',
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
        if scope.penalties(type(penalty)) and scope.losses(type(loss))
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
        extra = ", with bounds, several outputs or few rows" if suitable != matching else ""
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
    exported = (getattr(penalties, name) for name in penalties.__all__)
    kinds = [*(kind for kind in exported if kind not in (Penalty, penalties.Adaptive)), Normed, Own]
    for name, scope in _SOLVERS.items():
        cells = [
            f'`"{name}"`',
            f"`{scope.solver.__name__}`",
            _describe(scope.penalties, kinds),
            _describe(scope.losses, [*built_in(), own.Own]),
            scope.general,
        ]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def _describe(test: _Test, kinds: list[type]) -> str:
    """The kinds that pass a test, or if that is shorter, those that do not."""
    labels = {kind: _LABELS.get(kind) or getattr(kind, "name", f"`{kind.__name__}`") for kind in kinds}
    taken, left = (
        [label for kind, label in labels.items() if test(kind) == passes] for passes in (True, False)
    )
    return ", ".join(taken) if len(taken) <= len(left) + 1 else "all" + " but " * bool(left) + ", ".join(left)
