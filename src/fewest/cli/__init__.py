"""The command line. Commands import what they need as they run, so that help appears at once."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(
    help="Find the few features that predict best.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


class Penalty(StrEnum):
    subset = "subset"
    lasso = "lasso"
    elastic_net = "elastic-net"
    mcp = "mcp"
    scad = "scad"
    fused = "fused"


class Loss(StrEnum):
    squared = "squared"
    huber = "huber"
    quantile = "quantile"
    poisson = "poisson"
    logistic = "logistic"
    hinge = "hinge"
    squared_hinge = "squared_hinge"


def _show_version(asked: bool) -> None:
    if asked:
        print(f"fewest {version('fewest')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    pass


@app.command()
def demo() -> None:
    """Pick the best 3 of 30 features for breast cancer diagnosis, and score them on held-out rows."""
    from fewest.cli.demo import run_demo

    with _plain_messages():
        print(run_demo())


@app.command(epilog="Example: fewest fit houses.csv --target price --k 5")
def fit(
    data: Annotated[Path, typer.Argument(metavar="DATA", help="A CSV file of numbers, with a header row.")],
    target: Annotated[str, typer.Option(metavar="COLUMN", help="The column to predict.")],
    k: Annotated[
        int | None,
        typer.Option(min=0, metavar="N", help="The most features to use. Default: chosen by extended BIC."),
    ] = None,
    penalty: Annotated[Penalty, typer.Option(help="The best subset, or a penalty.")] = Penalty.subset,
    alpha: Annotated[
        float | None,
        typer.Option(min=0, metavar="A", help="The penalty's strength. Default: chosen by cross-validation."),
    ] = None,
    loss: Annotated[
        Loss | None, typer.Option(help="Default: logistic for classes, otherwise squared.")
    ] = None,
    standardize: Annotated[
        bool | None,
        typer.Option(
            help="Let the penalty and ridge act on unit-variance columns. Default: yes, unless fused."
        ),
    ] = None,
    exact: Annotated[
        bool, typer.Option("--exact", help="Prove that no other subset does better, or show the gap.")
    ] = False,
    time_limit: Annotated[
        float | None,
        typer.Option(
            min=0, metavar="SECONDS", help="Stop with the best model so far. Default: 60 with --exact."
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Find the features that matter in a table. A target of text or two values is a classification."""
    from fewest.cli.fit import run_fit

    # Fusion compares coefficients, which only makes sense in the caller's units.
    standardize = penalty != Penalty.fused if standardize is None else standardize
    with _plain_messages():
        options = {
            "standardize": standardize,
            "time_limit": time_limit,
            "solver": "exact" if exact else "auto",
        }
        print(run_fit(data, target, penalty, k, alpha, loss, options, as_json=as_json))


@contextmanager
def _plain_messages() -> Iterator[None]:
    """Show warnings and bad input as lines on standard error, with no traceback."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: print(f"Warning: {message}", file=sys.stderr)
        try:
            yield
        except (ValueError, OSError) as error:
            print(f"Error: {error}", file=sys.stderr)
            raise typer.Exit(1) from None
