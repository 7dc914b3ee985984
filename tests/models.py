"""Random problems for every loss, with the documented objective written out in CVXPY and NumPy."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np
from oracles import simulate

import fewest
from fewest import losses
from fewest.estimators.data import Data
from fewest.solvers.base import Settings

REGRESSIONS = ["squared", "huber", "quantile", "poisson", "multi-task"]
CLASSIFICATIONS = [
    "logistic",
    "hinge",
    "squared_hinge",
    "multinomial",
    "3-class hinge",
    "3-class squared_hinge",
]
KINDS = [*REGRESSIONS, *CLASSIFICATIONS, "cox"]
SMOOTH = [kind for kind in KINDS if kind not in ("quantile", "hinge", "3-class hinge")]


@dataclass
class Sample:
    kind: str
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    offset: np.ndarray

    @classmethod
    def draw(cls, kind, seed=0, n=40, p=9, uneven=True):
        rng = np.random.default_rng([seed, n, p])
        X, signal = simulate(seed, n=n, p=p, k=min(p, 3), noise=2.0)
        several = np.column_stack([signal, X[:, 0] + rng.normal(size=n), rng.normal(size=n)])
        if kind in ("poisson", "cox"):
            y = rng.poisson(np.exp(signal / 4 + 0.5)) * 1.0
            y = y if kind == "poisson" else np.column_stack([y + rng.integers(1, 5, n), rng.random(n) < 0.7])
        elif kind == "multinomial" or kind.startswith("3-class"):
            y = several.argmax(axis=1)
        else:
            y = several if kind == "multi-task" else signal if kind in REGRESSIONS else (signal > 0) * 1
        width = 3 if kind in ("multi-task", "multinomial") or kind.startswith("3-class") else 1
        weights = (
            rng.integers(0, 4, n) * 1.0 if kind == "cox" else rng.uniform(0, 2, n) * (rng.random(n) > 0.1)
        )
        if not uneven:
            return cls(kind, X, y, np.ones(n), np.zeros((n, width)))
        return cls(
            kind, X * rng.uniform(0.3, 3, p) + rng.normal(size=p), y, weights, rng.normal(0, 0.3, (n, width))
        )

    @property
    def extras(self):
        return {"sample_weight": self.weights, "offset": self.offset}

    @property
    def loss(self):
        return {"multi-task": "squared", "multinomial": "logistic"}.get(self.kind, self.kind.split()[-1])

    def estimator(self, penalty=None, **options):
        if self.kind == "cox":
            return fewest.SparseCox(penalty, **options)
        model = fewest.SparseRegressor if self.kind in REGRESSIONS else fewest.SparseClassifier
        return model(penalty, loss=losses.Quantile(0.3) if self.kind == "quantile" else self.loss, **options)

    def fit(self, penalty, X=None, **options):
        return self.estimator(penalty, **options).fit(self.X if X is None else X, self.y, **self.extras)

    def mean_loss(self, w, b):
        """A CVXPY expression, for w with a row for each feature and b of shape (1, outputs)."""
        y, weights = self.y, self.weights / self.weights.sum()
        eta = self.X @ w + np.ones((len(y), 1)) @ b + self.offset
        if self.kind == "cox":
            return self._partial_likelihood(eta[:, 0])
        if self.kind == "multinomial":
            return weights @ (cp.log_sum_exp(eta, axis=1) - cp.sum(cp.multiply(np.eye(3)[y], eta), axis=1))
        y = y.reshape(len(y), -1)
        if self.kind in CLASSIFICATIONS:
            margin = cp.multiply(2 * (np.eye(3)[self.y] if eta.shape[1] == 3 else y) - 1, eta)
        rows = {
            "squared": lambda: cp.square(y - eta) / 2,
            "huber": lambda: cp.huber(y - eta, 1.35) / 2,
            "quantile": lambda: cp.maximum(0.3 * (y - eta), -0.7 * (y - eta)),
            "poisson": lambda: cp.exp(eta) - cp.multiply(y, eta),
            "logistic": lambda: cp.logistic(-margin),
            "hinge": lambda: cp.pos(1 - margin),
            "squared_hinge": lambda: cp.square(cp.pos(1 - margin)),
        }[self.loss]()
        return cp.sum(weights @ rows)

    def _partial_likelihood(self, eta):
        time, event, counts = self.y[:, 0], self.y[:, 1] > 0, self.weights
        total = -(counts * event) @ eta
        for moment in np.unique(time[event]):
            tied, at_risk = event & (time == moment), (time >= moment) & (counts > 0)
            deaths = int(counts[tied].sum())
            for earlier in range(deaths):
                total += cp.log_sum_exp(
                    eta[at_risk] + np.log((counts * (1 - tied * earlier / deaths))[at_risk])
                )
        return total / counts.sum()

    def minimum(self, penalty=lambda w: 0, constraints=lambda w: [], intercept=True, bounds=None):
        """The objective at CVXPY's answer, once that is truly within `bounds`."""
        w, b = cp.Variable((self.X.shape[1], self.offset.shape[1])), cp.Variable((1, self.offset.shape[1]))
        objective = self.mean_loss(w, b * (intercept and self.kind != "cox")) + penalty(w)
        held = [] if bounds is None else [w >= max(bounds[0], -1e3), w <= min(bounds[1], 1e3)]
        cp.Problem(cp.Minimize(objective), constraints(w) + held).solve("CLARABEL", canon_backend="SCIPY")
        w.value = w.value if bounds is None else w.value.clip(*bounds)
        return float(objective.value)

    def loss_at(self, coefs, intercept):
        w = np.reshape(coefs, (-1, self.X.shape[1])).T
        return float(self.mean_loss(cp.Constant(w), cp.Constant(np.reshape(intercept, (1, -1)))).value)


def largest_strength(sample, penalty):
    """Where a default path starts, without the hundred fits on it."""
    data = Data.read(sample.X, sample.y, **sample.extras)
    return sample.estimator(penalty)._task(data, Settings()).grid(None)[0]


def by_feature(model):
    return np.atleast_2d(model.coef_).T


def formula(penalty, t):
    """A scalar penalty's documented value at the magnitudes t."""
    alpha, gamma = penalty.alpha, getattr(penalty, "gamma", np.inf)
    flat = np.minimum(t, gamma * alpha)
    return {
        "L1": lambda: alpha * t,
        "L1L2": lambda: alpha * (penalty.l1_ratio * t + (1 - penalty.l1_ratio) * t * t / 2),
        "L0": lambda: alpha * (t > 0),
        "Lq": lambda: alpha * t**penalty.q,
        "LogSum": lambda: alpha * np.log1p(t / penalty.theta),
        "CappedL1": lambda: alpha * np.minimum(t, penalty.theta),
        "MCP": lambda: alpha * flat - flat**2 / (2 * gamma),
        "SCAD": lambda: alpha * flat - np.maximum(flat - alpha, 0) ** 2 / (2 * (gamma - 1)),
    }[type(penalty).__name__]()
