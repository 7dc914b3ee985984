"""How often `risk_interval` holds the fitted model's true risk, and how often a guarantee fails.

Usage: intervals.py [--draws N] [--seed S] [--only TEXT]
"""

import argparse
import warnings
from functools import partial
from multiprocessing import get_context

import numpy as np
from sklearn.model_selection import KFold, ShuffleSplit, TimeSeriesSplit
from threadpoolctl import threadpool_limits

import fewest
from fewest.datasets import make_sparse_classification, make_sparse_regression

REGRESSOR, CLASSIFIER = fewest.BestSubsetRegressor, fewest.BestSubsetClassifier
# Rows on which a risk with no closed form is measured.
FRESH = 100_000


def simulated(make, n, p, k, estimator, seed, cv=None, **options):
    sample = make(n, p, k, random_state=seed, **options)
    found = fewest.assess(estimator, sample.X, sample.y, cv, n_jobs=1)
    broken = found.guarantee and sample.population.error(found.guarantee.model) > found.guarantee.value
    return found, sample.population.risk(found.model), broken


def counts(seed):
    rng = np.random.default_rng(seed)
    X, coef = rng.standard_normal((150, 100)), np.r_[0.4, -0.3, 0.2, np.zeros(97)]
    found = fewest.assess(REGRESSOR(3, loss="poisson"), X, rng.poisson(np.exp(1 + X @ coef)), n_jobs=1)
    w, b = found.model.coef_, found.model.intercept_
    return found, np.exp(b + w @ w / 2) - np.exp(1 + coef @ coef / 2) * (b + w @ coef), None


