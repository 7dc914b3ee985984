"""Estimators that follow scikit-learn's conventions."""

from fewest.estimators.classifier import SparseClassifier
from fewest.estimators.cox import SparseCox
from fewest.estimators.graphical import GraphicalLasso, LatentGraphicalLasso
from fewest.estimators.guided import GraphGuidedClassifier
from fewest.estimators.presets import (
    BestSubsetClassifier,
    BestSubsetRegressor,
    ElasticNet,
    FusedLasso,
    GroupLasso,
    Lasso,
)
from fewest.estimators.regressor import SparseRegressor

__all__ = [
    "BestSubsetClassifier",
    "BestSubsetRegressor",
    "ElasticNet",
    "FusedLasso",
    "GraphGuidedClassifier",
    "GraphicalLasso",
    "GroupLasso",
    "Lasso",
    "LatentGraphicalLasso",
    "SparseClassifier",
    "SparseCox",
    "SparseRegressor",
]
