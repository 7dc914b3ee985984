"""`fewest fit`."""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from fewest import penalties
from fewest.cli.files import read_table
from fewest.estimators import BestSubsetClassifier, BestSubsetRegressor, SparseClassifier, SparseRegressor
from fewest.selection import PathCV

_PENALTIES = {
    "lasso": penalties.L1,
    "elastic-net": penalties.L1L2,
    "mcp": penalties.MCP,
    "scad": penalties.SCAD,
    "fused": penalties.Fused,
}
_CLASS_LOSSES = ("logistic", "hinge", "squared_hinge")


def run_fit(
    path: Path, target: str, penalty: str, k: int | None, alpha: float | None, loss: str | None,
    options: dict[str, Any], *, as_json: bool,
) -> str:  # fmt: skip
    if penalty == "subset" and alpha is not None:
        raise ValueError("--alpha is the strength of a penalty. Name one, as in --penalty lasso.")
    if penalty != "subset" and k is not None:
        raise ValueError(f"--k is the size of a best subset. The strength of {penalty} is --alpha.")
    if penalty != "subset" and options["solver"] == "exact":
        raise ValueError(f"--exact proves a best subset, so it does not go with --penalty {penalty}.")
    table, response = read_table(path, target)
    n_values = response.n_unique()
    # Text that is nearly all distinct is an identifier, or numbers in another spelling.
    if not response.dtype.is_numeric() and not 2 <= n_values <= max(2, min(50, table.height / 4)):
        raise ValueError(
            f"The target {target!r} must hold numbers or a few classes, but has {n_values} distinct "
            f"values, such as {response.unique(maintain_order=True).head(4).to_list()}."
        )
    classify = loss in _CLASS_LOSSES if loss else n_values == 2 or not response.dtype.is_numeric()
    print(
        f"{'Classification' if classify else 'Regression'} of {target!r}, which has {n_values} distinct "
        f"values, on {table.height} rows and {table.width} features.",
        file=sys.stderr,
    )
    options = options | ({"loss": str(loss)} if loss else {})
    model: Any
    if penalty == "subset":
        model = (BestSubsetClassifier if classify else BestSubsetRegressor)(k, **options)
    else:
        model = (SparseClassifier if classify else SparseRegressor)(
            _PENALTIES[penalty](alpha or 0.0), **options
        )
        model = PathCV(model, _shuffled_folds(classify)) if alpha is None else model
    model.fit(table, response.to_numpy())
    chosen = {"alpha": model.alpha_} if isinstance(model, PathCV) else {}
    if chosen:
        print(f"Cross-validation chose alpha = {model.alpha_:.6g}.", file=sys.stderr)
        model = model.best_estimator_
    elif penalty == "subset" and k is None:
        print(f"Extended BIC chose k = {model.k_}.", file=sys.stderr)
    return json.dumps(_describe(model) | chosen, allow_nan=False) if as_json else str(model.summary())


def _shuffled_folds(classify: bool) -> Any:
    """Files are often sorted, which would make consecutive folds unlike each other."""
    from sklearn.model_selection import KFold, StratifiedKFold

    return (StratifiedKFold if classify else KFold)(5, shuffle=True, random_state=0)


def _describe(model: Any) -> dict[str, Any]:
    coefs, intercepts = (
        np.atleast_2d(model.coef_)[:, model.support_].tolist(),
        np.ravel(model.intercept_).tolist(),
    )
    result = {
        "features": model.selected_features_.tolist(),
        "coefficients": coefs[0] if len(coefs) == 1 else coefs,
        "intercept": intercepts[0] if len(coefs) == 1 else intercepts,
        "certificate": asdict(model.certificate_),
    }
    return result | ({"classes": model.classes_.tolist()} if hasattr(model, "classes_") else {})
