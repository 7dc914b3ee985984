"""Sparse learning: the best k features, with a certificate for every fit."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fewest import datasets, losses, metrics, penalties, solvers, structures, theory
    from fewest.assessment import Assessment, assess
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
    from fewest.reports import write_report
    from fewest.selection import PathCV, PathIC, fit_path
    from fewest.storage import load, save

__all__ = [
    "Assessment",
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
    "assess",
    "datasets",
    "denoise",
    "fit_path",
    "load",
    "losses",
    "metrics",
    "minimize",
    "penalties",
    "save",
    "solvers",
    "structures",
    "theory",
    "write_report",
]

# Names load on first use, so that the command line's help does not wait for scikit-learn and Numba.
_HOMES = {
    "Assessment": "assessment",
    "Certificate": "problem",
    "GraphPath": "paths",
    "Minimum": "minimizing",
    "Path": "paths",
    "PathCV": "selection",
    "PathIC": "selection",
    "assess": "assessment",
    "denoise": "denoising",
    "fit_path": "selection",
    "load": "storage",
    "minimize": "minimizing",
    "save": "storage",
    "write_report": "reports",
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