def survival(seed, n=150):
    """The true risk is the mean partial likelihood of fresh tables of the same size."""
    rng = np.random.default_rng(seed)

    def times(signal):
        death, censoring = rng.exponential(np.exp(-signal)), rng.exponential(2.0, signal.shape)
        return np.minimum(death, censoring), death <= censoring

    X, coef = rng.standard_normal((n, 50)), np.r_[0.8, -0.5, 0.3, np.zeros(47)]
    estimator = fewest.SparseCox(fewest.penalties.L1(0.05))
    found = fewest.assess(estimator, X, np.column_stack(times(X @ coef)), n_jobs=1)
    both = np.array([coef, found.model.coef_])
    signal, predictor = rng.multivariate_normal([0, 0], both @ both.T, (n, FRESH // n)).T
    time, event = times(signal)
    predictor, event = (np.take_along_axis(one, (-time).argsort(axis=1), 1) for one in (predictor, event))
    return found, np.mean(event * (np.logaddexp.accumulate(predictor, axis=1) - predictor)), None


def graph(seed, p=40):
    covariance = 0.6 ** np.abs(np.subtract.outer(np.arange(p), np.arange(p)))
    X = np.random.default_rng(seed).multivariate_normal(np.zeros(p), covariance, 100)
    found = fewest.assess(fewest.GraphicalLasso(0.1), X, n_jobs=1)
    precision, mean = found.model.precision_.toarray(), found.model.location_
    squares = np.vdot(precision, covariance) + mean @ precision @ mean
    return found, (squares - np.linalg.slogdet(precision)[1] + p * np.log(2 * np.pi)) / 2, None


def heavy_tails(kind, n, seed):
    sample, rng = (
        make_sparse_regression(n, 20, 3, noise=0, random_state=seed),
        np.random.default_rng([seed, 1]),
    )
    if kind == "lognormal":
        noise = (rng.lognormal(size=n) - np.e**0.5) / np.sqrt(np.e * (np.e - 1))
    else:
        noise = rng.standard_t(kind, n) * np.sqrt(1 - 2 / kind)
    found = fewest.assess(REGRESSOR(3), sample.X, sample.y + noise, n_jobs=1)
    return found, sample.population.risk(found.model) + 0.5, None


def dependent(kind, degree, seed, n=400, p=30):
    """Rows and errors that share half their variance within groups, or that follow AR(1) in time."""
    rng, groups = np.random.default_rng(seed), np.arange(n) // max(int(degree), 1)
    values = rng.standard_normal((n, p + 1))
    if kind == "groups":
        values = (values + rng.standard_normal((n // degree, p + 1))[groups]) / np.sqrt(2)
        options = {"row_groups": groups}
    else:
        for row in range(1, n):
            values[row] = degree * values[row - 1] + np.sqrt(1 - degree**2) * values[row]
        options = {"cv": TimeSeriesSplit(5)}
    X, coef = values[:, 1:], np.r_[1, 0.5, 0.2, np.zeros(p - 3)]
    found = fewest.assess(REGRESSOR(3), X, X @ coef + values[:, 0], n_jobs=1, **options)
    return found, fewest.datasets.LinearPopulation(coef=coef).risk(found.model), None


linear, logistic = partial(simulated, make_sparse_regression), partial(simulated, make_sparse_classification)
CASES = {
    "100 × 60, k = 4, effects ±1": partial(linear, 100, 60, 4, REGRESSOR(4), equal=True),
    "100 × 60, k = 4, Gaussian effects": partial(linear, 100, 60, 4, REGRESSOR(4)),
    "100 × 60, k = 4, effects ±0.3": partial(linear, 100, 60, 4, REGRESSOR(4), equal=True, signal=0.3),
    "100 × 1,000, k = 10, effects ±1": partial(linear, 100, 1000, 10, REGRESSOR(10), equal=True),
    "100 × 1,000, k = 10, effects ±0.5": partial(
        linear, 100, 1000, 10, REGRESSOR(10), equal=True, signal=0.5
    ),
    "100 × 1,000, k = 10, Gaussian effects": partial(linear, 100, 1000, 10, REGRESSOR(10)),
    "100 × 1,000, k = 10, of which 5 true": partial(
        linear, 100, 1000, 5, REGRESSOR(10), equal=True, signal=0.6
    ),
    "100 × 1,000, k = 10, pure noise": partial(linear, 100, 1000, 0, REGRESSOR(10)),
    "100 × 1,000, k = 1, pure noise": partial(linear, 100, 1000, 0, REGRESSOR(1)),
    "100 × 200, k by extended BIC": partial(linear, 100, 200, 4, REGRESSOR(), equal=True, signal=0.45),
    "100 × 500, lasso": partial(linear, 100, 500, 10, fewest.Lasso(0.15)),
    "300 × 100, lasso by PathCV": partial(linear, 300, 100, 10, fewest.PathCV(fewest.Lasso()), signal=0.3),
    "500 × 1,000, k = 10, correlation 0.8": partial(
        linear, 500, 1000, 10, REGRESSOR(10), signal=0.4, correlation=0.8
    ),
    "2,000 × 100, k = 10": partial(linear, 2000, 100, 10, REGRESSOR(10), signal=0.3),
    "2,000 × 2,500, k = 10": partial(linear, 2000, 2500, 10, REGRESSOR(10), signal=0.15),
    "100 × 60, five folds": partial(linear, 100, 60, 4, REGRESSOR(4), cv=KFold(5)),
    "200 × 60, one split": partial(
        linear, 200, 60, 4, REGRESSOR(4), cv=ShuffleSplit(1, test_size=0.3, random_state=0)
    ),
    "400 × 30, groups of 10 rows": partial(dependent, "groups", 10),
    "400 × 30, 5 groups": partial(dependent, "groups", 80),
    "400 × 30, in time, correlation 0.6": partial(dependent, "time", 0.6),
    "400 × 30, in time, correlation 0.97": partial(dependent, "time", 0.97),
    "100 × 20, t₅ noise": partial(heavy_tails, 5, 100),
    "100 × 20, t₃ noise": partial(heavy_tails, 3, 100),
    "1,000 × 20, t₃ noise": partial(heavy_tails, 3, 1000),
    "200 × 20, lognormal noise": partial(heavy_tails, "lognormal", 200),
    "logistic, 100 × 60, k = 4": partial(logistic, 100, 60, 4, CLASSIFIER(4), equal=True, signal=1.5),
    "logistic, 100 × 20, nearly separable": partial(
        logistic, 100, 20, 2, CLASSIFIER(2), equal=True, signal=8
    ),
    "logistic, 150 × 500, k = 5": partial(logistic, 150, 500, 5, CLASSIFIER(5), equal=True, signal=1.5),
    "logistic, 100 × 1,000, pure noise": partial(logistic, 100, 1000, 0, CLASSIFIER(5)),
    "logistic, 2,000 × 100, k = 5": partial(logistic, 2000, 100, 5, CLASSIFIER(5)),
    "Poisson, 150 × 100, k = 3": counts,
    "Cox lasso, 150 × 50": survival,
    "graphical lasso, 100 × 40": graph,
}


def trial(name, seed):
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        found, truth, broken = CASES[name](seed)
    lower, upper = found.risk_interval
    return (
        truth,
        truth < lower,
        truth > upper,
        upper - lower,
        found.has_skill,
        np.nan if broken is None else broken,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=200)
    parser.add_argument("--seed", type=int, default=50_000)
    parser.add_argument("--only", default="")
    options = parser.parse_args()
    print(
        "| Problem | True risk | Covered | Truth above | Width | Skill shown | Guarantee failed |\n|---"
        + "|--:" * 6
        + "|"
    )
    with get_context("spawn").Pool() as pool:
        for name in (name for name in CASES if options.only in name):
            seeds = range(options.seed, options.seed + options.draws)
            truth, below, above, width, skill, broken = np.array(pool.map(partial(trial, name), seeds)).T
            cells = [
                f"{np.median(truth):.2f}",
                f"{1 - below.mean() - above.mean():.1%}",
                f"{above.mean():.1%}",
                f"{np.median(width):.2f}",
                f"{skill.mean():.0%}",
                "" if np.isnan(broken).all() else f"{broken.sum():.0f} times",
            ]
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
