"""The options that several commands share. Nothing here may import a numerical library."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

Tuning = Literal["cv", "cv-1se", "aic", "bic", "ebic"]
Shape = Literal["mcp", "scad", "log", "capped"]
Decimal = Literal["point", "comma"]
DateOrder = Literal["day-first", "month-first"]


def option(metavar: str | None, text: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, show_default=False, **settings)


Data = Annotated[
    Path,
    typer.Argument(
        metavar="DATA", help="A CSV, TSV, Parquet, Excel, NPZ or svmlight file, or a folder of Parquet files."
    ),
]
Json = Annotated[bool, option(None, "Print one JSON object.", "--json")]
Report = Annotated[Path | None, option("PAGE", "Write one page of HTML with the findings and their plots.")]
Out = Annotated[Path | None, option("MODEL", "Save the model as JSON.")]
Drop = Annotated[list[str] | None, option("COLUMNS", "Columns to leave out, separated by commas.")]
Scheduler = Annotated[
    str | None, option("ADDRESS", "A Dask scheduler, whose workers read the Parquet data and multiply them.")
]
TimeLimit = Annotated[
    float | None,
    option("SECONDS", "Stop each fit with the best model so far. Default: 60 with --exact.", min=0),
]


@dataclass(frozen=True)
class Reading:
    missing: Annotated[
        list[str] | None, option("TEXT", "A text that marks a gap, such as -999. Repeat for more.")
    ] = None
    sheet: Annotated[str | None, option("NAME", "The sheet of a workbook.")] = None
    separator: Annotated[
        str | None, option("CHARACTER", "The field separator, or 'tab'. Default: detected.")
    ] = None
    encoding: Annotated[
        str | None, option("NAME", "The text encoding, such as cp1251. Default: detected.")
    ] = None
    decimal: Annotated[Decimal | None, option(None, "The decimal mark, where the file leaves doubt.")] = None
    dates: Annotated[DateOrder | None, option(None, "The order of a date, where the file leaves doubt.")] = (
        None
    )


@dataclass(frozen=True)
class Roles:
    target: Annotated[
        list[str] | None,
        option(
            "COLUMN", "The column to predict. Repeat it for a multi-task fit. Default: y in NPZ and svmlight."
        ),
    ] = None
    event: Annotated[
        str | None, option("COLUMN", "For survival: whether the target's time ended in the event.")
    ] = None
    keep: Annotated[
        list[str] | None, option("COLUMNS", "Columns always in the model, separated by commas.")
    ] = None
    drop: Drop = None
    categorical: Annotated[
        list[str] | None, option("COLUMNS", "Columns whose values are levels, even if numbers.")
    ] = None
    weights: Annotated[str | None, option("COLUMN", "How many times each row counts.")] = None
    offset: Annotated[
        str | None, option("COLUMN", "Added to the linear predictor, as a log exposure is.")
    ] = None
    row_groups: Annotated[
        str | None, option("COLUMN", "Rows that share a value here are held out together.")
    ] = None
    time_ordered: Annotated[
        bool, option(None, "The rows run from early to late, so test only on later ones.", "--time-ordered")
    ] = False


@dataclass(frozen=True)
class Modelling:
    k: Annotated[
        int | None, option("N", "The most features, groups, nodes or pieces. Default: tuned.", min=0)
    ] = None
    penalty: Annotated[
        str | None,
        option(
            "NAME",
            "Such as subset, lasso, elastic-net, mcp, scad, l0, lq, log-sum, capped-l1, group, "
            "latent-group, fused, generalized, segments, tree or tree-subset. Default: subset, "
            "or what a structure's file implies.",
        ),
    ] = None
    alpha: Annotated[float | None, option("A", "The penalty's strength. Default: tuned.", min=0)] = None
    loss: Annotated[
        str | None,
        option(
            "NAME",
            "Such as squared, huber, quantile, poisson, logistic, hinge, squared_hinge or cox. Default: "
            "logistic for classes, otherwise squared.",
        ),
    ] = None
    tune: Annotated[
        Tuning | None, option(None, "How to choose the strength. Default: ebic for k, and cv for alpha.")
    ] = None
    folds: Annotated[
        int | None, option("N", "Folds for cross-validation. Default: 5 to tune, and 10 to assess.", min=2)
    ] = None
    groups: Annotated[Path | None, option("FILE", "Rows of a feature and its group.")] = None
    graph: Annotated[Path | None, option("FILE", "Rows of two features to fuse, and perhaps a weight.")] = (
        None
    )
    tree: Annotated[Path | None, option("FILE", "Rows of a feature and its parent.")] = None
    matrix: Annotated[
        Path | None, option("FILE", "The generalized penalty's matrix, under the features' names.")
    ] = None
    l1_ratio: Annotated[
        float | None,
        option("R", "The lasso's share of elastic-net, group, fused or generalized.", min=0, max=1),
    ] = None
    gamma: Annotated[float | None, option("G", "The shape of mcp or scad.")] = None
    theta: Annotated[float | None, option("T", "The scale of log-sum or capped-l1.")] = None
    q: Annotated[float | None, option("POWER", "The power of lq.")] = None
    adaptive: Annotated[bool, option(None, "Reweight a convex penalty from a pilot fit.", "--adaptive")] = (
        False
    )
    concave: Annotated[Shape | None, option(None, "Bend a convex penalty's terms to this shape.")] = None
    tau: Annotated[float | None, option("T", "The quantile of the quantile loss. Default: 0.5.")] = None
    huber_delta: Annotated[float | None, option("D", "Where the Huber loss turns linear. Default: 1.35.")] = (
        None
    )
    ridge: Annotated[float | None, option("R", "The strength of a ridge beside the penalty.", min=0)] = None
    standardize: Annotated[
        bool | None,
        option(
            None,
            "Penalise the coefficients of unit-variance columns. Default: yes, unless the penalty "
            "compares coefficients.",
        ),
    ] = None
    exact: Annotated[
        bool, option(None, "Prove that no other subset does better, or show the gap.", "--exact")
    ] = False
    time_limit: TimeLimit = None


def with_shared_options(command: Callable[..., None]) -> Callable[..., None]:
    """Let a command take the fields of a dataclass as options, and get them as one argument."""
    own = inspect.signature(command).parameters
    bundles = {name: one.annotation for name, one in own.items() if is_dataclass(one.annotation)}

    @wraps(command)
    def wrapper(**given: Any) -> None:
        for name, kind in bundles.items():
            given[name] = kind(**{field.name: given.pop(field.name) for field in fields(kind)})  # type: ignore[operator]
        command(**given)

    parameters = [
        parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for name, one in own.items()
        for parameter in (inspect.signature(one.annotation).parameters.values() if name in bundles else [one])
    ]
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper
