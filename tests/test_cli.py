import json
import subprocess
import sys
from importlib.metadata import version

import numpy as np
import pandas as pd
import pytest
from frames import run
from oracles import LOSSES, PRESETS, simulate
from sklearn.model_selection import KFold

import fewest


def test_demo():
    result = run("demo")
    assert result.exit_code == 0
    assert "worst concave points" in result.stdout
    assert "lower bound" in result.stdout
    assert float(result.stdout.split("Held-out accuracy ")[1][:5]) > 0.93


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("k", [2, None])
def test_fit_gives_the_estimators_model(tmp_path, loss, k):
    X, y = simulate(0, loss, n=300)
    table = pd.DataFrame(X).add_prefix("dose ")
    # Whole numbers at the top must not settle a column's type.
    table.iloc[:200, 0] = table.iloc[:200, 0].round()
    y = y if loss == "squared" else np.array(["no", "yes"])[y]
    path = tmp_path / "table [1].csv"
    table.assign(outcome=y).to_csv(path, index=False, float_format="%.17g")
    arguments = ["fit", path, "--target", "outcome", *(["--k", k] if k else [])]
    model, printed = PRESETS[loss](k).fit(table, y), json.loads(run(*arguments, "--json").stdout)
    assert printed["features"] == model.selected_features_.tolist()
    assert printed["coefficients"] == pytest.approx(model.coef_.ravel()[model.support_])
    assert printed["intercept"] == pytest.approx(np.ravel(model.intercept_)[0])
    assert printed["certificate"] == pytest.approx(vars(model.certificate_))
    assert run(*arguments).stdout.strip() == model.summary()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "no file"),
        ("", "is empty"),
        ("a,y\n", "no rows"),
        ("y\n1\n2\n3\n", "no column beside"),
        ("a,yy\n1,2\n", "Did you mean 'yy'"),
        ("a,a,y\n1,2,3\n", "Two columns are named 'a'"),
        ("a,,y\n1,2,3\n", "Column 2 has no name"),
        ("a,y\n1,2\n\nlow,3\n", "'a' holds 'low' in row 4"),
        ("a,y\n1,2\ninf,3\n", "'a' holds inf in row 3"),
        ("a,y\n1,u\n2,v\n3,w\n", "numbers or a few classes"),
        ("a,y\n1,2\n2,2\n3,1\n4,1\n1,2,3\n", "Line 6 has 3 fields"),
    ],
)
def test_bad_file_gets_one_line(tmp_path, text, message):
    if text is not None:
        (tmp_path / "table.csv").write_text(text)
    result = run("fit", tmp_path / "table.csv", "--target", "y")
    assert result.exit_code == 1
    assert message in result.stderr.splitlines()[-1]
    assert result.stderr.count("Error") == 1
    assert not result.stdout


def test_row_names_odd_headers_and_spaces(tmp_path):
    (tmp_path / "table.csv").write_text(
        '"",^a$,*,"size ""in""",y\nu, 1,0,+3,2\nv, 2,1,1,7\n\nw, 4,0,0,1\nx, 0,5,2,3\n'
    )
    result = run("fit", tmp_path / "table.csv", "--target", "y", "--k", 3, "--json")
    printed = json.loads(result.stdout)
    assert printed["features"] == ["^a$", "*", 'size "in"']
    X = np.array([[1, 0, 3], [2, 1, 1], [4, 0, 0], [0, 5, 2]])
    assert X @ printed["coefficients"] + printed["intercept"] == pytest.approx([2, 7, 1, 3])
    assert "row names" in result.stderr


@pytest.mark.parametrize(
    ("options", "model"),
    [
        ("--penalty lasso --alpha 0.2", fewest.Lasso(0.2, standardize=True)),
        ("--penalty elastic-net --alpha 0.2 --no-standardize", fewest.ElasticNet(0.2)),
        ("--loss huber --k 2", fewest.BestSubsetRegressor(2, loss="huber")),
        (
            "--penalty mcp",
            fewest.PathCV(
                fewest.SparseRegressor(fewest.penalties.MCP(), standardize=True),
                KFold(5, shuffle=True, random_state=0),
            ),
        ),
    ],
)
def test_penalties_and_losses(tmp_path, options, model):
    X, y = simulate(0, n=200)
    pd.DataFrame(X).add_prefix("x").assign(y=y).to_csv(tmp_path / "table.csv", index=False)
    printed = json.loads(
        run("fit", tmp_path / "table.csv", "--target", "y", "--json", *options.split()).stdout
    )
    assert printed["features"] == model.fit(X, y).selected_features_.tolist()
    assert printed["coefficients"] == pytest.approx(model.coef_[model.support_])


def test_three_classes(tmp_path):
    X, _ = simulate(0, n=200)
    y = np.array(["low", "mid", "top"])[X[:, :3].argmax(axis=1)]
    pd.DataFrame(X).add_prefix("x").assign(y=y).to_csv(tmp_path / "table.csv", index=False)
    printed = json.loads(run("fit", tmp_path / "table.csv", "--target", "y", "--json").stdout)
    assert printed["features"] == ["x0", "x1", "x2"]
    predictor = X[:, :3] @ np.transpose(printed["coefficients"]) + printed["intercept"]
    assert np.mean(np.array(printed["classes"])[predictor.argmax(axis=1)] == y) > 0.9


@pytest.mark.parametrize(
    ("options", "message"), [("--alpha 1", "--penalty"), ("--penalty lasso --k 1", "--alpha")]
)
def test_options_that_do_not_go_together(options, message):
    assert message in run("fit", "table.csv", "--target", "y", *options.split()).stderr


def test_version():
    assert run("--version").stdout == f"fewest {version('fewest')}\n"


@pytest.mark.parametrize("name", ["fit", "assess", "predict", "denoise", "graph"])
def test_help_has_examples_and_loads_no_numerical_library(name):
    command = [sys.executable, "-X", "importtime", "-m", "fewest", name, "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert f"\n    fewest {name} " in done.stdout
    assert "numpy" not in done.stderr


def test_fused_compares_coefficients_in_the_callers_units(tmp_path):
    X = np.random.default_rng(0).standard_normal((80, 6)) * np.arange(1, 7)
    pd.DataFrame(X).add_prefix("x").assign(y=X @ np.repeat([1, -1], 3)).to_csv(
        tmp_path / "table.csv", index=False
    )
    arguments = ["fit", tmp_path / "table.csv", "--target", "y", "--penalty", "fused", "--alpha", 3, "--json"]
    assert len(set(json.loads(run(*arguments).stdout)["coefficients"])) == 2
    assert len(set(json.loads(run(*arguments, "--standardize").stdout)["coefficients"])) == 6
