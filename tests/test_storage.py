"""Saved models."""

import dataclasses
import json
import os
import pickle

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest
from saved_models import CASES, FOLDER, fit, results
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import KFold, PredefinedSplit, RepeatedKFold

import fewest
from fewest import penalties, storage
from fewest.designs.summary import Summary

X = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 4)), columns=["a", "b", "inf", "type"])
Y = (X.a - X.b + X.inf / 3 + np.random.default_rng(1).normal(size=30)).to_numpy()


def again(model, tmp_path):
    fewest.save(model, tmp_path / "model.json")
    json.loads((tmp_path / "model.json").read_text(), parse_constant=pytest.fail)
    return fewest.load(tmp_path / "model.json")


def assert_same(first, second):
    first = first.without_rows() if isinstance(first, Summary) else first
    if dataclasses.is_dataclass(first) and not isinstance(first, BaseEstimator):
        first, second = (
            {field.name: getattr(one, field.name) for field in dataclasses.fields(one)}
            for one in (first, second)
        )
    elif isinstance(first, BaseEstimator | KFold):
        assert type(first) is type(second)
        first, second = vars(first), vars(second)
    if isinstance(first, dict):
        assert first.keys() == second.keys()
        first, second = list(first.values()), [second[key] for key in first]
    if isinstance(first, list | tuple):
        assert type(first) is type(second)
        for pair in zip(first, second, strict=True):
            assert_same(*pair)
    else:
        np.testing.assert_array_equal(
            *(one.toarray() if sparse.issparse(one) else one for one in (first, second)), strict=True
        )


@pytest.mark.parametrize("name", CASES)
def test_a_model_comes_back_whole(name, tmp_path):
    loaded = again(model := fit(name), tmp_path)
    assert_same(model, loaded)
    assert results(loaded) == results(model)
    assert loaded.summary() == model.summary()
    assert results(pickle.loads(pickle.dumps(loaded))) == results(model)


@pytest.mark.parametrize(
    ("folder", "name"),
    [(file.parent, file.stem) for file in sorted(FOLDER.glob("*/*.json")) if file.stem != "results"],
    ids=lambda value: getattr(value, "name", value),
)
def test_files_of_every_format_version_still_open(folder, name):
    expected = json.loads((folder / "results.json").read_text())[name]
    model = fewest.load(folder / f"{name}.json")
    assert results(model) == pytest.approx(expected, rel=1e-12)
    assert type(model) is type(CASES[name][0])
    assert "Certificate" in model.summary()


def test_every_estimator_has_a_case():
    assert {type(estimator) for estimator, _ in CASES.values()} == set(storage.types.MODELS.values())


@pytest.mark.parametrize(
    "estimator",
    [
        fewest.FusedLasso(0.1, nx.Graph([("a", "b", {"weight": -2}), ("b", "inf", {})])),
        fewest.FusedLasso(0.1, sparse.eye_array(4, k=1)),
        fewest.FusedLasso(0.1, pl.DataFrame({"from": ["a"], "to": ["type"], "weight": [2.0]})),
        fewest.FusedLasso(0.1, pd.DataFrame(np.eye(4, k=1), X.columns[::-1], X.columns[::-1])),
        fewest.GroupLasso(0.1, pd.Series([1, 2, 2, 1], X.columns[::-1]), keep=X.columns[:1]),
        fewest.GroupLasso(0.1, {(1, 2): range(2), 7: {2, 3}}, random_state=np.random.RandomState(0)),
        fewest.SparseRegressor(
            penalties.L1(np.float32(0.25), np.array([0, 1, np.inf, 1])), random_state=np.random.default_rng(0)
        ),
        fewest.SparseRegressor(
            penalties.Tree(
                0.1, fewest.structures.linkage_tree([[0, 1, 1, 2], [2, 3, 1, 2], [4, 5, 2, 4]]), np.inf
            )
        ),
        fewest.SparseRegressor(
            penalties.Concave(penalties.Generalized(0.1, np.eye(4)), penalties.SCAD(gamma=5))
        ),
        *(
            fewest.SparseRegressor(penalties.L1(0.1), solver=kind())
            for kind in (fewest.solvers.FISTA, fewest.solvers.ADMM)
        ),
        fewest.PathCV(
            fewest.BestSubsetRegressor(4),
            RepeatedKFold(n_splits=2, n_repeats=2, random_state=0),
            scoring="r2",
        ),
        fewest.PathCV(fewest.Lasso(), PredefinedSplit(np.arange(30) % 2)),
        fewest.PathCV(fewest.Lasso(), list(KFold(2).split(X))),
    ],
)
def test_parameters_survive_so_that_a_refit_agrees(estimator, tmp_path):
    loaded = again(model := estimator.fit(X, Y), tmp_path)
    assert (loaded.predict(X) == model.predict(X)).all()
    assert clone(loaded).fit(X, Y).coef_ == pytest.approx(model.coef_)


