"""Branch and bound, against brute force."""

import _thread
import json
import threading
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning
from typer.testing import CliRunner

import fewest
from fewest.cli import app
from fewest.solvers import Exact
from fewest.solvers.exact import solver, tree
from fewest.solvers.exchange import search_for

pytestmark = pytest.mark.filterwarnings("ignore:Separation")
LOSSES = ["squared", "logistic", "poisson"]


class Case:
    """A seeded problem with awkward columns, and every subset's objective from the definition."""

    def __init__(self, seed, loss, p=None, k=None):
        rng = np.random.default_rng([seed, LOSSES.index(loss)])
        n, p = rng.choice([9, 25, 60]), p or rng.choice([5, 10, 13])
        X = rng.standard_normal((n, p)) + rng.choice([0, 1, 3]) * rng.standard_normal((n, 1))
        signal = X @ rng.normal(0, 1, p)
        signal *= rng.choice([0.1, 0.7]) / signal.std()
        if seed % 3 == 0:
            X[:, 3], X[:, 4] = -2 * X[:, 0], X[:, 1] + X[:, 2] if seed % 2 else 1.0
        self.X, self.loss, self.k = X * 10 ** rng.uniform(-1, 1, p), loss, k or rng.integers(1, 6)
        self.y = {
            "squared": signal + 0.3 * rng.standard_normal(n) + 2,
            "logistic": np.append([0, 1], 2 * signal[2:] + rng.logistic(size=n - 2) > 0),
            "poisson": np.append([1, 2], rng.poisson(np.exp(signal[2:] + 0.5))),
        }[loss]
        self.weights = np.append([1, 2], rng.integers(0, 4, n - 2)) if rng.random() < 0.3 else np.ones(n)
        self.offset = rng.normal(0, 0.3, n) * (rng.random() < 0.2)
        self.groups = rng.integers(0, 0.7 * p, p) if rng.random() < 0.3 else None
        self.options = {
            "ridge": rng.choice([0, 0, 1e-3, 0.1]),
            "keep": [[], [], [1], [0, 3]][rng.integers(4)],
            "fit_intercept": rng.random() < 0.8,
            "standardize": rng.random() < 0.5,
        }
        shares = self.weights / self.weights.sum()
        variances = shares @ (self.X - shares @ self.X) ** 2
        variances[variances < 1e-20] = 1.0
        self.ridges = self.options["ridge"] * (variances if self.options["standardize"] else np.ones(p))

    def model(self, **options):
        kind = fewest.BestSubsetClassifier if self.loss == "logistic" else fewest.BestSubsetRegressor
        return kind(self.k, self.groups, loss=self.loss, **({"solver": "exact"} | self.options | options))

    def fit(self, **options):
        return self.model(**options).fit(self.X, self.y, self.weights, self.offset)

    def rows(self, predictor):
        """Each row's loss, slope and curvature."""
        y, predictor = self.y, predictor + self.offset
        if self.loss == "squared":
            return (y - predictor) ** 2 / 2, predictor - y, 1 + 0 * y
        if self.loss == "logistic":
            slope = (1 - 2 * y) * expit((1 - 2 * y) * predictor)
            return np.logaddexp(0, (1 - 2 * y) * predictor), slope, expit(predictor) * expit(-predictor)
        mean = np.exp(np.minimum(predictor, 200))
        return mean - y * predictor, mean - y, mean

    def value(self, coefs, intercept):
        losses = self.rows(self.X @ coefs + intercept)[0]
        return np.average(losses, weights=self.weights) + self.ridges @ coefs**2 / 2

    def least(self, support):
        """By Newton's method on an orthogonal basis of the columns."""
        shares, lead = self.weights / self.weights.sum(), int(self.options["fit_intercept"])
        columns = np.column_stack([np.ones((len(self.y), lead)), self.X[:, support]]) * (shares > 0)[:, None]
        stacked = np.vstack([columns, np.diag(np.sqrt(np.append([0] * lead, self.ridges[support])))])
        basis, lengths, _ = np.linalg.svd(stacked / np.linalg.norm(stacked, axis=0), full_matrices=False)
        data, ridge = np.split(basis[:, lengths > 1e-12], [len(self.y)])

        def value(w):
            return shares @ self.rows(data @ w)[0] + np.square(ridge @ w).sum() / 2

        w = np.zeros(data.shape[1])
        for _ in range(300):
            _, slopes, curvatures = self.rows(data @ w)
            gradient = data.T @ (shares * slopes) + ridge.T @ ridge @ w
            step = np.linalg.lstsq(data.T * (shares * curvatures) @ data + ridge.T @ ridge, gradient)[0]
            if gradient @ step < 1e-12:
                break
            while value(w - step) > value(w):
                step /= 2
            w = w - step
        return value(w)

    def ranking(self, k=None):
        keep, labels = (
            self.options["keep"],
            np.arange(self.X.shape[1]) if self.groups is None else self.groups,
        )
        free = [j for j in range(len(labels)) if j not in keep]
        names = sorted(set(labels[free]))
        subsets = combinations(names, min(self.k if k is None else k, len(names)))
        return sorted(self.least([*keep, *(j for j in free if labels[j] in chosen)]) for chosen in subsets)


