"""Every estimator and selector, behind one way of making, fitting and comparing them."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fewest
from fewest import penalties as P

Regressor, Classifier = fewest.SparseRegressor, fewest.SparseClassifier
#: The structures tie only this many first columns, so that others can be added without changing them.
TIED = 6


def chain(p):
    return np.column_stack([np.arange(min(p, TIED) - 1), np.arange(1, min(p, TIED))])


def labels(p):
    return np.where(np.arange(p) < TIED, np.arange(p) // 2, np.arange(p))


def parents(p):
    return np.where(np.arange(p) < TIED, (np.arange(p) - 1) // 2, -1)


def overlapping(p):
    return [*chain(p).tolist(), *([index] for index in range(p) if index >= TIED or p == 1)]


@dataclass(frozen=True)
class Entrant:
    #: From the number of columns and the estimator's keywords.
    make: Callable
    #: "numbers", "counts", "tasks", "classes", "three classes", "survival" or "graph".
    response: str = "numbers"
    traits: str = ""

    def has(self, trait):
        return (
            trait in self.traits.split()
            or trait == self.response
            or (trait == "classifies" and "classes" in self.response)
        )

    def draw(self, seed=0, n=60, p=TIED):
        """Values that single precision holds exactly."""
        rng = np.random.default_rng(seed)
        X = rng.standard_normal((n, p))
        X[:, 1:] += 0.5 * X[:, :-1]
        X = (X * 8).round() / 8
        signal = X[:, :2].sum(axis=1) - X[:, p // 2] + rng.standard_normal(n)
        return X, {
            "numbers": signal,
            "counts": rng.poisson(np.exp(signal / 3)) + 1.0,
            "tasks": np.column_stack([signal, X[:, 0] + rng.standard_normal(n)]),
            "classes": 1 * (signal > np.median(signal)),
            "three classes": signal.argsort().argsort() * min(n, 3) // n,
            "survival": np.column_stack([np.exp(-signal).round(2), np.arange(n) % 4 < 3]),
            "graph": None,
        }[self.response]

    def fit(self, X, y, sample_weight=None, **options):
        model = self.make(X.shape[1], **{"standardize": True} | options)
        with warnings.catch_warnings():
            if self.has("selects"):
                warnings.filterwarnings("ignore", "The best")
            return (model.partial_fit if self.has("online") else model.fit)(X, y, sample_weight=sample_weight)


def weights_of(model):
    return (
        model.partial_correlations_.toarray() if hasattr(model, "precision_") else np.atleast_2d(model.coef_)
    )


def assert_sound(model):
    """Finite, with a certificate that agrees with itself."""
    found = model.certificate_
    assert np.isfinite(weights_of(model)).all()
    assert np.isfinite(getattr(model, "intercept_", 0)).all()
    assert found.lower_bound <= found.objective < np.inf
    assert found.gap == pytest.approx(
        found.objective - found.lower_bound, abs=1e-9 * (1 + abs(found.objective))
    )
    assert found.status != "stopped"


def assert_same(found, expected, columns=slice(None), factors=1.0):
    """`columns` are those of `found` that match `expected`'s, in units that are `factors` times as large."""
    assert_sound(found)
    if hasattr(found, "precision_"):
        assert_allclose(weights_of(found)[columns][:, columns], weights_of(expected), atol=2e-3)
        return
    assert found.certificate_.objective == pytest.approx(expected.certificate_.objective, abs=1e-5)
    # A loss with a kink may have many best models.
    if getattr(found, "loss", None) not in ("hinge", "quantile"):
        assert_allclose(weights_of(found)[:, columns] * factors, weights_of(expected), atol=1e-2)


def _guided(p, **options):
    return fewest.GraphGuidedClassifier(0.02, 0.3, **options)


def _tuned(selector, inner, **settings):
    return lambda p, **options: selector(inner(**options), **settings)


ENTRANTS = {
    "best subset": Entrant(lambda p, k=2, **o: fewest.BestSubsetRegressor(k, **o), traits="subset"),
    "best subset classifier": Entrant(
        lambda p, k=2, **o: fewest.BestSubsetClassifier(k, **o), "classes", "subset ridged"
    ),
    "proved subset": Entrant(
        lambda p, k=2, **o: fewest.BestSubsetRegressor(k, solver="exact", **o), traits="subset"
    ),
    "Poisson subset": Entrant(
        lambda p, k=2, **o: Regressor(P.TopK(k), loss="poisson", **o), "counts", "subset"
    ),
    "open size": Entrant(lambda p, **o: fewest.BestSubsetRegressor(**o), traits="criterion"),
    "open size classifier": Entrant(
        lambda p, **o: fewest.BestSubsetClassifier(**o), "classes", "criterion ridged"
    ),
    "lasso": Entrant(lambda p, **o: fewest.Lasso(0.1, **o), traits="l1"),
    "online lasso": Entrant(lambda p, **o: fewest.Lasso(0.1, **o), traits="l1 online"),
    "elastic net": Entrant(lambda p, **o: fewest.ElasticNet(0.1, **o), "tasks"),
    "Huber MCP": Entrant(lambda p, **o: Regressor(P.MCP(0.2), loss="huber", **o)),
    "quantile": Entrant(lambda p, **o: Regressor(P.L1(0.05), loss="quantile", **o), traits="l1"),
    "Poisson": Entrant(lambda p, **o: Regressor(P.L1(0.1), loss="poisson", **o), "counts", "l1"),
    "logistic": Entrant(lambda p, **o: Classifier(P.L1(0.03), **o), "classes", "l1"),
    "multinomial": Entrant(lambda p, **o: Classifier(P.L1(0.05), **o), "three classes", "l1"),
    "hinge": Entrant(lambda p, **o: Classifier(P.L1(0.05), loss="hinge", **o), "classes", "l1"),
    "Cox": Entrant(lambda p, **o: fewest.SparseCox(P.L1(0.05), **o), "survival", "l1"),
    "group lasso": Entrant(lambda p, **o: fewest.GroupLasso(0.1, labels(p), **o), traits="ordered"),
    "latent groups": Entrant(
        lambda p, **o: Regressor(P.LatentGroup(0.1, overlapping(p)), **o), traits="ordered"
    ),
    "fused lasso": Entrant(lambda p, **o: fewest.FusedLasso(0.1, chain(p), 0.5, **o), traits="ordered"),
    "tree": Entrant(
        lambda p, **o: Classifier(P.Tree(0.02, parents(p)), loss="squared_hinge", **o), "classes", "ordered"
    ),
    "subtree": Entrant(lambda p, k=2, **o: Regressor(P.TreeTopK(k, parents(p)), **o), traits="ordered"),
    "graph-guided": Entrant(_guided, "classes", "ridged"),
    "PathCV": Entrant(
        _tuned(fewest.PathCV, fewest.Lasso, cv=2, grid=[1, 0.1, 1e-4]), traits="selects resamples"
    ),
    "PathIC": Entrant(_tuned(fewest.PathIC, fewest.Lasso), traits="selects criterion"),
    "graphical lasso": Entrant(lambda p, **o: fewest.GraphicalLasso(0.1, **o), "graph"),
    "latent graph": Entrant(lambda p, **o: fewest.LatentGraphicalLasso(0.2, 0.3, **o), "graph"),
}


def entrants(*needs, but=()):
    """Parametrises a test over those with every one of these traits, and none of those in `but`."""
    chosen = {
        name: one for name, one in ENTRANTS.items() if all(map(one.has, needs)) and not any(map(one.has, but))
    }
    assert chosen
    return pytest.mark.parametrize("entrant", chosen.values(), ids=chosen)
