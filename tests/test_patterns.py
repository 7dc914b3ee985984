"""The non-convex structures: `TreeTopK`, `Segments` and `Concave`."""

from itertools import combinations, pairwise

import cvxpy as cp
import numpy as np
import pytest
from models import KINDS, Sample, by_feature, formula
from oracles import simulate
from structures import random_parents, rows, subtrees, windows

import fewest
from fewest import penalties

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")


def rooted_sets(parents, k):
    nodes = combinations(range(len(parents)), min(k, len(parents)))
    return [list(chosen) for chosen in nodes if all(parents[node] in (-1, *chosen) for node in chosen)]


def tree_bases(parents, k, owners=None):
    owners = np.arange(len(parents)) if owners is None else owners
    return [np.eye(len(owners))[:, np.isin(owners, chosen)] for chosen in rooted_sets(parents, k)]


def segment_bases(p, k):
    return [
        np.column_stack(
            [(first <= np.arange(p)) & (np.arange(p) < last) for first, last in pairwise([0, *cuts, p])]
        )
        * 1.0
        for cuts in combinations(range(1, p), min(k, p) - 1)
    ]


def least_error(bases, X, y):
    return min(np.square(y - X @ basis @ np.linalg.lstsq(X @ basis, y)[0]).sum() for basis in bases)


@pytest.mark.parametrize("width", [1, 2])
@pytest.mark.parametrize("seed", range(10))
def test_projections_match_brute_force(seed, width):
    rng = np.random.default_rng(seed)
    v = rng.standard_normal((11, width)) if seed % 2 else rng.integers(-2, 3, (11, width)) * 1.0
    parents, owners = random_parents(rng, 8, 1 + seed % 3), rng.integers(0, 8, 11)
    for k in range(1, 10):
        for penalty, bases in [
            (penalties.TreeTopK(k, parents, nodes=owners), tree_bases(parents, k, owners)),
            (penalties.Segments(k), segment_bases(11, k)),
        ]:
            found = penalty.prox(v)
            assert penalty.value(found) == 0
            assert np.square(found - v).sum() == pytest.approx(least_error(bases, np.eye(11), v), abs=1e-12)
            assert (penalty.value(v) == 0) == np.array_equal(found, v)


@pytest.mark.parametrize("kind", ["noise", "ramp", "steps"])
def test_pruned_segments_match_the_plain_recursion(kind):
    rng, t = np.random.default_rng(0), np.arange(300)
    v = {
        "noise": rng.standard_normal(300),
        "ramp": np.sqrt(t),
        "steps": t // 70 + 0.3 * rng.standard_normal(300),
    }[kind]
    sums, squares, lengths = (
        np.append(0, v.cumsum()),
        np.append(0, (v * v).cumsum()),
        np.arange(301) - np.arange(301)[:, None],
    )
    errors = squares - squares[:, None] - (sums - sums[:, None]) ** 2 / np.maximum(lengths, 1)
    best = (errors := np.where(lengths > 0, errors, np.inf))[0]
    for k in range(2, 12):
        best = (best[:, None] + errors).min(axis=0)
        assert np.square(penalties.Segments(k).prox(v) - v).sum() == pytest.approx(best[-1], rel=1e-9)


@pytest.mark.parametrize("seed", range(8))
def test_fits_match_brute_force(seed):
    X, y = simulate(seed, n=40, p=12, k=4, noise=1.0)
    parents, centred = random_parents(np.random.default_rng(seed), 12), X - X.mean(axis=0)
    for penalty, bases in [
        (penalties.TreeTopK(4, parents), tree_bases(parents, 4)),
        (penalties.Segments(3), segment_bases(12, 3)),
    ]:
        best = least_error(bases, centred, y - y.mean()) / 80
        certificate = fewest.SparseRegressor(penalty).fit(X, y).certificate_
        assert certificate.lower_bound <= best + 1e-12
        assert certificate.objective == pytest.approx(best, rel=1e-7)


@pytest.mark.parametrize("bounds", [None, (-0.1, 0.4)])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.sampled(5)
def test_fit_is_the_best_on_its_own_pattern(kind, bounds):
    sample, parents = Sample.draw(kind, 0, 50, 12), random_parents(np.random.default_rng(0), 12)
    for penalty in (penalties.TreeTopK(4, parents), penalties.Segments(3)):
        model = sample.fit(penalty, ridge=0.01, bounds=bounds)
        coefs, matrix = (
            by_feature(model),
            np.eye(12) if hasattr(penalty, "parents") else np.diff(np.eye(12), axis=0),
        )
        held = matrix[~(matrix @ coefs).any(axis=1)]
        best = sample.minimum(
            lambda w: 0.005 * cp.sum_squares(w),
            lambda w, held=held: [held @ w == 0, *([w >= -0.1, w <= 0.4] if bounds else [])],
        )
        assert penalty.value(coefs) == 0
        assert model.certificate_.objective == pytest.approx(best, abs=1e-6)
        assert sample.loss_at(model.coef_, model.intercept_) + 0.005 * np.square(
            coefs
        ).sum() == pytest.approx(best, abs=1e-6)


