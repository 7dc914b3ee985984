"""What `assess` finds, in numbers, words and a picture."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fewest._arrays import Floats
from fewest._checks import new_axes
from fewest.assessment.interval import FEW_DRAWS
from fewest.assessment.stand_ins import StandIn
from fewest.documents import Displayed, Document, format_number, label_rows
from fewest.theory import ErrorGuarantee

_SHOWN, _SHOWN_OTHERS = 20, 5
_METRICS = {
    "r2": "R², against the baseline",
    "rmse": "root mean squared error",
    "mae": "mean absolute error",
    "roc_auc": "area under the ROC curve",
    "brier": "Brier score",
    "log_likelihood": "mean log-likelihood",
}


class Choice(NamedTuple):
    """A feature or an edge, the share of resamples that selected it, and whether the model has it."""

    name: str
    frequency: float
    in_model: bool


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Assessment(Displayed):
    """How `model`, which was fitted to all the rows, will do on new ones. Risks are means of its own loss."""

    model: Any
    loss: str
    train_risk: float
    #: The mean loss of the resamples' models on their held-out rows, in all and for each.
    risk: float
    resample_risks: Floats
    #: It holds the model's true risk with a chance of about 1 − `delta`.
    risk_interval: tuple[float, float]
    delta: float
    #: The held-out risk with no features or edges, and whether the model beats it by more than chance.
    baseline_risk: float
    has_skill: bool
    #: How far the resamples' models lie from `model`, in units of the loss.
    instability: float
    metrics: dict[str, float]
    #: For each feature the share of resamples that selected it, or for a graph a sparse matrix of those of
    #: edges.
    selection_frequency: Any
    #: The same by name: the model's own first, and the most frequent first.
    choices: list[Choice]
    stand_ins: dict[str, list[StandIn]]
    #: For a classifier, a proved bound on a rounded copy's error, or else why there is none.
    guarantee: ErrorGuarantee | None
    no_guarantee: str | None
    n_rows: int
    #: How many rows, groups or runs in time the interval takes to be independent.
    n_draws: int
    #: How many of the resamples' fits a limit ended.
    n_stopped: int
    method: str

    @property
    def gap(self) -> float:
        """The risk on new data less the training risk."""
        return self.risk - self.train_risk

    def __repr__(self) -> str:
        return self.summary()

    def summary(self) -> str:
        """The findings in plain words, as text to print."""
        return self._describe().text()

    def _describe(self) -> Document:
        return Document([self._heading(), self._verdict(), *self._tables(), *self._notes()])

    def _heading(self) -> str:
        count = len(self.resample_risks)
        return (
            f"{type(self.model).__name__} on {self.n_rows:,} rows, fitted afresh to {count} "
            f"resample{'s' * (count > 1)}, {self.method}."
        )

    def _verdict(self) -> str:
        baseline = f"a model with no {self._unit}s"
        if self.has_skill:
            return f"On new data it does better than {baseline}, by more than chance."
        if self.risk < self.baseline_risk - 1e-6 * abs(self.baseline_risk):
            return (
                f"No skill is shown: on new data it does better than {baseline}, but by no more than "
                "chance could."
            )
        return f"No skill is shown: on new data it does no better than {baseline}."

    def _tables(self) -> list[list[list[str]]]:
        """The risks, the metrics and the features, each as rows of text under a row of headings."""
        lower, upper = self.risk_interval
        digits = int(np.clip(np.log10(abs(self.risk) / ((upper - lower) or 1.0) + 1) + 3, 3, 10))
        risks = {"on the training rows": self.train_risk, "on new data": self.risk, "gap": self.gap}
        rows = [[name, format_number(value, digits)] for name, value in risks.items()]
        rows.insert(
            2,
            [
                f"  {100 * (1 - self.delta):g}% interval",
                f"{format_number(lower, digits)} to {format_number(upper, digits)}",
            ],
        )
        rows.append([f"with no {self._unit}s", format_number(self.baseline_risk, digits)])
        metrics = [
            [_METRICS.get(name, name.replace("_", " ")), format_number(value, 4)]
            for name, value in self.metrics.items()
        ]
        features = [
            [one.name, "yes" if one.in_model else "no", f"{one.frequency:.0%}"] for one in self._shown()
        ]
        tables = [
            [[f"Mean {self.loss.replace('_', ' ')} loss", ""], *rows],
            [["On new data", ""], *metrics],
            [[self._unit.capitalize(), "in the model", "selected in"], *features],
        ]
        return [table for table in tables if len(table) > 1]

    def _notes(self) -> list[str]:
        notes, shown = [], {one.name for one in self._shown()}
        if (more := sum(one.in_model for one in self.choices) - _SHOWN) > 0:
            notes.append(f"The model has {more:,} more {self._unit}s, which `choices` lists.")
        for name, stand_ins in self.stand_ins.items():
            if name in shown:
                others = (
                    f"{one.feature} (in {one.frequency:.0%}, correlation {one.correlation:.2f})"
                    for one in stand_ins[:3]
                )
                notes.append(f"Stand-ins for {name}: {', '.join(others)}.")
        if self.instability > 0.25 * (self.risk_interval[1] - self.risk_interval[0]) > 0:
            notes.append(
                "The model changes much from one resample to the next, which widens the interval. "
                "More rows, or a simpler model, would steady it."
            )
        if self.n_draws < FEW_DRAWS:
            notes.append(
                f"Only {self.n_draws} independent rows, groups or stretches of time were tested, so "
                "the interval is rough."
            )
        if self.n_stopped:
            notes.append(f"A limit ended {self.n_stopped} of the resamples' fits.")
        if self.guarantee is not None and self.guarantee.value < 1 - 1 / len(self.guarantee.model.classes_):
            notes.append(
                f"Guarantee: with probability at least {100 * (1 - self.delta):g}%, a rounded copy of "
                "the model "
                f"(`guarantee.model`) errs on at most {np.ceil(1000 * self.guarantee.value) / 10:g}% "
                "of new rows, if rows are independent "
                "and the columns were not chosen or scaled by looking at them."
            )
        elif self.guarantee is not None:
            notes.append(
                f"The guarantee on the error rate, {np.ceil(100 * self.guarantee.value):g}%, is no "
                "better than guessing."
            )
        return notes + ([self.no_guarantee] if self.no_guarantee else [])

    def plot(self, axes: Any = None) -> Any:
        """Draw the risks and the selection frequencies on two axes, and return them."""
        height = 1.5 + 0.25 * max(len(self._shown()), 6)
        left, right = new_axes(axes, ncols=2, figsize=(10, height), width_ratios=(2, 3))
        return self.plot_risk(left), self.plot_selection(right)

    def plot_risk(self, axes: Any = None) -> Any:
        axes, (lower, upper) = new_axes(axes), self.risk_interval
        offsets = np.linspace(0.12, 0.3, len(self.resample_risks))
        axes.plot(1 + offsets, self.resample_risks, ".", color="0.7", label="each resample")
        axes.plot(
            [1, 1],
            [lower, upper],
            "_-",
            color="C0",
            markersize=12,
            label=f"{100 * (1 - self.delta):g}% interval",
        )
        axes.plot([0, 1], [self.train_risk, self.risk], "o", color="C0")
        axes.axhline(self.baseline_risk, color="C3", linestyle="--", label=f"no {self._unit}s")
        axes.set(xlim=(-0.5, 1.6), ylabel=f"mean {self.loss.replace('_', ' ')} loss")
        axes.set_xticks([0, 1], ["training rows", "new data"])
        axes.legend(fontsize="small")
        return axes

    def plot_selection(self, axes: Any = None) -> Any:
        axes, shown = new_axes(axes), self._shown()
        for in_model, color, label in ((True, "C0", "in the model"), (False, "0.7", "not in it")):
            places = [place for place, one in enumerate(shown) if one.in_model == in_model]
            if places:
                axes.barh(places, [shown[place].frequency for place in places], color=color, label=label)
        label_rows(axes, [one.name for one in shown])
        axes.set(
            xlim=(0, 1), ylim=(max(len(shown), 1) - 0.4, -0.6), xlabel="share of resamples that select it"
        )
        if shown:
            axes.legend(fontsize="small", loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False)
        return axes

    @property
    def _unit(self) -> str:
        return "feature" if isinstance(self.selection_frequency, np.ndarray) else "edge"

    def _shown(self) -> list[Choice]:
        others = [one for one in self.choices if not one.in_model]
        return [one for one in self.choices[:_SHOWN] if one.in_model] + others[:_SHOWN_OTHERS]