@pytest.fixture
def poor_start(monkeypatch):
    """The default search is usually right already, which would leave the proof nothing to find."""

    class Idle:
        def solve_path(self, problem, strengths, settings, start):
            (model,) = search_for(problem).solve_path(problem, [0], settings)
            rough = problem.certify(model.certificate.objective - problem.rows.floor, 0.0, 0.0, "local")
            return [solver.replace(model, certificate=rough) if k else model for k in strengths]

    monkeypatch.setattr(solver, "search_for", lambda problem: Idle())


def assert_proves(case, model, least):
    certificate = model.certificate_
    assert certificate.objective == pytest.approx(case.value(model.coef_.ravel(), model.intercept_), abs=1e-9)
    assert certificate.lower_bound <= least + 1e-9
    assert certificate.status == "optimal"
    assert certificate.objective <= least + 2e-6


@pytest.mark.parametrize(
    ("loss", "seed"), [(loss, seed) for loss in LOSSES for seed in range(240 if loss == "squared" else 60)]
)
@pytest.mark.sampled(2)
def test_equals_brute_force_and_every_stop_has_a_true_bound(loss, seed, request):
    if seed % 4:
        request.getfixturevalue("poor_start")
    case = Case(seed, loss, p=None if loss == "squared" else 5 + seed % 6)
    least = case.ranking()[0]
    assert_proves(case, case.fit(), least)
    for limit in ({"max_iter": 1}, {"max_iter": 3}, {"max_iter": 12}, {"time_limit": 0}):
        model = case.fit(**limit)
        assert model.certificate_.lower_bound <= least + 1e-9
        assert model.certificate_.objective == pytest.approx(
            case.value(model.coef_.ravel(), model.intercept_), abs=1e-9
        )


@pytest.mark.usefixtures("poor_start")
@pytest.mark.parametrize(("loss", "seed"), [(loss, seed) for loss in LOSSES for seed in range(6)])
@pytest.mark.sampled(2)
def test_many_more_columns_than_rows(loss, seed):
    case = Case(
        seed,
        loss,
        p=170 if loss == "squared" and seed < 2 else 66 if seed < 2 else 18,
        k=2 if seed < 2 else 3,
    )
    case.options["ridge"], case.ridges = 0.2, np.full(case.X.shape[1], 0.2)
    case.options["standardize"] = False
    assert_proves(case, case.fit(), case.ranking()[0])


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("distance", [1e-4, 1e-7, 1e-9])
def test_a_signal_hidden_between_near_copies_is_found(loss, distance):
    case, rng = Case(1, loss, p=9, k=3), np.random.default_rng(0)
    case.X, hidden = rng.standard_normal((80, 9)), rng.standard_normal(80)
    case.X[:, 7] = case.X[:, 2] + distance * hidden
    case.y = {"squared": hidden, "logistic": 1 * (hidden > 0), "poisson": np.round(np.exp(hidden))}[loss]
    case.y[:8] = case.y[8:16]
    case.weights, case.offset, case.groups, case.ridges = np.ones(80), np.zeros(80), None, np.zeros(9)
    case.options |= {"ridge": 0.0, "keep": [], "fit_intercept": True}
    model, least = case.fit(), case.ranking()[0]
    assert model.support_[[2, 7]].all()
    assert model.certificate_.lower_bound <= least + 1e-6
    assert model.certificate_.objective == pytest.approx(least, abs=1e-5)


@pytest.mark.parametrize(("loss", "seed"), [(loss, seed) for loss in LOSSES for seed in (1, 2, 4, 5, 7, 8)])
def test_paths_and_the_best_few(loss, seed, request):
    if seed % 2:
        request.getfixturevalue("poor_start")
    case = Case(seed, loss, p=9, k=4)
    path = fewest.fit_path(case.model(), case.X, case.y, sample_weight=case.weights, offset=case.offset)
    for k, certificate in list(zip(path.grid, path.certificates, strict=True))[1:]:
        assert certificate.status == "optimal"
        assert certificate.lower_bound - 1e-9 <= case.ranking(k)[0] <= certificate.objective + 1e-9
    model = case.fit(solver=Exact(n_best=7))
    assert model.certificate_.status == "optimal"
    assert_allclose([subset.objective for subset in model.subsets_], case.ranking()[:7], atol=2e-6)
    assert len({tuple(subset.features) for subset in model.subsets_}) == len(model.subsets_)
    for subset in model.subsets_:
        coefs = np.bincount(subset.indices, subset.coefs, 9)
        assert case.value(coefs, subset.intercept) == pytest.approx(subset.objective, abs=1e-9)
    assert not hasattr(model.set_params(solver="exact").fit(case.X, case.y), "subsets_")


