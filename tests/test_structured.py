"""Convex structured fits against CVXPY."""

import cvxpy as cp
import numpy as np
import pytest
from models import KINDS, Sample, by_feature, largest_strength
from scipy import sparse
from structures import NAMES, analysis, draw, grouped, rows, subtrees, value_at, windows

import fewest
from fewest import penalties, structures

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
MAIN = ["squared", "logistic", "poisson", "hinge"]
# Every structure meets the main losses, and two of the others in turn.
OTHERS = [kind for kind in KINDS if kind not in MAIN]
ROTATION = [
    (name, OTHERS[(2 * place + turn) % len(OTHERS)]) for place, name in enumerate(NAMES) for turn in (0, 1)
]


def check(sample, model, value, **options):
    best, certificate = sample.minimum(value, **options), model.certificate_
    reached = sample.loss_at(model.coef_, model.intercept_) + value_at(value, by_feature(model))
    assert certificate.status == "optimal"
    assert certificate.objective == pytest.approx(reached, abs=1e-7)
    assert certificate.lower_bound <= best + 1e-8
    assert reached <= best + 1e-5


@pytest.mark.parametrize("shape", [(50, 12), (35, 45)], ids=["tall", "wide"])
@pytest.mark.parametrize("kind", MAIN)
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.sampled(3)
def test_agrees_with_cvxpy(name, kind, shape):
    sample, (penalty, value) = Sample.draw(kind, 0, *shape), draw(name, shape[1], 0.04)
    check(sample, sample.fit(penalty), value)


@pytest.mark.parametrize(("name", "kind"), ROTATION)
def test_other_losses_on_sparse_input(name, kind):
    sample, (penalty, value) = (
        Sample.draw(kind, 1, 40, 15 if kind != "huber" else 45),
        draw(name, 15 if kind != "huber" else 45, 0.04),
    )
    check(sample, sample.fit(penalty, sparse.csr_array(sample.X)), value)


@pytest.mark.parametrize("option", ["ridge", "positive", "box", "no intercept"])
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.sampled(3)
def test_options(name, option):
    sample = Sample.draw(MAIN[(NAMES.index(name) + len(option)) % 4], 2, 45, 42)
    penalty, value = draw(name, 42, 0.03)
    lower, upper = {"positive": (0, np.inf), "box": (-0.1, 0.2)}.get(option, (-np.inf, np.inf))
    ridge, intercept = 0.05 * (option == "ridge"), option != "no intercept"
    model = sample.fit(penalty, ridge=ridge, bounds=(lower, upper), fit_intercept=intercept)
    assert lower <= model.coef_.min() <= model.coef_.max() <= upper
    check(
        sample,
        model,
        lambda w: value(w) + ridge / 2 * cp.sum_squares(w),
        bounds=(lower, upper),
        intercept=intercept,
    )


@pytest.mark.parametrize("solver", ["admm", "primal_dual"])
@pytest.mark.parametrize("name", NAMES)
def test_splitting_solvers(name, solver):
    sample = Sample.draw(MAIN[(NAMES.index(name) + len(solver)) % 4], 3, 40, 12)
    penalty, value = draw(name, 12, 0.04)
    check(sample, sample.fit(penalty, solver=solver), value)


