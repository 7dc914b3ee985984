"""Each command gives what the Python interface does."""

import csv
import io
import os
import re

import numpy as np
import pandas as pd
import pytest
from frames import clinic, flat, run, run_json
from sklearn.model_selection import KFold, TimeSeriesSplit

import fewest
from fewest import losses, penalties

FRAME, Y = clinic()
FOLDS = KFold(5, shuffle=True, random_state=0)
GROUPS = {"who": ["age", "sex"], "where": ["site", "ward"]}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FRAME.assign(y=Y).to_csv("table.csv", index=False)
    (tmp_path / "groups.csv").write_text("Feature;Group\nage;who\nSEX;who\nsite;where\nward;where\n")
    (tmp_path / "graph.csv").write_text("age,dose,2\nsmoker,sex,\nage,y,1\n")
    (tmp_path / "tree.csv").write_text("child,parent\ndose,\nsite,dose\nage,site\n")
    (tmp_path / "matrix.csv").write_text("dose,age,smoker\n1,-2,1\n")
    return tmp_path


def general(penalty, **options):
    return fewest.SparseRegressor(penalty, **{"standardize": True} | options)


@pytest.mark.parametrize(
    ("options", "estimator"),
    [
        (
            "--k 1 --groups groups.csv --keep dose,Smoker",
            fewest.BestSubsetRegressor(1, GROUPS, keep=["dose", "smoker"]),
        ),
        ("--k 2 --exact --ridge 0.1", fewest.BestSubsetRegressor(2, solver="exact", ridge=0.1)),
        ("--tune cv-1se", fewest.PathCV(fewest.BestSubsetRegressor(), FOLDS, "1se")),
        ("--groups groups.csv --alpha 0.1", general(penalties.Group(0.1, GROUPS))),
        (
            "--groups groups.csv --penalty latent-group --tune bic",
            fewest.PathIC(general(penalties.LatentGroup(1, GROUPS)), "bic"),
        ),
        (
            "--graph graph.csv --alpha 0.1",
            general(penalties.Fused(0.1, [("age", "dose", 2), ("smoker", "sex", 1)]), standardize=False),
        ),
        ("--tree tree.csv --alpha 0.1", general(penalties.Tree(0.1, {"site": "dose", "age": "site"}))),
        ("--tree tree.csv --k 2", general(penalties.TreeTopK(2, {"site": "dose", "age": "site"}))),
        (
            "--matrix matrix.csv --alpha 1",
            general(penalties.Generalized(1, [[-2, 0, 1, 1, 0, 0, 0, 0]]), standardize=False),
        ),
        ("--penalty segments --standardize", fewest.PathIC(general(penalties.Segments(30)))),
        ("--penalty lasso --adaptive --alpha 0.1", general(penalties.Adaptive(penalties.L1(0.1)))),
        ("--penalty lasso --concave scad --alpha 0.1", general(penalties.Concave(penalties.L1(0.1), "scad"))),
        ("--penalty lq --q 0.3 --alpha 0.1", general(penalties.Lq(0.1, 0.3))),
        ("--penalty log-sum --theta 2 --alpha 0.1", general(penalties.LogSum(0.1, 2))),
        (
            "--penalty scad --gamma 5 --time-ordered",
            fewest.PathCV(general(penalties.SCAD(gamma=5)), TimeSeriesSplit(5)),
        ),
        ("--loss quantile --tau 0.8 --k 2", fewest.BestSubsetRegressor(2, loss=losses.Quantile(0.8))),
    ],
)
def test_fit_options(options, estimator):
    printed, model = run_json("fit", "table.csv", "--target", "y", *options.split()), estimator.fit(FRAME, Y)
    assert printed["features"] == model.selected_features_.tolist()
    assert flat(printed["coefficients"]) == pytest.approx(model.coef_[model.coef_ != 0])


