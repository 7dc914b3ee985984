"""Estimators that follow scikit-learn's conventions."""

from fewest.estimators.best_subset import BestSubsetClassifier, BestSubsetRegressor
from fewest.estimators.classifier import SparseClassifier
from fewest.estimators.regressor import SparseRegressor

__all__ = ["BestSubsetClassifier", "BestSubsetRegressor", "SparseClassifier", "SparseRegressor"]