@pytest.mark.parametrize("solver", ["admm", "primal_dual"])
@pytest.mark.parametrize(
    "penalty",
    [penalties.L1(0.1), penalties.L1L2(0.1), penalties.Group(0.1, np.arange(9) // 3, 0.3)],
    ids=repr,
)
def test_splitting_solvers_take_separable_penalties(penalty, solver):
    sample = Sample.draw("logistic")
    model, expected = (
        sample.fit(penalty, solver=solver, bounds=(None, 0.3)),
        sample.fit(penalty, bounds=(None, 0.3)),
    )
    assert model.certificate_.status == "optimal"
    np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-4)
    np.testing.assert_array_equal(model.support_, expected.support_)


@pytest.mark.parametrize("name", ["chain", "grid", "signed graph", "tree", "tree inf", "forest"])
@pytest.mark.parametrize("ridge", [0, 30])
def test_fista(name, ridge):
    sample, (penalty, value) = Sample.draw("poisson", 4, 50, 12), draw(name, 12, 0.04)
    check(
        sample,
        sample.fit(penalty, solver="fista", ridge=ridge),
        lambda w: value(w) + ridge / 2 * cp.sum_squares(w),
    )


@pytest.mark.parametrize("solver", ["auto", "admm", "primal_dual"])
@pytest.mark.parametrize("name", NAMES)
def test_bound_is_true_when_stopped_early(name, solver):
    sample = Sample.draw(MAIN[NAMES.index(name) % 4], 0, 50, 45)
    penalty, value = draw(name, 45, 0.04)
    best = sample.minimum(value)
    for limit in (1, 2) if solver == "auto" else (3, 60):
        certificate = sample.fit(penalty, solver=solver, max_iter=limit).certificate_
        assert certificate.lower_bound <= best + 1e-8
        assert best <= certificate.objective + 1e-7


@pytest.mark.parametrize("solver", ["auto", "admm", "primal_dual"])
@pytest.mark.parametrize("kind", MAIN)
@pytest.mark.parametrize("name", ["sparse chain", "grid", "signed graph", "overlap", "tree inf", "latent"])
def test_zeros_and_ties_are_exact(name, kind, solver):
    sample, (penalty, _) = Sample.draw(kind, 5, 50, 12), draw(name, 12, 1.0)
    top = largest_strength(sample, penalty)
    coefs = sample.fit(penalty.set_params(alpha=0.6 * top), solver=solver).coef_.ravel()
    sizes = np.unique(np.abs(np.append(coefs, 0)))
    assert 1 < len(sizes) < 13
    assert (np.diff(sizes) if name in NAMES[:5] else sizes[1:]).min(initial=1) > 1e-6


@pytest.mark.parametrize("q", [2, np.inf])
@pytest.mark.parametrize("seed", range(4))
def test_a_selected_node_has_its_ancestors(seed, q):
    sample, (penalty, _) = Sample.draw("squared", seed, 40, 90), draw("tree", 90, 1.0, seed)
    path = fewest.fit_path(sample.estimator(penalty.set_params(norm=q)), sample.X, sample.y)
    supports = path.coefs.toarray() != 0
    assert len(np.unique(supports.sum(axis=1))) > 10
    assert (supports <= np.c_[supports, np.ones(100)][:, penalty.parents]).all()


@pytest.mark.parametrize("q", [2, np.inf])
@pytest.mark.parametrize("kind", ["multi-task", "multinomial", "3-class hinge"])
def test_tree_over_tasks(kind, q):
    sample, tree = Sample.draw(kind, 0, 40, 18), structures.linkage_tree([[0, 2, 1, 2], [1, 3, 2, 3]])
    by_task = grouped([[0], [1], [2], [0, 2], [0, 1, 2]], np.ones(5), q)
    model = sample.fit(penalties.Tree(0.03, tree, q, over="tasks"))
    check(sample, model, lambda w: 0.03 * sum(by_task(w[j : j + 1].T) for j in range(18)))
    assert (model.coef_[:, model.support_] == 0).any()


@pytest.mark.parametrize("kind", ["squared", "hinge"])
def test_kept_features_are_free(kind):
    sample, kept = Sample.draw(kind, 0, 60, 45), [0, 7]
    rest, parents = np.delete(np.eye(45), kept, axis=0), (np.arange(45) - 1) // 2
    steps = np.diff(np.eye(45), axis=0)
    groups = [[j for j in group if j not in kept] for group in windows(45)]
    below = [[j for j in group if j not in kept] for group in subtrees(parents, range(45))]
    for penalty, value in [
        (penalties.Fused(0.1, l1_ratio=0.5), lambda w: analysis(np.diff(np.eye(43), axis=0), 0.5)(rest @ w)),
        (penalties.Fused(0.1, structures.grid(45)), analysis(np.delete(steps, [0, 6, 7], axis=0))),
        (
            penalties.Generalized(0.1, np.diff(steps, axis=0)),
            analysis(np.delete(np.diff(steps, axis=0), [0, 5, 6, 7], axis=0)),
        ),
        (penalties.Group(0.1, windows(45)), grouped(groups, np.sqrt(list(map(len, groups))), 2)),
        (penalties.Tree(0.1, parents), grouped(below, np.ones(45), 2)),
    ]:
        check(sample, sample.fit(penalty, keep=kept), lambda w, value=value: 0.1 * value(w))


@pytest.mark.parametrize("width", [1, 2])
@pytest.mark.parametrize("name", NAMES)
def test_value_and_prox(name, width):
    penalty, value = draw(name, 15, 0.8)
    v = np.random.default_rng(width).normal(0, 2, (15, width))
    w, given = cp.Variable(v.shape), v[:, 0] if width == 1 else v
    best = cp.Problem(cp.Minimize(cp.sum_squares(w - v) / 2 + 0.7 * value(w))).solve(
        "CLARABEL", canon_backend="SCIPY"
    )
    found = penalty.prox(given, 0.7)
    assert penalty.value(given) == pytest.approx(value_at(value, v), rel=1e-7)
    assert np.square(found - given).sum() / 2 + 0.7 * penalty.value(found) <= best + 1e-6
    np.testing.assert_allclose(found.reshape(v.shape), w.value, atol=2e-3)


def test_pieces_and_summary():
    rng = np.random.default_rng(0)
    X, w = rng.standard_normal((200, 30)), np.repeat([0.0, 2.0, -1.0], 10)
    model = fewest.FusedLasso(0.2, l1_ratio=0.2, refit=True).fit(X, X @ w)
    assert np.array_equal(np.concatenate(model.pieces_), np.arange(30))
    assert len(model.pieces_) == 1 + np.count_nonzero(np.diff(model.coef_))
    np.testing.assert_allclose(model.coef_, w, atol=1e-7)
    assert f"{len(model.pieces_)} pieces" in model.summary()
    assert " … " in model.summary()


def test_trend_filtering_has_exact_knots():
    count = 3000
    y = np.abs(np.linspace(-2, 1, count)) + np.random.default_rng(0).normal(0, 0.1, count)
    bends = sparse.diags_array([1.0, -2.0, 1.0], offsets=[0, 1, 2], shape=(count - 2, count))
    model = fewest.SparseRegressor(penalties.Generalized(0.1, bends), fit_intercept=False).fit(
        sparse.eye_array(count), y
    )
    w = cp.Variable((count, 1))
    objective = cp.sum_squares(w[:, 0] - y) / 2 + 0.1 * count * cp.sum(rows(bends @ w))
    best = cp.Problem(cp.Minimize(objective)).solve("CLARABEL") / count
    assert model.certificate_.status == "optimal"
    assert model.certificate_.lower_bound <= best + 1e-10
    assert np.count_nonzero(np.abs(bends @ model.coef_) > 1e-12) < 30


@pytest.mark.filterwarnings("ignore:pnorm with")
@pytest.mark.parametrize(("q", "power"), [(1.01, 1), (1.01, 3), (40, 1), (40, 1.2)])
def test_extreme_norms(q, power):
    sample, groups = Sample.draw("poisson", 0, 30, 12), windows(12)
    model = sample.fit(penalties.Group(0.1, groups, norm=q, power=power))
    check(sample, model, lambda w: 0.1 * grouped(groups, np.sqrt(list(map(len, groups))), q, power)(w))


@pytest.mark.parametrize("kind", ["quantile", "hinge"])
def test_an_empty_model_with_no_intercept(kind):
    sample = Sample.draw(kind, 0, 30, 45)
    penalty, value = draw("tree", 45, 100.0)
    check(sample, sample.fit(penalty, fit_intercept=False), value, intercept=False)


@pytest.mark.parametrize(
    ("name", "kind"), [("latent", "hinge"), ("trend", "multinomial"), ("tree", "quantile")]
)
def test_columns_in_very_different_units(name, kind):
    sample, (penalty, value) = Sample.draw(kind, 0, 60, 30), draw(name, 30, 0.1)
    sample.X *= 10 ** np.random.default_rng(0).uniform(-3, 3, 30)
    check(sample, sample.fit(penalty), value)
