"""Figures 1 to 4 of "Generalization Bounds for High-dimensional M-estimation under Sparsity Constraint"."""

import warnings
from typing import NamedTuple

import numpy as np
import polars as pl
from bench import draw_means, panels

import fewest
from fewest.datasets import make_sparse_classification, make_sparse_regression
from fewest.solvers import IHT

MOST_STEPS = 500
# The paper asks only for a small spread.
TAIL = 0.01
NARROW, WIDE = (300, 400, 550, 750, 1000), (500, 1000, 2500, 5000)
SIZES = (50, 75, 100, 200)


class Setting(NamedTuple):
    """One curve of one panel. `truth` goes to the generator."""

    panel: str
    curve: str
    k: int
    true_size: int
    truth: dict
    logistic: bool = False
    step: float | None = None


def trial(setting, n, seed, shrink):
    n, p, k, true_size = (count // shrink for count in (n, 1000, setting.k, setting.true_size))
    make = make_sparse_classification if setting.logistic else make_sparse_regression
    sample = make(n, p, true_size, random_state=seed, **setting.truth)
    kind = fewest.BestSubsetClassifier if setting.logistic else fewest.BestSubsetRegressor
    solvers = {
        "IHT": {"solver": IHT(setting.step, refit=False), "ridge": 0, "max_iter": MOST_STEPS},
        "default": {},
    }
    records = []
    for name, options in solvers.items():
        model, diverged = kind(k, fit_intercept=False, standardize=False, **options), False
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Separation")
            try:
                model.fit(sample.X, sample.y)
            except ValueError as error:
                if "diverged" not in str(error):
                    raise
                diverged = True
                model.set_params(solver__step=None).fit(sample.X, sample.y)
        predictor, population = sample.X @ model.coef_.ravel(), sample.population
        losses = (
            np.logaddexp(0, -sample.y * predictor) if setting.logistic else (sample.y - predictor) ** 2 / 2
        )
        excess = population.excess_risk(model) if setting.logistic else population.excess_risk(model, k)
        measured = {
            "training risk": losses.mean(),
            "gap": population.risk(model) - losses.mean(),
            "excess risk": excess,
        }
        labels = {
            "panel": setting.panel,
            "curve": setting.curve,
            "n / p": n / p,
            "seed": seed,
            "solver": name,
        }
        records.append(labels | measured | {"diverged": diverged})
    return records


def run(bench, *plans):
    """Each plan is a panel's settings, its sample sizes and the quantities to draw."""
    arguments = [
        (setting, n, seed, 25 if bench.quick else 1)
        for settings, sizes, _ in plans
        for setting in settings
        for n in sizes
        for seed in bench.seeds
    ]
    table, (figure, grid) = bench.table(trial, arguments), panels(len(plans), 2, width=5, squeeze=False)
    for row, (settings, _, quantities) in zip(grid, plans, strict=True):
        for axes, quantity in zip(row, quantities, strict=True):
            for color, setting in enumerate(settings):
                own = table.filter(panel=setting.panel, curve=setting.curve)
                style = {"color": f"C{color}", "x": "n / p", "y": quantity}
                draw_means(axes, own.filter(solver="IHT"), label=setting.curve, marker=".", **style)
                draw_means(axes, own.filter(solver="default"), band=False, linestyle="--", **style)
            scale = (
                "log" if table.filter(pl.col("panel") == settings[0].panel)[quantity].min() > 0 else "symlog"
            )
            axes.set_yscale(scale, **({"linthresh": 0.1} if scale == "symlog" else {}))
            axes.set(title=settings[0].panel, xlabel="n / p", ylabel=quantity)
        row[0].legend(fontsize="small")
    figure.suptitle(
        "Solid: plain IHT, with the range of the repeats. Dashed: the default solver.", fontsize="medium"
    )
    return figure, table


BOTH = ("gap", "excess risk")


def figure_1(bench):
    by_size = [Setting("(a) sparse truth, σ = 1", f"k = {k}", k, 50, {}) for k in SIZES]
    by_noise = [
        Setting("(b) sparse truth, k = 100", f"σ = {s}", 100, 50, {"noise": s}) for s in (0.1, 0.3, 0.5, 1)
    ]
    return run(bench, (by_size, NARROW, BOTH), (by_noise, NARROW, BOTH))


def figure_2(bench):
    settings = [Setting("nearly sparse truth", f"k = {k}", k, 50, {"tail": TAIL}) for k in SIZES]
    return run(bench, (settings, NARROW, BOTH))


def figure_3(bench):
    # The paper draws labels with the log odds 2 x · w, so its coefficients are doubled here.
    sparse, dense = (
        [Setting(panel, f"k = {k}", k, 50, {"signal": 2, "tail": 2 * tail}, logistic=True) for k in SIZES]
        for panel, tail in (("(a) logistic, sparse truth", 0), ("(b) logistic, nearly sparse truth", TAIL))
    )
    return run(bench, (sparse, WIDE, BOTH), (dense, WIDE, ("gap", "training risk")))


def figure_4(bench):
    by_signal = [
        Setting("(a) k = 100, signal r", f"r = {r}", 100, 100, {"signal": r}, step=0.5)
        for r in (0.1, 1, 5, 10)
    ]
    by_size = [
        Setting("(b) strong, nearly k-sparse truth", f"k = {k}", k, k, {"signal": 10, "tail": TAIL}, step=0.5)
        for k in (100, 150, 200, 250)
    ]
    return run(bench, (by_signal, NARROW[1:], BOTH), (by_size, WIDE, BOTH))
