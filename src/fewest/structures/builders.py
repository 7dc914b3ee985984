"""Trees and groups for common kinds of features."""

import re
from collections import Counter, defaultdict
from typing import Any

import numpy as np

from fewest._checks import optional
from fewest.structures.features import as_list
from fewest.structures.trees import Forest


def wavelet_tree(coeffs: Any) -> Forest:
    """The tree of a decomposition by `pywt.wavedec`, `wavedec2` or `wavedecn`, laid out by `ravel_coeffs`.

    A detail's parent covers the same place at the next coarser level. The approximations are the roots.
    """
    pywt = optional("pywt", "PyWavelets", "wavelets")
    if not isinstance(coeffs, list | tuple):
        raise ValueError("coeffs must be the list that pywt.wavedec, wavedec2 or wavedecn returns.")
    flat, slices, shapes = pywt.ravel_coeffs(coeffs)
    nodes, parents = np.arange(len(flat)), np.full(len(flat), -1)
    for level in range(1, len(slices)):
        for band, shape in shapes[level].items():
            above = nodes[slices[0] if level == 1 else slices[level - 1][band]]
            above = above.reshape(shapes[0] if level == 1 else shapes[level - 1][band])
            # Padding adds to both ends of a level, so the middles are lined up.
            places = [
                np.arange(own) if level == 1 else (np.arange(own) + (2 * coarse - own) // 2) // 2
                for own, coarse in zip(shape, above.shape, strict=True)
            ]
            parents[slices[level][band]] = above[np.ix_(*places)].ravel()
    return Forest(parents, nodes)


def linkage_tree(linkage: Any) -> Forest:
    """The tree of a SciPy linkage matrix. The leaves hold the features, and the merges follow them."""
    from scipy.cluster.hierarchy import is_valid_linkage  # Few fits need this import.

    linkage = np.asarray(linkage, dtype=np.float64)
    is_valid_linkage(linkage, throw=True, name="linkage")
    n_leaves = len(linkage) + 1
    parents = np.full(2 * n_leaves - 1, -1)
    parents[linkage[:, :2].astype(np.intp)] = np.arange(n_leaves, len(parents))[:, None]
    return Forest(parents, np.arange(n_leaves))


def interaction_groups(terms: Any) -> list[list[int]]:
    """Overlapping groups under which an interaction enters only with its main effects.

    `terms` is a fitted `PolynomialFeatures`, or for each feature a tuple of its factors or a name such as
    "a:b", "a*b", "a b" or "a^2". Each term's group holds it and the terms that contain it.
    """
    if hasattr(terms, "powers_"):
        terms = [np.arange(len(powers)).repeat(powers).tolist() for powers in terms.powers_]
    elif not np.iterable(terms) or isinstance(terms, str):
        raise ValueError("terms must be a fitted PolynomialFeatures, or the features' names or factors.")
    terms = as_list(terms)
    names = {term for term in terms if isinstance(term, str)}
    factors = [
        Counter(_factors(term, names) if isinstance(term, str) else term if np.iterable(term) else [term])
        for term in terms
    ]
    if all(own.total() < 2 for own in factors):
        raise ValueError("terms has no interaction. Name one as 'a:b', or give a tuple of its factors.")
    holders: defaultdict[tuple[Any, int], set[int]] = defaultdict(set)
    for index, own in enumerate(factors):
        for factor, power in own.items():
            for least in range(1, power + 1):
                holders[factor, least].add(index)
    return [
        sorted(set.intersection(*(holders[pair] for pair in own.items()))) if own else [index]
        for index, own in enumerate(factors)
    ]


def _factors(name: str, names: set[str]) -> list[str]:
    """Other than a colon, a mark parts a name only between two names of features."""
    if ":" in name:
        return [factor for part in name.split(":") for factor in _factors(part, names)]
    for mark in re.finditer(r" ?\* ?| ", name):
        if {left := name[: mark.start()], right := name[mark.end() :]} <= names:
            return _factors(left, names) + _factors(right, names)
    power = re.fullmatch(r"(.+)\^(\d\d?)", name)
    return _factors(power[1], names) * int(power[2]) if power and power[1] in names else [name]
