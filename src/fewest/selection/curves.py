"""The curve on which a selector chose its strength."""

from typing import Any

import numpy as np

from fewest._checks import new_axes


def draw_tuning(selector: Any, axes: Any) -> Any:
    axes, path, best = new_axes(axes), selector.path_, selector.best_index_
    if hasattr(selector, "criteria_"):
        values, label = selector.criteria_, selector.criterion.upper()
    elif selector.scoring is None:
        values, label = -selector.mean_scores_, "held-out loss"
    else:
        values, label = (
            selector.mean_scores_,
            f"held-out {selector.scoring if isinstance(selector.scoring, str) else 'score'}",
        )
    order = np.argsort(path.grid)
    order = order[np.isfinite(values[order])]
    axes.plot(path.grid[order], values[order], marker=".")
    if hasattr(selector, "standard_errors_"):
        low, high = (values[order] + side * selector.standard_errors_[order] for side in (-1, 1))
        axes.fill_between(path.grid[order], low, high, alpha=0.2, label="± one standard error")
    axes.axvline(path.grid[best], color="C3", linestyle="--", label=f"chosen: {path.grid[best]:.4g}")
    axes.set_ylabel(label)
    axes.legend()
    return path._mark_strengths(axes)
