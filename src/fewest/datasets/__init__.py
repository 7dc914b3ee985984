"""Simulated problems whose true risks are known."""

from fewest.datasets.generators import (
    Sample,
    make_fused_signs,
    make_gaussian_bumps,
    make_grouped_signal,
    make_rectangles,
    make_sparse_classification,
    make_sparse_regression,
)
from fewest.datasets.populations import LinearPopulation, LogisticPopulation, Population, ProbitPopulation

__all__ = [
    "LinearPopulation",
    "LogisticPopulation",
    "Population",
    "ProbitPopulation",
    "Sample",
    "make_fused_signs",
    "make_gaussian_bumps",
    "make_grouped_signal",
    "make_rectangles",
    "make_sparse_classification",
    "make_sparse_regression",
]
