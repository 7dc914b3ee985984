"""Chart the largest k that is proved in a few seconds, by p, ridge and correlation. Argument: the picture."""

import sys

import numpy as np
from matplotlib import pyplot
from proofs.problems import simulated

import fewest

ROWS, SECONDS = 200, 3
WIDTHS, SIZES = [30, 100, 300, 1000, 3000], [2, 3, 4, 5, 6, 8, 10, 15, 20]
RIDGES, CORRELATIONS = [0, 0.01, 0.1, 1], [0, 0.9]


def reach(p, ridge, correlation):
    """The last size before the first that is not proved."""
    for last, k in zip([1, *SIZES], SIZES, strict=False):
        model = fewest.BestSubsetRegressor(k, ridge=ridge, solver="exact", time_limit=SECONDS)
        if model.fit(*simulated(0, ROWS, p, k, correlation)).certificate_.status != "optimal":
            return last
    return SIZES[-1]


def main(picture):
    reach(30, 1, 0)  # Compiling must not count.
    figure, panels = pyplot.subplots(
        1, len(CORRELATIONS), figsize=(9, 3.2), sharey=True, layout="constrained"
    )
    for axes, correlation in zip(panels, CORRELATIONS, strict=True):
        table = np.array([[reach(p, ridge, correlation) for p in WIDTHS] for ridge in RIDGES])
        axes.imshow(np.log(table), cmap="Blues", vmin=0.5, vmax=5, origin="lower", aspect="auto")
        for (row, column), k in np.ndenumerate(table):
            axes.text(column, row, f"{k}{'+' * int(k == SIZES[-1])}", ha="center", va="center")
        axes.set_xticks(range(len(WIDTHS)), map(str, WIDTHS))
        axes.set_yticks(range(len(RIDGES)), map(str, RIDGES))
        axes.set(xlabel="columns", title=f"neighbours correlated {correlation}")
    panels[0].set_ylabel("ridge")
    figure.suptitle(f"The largest k proved in {SECONDS} s, on {ROWS} rows")
    figure.savefig(picture)


if __name__ == "__main__":
    main(*sys.argv[1:])
