"""Each solver's progress on the review's problems, in place of its table of convergence rates."""

import time

import numpy as np
import polars as pl
import recovery
from bench import panels
from sklearn.base import clone

import fewest
from fewest import penalties

# A run is cut short once it has taken this many seconds.
PATIENCE = 2.0


def problems(quick):
    fused, grouped = recovery.fused_sample(0, quick), recovery.grouped_sample(0, quick)
    _, X, y, _, tree, _ = recovery.wavelet_problem(0, quick)
    yield "fused, logistic", recovery.paper_fused(), fused.X, fused.y
    yield "group lasso", fewest.GroupLasso(0.03, grouped.groups, fit_intercept=False), grouped.X, grouped.y
    penalty = penalties.Tree(0.02 * np.abs(y @ X).max() / len(y), tree)
    yield "wavelet tree", fewest.SparseRegressor(penalty, fit_intercept=False), X, y


def progress(estimator, X, y, quick):
    """Fresh fits with ever more iterations allowed, until one is proved best or takes too long."""
    clone(estimator).set_params(max_iter=3).fit(X, y)
    for limit in np.unique(np.geomspace(1, 2**14, 4 if quick else 22).round().astype(int)).tolist():
        model, start = clone(estimator).set_params(max_iter=limit), time.perf_counter()
        certificate, seconds = model.fit(X, y).certificate_, time.perf_counter() - start
        yield {"iterations": model.n_iter_, "seconds": seconds, "objective": certificate.objective}
        if certificate.status != "stopped" or seconds > PATIENCE:
            return


def convergence(bench):
    records = []
    for name, estimator, X, y in problems(bench.quick):
        least = clone(estimator).set_params(tol=1e-12).fit(X, y).certificate_.objective
        for solver in ("auto", "fista", "admm", "primal_dual"):
            for point in progress(clone(estimator).set_params(solver=solver, tol=1e-9), X, y, bench.quick):
                excess = max(point["objective"] / least - 1, 1e-12)
                records.append({"problem": name, "solver": solver, **point, "excess": excess})
    table, (figure, grid) = pl.DataFrame(records), panels(2, 3, width=3.7, height=2.9, sharey=True)
    for column, ((name,), own) in zip(grid.T, table.group_by("problem", maintain_order=True), strict=True):
        for axes, measure in zip(column, ("iterations", "seconds"), strict=True):
            for (solver,), run in own.group_by("solver", maintain_order=True):
                axes.loglog(run[measure], run["excess"], marker=".", label=solver)
            axes.set_xlabel(measure)
        column[0].set_title(name)
    figure.supylabel("objective above the least, as a share of it", fontsize="medium")
    grid[0, 0].legend(fontsize="small")
    return figure, table