def test_roles_of_columns():
    rng = np.random.default_rng(0)
    extras = {
        "weight": rng.integers(0, 3, 160),
        "shift": rng.normal(size=160),
        "patient": np.arange(160) // 4,
    }
    FRAME.assign(y=Y, **extras).to_csv("table.csv", index=False)
    options = (
        "--target y --weights weight --offset shift --row-groups patient --drop visit,income --penalty lasso"
    )
    printed = run_json("fit", "table.csv", *options.split(), "--out", "model.json")
    frame = FRAME.drop(columns=["visit", "income"])
    model = fewest.load("model.json")
    expected = fewest.Lasso(printed["alpha"], standardize=True).fit(
        frame, Y, extras["weight"], extras["shift"]
    )
    assert model.coef_ == pytest.approx(expected.coef_, abs=0.01)
    assert "--offset" in run("predict", "model.json", "table.csv").stderr
    predicted = run_json("predict", "model.json", "table.csv", "--offset", "shift")["predictions"]
    assert predicted == pytest.approx(model.predict(frame, extras["shift"]))
    both = run_json("fit", "table.csv", "--target", "y", "--target", "dose", "--k", 2)
    assert len(both["intercept"]) == len(both["coefficients"]) == 2
    run("fit", "table.csv", "--target", "y", "--target", "dose", "--k", 2, "--out", "model.json")
    assert run("predict", "model.json", "table.csv").stdout.startswith("prediction of y,prediction of dose\n")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit table.csv", "--target"),
        ("fit tabel.csv --target y", "Did you mean 'table.csv'"),
        ("fit table.csv --target y --drop incme", "Did you mean 'income'"),
        ("fit table.csv --target y --keep age --drop age", "two roles"),
        ("fit table.csv --target y --weights dose", "cannot be negative"),
        ("fit table.csv --target y --weights site", "must hold numbers"),
        ("fit table.csv --target y --penalty group", "--groups FILE"),
        (
            "fit table.csv --target y --penalty lasso --groups groups.csv",
            "--penalty group, latent-group, subset",
        ),
        ("fit table.csv --target y --groups table.csv", "table.csv does not fit the data"),
        ("fit table.csv --target y --event age", "1 or 0"),
        ("fit table.csv --target y --loss cox", "--event"),
        ("fit table.csv --target site --loss poisson", "holds text"),
        ("fit table.csv --target y --penalty laso", "l0, lasso, latent-group"),
        ("fit table.csv --target y --k two", "--help"),
        ("fit table.csv --target y --out ./table.csv", "is an input"),
        ("fit table.csv --target y --groups groups.csv --report groups.csv", "is an input"),
        ("fit table.csv --target y --out a --report a", "Two outputs"),
        ("fit table.csv --target y --out nowhere/model.json", "does not exist"),
        ("fit table.csv --target y --report graph.csv", "file of data"),
        ("fit table.csv --target y --adaptive", "--penalty lasso"),
        ("fit table.csv --target y --penalty lasso --folds 500", "at most 160"),
        ("graph table.csv --edges edges.xlsx", ".csv or .tsv"),
        ("predict table.csv table.csv", "not JSON"),
        ("denoise table.csv", "--column"),
        ("fitt", "fit"),
    ],
)
def test_errors_take_one_line(command, message, folder):
    before, result = {path: path.read_bytes() for path in folder.iterdir()}, run(*command.split())
    assert result.exit_code
    assert result.stderr.splitlines()[-1].startswith("Error: ")
    assert message in result.stderr.splitlines()[-1]
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_a_link_to_an_input_is_an_input():
    os.symlink("table.csv", "link.json")
    assert "is an input" in run("fit", "table.csv", "--target", "y", "--out", "link.json").stderr


def test_assess():
    FRAME.assign(y=np.where(Y > 1, "ill", "well")).to_csv("table.csv", index=False)
    expected = fewest.assess(
        fewest.BestSubsetClassifier(2, missing="impute"), FRAME, np.where(Y > 1, "ill", "well"), 4, 0.1
    )
    arguments = ["assess", "table.csv", "--target", "y", "--k", 2, "--folds", 4, "--delta", 0.1]
    printed = run_json(*arguments)
    assert printed["risk_interval"] == pytest.approx(expected.risk_interval)
    assert printed["guarantee"]["value"] == expected.guarantee.value
    assert printed["selection_frequency"]["dose"] == 1
    assert expected.summary() in run(*arguments).stdout
    assert run_json(*arguments, "--time-ordered")["guarantee"] is None


@pytest.mark.filterwarnings("always:Column")
def test_predict_needs_only_the_models_columns_in_any_spelling():
    model = fewest.BestSubsetClassifier(2, missing="impute").fit(FRAME, np.where(Y > 1, "ill", "well"))
    fewest.save(model, "model.json")
    new = FRAME[:4].assign(dose=[1.5, None, 0, -2], site=["east", "west", None, "north"])
    with open("new.csv", "w") as file:
        file.write("DOSE;Case;Site\n1,5;007;EAST\n;008;west\n\n0;009;\n-2;010;moon\n")
    result = run("predict", "model.json", "new.csv", "--id", "case")
    table = pd.read_csv(io.StringIO(result.stdout), dtype={"Case": str})
    assert table.columns.tolist() == ["Case", "prediction", "probability of ill", "probability of well"]
    assert table.Case.tolist() == ["007", "008", "009", "010"]
    assert table.prediction.tolist() == model.predict(new).tolist()
    assert table.iloc[:, 2:].to_numpy() == pytest.approx(model.predict_proba(new))
    assert "Warning: Column 'site'" in result.stderr
    FRAME[["dose", "age"]].to_csv("new.csv", index=False)
    assert "'site'" in run("predict", "model.json", "new.csv").stderr


@pytest.mark.parametrize("k", [0, 2])
def test_predict_by_position_after_a_fit_to_an_array(k):
    X = FRAME[["age", "dose", "income"]]
    fewest.save(model := fewest.BestSubsetRegressor(k).fit(X.to_numpy(), Y), "model.json")
    X.to_csv("new.csv", index=False)
    assert run_json("predict", "model.json", "new.csv")["predictions"] == pytest.approx(
        model.predict(X.to_numpy())
    )


