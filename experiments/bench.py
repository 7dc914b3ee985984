"""What the experiments share: workers, figures and tables."""

from dataclasses import dataclass
from itertools import chain
from multiprocessing.pool import Pool
from pathlib import Path

import polars as pl
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits

import fewest.estimators  # noqa: F401 (It loads the libraries whose threads a worker limits.)


def prepare_worker():
    # The workers already use every core.
    threadpool_limits(1)


@dataclass
class Bench:
    pool: Pool
    folder: Path
    quick: bool
    news: Path | None

    @property
    def seeds(self):
        return range(2 if self.quick else 10)

    def table(self, trial, arguments):
        """`trial` gives a list of records for each tuple of arguments."""
        return pl.DataFrame(list(chain.from_iterable(self.pool.starmap(trial, arguments, chunksize=1))))

    def save(self, name, figure, table):
        figure.savefig(self.folder / f"{name}.png", dpi=90)
        table.write_csv(self.folder / f"{name}.csv")


def panels(n_rows, n_columns, width=4.2, height=3.2, **options):
    figure = Figure((width * n_columns, height * n_rows), layout="constrained")
    return figure, figure.subplots(n_rows, n_columns, **options)


def draw_means(axes, table, x, y, *, band=True, **style):
    """The mean over the repeats, in a band from the least to the largest."""
    column = pl.col(y)
    summary = table.group_by(x).agg(mean=column.mean(), low=column.min(), high=column.max()).sort(x)
    (line,) = axes.plot(summary[x], summary["mean"], **style)
    if band:
        axes.fill_between(
            summary[x], summary["low"], summary["high"], color=line.get_color(), alpha=0.13, lw=0
        )