@pytest.mark.parametrize(
    "labels",
    [["inf", "nan"], [False, True], [1.0, 2.0], [2**60, 2**60 + 1], [b"a", b"\xff"], pd.Series(["x", "y"])],
)
def test_labels_keep_their_type(labels, tmp_path):
    model = fewest.BestSubsetClassifier(2).fit(X, np.asarray(labels)[(Y > 0) * 1])
    np.testing.assert_array_equal(again(model, tmp_path).predict(X), model.predict(X), strict=True)


def test_a_wide_model_makes_a_small_file(tmp_path):
    wide = sparse.random_array((50, 100_000), density=0.01, rng=0)
    model = fewest.BestSubsetRegressor(3).fit(wide, np.arange(50))
    assert (again(model, tmp_path).coef_ == model.coef_).all()
    assert (tmp_path / "model.json").stat().st_size < 2000


def test_what_cannot_be_saved_leaves_the_old_file(tmp_path, monkeypatch):
    path, model = tmp_path / "model.json", fewest.Lasso(0.1).fit(X, Y)
    fewest.save(model, path)
    path.chmod(0o600)
    before = path.read_bytes()

    class Mine(penalties.L1):
        pass

    for cause, other in {
        "not fitted": fewest.Lasso(),
        "from fewest": object(),
        "Mine": fewest.SparseRegressor(Mine(0.1)).fit(X, Y),
        "best_estimator_": fewest.PathCV(fewest.Lasso(), scoring=lambda model, X, y: model.score(X, y)).fit(
            X, Y
        ),
    }.items():
        with pytest.raises(ValueError, match=cause):
            fewest.save(other, path)
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", lambda _: os.close(-1))
        with pytest.raises(OSError, match="descriptor"):
            fewest.save(fewest.Lasso(0.2).fit(X, Y), path)
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (before, [path])
    fewest.save(model, path)
    assert path.stat().st_mode & 0o777 == 0o600
    X.to_csv(tmp_path / "table.csv")
    with pytest.raises(ValueError, match="file of data"):
        fewest.save(model, tmp_path / "table.csv")


def test_damaged_and_newer_files_are_refused(tmp_path):
    path = tmp_path / "model.json"
    fewest.save(model := fewest.Lasso(0.1).fit(X, Y), path)
    text = path.read_text()

    def resealed(old, new):
        document = json.loads(text.replace(old, new, 1))
        return json.dumps(document | {"sha256": storage._checksum(document["model"])})

    for cause, content in [
        ("not JSON", text[:-40]),
        ("not JSON", pickle.dumps(model).decode("latin-1")),
        ("not JSON", "[" * 100_000),
        ("not a model", "[1]"),
        ("version 3, newer", text.replace('"format_version": 2', '"format_version": 3')),
        ("checksum", text.replace(str(model.intercept_), "0.5")),
        ("unknown type 'os.system'", resealed('"Certificate"', '"os.system"')),
        ("__class__", resealed('"n_iter"', '"__class__"')),
        ("do not match", resealed('"count": 4', '"count": 3')),
    ]:
        path.write_text(content)
        with pytest.raises(ValueError, match=cause):
            fewest.load(path)
