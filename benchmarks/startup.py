"""Time an import and a first fit in a new process, beside scikit-learn's Lasso."""

import os
import subprocess
import sys
import tempfile
import time

DATA = (
    "import numpy as np; X = np.random.default_rng(0).standard_normal((100, 1000)); y = X[:, 0] + X[:, 1]**3"
)
LASSO = "from sklearn.linear_model import Lasso; Lasso(0.1).fit(X, y)"
FITS = {
    "BestSubsetRegressor": "fewest.BestSubsetRegressor(5).fit(X, y)",
    "BestSubsetClassifier": "fewest.BestSubsetClassifier(5).fit(X, y > 0)",
    "BestSubsetRegressor, groups": "fewest.BestSubsetRegressor(5, np.arange(1000) // 4).fit(X, y)",
    "BestSubsetClassifier, groups": "fewest.BestSubsetClassifier(5, np.arange(1000) // 4).fit(X, y > 0)",
    "Lasso": "fewest.Lasso(0.1).fit(X, y)",
    "SparseClassifier": "fewest.SparseClassifier().fit(X, y > 0)",
    "GroupLasso": "fewest.GroupLasso(0.1, np.arange(1000) // 4).fit(X, y)",
    "ElasticNet": "fewest.ElasticNet(0.1).fit(X, y)",
    "SparseRegressor": "fewest.SparseRegressor(fewest.penalties.MCP(0.3)).fit(X, y)",
    "SparseCox": "fewest.SparseCox().fit(X[:, :50], np.column_stack([y, X[:, 2] > -1]))",
    "FusedLasso": "fewest.FusedLasso(0.3, l1_ratio=0.5).fit(X, y)",
    "GraphGuidedClassifier": "fewest.GraphGuidedClassifier().fit(X[:, :50], y > 0)",
    "LatentGraphicalLasso": "fewest.LatentGraphicalLasso(0.3).fit(X[:, :20])",
    "GraphicalLasso": "fewest.GraphicalLasso(0.3).fit(X[:, :200])",
    "BestSubsetRegressor, exact": "fewest.BestSubsetRegressor(2, solver='exact').fit(X, y)",
}


def seconds(code, cache):
    # An installed package has its bytecode.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    started = time.perf_counter()
    subprocess.run(
        [sys.executable, "-c", f"{DATA}; {code}"], env=os.environ | {"NUMBA_CACHE_DIR": cache}, check=True
    )
    return time.perf_counter() - started


def format_startup():
    lasso = min(seconds(LASSO, "") for _ in range(6))
    lines = [
        "### Import and first fit",
        "",
        f"Seconds beyond the {lasso:.2f} s of scikit-learn's Lasso. The targets are 3 s and 0.5 s.",
        "",
        "| Estimator | Nothing compiled | Afterwards |",
        "|---|--:|--:|",
    ]
    for name, fit in FITS.items():
        with tempfile.TemporaryDirectory() as cache:
            cold, *warm = (seconds(f"import fewest; {fit}", cache) for _ in range(4))
        lines.append(f"| {name} | {cold - lasso:.1f} | {min(warm) - lasso:.2f} |")
    return "\n".join(lines)


if __name__ == "__main__":
    print(format_startup())
