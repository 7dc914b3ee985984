"""The pairs of width.py that have a peer and no race of their own: one fit each, scored here.

Usage: python benchmarks/width_peers.py PYTHON [SEED], where PYTHON has abess and scikit-learn.
"""

import pickle
import subprocess
import sys
import warnings

import numpy as np
from width import SHARE, estimator, least_time, simulate

import fewest
from fewest import penalties

#: Each peer's call, from X and alpha.
PEERS = {
    ("subset", "poisson"): "abess.PoissonRegression(support_size=10)",
    ("subset", "multinomial"): "abess.MultinomialRegression(support_size=10)",
    ("subset", "cox"): "abess.CoxPHSurvivalAnalysis(support_size=10)",
    ("lasso", "quantile"): "linear_model.QuantileRegressor(alpha=alpha)",
    (
        "lasso",
        "squared_hinge",
    ): "svm.LinearSVC(penalty='l1', C=1 / (alpha * len(X)), intercept_scaling=100, tol=1e-3)",
}
PEER = """
import pickle, sys, time, abess, numpy as np
from sklearn import linear_model, svm
call, X, y, alpha = pickle.load(sys.stdin.buffer)
X, y, times = np.array(X), np.array(y), []
while len(times) < 5 and sum(times) < 1:
    start = time.perf_counter()
    model = eval(call).fit(X, y)
    times.append(time.perf_counter() - start)
coefs = np.reshape(model.coef_.T if 'Multi' in call else model.coef_, (-1, X.shape[1]))
pickle.dump((min(times), coefs.tolist(), np.ravel(model.intercept_).tolist()), sys.stdout.buffer)
"""


def objective(loss, X, y, alpha, coefs, intercepts):
    """Above the loss's least value. The lifetimes have no ties."""
    etas = X @ np.atleast_2d(coefs).T + (0 if loss == "cox" else intercepts)
    eta = etas[:, 0]
    if loss == "cox":
        order = np.argsort(-y[:, 0])
        losses = (np.logaddexp.accumulate(eta[order]) - eta[order]) * y[order, 1]
    else:
        losses = {
            "poisson": lambda: np.exp(eta) - y * eta - y + y * np.log(np.maximum(y, 1)),
            "multinomial": lambda: np.logaddexp.reduce(etas, axis=1) - etas[np.arange(len(y)), y],
            "quantile": lambda: 0.5 * np.abs(y - eta),
            "squared_hinge": lambda: np.maximum(1 - (2 * y - 1) * eta, 0) ** 2,
        }[loss]()
    return losses.mean() + alpha * np.abs(coefs).sum()


def race(python, size, seed, name, loss):
    X, responses = simulate(size, seed)
    y, alpha = responses[loss], 0.0
    if name == "lasso":
        alpha = float(
            SHARE * fewest.fit_path(estimator(loss, penalties.L1()).set_params(time_limit=0), X, y).grid[0]
        )
    model, call = estimator(loss, penalties.L1(alpha) if alpha else penalties.TopK(10)), PEERS[name, loss]
    ours = min(least_time(lambda _: model.fit(X, y), None) for _ in range(2))
    # Lists pass between versions of NumPy.
    question = pickle.dumps((call, X.tolist(), y.tolist(), alpha), protocol=4)
    theirs, *answer = pickle.loads(
        subprocess.check_output([python, "-W", "ignore", "-c", PEER], input=question)
    )
    excess = (
        objective(loss, X, y, alpha, *answer) / objective(loss, X, y, alpha, model.coef_, model.intercept_)
        - 1
    )
    peer = "abess" if name == "subset" else "scikit-learn"
    return f"| {name}, {loss} | {size} | {1e3 * ours:.3g} | {peer} | {theirs / ours:.2g}× | {excess:+.2%} |"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print("| Pair | Size | fewest, ms | Peer | Its time | Its objective |\n|---|---|--:|---|--:|--:|")
    for pair in PEERS:
        for shape in ("small", "large"):
            print(race(sys.argv[1], shape, int(sys.argv[2]) if len(sys.argv) > 2 else 0, *pair), flush=True)
