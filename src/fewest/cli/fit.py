"""`fewest fit`."""

import json
import sys
from dataclasses import asdict
from pathlib import Path

from fewest.cli.files import read_table
from fewest.estimators import BestSubsetClassifier, BestSubsetRegressor


def run_fit(path: Path, target: str, k: int | None, *, standardize: bool, as_json: bool) -> str:
    table, response = read_table(path, target)
    n_values = response.n_unique()
    classify = n_values == 2
    if not classify and not response.dtype.is_numeric():
        raise ValueError(
            f"The target {target!r} must hold numbers or exactly two classes, but has {n_values} distinct "
            f"values, such as {response.unique(maintain_order=True).head(4).to_list()}."
        )
    task = "Classification" if classify else "Regression"
    print(
        f"{task} of {target!r}, which has {n_values} distinct values, "
        f"on {table.height} rows and {table.width} features.",
        file=sys.stderr,
    )
    preset = BestSubsetClassifier if classify else BestSubsetRegressor
    model = preset(k, standardize=standardize).fit(table, response.to_numpy())
    if k is None:
        print(f"Extended BIC chose k = {model.k_}.", file=sys.stderr)
    if not as_json:
        return model.summary()
    result = {
        "features": model.selected_features_.tolist(),
        "coefficients": model.coef_.ravel()[model.support_].tolist(),
        "intercept": float(model.intercept_[0] if classify else model.intercept_),
        "certificate": asdict(model.certificate_),
    }
    if classify:
        result["classes"] = model.classes_.tolist()
    return json.dumps(result, allow_nan=False)