def test_predict_repeats_the_cleaning_and_keeps_every_row(folder):
    stages = np.arange(160) % 3 * 1.0
    table = pd.DataFrame(
        {"case": [f"P{index}" for index in range(160)], "site": FRAME.site, "stage": stages, "y": Y + stages}
    )
    table.loc[FRAME.site.eq("east").idxmax(), "site"] = "East."
    table.to_csv("table.csv", index=False)
    run("fit", "table.csv", "--target", "y", "--k", 2, "--categorical", "stage", "--out", "model.json")
    expected = fewest.load("model.json").predict(table.assign(site=FRAME.site))
    table.astype({"stage": int}).to_csv("new.csv", index=False)
    (folder / "new.csv").write_text((folder / "new.csv").read_text("utf-8") + "P160,,,\nP161,NA,,\n", "utf-8")
    run("predict", "model.json", "new.csv", "--id", "CASE", "--out", "out.tsv")
    written = pd.read_csv("out.tsv", sep="\t")
    assert written.case.tolist() == [f"P{index}" for index in range(162)]
    assert written.prediction[:160].to_numpy() == pytest.approx(expected)


def test_gaps_keep_their_place_in_a_single_column():
    pd.DataFrame({"x": [None, 1, None, 1, 5]}).to_csv("signal.csv", index=False)
    assert run_json("denoise", "signal.csv", "--alpha", 1)["denoised"] == [1.5, 1.5, 1.5, 1.5, 4]


def test_denoise():
    truth = np.repeat([0, 3, 1, 1.0], 100)
    signal = truth + np.random.default_rng(0).normal(0, 0.5, 400)
    signal[7] = np.nan
    pd.DataFrame({"part": np.arange(400) // 250, "level": signal}).to_csv("signal.csv", index=False)
    assert np.abs(run_json("denoise", "signal.csv", "--column", "level")["denoised"] - truth).mean() < 0.1
    assert run("denoise", "signal.csv", "--by", "part", "--alpha", 4, "--out", "clean.csv").exit_code == 0
    expected = np.r_[fewest.denoise(signal[:250], 4), fewest.denoise(signal[250:], 4)]
    assert pd.read_csv("clean.csv").level.to_numpy() == pytest.approx(expected)
    image = np.nan_to_num(signal).reshape(20, 20)
    np.savetxt("image.csv", image, delimiter=",")
    run("denoise", "image.csv", "--grid", "--alpha", 0.3, "--out", "clean.npy")
    assert np.load("clean.npy") == pytest.approx(fewest.denoise(image, 0.3))
    with open("three.csv", "w") as file, open("edges.csv", "w") as edges:
        file.write("1.5\n7.5\n2.5\n")
        edges.write("from,to\n0,2\n")
    assert run_json("denoise", "three.csv", "--graph", "edges.csv", "--alpha", 9)["denoised"] == [2, 7.5, 2]


def test_graph():
    X = fewest.datasets.make_sparse_regression(200, 5, 0, correlation=0.6, random_state=0).X
    frame = pd.DataFrame(X, columns=list("abcde"))
    frame.assign(site=FRAME.site).to_csv("table.csv", index=False)
    model = fewest.PathIC(fewest.GraphicalLasso(standardize=True)).fit(frame)
    printed = run_json(
        "graph", "table.csv", "--edges", "edges.csv", "--out", "model.json", "--report", "page.html"
    )
    for edges in (
        pd.DataFrame(printed["edges"]),
        pd.read_csv("edges.csv"),
        fewest.load("model.json").edges().to_pandas(),
    ):
        pd.testing.assert_frame_equal(edges, model.edges())
    assert run_json("graph", "table.csv", "--rank", "--hidden", 5, "--alpha", 0.1)["rank"] == 0


def test_names_stay_text_everywhere(folder):
    names = {"dose": '=1+"1"', "site": "<script>alert(1)</script>", "income": "_$\\frac{$ \x1b[31m[bold]{0}"}
    frame = FRAME.replace({"site": {"east": "</td><img src=x onerror=1>", "west": "@x"}}).rename(
        columns=names
    )
    frame.assign(y=np.where(Y > 1, "=cmd|'/c calc'", "<b>")).to_csv("table.csv", index=False)
    fitted = run(
        "fit", "table.csv", "--target", "y", "--k", 4, "--out", "model.json", "--report", "page.html"
    )
    page = (folder / "page.html").read_text("utf-8")
    assert "\\x1b[31m[bold]{0}" in fitted.stdout
    assert "\x1b" not in fitted.output + page
    assert "&lt;script&gt;alert(1)&lt;/script&gt;=&lt;/td&gt;&lt;img" in page
    assert not re.search(r"<script|<b>|<img src=x|https?:", re.sub(r"base64,[^\"]*", "", page))
    assert page.count('src="data:image/png') == 4
    run("predict", "model.json", "table.csv", "--id", names["site"], "--out", "predicted.csv")
    run("graph", "table.csv", "--alpha", 0.01, "--edges", "edges.csv")
    cells = [
        cell
        for name in ("predicted", "edges")
        for row in csv.reader((folder / f"{name}.csv").read_text("utf-8").splitlines())
        for cell in row
    ]
    assert {"'=cmd|'/c calc'", "'@x", '\'=1+"1"'} <= set(cells)
    assert not any(cell.startswith(("=", "@")) for cell in cells)
