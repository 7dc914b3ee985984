"""The features that take another's place when a resample leaves it out."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from fewest._arrays import Indices
from fewest.designs import as_design
from fewest.estimators.data import Data

# A newcomer that is less like the missing feature than this only fills a free place.
_LEAST_CORRELATION = 0.5


class StandIn(NamedTuple):
    feature: str
    #: The share of all resamples in which it came in while the other was out.
    frequency: float
    correlation: float


def find_stand_ins(data: Data, chosen: Indices, selections: list[Indices]) -> dict[str, list[StandIn]]:
    """For each chosen feature that has any, its stand-ins with the most frequent first."""
    changes = [(np.setdiff1d(chosen, one), np.setdiff1d(one, chosen)) for one in selections]
    changes = [(gone, new) for gone, new in changes if len(gone) and len(new)]
    if not changes:
        return {}
    weights = data.counts / data.counts.sum()
    design = as_design(data.matrix, weights, weights, data.features, center=True, scale=True)[0]
    counts: Counter[tuple[int, int]] = Counter()
    correlations = {}
    columns = data.encoding.columns
    for gone, new in changes:
        # Text columns are as alike as their most alike levels.
        terms = columns.spread(new)
        newcomers, step = design.take(terms), max(1, design.allowance // max(design.n_rows, len(terms)))
        missing, nearest = columns.spread(gone), dict[int, tuple[float, int]]()
        for part in np.split(missing, range(step, len(missing), step)):
            block = newcomers.correlate(design.columns(part) * weights)
            for feature, row in zip(columns.sources[part].tolist(), block, strict=True):
                best = np.abs(row).argmax()
                if abs(row[best]) >= abs(nearest.get(feature, (_LEAST_CORRELATION, 0))[0]):
                    nearest[feature] = float(row[best].clip(-1, 1)), int(columns.sources[terms[best]])
        for feature, (correlation, other) in nearest.items():
            counts[feature, other] += 1
            correlations[feature, other] = correlation
    found: dict[str, list[StandIn]] = {}
    for pair, count in counts.most_common():
        name, newcomer = columns.names_of(np.array(pair))
        found.setdefault(name, []).append(StandIn(newcomer, count / len(selections), correlations[pair]))
    return found
