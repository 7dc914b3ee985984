"""Figure 1 and sections 7.2 to 7.4 of "A systematic review of structured sparse learning"."""

import warnings
from collections import namedtuple

import numpy as np
import pywt
from bench import panels
from sklearn.exceptions import ConvergenceWarning

import fewest
from fewest import datasets, metrics, penalties

WaveletProblem = namedtuple("WaveletProblem", "image X y direct tree picture")


def relative_error(estimate, truth):
    return float(np.square(estimate - truth).sum() / np.square(truth).sum())


def tuned(estimator, X, y, grid=None):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The best .* end of the grid", ConvergenceWarning)
        return fewest.PathCV(estimator, grid=grid, n_jobs=1).fit(X, y)


def compare(bench, trial):
    """The table, and the first repeat's estimates by name."""
    table = bench.table(trial, [(seed, bench.quick) for seed in bench.seeds])
    first = table.filter(seed=0)
    return table.drop("estimate"), dict(zip(first["model"], map(np.array, first["estimate"]), strict=True))


def draw_coefficients(estimates, truth):
    figure, column = panels(len(estimates) + 1, 1, width=9, height=1.5, sharex=True, sharey=True)
    for axes, (name, values) in zip(column, {"truth": truth, **estimates}.items(), strict=True):
        axes.plot(values, linewidth=0.9, drawstyle="steps-mid")
        axes.set_title(name, fontsize="medium")
    column[-1].set_xlabel("feature")
    return figure


def bumps_trial(seed, quick):
    sample = datasets.make_gaussian_bumps(random_state=seed)
    models = {
        "best subset, k by extended BIC": fewest.BestSubsetRegressor(fit_intercept=False),
        "lasso, α by extended BIC": fewest.PathIC(fewest.Lasso(fit_intercept=False)),
    }
    return [
        {
            "model": name,
            "seed": seed,
            "right bases": metrics.support_recovery(sample.coef, model.fit(sample.X, sample.y)).exact,
            "largest error": np.abs(model.coef_ - sample.coef).max(),
            "estimate": model.coef_.tolist(),
        }
        for name, model in models.items()
    ]


def bumps(bench):
    (table, estimates), sample = compare(bench, bumps_trial), datasets.make_gaussian_bumps(random_state=0)
    figure, (left, right) = panels(1, 2, width=5)
    places = np.linspace(0, 50, len(sample.y))
    left.plot(places, sample.y, color="0.7", linewidth=0.8, label="observed")
    left.plot(places, sample.X, color="k", linewidth=0.6, linestyle=":")
    left.plot(places, sample.X @ next(iter(estimates.values())), color="C1", label="recovered")
    left.set(title="the signal and the six bases", xlabel="position")
    for place, (name, values) in enumerate({"truth": sample.coef, **estimates}.items()):
        right.bar(np.arange(1, 7) + (place - 1) / 4, values, 0.25, label=name)
    right.set(title="weights", xlabel="basis", ylim=(0, 4.3))
    left.legend(fontsize="small"), right.legend(fontsize="small")
    return figure, table


def fused_sample(seed, quick):
    return datasets.make_fused_signs(*((60, 50) if quick else ()), random_state=seed)


def paper_fused(**options):
    """The paper's strengths: 5e-4 on the coefficients and 5e-2 on their differences."""
    return fewest.SparseClassifier(penalties.Fused(0.0505, l1_ratio=1 / 101), fit_intercept=False, **options)


def fused_trial(seed, quick):
    sample, lasso = (
        fused_sample(seed, quick),
        fewest.SparseClassifier(penalties.L1(0.05), fit_intercept=False),
    )
    models = {
        "fused, the paper's strengths": paper_fused().fit(sample.X, sample.y),
        "lasso, the paper's strength": lasso.fit(sample.X, sample.y),
        "lasso, cross-validated": tuned(lasso, sample.X, sample.y),
    }
    records = []
    for name, model in models.items():
        # Signs say nothing of the scale, so each estimate gets the truth's length.
        scaled = model.coef_[0] * np.linalg.norm(sample.coef) / (np.linalg.norm(model.coef_) or 1.0)
        measured = {
            "relative error": relative_error(scaled, sample.coef),
            "true error rate": sample.population.error(model),
        }
        records.append({"model": name, "seed": seed, **measured, "estimate": scaled.tolist()})
    return records


