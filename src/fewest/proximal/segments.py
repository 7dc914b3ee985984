"""The nearest signal with at most k constant pieces, by dynamic programming."""

import math
from functools import partial

import numpy as np

from fewest._arrays import Floats, Indices
from fewest._kernels import interruptibly, kernel


def best_segments(signal: Floats, masses: Floats, k: int) -> Indices:
    """Where each piece starts, then the end. `signal` has a column an output. `masses` are above 0."""
    (length, width), k = signal.shape, min(k, len(signal))
    costs, starts = np.full(length + 1, np.inf), np.zeros((k, length + 1), dtype=np.intp)
    costs[0], live, table = 0.0, np.empty(length, dtype=np.intp), np.empty((length, 4 + 3 * width))
    stop = np.zeros(1, dtype=np.intp)
    for own in starts:
        before, costs = costs, np.zeros(length + 1)
        run = partial(_one_more_piece, signal, masses, before, live, table, costs, own, stop)
        if length > 10_000:
            interruptibly(run, stop, lambda: False)
        else:
            run()
    edges = [length]
    for own in starts[::-1]:
        edges.append(own[edges[-1]])
    return np.unique(edges)


@kernel
def _one_more_piece(
    signal: Floats,
    masses: Floats,
    before: Floats,
    live: Indices,
    table: Floats,
    costs: Floats,
    starts: Indices,
    stop: Indices,
) -> None:
    """From the least squared error of each prefix, that with one more piece, and where this piece starts.

    A candidate start has a cost, a mass, and for each output a mean and the range of levels at which it still
    beats every later start. It is dropped when that range is empty, or with one output, when it lies in a
    range where earlier starts beat it, which the last two columns hold.
    """
    width, n_live, beaten_low, beaten_high = signal.shape[1], 0, 0.0, 0.0
    for place in range(len(signal)):
        if stop[0]:
            return
        if before[place] < math.inf:
            live[n_live], table[n_live, 0], table[n_live, 1] = place, before[place], 0.0
            for output in range(width):
                column = 2 + 3 * output
                table[n_live, column] = signal[place, output]
                table[n_live, column + 1], table[n_live, column + 2] = -math.inf, math.inf
            table[n_live, -2], table[n_live, -1] = beaten_low, beaten_high
            n_live += 1
        best, n_kept, beaten_low, beaten_high = math.inf, 0, 0.0, 0.0
        for candidate in range(n_live):
            cost, mass = table[candidate, 0], table[candidate, 1] + masses[place]
            share = masses[place] / mass
            for output in range(width):
                change = signal[place, output] - table[candidate, 2 + 3 * output]
                cost += table[candidate, 1] * share * change * change
                table[n_kept, 2 + 3 * output] = table[candidate, 2 + 3 * output] + share * change
            if cost < best:
                best, starts[place + 1] = cost, live[candidate]
            useful = cost < before[place + 1]
            radius = math.sqrt((before[place + 1] - cost) / mass) if useful else 0.0
            for output in range(width):
                column = 2 + 3 * output
                low = max(table[candidate, column + 1], table[n_kept, column] - radius)
                high = min(table[candidate, column + 2], table[n_kept, column] + radius)
                table[n_kept, column + 1], table[n_kept, column + 2], useful = (
                    low,
                    high,
                    useful and low <= high,
                )
            if width == 1 and radius > 0:
                low, high = table[n_kept, 2] - radius, table[n_kept, 2] + radius
                if low < beaten_high and high > beaten_low and beaten_low < beaten_high:
                    beaten_low, beaten_high = min(low, beaten_low), max(high, beaten_high)
                elif high - low > beaten_high - beaten_low:
                    beaten_low, beaten_high = low, high
                table[n_kept, -2], table[n_kept, -1] = table[candidate, -2], table[candidate, -1]
                useful = useful and not (
                    table[n_kept, -2] < table[n_kept, 3] and table[n_kept, 4] < table[n_kept, -1]
                )
            live[n_kept], table[n_kept, 0], table[n_kept, 1] = live[candidate], cost, mass
            n_kept += useful
        costs[place + 1], n_live = best, n_kept
