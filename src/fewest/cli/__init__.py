"""The command line. Commands import what they need as they run, so that help appears at once."""

from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer

from fewest.cli.cluster import connected
from fewest.cli.console import PlainErrors
from fewest.cli.options import (
    Data,
    Drop,
    Json,
    Modelling,
    Out,
    Reading,
    Report,
    Roles,
    Scheduler,
    TimeLimit,
    Tuning,
    option,
    with_shared_options,
)


def _examples(*lines: str) -> str:
    # The backspace keeps the help from joining the lines.
    return "\n".join(["\b", "Examples:", *(f"  fewest {line}" for line in lines)])


app = typer.Typer(
    cls=PlainErrors,
    help="Find the few features that predict best.",
    epilog=_examples(
        "demo", "fit houses.csv --target price --k 5 --out model.json", "predict model.json new.csv"
    ),
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"fewest {version('fewest')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    pass


@app.command(epilog=_examples("demo"))
def demo() -> None:
    """Pick the best 3 of 30 features for breast cancer diagnosis, and score them on held-out rows."""
    from fewest.cli.demo import run_demo

    print(run_demo())


@app.command(
    epilog=_examples(
        "fit houses.csv --target price --k 5 --out model.json --report page.html",
        "fit visits.xlsx --target count --loss poisson --penalty lasso --keep age,sex",
        "fit genes.tsv.gz --target days --event died --groups pathways.csv --penalty group",
    )
)
@with_shared_options
def fit(
    data: Data,
    *,
    roles: Roles,
    modelling: Modelling,
    out: Out = None,
    report: Report = None,
    as_json: Json = False,
    scheduler: Scheduler = None,
    reading: Reading,
) -> None:
    """Find the features that matter in a table. A target of text or two values is a classification."""
    from fewest.cli.fit import run_fit

    with connected(scheduler):
        run_fit(data, roles, modelling, reading, out, report, as_json=as_json, spread=bool(scheduler))


@app.command(
    epilog=_examples(
        "assess houses.csv --target price --k 5",
        "assess trial.csv --target cured --row-groups patient --json",
    )
)
@with_shared_options
def assess(
    data: Data, *, roles: Roles, modelling: Modelling,
    delta: Annotated[float, option("D", "The chance that the interval may be wrong. Default: 0.05.")] = 0.05,
    out: Out = None, report: Report = None, as_json: Json = False, scheduler: Scheduler = None,
    reading: Reading,
) -> None:  # fmt: skip
    """Say how that fit will do on new data, by repeating all of it on resamples."""
    from fewest.cli.fit import run_fit

    with connected(scheduler):
        run_fit(
            data, roles, modelling, reading, out, report, as_json=as_json, spread=bool(scheduler), delta=delta
        )


@app.command(
    epilog=_examples("predict model.json new.csv", "predict model.json new.xlsx --id patient --out risks.csv")
)
@with_shared_options
def predict(
    model: Annotated[
        Path, typer.Argument(metavar="MODEL", help="A model that fit --out, or fewest.save, wrote.")
    ],
    data: Data,
    *,
    identifier: Annotated[
        str | None, option("COLUMN", "A column to copy beside the predictions.", "--id")
    ] = None,
    offset: Annotated[str | None, option("COLUMN", "Added to the linear predictor, as in the fit.")] = None,
    out: Annotated[Path | None, option("FILE", "Write the CSV here, and not to standard output.")] = None,
    as_json: Json = False,
    reading: Reading,
) -> None:
    """Predict each row of a table, which needs only the model's own columns."""
    from fewest.cli.predict import run_predict

    run_predict(model, data, identifier, offset, reading, out, as_json=as_json)


@app.command(
    epilog=_examples(
        "denoise tumour.csv --column log_ratio --by chromosome",
        "denoise image.npy --grid --alpha 0.4 --out clean.npy",
    )
)
@with_shared_options
def denoise(
    data: Data,
    *,
    column: Annotated[
        list[str] | None, option("COLUMNS", "The signals. Default: the only column of numbers.")
    ] = None,
    alpha: Annotated[
        float | None, option("A", "The price of a jump. Default: chosen from the noise.", min=0)
    ] = None,
    by: Annotated[
        str | None, option("COLUMN", "Rows that share a value here form a signal of their own.")
    ] = None,
    graph: Annotated[
        Path | None, option("FILE", "Rows of two row numbers to join, from 0, and perhaps a weight.")
    ] = None,
    grid: Annotated[bool, option(None, "The whole table is one image.", "--grid")] = False,
    out: Annotated[Path | None, option("FILE", "Write CSV here, or an array if it ends in .npy.")] = None,
    as_json: Json = False,
    reading: Reading,
) -> None:
    """Turn a noisy signal or image into constant pieces. Gaps are filled in."""
    from fewest.cli.denoise import run_denoise

    run_denoise(data, column, alpha, by, graph, reading, out, grid=grid, as_json=as_json)


@app.command(
    epilog=_examples(
        "graph proteins.csv --edges edges.csv", "graph returns.parquet --rank --alpha 0.3 --report page.html"
    )
)
@with_shared_options
def graph(
    data: Data,
    *,
    alpha: Annotated[float | None, option("A", "The penalty's strength. Default: tuned.", min=0)] = None,
    tune: Annotated[Tuning | None, option(None, "How to choose it. Default: ebic.")] = None,
    rank: Annotated[bool, option(None, "Use the columns' ranks, which suits skewed data.", "--rank")] = False,
    hidden: Annotated[float | None, option("PENALTY", "Allow hidden factors, at this price.", min=0)] = None,
    standardize: Annotated[bool, option(None, "Let alpha act on the correlations. Default: yes.")] = True,
    drop: Drop = None,
    weights: Annotated[str | None, option("COLUMN", "How many times each row counts.")] = None,
    time_limit: TimeLimit = None,
    edges: Annotated[Path | None, option("FILE", "Write all the edges as CSV.")] = None,
    out: Annotated[
        Path | None, option("MODEL", "Save the model as JSON, or the edges if it ends in .csv.")
    ] = None,
    report: Report = None,
    as_json: Json = False,
    scheduler: Scheduler = None,
    reading: Reading,
) -> None:
    """Find which columns depend on each other, given all the rest."""
    from fewest.cli.graph import run_graph

    options = {"covariance": "rank" if rank else None, "standardize": standardize, "time_limit": time_limit}
    roles, outputs = Roles(drop=drop, weights=weights), (edges, out, report)
    with connected(scheduler):
        run_graph(
            data,
            roles,
            alpha,
            tune,
            hidden,
            options,
            reading,
            outputs,
            as_json=as_json,
            spread=bool(scheduler),
        )
