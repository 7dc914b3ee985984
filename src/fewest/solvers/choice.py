"""The one table that turns `solver=` into a solver."""

from fewest.penalties import L1, Penalty, TopK
from fewest.solvers.base import Solver
from fewest.solvers.fista import FISTA
from fewest.solvers.iht import IHT
from fewest.solvers.subset import SubsetSearch

# For "auto", the first solver that takes the penalty.
_SOLVERS: dict[str, tuple[type[Solver], type[Penalty]]] = {
    "search": (SubsetSearch, TopK),
    "iht": (IHT, TopK),
    "fista": (FISTA, L1),
}


def choose_solver(solver: str | Solver, penalty: Penalty) -> Solver:
    if isinstance(solver, Solver):
        return solver
    suitable = [name for name, (_, takes) in _SOLVERS.items() if isinstance(penalty, takes)]
    if not suitable:
        raise ValueError(f"No built-in solver takes the penalty {type(penalty).__name__}.")
    if solver not in ("auto", *suitable):
        raise ValueError(
            f"solver must be one of {['auto', *suitable]} or an object from fewest.solvers "
            f"for the penalty {type(penalty).__name__}, got {solver!r}."
        )
    return _SOLVERS[suitable[0] if solver == "auto" else solver][0]()
