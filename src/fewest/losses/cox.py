"""The Cox model's negative log partial likelihood, with Efron's treatment of ties."""

import math

import numpy as np

from fewest._arrays import Floats, Indices
from fewest._kernels import kernel
from fewest.losses.base import Loss, Point

# Each unit of weight on an event is a term of the likelihood.
_MOST_TERMS = 20_000_000
# What `_hazards` records for each time. The last three are relative to the running peak of the predictor.
_PEAK, _DECAY, _HAZARD, _TIED_HAZARD = range(4)


class Cox(Loss):
    """y is each row's time, with the sign + for an event and − for censoring, as ranks from 1.

    A time with events of total weight D, total risk T among them and R among all rows at risk, adds
    log(R − l T / D) for l = 0, 1, … below D. A last fraction of an event counts for that fraction.
    """

    name = "cox"
    coupled = True
    fades = True
    #: Set by `prepare`: the rows with weight, latest first; where each time starts among them; their events
    #: and counts; and each time's count of events.
    _layout: tuple[Indices, Indices, Floats, Floats, Floats]
    _sample_size: float
    _floor: float

    def prepare(self, y: Floats, weights: Floats, sample_size: float) -> Cox:
        prepared = Cox()
        used = weights.nonzero()[0]
        order = used[np.argsort(-np.abs(y[used]), kind="stable")]
        starts = np.flatnonzero(np.diff(np.abs(y[order]), prepend=0, append=0))
        events = np.where(y[order] > 0, 1.0, 0.0)
        deaths = np.add.reduceat(weights[order] * events, starts[:-1]) * sample_size
        if not deaths.any():
            raise ValueError("y has no event among the rows with weight.")
        if deaths.sum() > _MOST_TERMS:
            raise ValueError(
                f"The events' weights sum to {deaths.sum():.3g}, past the limit of {_MOST_TERMS:,}. Weights "
                "count rows, so rescale them to sum to the number of rows."
            )
        prepared._layout = order, starts, events, weights[order] * sample_size, deaths
        prepared._sample_size = sample_size
        counts = np.ceil(deaths * (1 - 1e-12)).astype(np.intp)
        left = np.repeat(deaths + counts.cumsum() - counts, counts) - np.arange(counts.sum())
        left = np.maximum(left, 1e-300)
        prepared._floor = float(np.minimum(left, 1.0) @ np.log(left)) / sample_size
        return prepared

    def evaluate(self, y: Floats, weights: Floats, predictor: Floats) -> Point:
        values, expected, _, _ = self._hazards(predictor[:, 0])
        expected = expected[:, None] / self._sample_size
        values = np.maximum(values / self._sample_size - self._floor, 0.0)
        return Point(values, expected - weights * (y > 0), expected)

    def by_row(self, y: Floats, weights: Floats, predictor: Floats) -> Floats:
        """An event's own term, plus what the row adds to the risk sets: its whole sway on the mean."""
        (value,), (expected,), _, _ = self._hazards(predictor[None])
        order, starts, events, counts, _ = self._layout
        at_risk = np.logaddexp.accumulate(predictor[order] + np.log(counts))[starts[1:] - 1]
        terms = np.zeros(len(y))
        terms[order] = events * (at_risk.repeat(np.diff(starts)) - predictor[order])
        terms[order] += expected[order] / counts
        # One shift takes the second part's mean out again, and turns Breslow's ties into Efron's.
        return np.asarray(terms + (value / self._sample_size - weights @ terms))

    def coupling(self, y: Floats, weights: Floats, predictor: Floats, columns: Floats) -> Floats:
        # Tied events share one mean, which errs towards more curvature.
        _, _, risks, times = self._hazards(predictor)
        order, starts, events, _, deaths = self._layout
        means = np.empty((np.count_nonzero(deaths), len(columns)))
        by_row = np.ascontiguousarray(columns.T)
        _risk_means(order, starts, events, deaths, risks, times, by_row, np.zeros((2, len(columns))), means)
        return means.T / math.sqrt(self._sample_size)

    def floor(self, y: Floats, weights: Floats) -> float:
        return self._floor

    def baseline(self, predictor: Floats) -> tuple[Indices, Floats]:
        """A row for each time with events, earliest first, and the log cumulative hazard there at η = 0."""
        times = self._hazards(predictor[None])[3]
        order, starts, _, _, deaths = self._layout
        fatal = deaths.nonzero()[0][::-1]
        steps = np.log(times[_HAZARD, fatal]) - times[_PEAK, fatal]
        return order[starts[fatal]], np.logaddexp.accumulate(steps)

    def _hazards(self, predictors: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        values, expected = np.empty(len(predictors)), np.zeros(predictors.shape)
        risks, times = np.empty(len(self._layout[0])), np.empty((4, len(self._layout[-1])))
        _hazards(*self._layout, np.ascontiguousarray(predictors), risks, times, values, expected)
        return values, expected, risks, times


@kernel
def _hazards(
    order: Indices,
    starts: Indices,
    events: Floats,
    counts: Floats,
    deaths: Floats,
    predictors: Floats,
    risks: Floats,
    times: Floats,
    values: Floats,
    expected: Floats,
) -> None:
    """Each model's summed loss and each row's expected events. `risks` and `times` are the last model's."""
    for model in range(len(predictors)):
        peak, at_risk, value = -1e300, 0.0, 0.0
        for time in range(len(deaths)):
            before = peak
            for place in range(starts[time], starts[time + 1]):
                peak = max(peak, predictors[model, order[place]])
            decay = 1.0 if peak == before else math.exp(before - peak)
            at_risk *= decay
            dying = hazard = tied_hazard = 0.0
            for place in range(starts[time], starts[time + 1]):
                relative = predictors[model, order[place]] - peak
                risks[place] = counts[place] * math.exp(relative)
                dying += events[place] * risks[place]
                at_risk += (1.0 - events[place]) * risks[place]
                value -= events[place] * counts[place] * relative
            left = deaths[time]
            while left > 1e-12 * deaths[time]:
                weight, remaining = min(left, 1.0), left / deaths[time]
                total = at_risk + remaining * dying
                value += weight * math.log(total)
                hazard += weight / total
                tied_hazard += weight * remaining / total
                left -= 1.0
            at_risk += dying
            times[_PEAK, time], times[_DECAY, time] = peak, decay
            times[_HAZARD, time], times[_TIED_HAZARD, time] = hazard, tied_hazard
        values[model], earlier = value, 0.0
        for time in range(len(deaths) - 1, -1, -1):
            for place in range(starts[time], starts[time + 1]):
                own = times[_TIED_HAZARD if events[place] else _HAZARD, time]
                expected[model, order[place]] = risks[place] * (earlier + own)
            earlier = (earlier + times[_HAZARD, time]) * times[_DECAY, time]


@kernel
def _risk_means(
    order: Indices,
    starts: Indices,
    events: Floats,
    deaths: Floats,
    risks: Floats,
    times: Floats,
    by_row: Floats,
    sums: Floats,
    means: Floats,
) -> None:
    """For each time with events, the columns' means over its risk set, times the root of their weight."""
    position = 0
    for time in range(len(deaths)):
        for column in range(by_row.shape[1]):
            sums[0, column] = (sums[0, column] + sums[1, column]) * times[_DECAY, time]
            sums[1, column] = 0.0
        for place in range(starts[time], starts[time + 1]):
            kind, row, risk = int(events[place]), order[place], risks[place]
            for column in range(by_row.shape[1]):
                sums[kind, column] += risk * by_row[row, column]
        if deaths[time] > 0:
            root = math.sqrt(deaths[time])
            hazard, tied_hazard = times[_HAZARD, time] / root, times[_TIED_HAZARD, time] / root
            for column in range(by_row.shape[1]):
                means[position, column] = hazard * sums[0, column] + tied_hazard * sums[1, column]
            position += 1
