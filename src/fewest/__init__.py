"""Sparse learning: the best k features, with a certificate for every fit."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fewest import losses, penalties, solvers, structures
    from fewest.estimators import BestSubsetClassifier, BestSubsetRegressor, SparseClassifier, SparseRegressor
    from fewest.paths import Path
    from fewest.problem import Certificate
    from fewest.selection import fit_path

__all__ = [
    "BestSubsetClassifier",
    "BestSubsetRegressor",
    "Certificate",
    "Path",
    "SparseClassifier",
    "SparseRegressor",
    "fit_path",
    "losses",
    "penalties",
    "solvers",
    "structures",
]

# Names load on first use, so that the command line's help does not wait for scikit-learn and Numba.
_HOMES = {"Certificate": "problem", "Path": "paths", "fit_path": "selection"}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'fewest' has no attribute {name!r}")
    if name in _HOMES or name[0].isupper():
        globals()[name] = getattr(import_module(f"fewest.{_HOMES.get(name, 'estimators')}"), name)
        return globals()[name]
    return import_module(f"fewest.{name}")


def __dir__() -> list[str]:
    return __all__