@pytest.mark.parametrize("solver", ["auto", fewest.solvers.IHT(line_search=True)], ids=str)
def test_recovers_a_structured_signal_from_few_rows(solver):
    rng = np.random.default_rng(0)
    X, parents = rng.standard_normal((150, 255)), (np.arange(255) - 1) // 2
    rooted = np.isin(np.arange(255), [0, 1, 2, 3, 6, 8, 14, 17]) * rng.uniform(2, 3, 255)
    for penalty, w in [
        (penalties.TreeTopK(8, parents), rooted),
        (penalties.Segments(3), np.repeat([0.0, 1, -1], 85)),
    ]:
        model = fewest.SparseRegressor(penalty, solver=solver).fit(X, X @ w)
        np.testing.assert_allclose(model.coef_, w, atol=1e-5)


def test_kept_features_do_not_count():
    X = np.random.default_rng(0).standard_normal((60, 6))
    model = fewest.SparseRegressor(penalties.Segments(2), keep=[1]).fit(X, X @ [1, 7, 1, 2, 2, 2])
    assert [piece.tolist() for piece in model.pieces_] == [[0, 2], [1], [3, 4, 5]]
    model = fewest.SparseRegressor(penalties.TreeTopK(2, [-1, 0, 1, 0, 3, 4]), keep=[1]).fit(
        X, X @ [1, 1, 1, 0, 0, 0]
    )
    np.testing.assert_allclose(model.coef_, [1, 1, 1, 0, 0, 0], atol=1e-9)


def concave_cases(p):
    """Each base, with its terms as matrices and their weights."""
    eye, steps, parents = np.eye(p), np.diff(np.eye(p), axis=0), (np.arange(p) - 1) // 2
    bends = np.diff(steps, axis=0)
    return {
        "fused": (
            penalties.Fused(0.2, l1_ratio=0.25),
            [*steps[:, None], *eye[:, None]],
            [0.75] * (p - 1) + [0.25] * p,
        ),
        "generalized": (penalties.Generalized(0.2, bends), list(bends[:, None]), [1] * (p - 2)),
        "group": (penalties.Group(0.2, np.arange(p) // 3), np.split(eye, p // 3), [3**0.5] * (p // 3)),
        "overlap": (
            penalties.Group(0.2, windows(p), weights=[1] * (p // 3)),
            [eye[own] for own in windows(p)],
            [1] * (p // 3),
        ),
        "tree": (penalties.Tree(0.2, parents), [eye[own] for own in subtrees(parents, range(p))], [1] * p),
    }


@pytest.mark.parametrize(
    ("kind", "shape"), [("squared", "mcp"), ("logistic", "log"), ("poisson", "scad"), ("quantile", "capped")]
)
@pytest.mark.parametrize("name", concave_cases(3))
def test_concave_fit_minimises_its_own_tangent(name, kind, shape):
    sample, (base, terms, weights) = Sample.draw(kind, 0, 90, 42), concave_cases(42)[name]
    scalar = {
        "mcp": penalties.MCP,
        "log": penalties.LogSum,
        "scad": penalties.SCAD,
        "capped": penalties.CappedL1,
    }[shape]

    def costs(w, more=0.0):
        lengths = [np.linalg.norm(term @ w) + more for term in terms]
        return np.array(
            [formula(scalar(0.2 * weight), t) for weight, t in zip(weights, lengths, strict=True)]
        )

    model, convex = sample.fit(penalties.Concave(base, shape)), sample.fit(base)
    w, loss = by_feature(model), sample.loss_at(model.coef_, model.intercept_)
    slopes = (costs(w, 1e-7) - costs(w)).clip(0) / 1e-7
    tangent = sample.minimum(
        lambda v: sum(slope * cp.norm(rows(term @ v)) for slope, term in zip(slopes, terms, strict=True))
    )
    assert model.certificate_.status == "local"
    assert model.certificate_.objective == pytest.approx(loss + costs(w).sum(), abs=1e-8)
    assert (
        model.certificate_.objective
        <= sample.loss_at(convex.coef_, convex.intercept_) + costs(by_feature(convex)).sum() + 1e-6
    )
    assert loss + slopes @ [np.linalg.norm(term @ w) for term in terms] <= tangent + 1e-5


def test_concave_leaves_large_jumps_unshrunk():
    v = np.repeat([0.0, 5.0, 1.0], 8)
    np.testing.assert_allclose(penalties.Concave(penalties.Fused(0.5)).prox(v), v, atol=1e-12)
    v = np.linspace(-4, 4, 17)
    np.testing.assert_allclose(
        penalties.Concave(penalties.L1(0.8), penalties.MCP(gamma=2)).prox(v),
        penalties.MCP(0.8, 2).prox(v),
        atol=1e-9,
    )


def test_adaptive_fused_is_the_fit_with_its_reported_weights():
    sample = Sample.draw("squared", 0, 60, 45)
    model = sample.fit(penalties.Adaptive(penalties.Fused(0.05)))
    edges = np.c_[np.arange(44), np.arange(1, 45), model.penalty_weights_]
    np.testing.assert_allclose(model.coef_, sample.fit(penalties.Fused(0.05, edges)).coef_, atol=1e-5)
    assert np.ptp(model.penalty_weights_) > 1


def test_segmenting_a_weighted_signal_is_exact():
    rng = np.random.default_rng(0)
    y, weights = rng.standard_normal(14), rng.uniform(0.1, 3, 14)
    model = fewest.SparseRegressor(penalties.Segments(5), fit_intercept=False).fit(np.eye(14), y, weights)
    best = least_error(segment_bases(14, 5), np.diag(np.sqrt(weights)), y * np.sqrt(weights))
    assert model.certificate_.objective == pytest.approx(best / (2 * weights.sum()))
