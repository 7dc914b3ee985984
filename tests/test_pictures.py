"""Plots, pages and displays in a notebook."""

import numpy as np
import pytest
from frames import clinic
from matplotlib import pyplot

import fewest
from fewest import penalties

FRAME, Y = clinic()


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


def drawn(axes):
    axes.figure.canvas.draw()
    return [label.get_text() for label in axes.get_yticklabels()], [
        text.get_text() for text in axes.get_legend().get_texts()
    ] if axes.get_legend() else []


def test_bars_are_the_coefficients_by_name_and_group():
    frame = FRAME.rename(columns={"dose": "_$\\x$"})
    model = fewest.BestSubsetRegressor(2, {"$\\y$": ["_$\\x$", "age"]}).fit(frame, Y)
    labels, legend = drawn(axes := model.plot())
    assert labels == ["age", "_$\\x$", "site=north (reference)", "site=east", "site=süd", "site=west"]
    assert legend == ["group $\\y$", "site"]
    assert [bar.get_width() for bar in axes.patches[:6]] == [*model.coef_[[0, 4]], 0, *model.coef_[1:4]]
    assert "_$\\x$" in drawn(fewest.fit_path(model, frame, Y).plot())[1]


def test_each_structure_has_its_picture():
    sample = fewest.datasets.make_sparse_regression(200, 60, 60, random_state=0)
    X, y = sample.X, sample.y
    chain = fewest.FusedLasso(0.5).fit(X, y)
    assert (chain.plot().lines[-1].get_ydata() == chain.coef_).all()
    image = fewest.FusedLasso(0.5, fewest.structures.grid((6, 10))).fit(X, y)
    assert (image.plot().images[0].get_array() == image.coef_.reshape(6, 10)).all()
    tree = fewest.SparseRegressor(penalties.Tree(0.1, {"site": "dose"}), standardize=True).fit(FRAME, Y)
    assert sorted(drawn(tree.plot())[1]) == ["depth 0", "depth 1"]
    assert drawn(fewest.BestSubsetClassifier(2).fit(FRAME, np.digitize(Y, [0, 3])).plot())[1] == [
        "0",
        "1",
        "2",
    ]
    assert fewest.Lasso(0.001).fit(X, y).plot().get_title() == "The 40 largest of 60 coefficients"
    assert "No feature" in fewest.Lasso(1e9).fit(X, y).plot().get_title()


def test_tuning_curves():
    tuned = fewest.PathCV(fewest.Lasso(standardize=True)).fit(FRAME, Y)
    curve, choice = tuned.plot_tuning().lines
    assert (curve.get_ydata() == -tuned.mean_scores_[::-1]).all()
    assert choice.get_xdata()[0] == tuned.alpha_
    sized = fewest.PathIC(fewest.BestSubsetRegressor()).fit(FRAME, Y)
    assert (sized.plot_tuning().lines[0].get_ydata() == sized.criteria_).all()


@pytest.mark.parametrize(
    "estimator", [fewest.BestSubsetRegressor(2), fewest.PathIC(fewest.BestSubsetRegressor())]
)
def test_notebook_display_and_page(estimator, tmp_path):
    frame = FRAME.rename(columns={"dose": "<i>&"})
    assert "Certificate" not in estimator._repr_html_()
    found = fewest.assess(estimator, frame, Y, 3)
    for shown in (found.model, found):
        assert shown._repr_mimebundle_()["text/html"] == shown._repr_html_()
        assert "&lt;i&gt;&amp;</td>" in shown._repr_html_()
    fewest.write_report(found, tmp_path / "page.html", title="a < b")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert all(part in page for part in ("<title>a &lt; b", found._repr_html_(), "lower bound"))
    assert page.count("<img") == (5 if hasattr(estimator, "criterion") else 3)