def hard(n=60, p=40, seed=0):
    rng = np.random.default_rng(seed)
    return rng.standard_normal((n, p)) + rng.standard_normal((n, 1)), rng.standard_normal(n)


@pytest.mark.usefixtures("poor_start")
def test_depth_first_search_threads_and_sparse_input_give_the_same_proof(monkeypatch):
    X, y = hard(45, 60)
    columns, response = X - X.mean(axis=0), y - y.mean()
    gram, products, supports = (
        columns.T @ columns,
        columns.T @ response,
        np.array(list(combinations(range(60), 4))),
    )
    gains = np.linalg.solve(gram[supports[:, :, None], supports[:, None]], products[supports][..., None])[
        ..., 0
    ]
    best = supports[(gains * products[supports]).sum(axis=1).argmax()]
    first = fewest.BestSubsetRegressor(4, solver="exact").fit(X, y)
    assert first.n_iter_ > 300
    assert first.n_iter_ == fewest.BestSubsetRegressor(4, solver="exact").fit(X, y).n_iter_
    monkeypatch.setattr(tree, "_MOST_BYTES", 1000)
    for model in (first, fewest.BestSubsetRegressor(4, solver="exact").fit(sparse.csr_array(X), y)):
        assert model.certificate_.status == "optimal"
        assert model.support_.nonzero()[0].tolist() == best.tolist()


def test_the_bound_rises_as_the_search_goes_on(capsys):
    model = fewest.BestSubsetRegressor(8, solver="exact", verbose=True)
    bounds = [
        model.set_params(max_iter=most).fit(*hard(100, 50)).certificate_ for most in (1, 100, 1000, None)
    ]
    assert [one.status for one in bounds[::3]] == ["stopped", "optimal"]
    assert (np.diff([one.lower_bound for one in bounds]) > 0).all()
    assert "lower bound" in capsys.readouterr().err


@pytest.mark.parametrize("kind", [fewest.BestSubsetRegressor, fewest.BestSubsetClassifier])
def test_a_hopeless_problem_ends_at_the_default_limit_or_on_ctrl_c(kind, monkeypatch):
    (X, y), threads = hard(100, 300), threading.active_count()
    monkeypatch.setattr(Exact, "default_seconds", 0.3)
    with pytest.warns(ConvergenceWarning, match="default limit of 0.3 seconds"):
        assert kind(12, solver="exact").fit(X, 1 * (y > 0)).certificate_.status == "stopped"
    assert kind(12, solver="exact", time_limit=0.1).fit(X, 1 * (y > 0)).certificate_.status == "stopped"
    (timer := threading.Timer(0.5, _thread.interrupt_main)).start()
    with pytest.raises(KeyboardInterrupt):
        kind(12, solver="exact", time_limit=100).fit(X, 1 * (y > 0))
    timer.join()
    assert threading.active_count() <= threads + 1  # The progress bar's monitor may remain.


def test_sizes_from_none_to_more_than_the_rank():
    X, y = hard(30, 3)
    X = np.column_stack([X, X, X[:, 0] - X[:, 1]])
    for k, size in [(0, 0), (3, 3), (5, 3), (20, 3)]:
        model = fewest.BestSubsetRegressor(k, solver="exact").fit(X, y)
        assert (model.certificate_.status, model.support_.sum()) == ("optimal", size)
    assert fewest.BestSubsetRegressor(2, solver="exact").fit(0 * X, y).certificate_.status == "optimal"
    exact = fewest.BestSubsetRegressor(solver="exact").fit(X, X[:, 1] + X[:, 2])
    assert (exact.k_, exact.certificate_.status) == (2, "optimal")
    assert (
        fewest.PathCV(fewest.BestSubsetRegressor(7, solver="exact")).fit(X, y).certificate_.status
        == "optimal"
    )


