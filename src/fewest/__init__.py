"""Sparse learning: the best k features, with a certificate for every fit."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fewest import losses, metrics, penalties, solvers, structures
    from fewest.denoising import denoise
    from fewest.estimators import (
        BestSubsetClassifier,
        BestSubsetRegressor,
        ElasticNet,
        FusedLasso,
        GraphGuidedClassifier,
        GraphicalLasso,
        GroupLasso,
        Lasso,
        LatentGraphicalLasso,
        SparseClassifier,
        SparseCox,
        SparseRegressor,
    )
    from fewest.minimizing import Minimum, minimize
    from fewest.paths import GraphPath, Path
    from fewest.problem import Certificate
    from fewest.selection import PathCV, PathIC, fit_path

__all__ = [
    "BestSubsetClassifier",
    "BestSubsetRegressor",
    "Certificate",
    "ElasticNet",
    "FusedLasso",
    "GraphGuidedClassifier",
    "GraphPath",
    "GraphicalLasso",
    "GroupLasso",
    "Lasso",
    "LatentGraphicalLasso",
    "Minimum",
    "Path",
    "PathCV",
    "PathIC",
    "SparseClassifier",
    "SparseCox",
    "SparseRegressor",
    "denoise",
    "fit_path",
    "losses",
    "metrics",
    "minimize",
    "penalties",
    "solvers",
    "structures",
]

# Names load on first use, so that the command line's help does not wait for scikit-learn and Numba.
_HOMES = {
    "Certificate": "problem",
    "GraphPath": "paths",
    "Minimum": "minimizing",
    "Path": "paths",
    "PathCV": "selection",
    "PathIC": "selection",
    "denoise": "denoising",
    "fit_path": "selection",
    "minimize": "minimizing",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'fewest' has no attribute {name!r}")
    if name in _HOMES or name[0].isupper():
        globals()[name] = getattr(import_module(f"fewest.{_HOMES.get(name, 'estimators')}"), name)
        return globals()[name]
    return import_module(f"fewest.{name}")


def __dir__() -> list[str]:
    return __all__
