from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fewest.penalties import L1, TopK


@pytest.mark.parametrize("groups", [None, list("abcabdde")])
@pytest.mark.parametrize("k", [0, 1, 3, 9])
def test_top_k_prox_is_the_nearest_feasible_point(k, groups):
    labels = np.array(groups or range(8))
    names = np.unique(labels)
    for v in np.random.default_rng(k).standard_normal((10, 8)):
        options = [v * np.isin(labels, chosen) for chosen in combinations(names, min(k, len(names)))]
        nearest = min(options, key=lambda w, v=v: np.linalg.norm(w - v))
        assert_array_equal(TopK(k, groups).prox(v), nearest)
        assert TopK(k, groups).value(nearest) == 0
        assert TopK(k, groups).value(v) == (0 if k >= len(names) else np.inf)


def test_top_k_breaks_ties_by_index():
    assert_array_equal(TopK(3).prox([1, -2, 2, 5, 2, -2]), [0, -2, 2, 5, 0, 0])


def test_top_k_margin():
    assert [TopK(k).margin([1, -4, 2, 2]) for k in (1, 2, 3, 4)] == [2, 0, 1, 1]


def test_l1_prox_matches_a_grid_search():
    v, weights = np.array([-3, -0.2, 0.7, 2, 5]), np.array([1, 1, 0, 2, np.inf])
    grid = np.linspace(-6, 6, 12_001)[:, None]
    costs = (grid - v) ** 2 / 2 + 0.5 * 1.5 * np.minimum(weights, 1e9) * np.abs(grid)
    assert_allclose(L1(1.5, weights).prox(v, 0.5), grid[costs.argmin(axis=0), 0], atol=1e-9)
    assert L1(1.5, weights).value([1, -1, 9, 2, 0]) == 9