def test_what_it_does_not_take():
    X, y = hard()
    for model, table, response, message in [
        (fewest.BestSubsetRegressor(2, solver="exact", loss="huber"), X, y, "solver must be one of"),
        (fewest.BestSubsetRegressor(2, solver="exact", bounds=(0, None)), X, y, "with bounds"),
        (fewest.BestSubsetClassifier(2, solver="exact"), X, np.arange(60) % 3, "several outputs"),
        (fewest.BestSubsetRegressor(2, solver=Exact(0)), X, y, "n_best"),
        (
            fewest.BestSubsetRegressor(2, solver="exact"),
            sparse.eye_array(60, 10_001),
            y,
            "up to 10,000 columns",
        ),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(table, response)


def test_breast_cancer_and_a_wide_table_are_proved():
    model = fewest.BestSubsetClassifier(5, solver="exact").fit(*load_breast_cancer(return_X_y=True))
    assert model.certificate_.status == "optimal"
    X, noise = hard(200, 1000)
    model = fewest.BestSubsetRegressor(6, ridge=0.1, solver="exact").fit(X, X[:, :6] @ ([1, -1] * 3) + noise)
    assert model.certificate_.status == "optimal"
    assert model.support_[:6].all()


def test_published_subsets_of_hitters(data_folder):
    table = pd.get_dummies(pd.read_csv(data_folder / "hitters.csv").dropna(), drop_first=True)
    model = fewest.BestSubsetRegressor(3, solver="exact").fit(table.drop(columns="Salary"), table.Salary)
    assert (model.certificate_.status, set(model.selected_features_)) == (
        "optimal",
        {"Hits", "CRBI", "PutOuts"},
    )


def test_command_line(tmp_path):
    X, y = hard()
    pd.DataFrame(X).add_prefix("x").assign(y=y).to_csv(path := tmp_path / "table.csv", index=False)
    command = ["fit", str(path), "--target", "y", "--json", "--exact"]
    for extra, status in [([], "optimal"), (["--time-limit", "0"], "stopped")]:
        assert (
            json.loads(CliRunner().invoke(app, [*command, "--k", "4", *extra]).stdout)["certificate"][
                "status"
            ]
            == status
        )
    assert "does not go with" in CliRunner().invoke(app, [*command, "--penalty", "lasso"]).stderr


@pytest.mark.parametrize("loss", ["logistic", "poisson"])
@pytest.mark.parametrize("outlier", [1e4, 3e6, 1e8, 1e11, 1e30])
def test_one_huge_cell_never_gives_a_false_proof(loss, outlier):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 6))
    y = 1 * (1.5 * X[:, 0] + 0.5 * X[:, 1] + rng.logistic(size=100) > 0)
    y[0], X[0, 0] = 0, -outlier
    kind = fewest.BestSubsetClassifier if loss == "logistic" else fewest.BestSubsetRegressor
    model = kind(1, ridge=0, loss=loss, solver="exact")
    # The outlier's row is fitted perfectly, and adds nothing.
    least = 0.99 * model.fit(X[1:], y[1:]).certificate_.objective
    if outlier > 1e7:
        with pytest.raises(ValueError, match="in column 0, over"):
            model.fit(X, y)
    else:
        assert model.fit(X, y).certificate_.lower_bound <= least + 1e-9
        assert model.certificate_.objective == pytest.approx(least, abs=1e-5)


def test_kept_near_copies_and_an_overwhelming_signal():
    rng = np.random.default_rng(0)
    X, hidden, noise = rng.normal(size=(30, 7)), rng.normal(size=30), rng.normal(size=30)
    near = X.copy()
    near[:, 1], X[:, 1] = X[:, 0] + 1e-7 * hidden, hidden
    model = fewest.BestSubsetRegressor(2, keep=[0, 1], solver=Exact(5))
    lists = [
        [one.objective for one in model.fit(table, hidden + 0.3 * noise).subsets_] for table in (near, X)
    ]
    assert_allclose(*lists, rtol=1e-5)
    (X, noise), model = hard(30, 40), fewest.BestSubsetRegressor(6, solver="exact")
    kept = fewest.BestSubsetRegressor(5, keep=[0], solver="exact").fit(X, noise).certificate_.objective
    assert model.fit(X, 1e4 * X[:, 0] + noise).certificate_.objective == pytest.approx(kept, rel=1e-4)
    assert model.set_params(max_iter=1).fit(X, 1e4 * X[:, 0] + noise).certificate_.status == "stopped"


@pytest.mark.usefixtures("poor_start")
@pytest.mark.parametrize("distance", [1.0, 1e-3, 1e-7, 0.0])
def test_tall_tables_are_proved_from_a_triangular_factor(distance):
    case, (X, noise) = Case(1, "squared", p=10, k=4), hard(400, 10)
    case.y, case.X = X[:, 3] + X[:, 5] + noise, X
    X[:, 3] = X[:, 2] + distance * X[:, 3]
    case.weights, case.offset, case.groups, case.ridges = (
        np.arange(400) % 5,
        np.zeros(400),
        None,
        np.zeros(10),
    )
    case.options |= {"ridge": 0.0, "keep": [0], "fit_intercept": True}
    assert_proves(case, case.fit(), case.ranking()[0])
