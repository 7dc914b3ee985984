"""One model of each kind that can be saved. Running this writes any file that `saved/` lacks for today's
format.
"""

import json
from pathlib import Path

import numpy as np
from frames import clinic
from sklearn.base import clone
from sklearn.model_selection import KFold

import fewest
from fewest import losses, penalties, solvers, storage

FOLDER = Path(__file__).parent / "saved"
FRAME, Y = clinic(40)
FRAME.loc[3, "dose"] = np.nan
NUMBERS = FRAME[["age", "dose", "income"]].assign(y=Y)
CLASSES = np.array(["high", "low", "mid"])[np.digitize(Y, [0, 2])]
SURVIVAL = np.column_stack([np.exp(-Y).round(2), np.arange(40) % 4 > 0])
FILL = {"missing": "impute", "standardize": True}
CASES = {
    "sparse-regressor": (
        fewest.SparseRegressor(
            penalties.Adaptive(penalties.L1(0.1)), loss=losses.Huber(2), bounds=(-np.inf, 9), **FILL
        ),
        Y,
    ),
    "sparse-classifier": (
        fewest.SparseClassifier(penalties.MCP(0.1), ridge=0.1, class_weight={"low": 2}, **FILL),
        CLASSES,
    ),
    "cox": (fewest.SparseCox(penalties.Tree(0.1, {"site": "dose"}), **FILL), SURVIVAL),
    "subset-regressor": (fewest.BestSubsetRegressor(2, solver=solvers.Exact(n_best=2), **FILL), Y),
    "subset-classifier": (fewest.BestSubsetClassifier(2, solver=solvers.IHT(n_iter=3), **FILL), Y > 1),
    "lasso": (fewest.Lasso(0.2, keep=["sex"], **FILL), np.column_stack([Y, Y**2])),
    "elastic-net": (fewest.ElasticNet(0.2, loss="poisson", **FILL), np.abs(Y).round()),
    "group-lasso": (fewest.GroupLasso(0.2, {"who": ["age", "sex"]}, **FILL), Y),
    "fused-lasso": (fewest.FusedLasso(0.2, fewest.structures.grid((2, 4)), **FILL), Y),
    "graph-guided": (fewest.GraphGuidedClassifier(0.01, 0.1, **FILL), Y > 1),
    "path-cv": (
        fewest.PathCV(fewest.Lasso(**FILL), KFold(3, shuffle=True, random_state=0), grid=[9, 0.3, 0.1, 1e-3]),
        Y,
    ),
    "path-ic": (fewest.PathIC(fewest.BestSubsetRegressor(8, **FILL)), Y),
    "graphical-lasso": (fewest.GraphicalLasso(0.1, "rank", **FILL), None),
    "latent-graph": (fewest.LatentGraphicalLasso(0.3, 0.2, **FILL), None),
    "graph-path-ic": (fewest.PathIC(fewest.GraphicalLasso(**FILL), grid=[2, 0.3, 0.1, 0]), None),
    "online-lasso": (fewest.Lasso(0.2, **FILL), Y),
    "online-guided": (
        fewest.GraphGuidedClassifier(0.01, 0.1, solver=solvers.SGD(batch_size=8), **FILL),
        Y > 1,
    ),
}


def fit(name):
    estimator, y = CASES[name]
    if name.startswith("online"):
        return clone(estimator).partial_fit(FRAME[:30], y[:30]).partial_fit(FRAME[30:], y[30:])
    return estimator.fit(NUMBERS if y is None else FRAME, y)


def results(model):
    """Numbers that depend on all of a model, for rows that no random generator has a hand in."""
    rows = {
        "age": [30, 70],
        "site": ["east", None],
        "dose": [None, 1.5],
        "smoker": [True, False],
        "sex": ["m", "f"],
    }
    rows |= {
        "visit": np.array(["2021-05-01", "2022-01-01"], "M8[s]"),
        "ward": ["z", "x"],
        "income": [900.0, 7e3],
        "y": [0.0, 2],
    }
    frame = type(FRAME)(rows)
    if hasattr(model, "precision_"):
        return [model.score(frame), *model.covariance_.ravel().tolist()]
    method = next(name for name in ("predict_survival", "predict_proba", "predict") if hasattr(model, name))
    return getattr(model, method)(frame).ravel().tolist()


if __name__ == "__main__":
    folder = FOLDER / f"version-{storage._VERSION}"
    folder.mkdir(exist_ok=True)
    record = folder / "results.json"
    known = json.loads(record.read_text()) if record.exists() else {}
    for name in CASES.keys() - known.keys():
        fewest.save(model := fit(name), folder / f"{name}.json")
        known[name] = results(model)
    record.write_text(json.dumps(known, sort_keys=True) + "\n")