def fused(bench):
    table, estimates = compare(bench, fused_trial)
    figure = draw_coefficients(estimates, fused_sample(0, bench.quick).coef)
    for axes in figure.axes:
        axes.set_ylim(-1, 2)
    return figure, table


def grouped_sample(seed, quick):
    return datasets.make_grouped_signal(*((40, 16, 4, 2) if quick else ()), random_state=seed)


def groups_trial(seed, quick):
    sample = grouped_sample(seed, quick)
    estimators = {
        "group lasso, cross-validated": fewest.GroupLasso(groups=sample.groups, fit_intercept=False),
        "lasso, cross-validated": fewest.Lasso(fit_intercept=False),
    }
    models = {name: tuned(estimator, sample.X, sample.y) for name, estimator in estimators.items()}
    return [
        {
            "model": name,
            "seed": seed,
            "relative error": relative_error(model.coef_, sample.coef),
            "recall": metrics.support_recovery(sample.coef, model).recall,
            "estimate": model.coef_.tolist(),
        }
        for name, model in models.items()
    ]


def groups(bench):
    table, estimates = compare(bench, groups_trial)
    return draw_coefficients(estimates, grouped_sample(0, bench.quick).coef), table


def wavelet_problem(seed, quick):
    """An image's 4,096 Haar coefficients with noise, and 1,152 Gaussian measurements that are as noisy."""
    image = datasets.make_rectangles(16 if quick else 64, random_state=seed)
    rng, coeffs = np.random.default_rng([seed, 1]), pywt.wavedec2(image, "haar")
    flat, slices, shapes = pywt.ravel_coeffs(coeffs)
    X = rng.standard_normal((len(flat) * 9 // 32, len(flat))) / np.sqrt(len(flat))
    # This gives direct sampling the paper's error.
    noise = np.sqrt(0.3567 * np.mean(flat**2))
    direct, y = flat + rng.normal(0, noise, len(flat)), X @ flat + rng.normal(0, noise, len(X))

    def picture(w):
        return pywt.waverec2(pywt.unravel_coeffs(w, slices, shapes, "wavedec2"), "haar")

    return WaveletProblem(image, X, y, direct, fewest.structures.wavelet_tree(coeffs), picture)


def wavelets_trial(seed, quick):
    image, X, y, direct, tree, picture = wavelet_problem(seed, quick)
    grid = np.abs(y @ X).max() / len(y) * np.geomspace(0.2, 0.005, 12)
    choices = {
        "lasso": (penalties.L1(), grid),
        "tree norm": (penalties.Tree(1.0, tree), grid),
        "best subtree": (penalties.TreeTopK(1, tree), [10, 20, 30, 45, 65, 90]),
    }
    estimates = {"direct sampling": direct}
    for name, (penalty, grid) in choices.items():
        estimates[name] = tuned(fewest.SparseRegressor(penalty, fit_intercept=False), X, y, grid).coef_
    return [
        {
            "model": name,
            "seed": seed,
            "relative error": relative_error(picture(w), image),
            "parsimony ratio": metrics.parsimony_ratio(w),
            "estimate": picture(w).ravel().tolist(),
        }
        for name, w in estimates.items()
    ]


def wavelets(bench):
    (table, estimates), image = compare(bench, wavelets_trial), wavelet_problem(0, bench.quick).image
    figure, row = panels(1, len(estimates) + 1, width=2.2, height=2.9)
    for axes, (name, values) in zip(row, {"truth": image, **estimates}.items(), strict=True):
        axes.imshow(values.reshape(image.shape), cmap="gray", vmin=0, vmax=image.max())
        error = "" if name == "truth" else f"\nerror {relative_error(values, image.ravel()):.2g}"
        axes.set_title(name + error, fontsize="medium")
        axes.set_axis_off()
    return figure, table
