"""Nodes under the logistic and Poisson losses. Few models are fitted outright, and the rest are split.

The bound comes from one convex fit in which each candidate has a share z of a place, and pays ridge / z. With
no ridge that is the fit on all the candidates.
"""

import math
from itertools import combinations
from typing import NamedTuple

import numpy as np

from fewest._arrays import Floats, Indices
from fewest.solvers.base import Settings
from fewest.solvers.exact.batches import Batch, newton_steps
from fewest.solvers.exact.table import Table
from fewest.solvers.exact.tree import Brancher, Node, Outcome, Tree

# The relaxation is fitted on up to this many candidates, though with a ridge it bounds them all.
_WORKING, _WITHOUT_RIDGE = 60, 250
_MOST_STEPS = 25
# Fitting up to this many models costs about as much as bounding and splitting them.
_FEW_MODELS = 24
_BATCH_VALUES = 2_000_000


class Relaxed(NamedTuple):
    bound: float
    #: For each candidate: its claim to be tried first, and the bound with it forced in.
    scores: Floats
    forced: Floats
    #: A row of coefficients for the table's columns, and one of shares for the units.
    guess: Floats


class Likelihoods(Brancher):
    def __init__(self, table: Table, settings: Settings) -> None:
        self.table, self.settings, self._sizes = table, settings, np.diff(table.starts)
        self._ridged = bool(table.ridge[table.n_fixed :].min() > 1e-9)

    def explore(self, node: Node, tree: Tree, most_nodes: int) -> Outcome:
        room, candidates, guess = tree.size - len(node.chosen), node.candidates, node.guess
        if guess is None:
            guess = np.zeros((2, len(self.table.columns)))
            guess[0, : int(self.table.space.problem.fit_intercept)] = self.table.space.problem.null.intercept
        if room and math.comb(len(candidates), room) > _FEW_MODELS:
            relaxed = self._relax(node, guess, room, tree.cutoff)
            bound, stay = max(node.bound, relaxed.bound), ~(relaxed.forced >= tree.cutoff)
            if bound >= tree.cutoff or np.count_nonzero(stay) < room:
                return Outcome([], [], 1)
            candidates = candidates[stay][np.argsort(-relaxed.scores[stay], kind="stable")]
            node, guess = Node(bound, node.chosen, candidates, relaxed.guess), relaxed.guess
            if room > 1 and math.comb(len(candidates), room) > _FEW_MODELS:
                taken = node._replace(chosen=np.append(node.chosen, candidates[0]), candidates=candidates[1:])
                return Outcome([node._replace(candidates=candidates[1:]), taken], [], 1)
        return self._fit_all(node, guess, room, tree)

    def _fit_all(self, node: Node, guess: Floats, room: int, tree: Tree) -> Outcome:
        table, candidates, rest = self.table, node.candidates, []
        most = max(
            _FEW_MODELS,
            _BATCH_VALUES // (len(table.rows.y) * (table.n_fixed + tree.size * self._sizes.max())),
        )
        if room == 1 and len(candidates) > most:
            candidates, rest = candidates[:most], [node._replace(candidates=candidates[most:])]
        models = np.array(
            [[*node.chosen.tolist(), *more] for more in combinations(candidates.tolist(), room)]
        )
        offsets = np.arange(self._sizes[models].max())
        places = np.where(
            offsets < self._sizes[models, None], table.n_fixed + table.starts[models, None] + offsets, -1
        )
        places = np.hstack(
            [np.tile(np.arange(table.n_fixed), (len(models), 1)), places.reshape(len(models), -1)]
        )
        values, bounds = np.empty(len(models)), np.empty(len(models))
        step = max(1, _BATCH_VALUES // (places.shape[1] * len(table.rows.y)))
        for part in (slice(start, start + step) for start in range(0, len(models), step)):
            batch = Batch(table, places[part], self._start(guess, places[part]))
            values[part], bounds[part] = batch.solve(tree.worst, tree.margin / 2, self.settings.pulse)
            if self.settings.out_of_time():
                return Outcome([node], [], 1)
        good = np.flatnonzero(values < tree.worst - tree.margin / 2)
        found = [(float(values[index]), tuple(sorted(models[index].tolist()))) for index in good]
        floor = bounds[(bounds < values - tree.margin) & (bounds < tree.cutoff)].min(initial=math.inf)
        return Outcome(rest, found, len(models), max(node.bound, float(floor)))

    def _start(self, guess: Floats, places: Indices) -> Floats:
        """The relaxed coefficients, for the models that they suit better than the intercept alone."""
        table, problem = self.table, self.table.space.problem
        coefs, plain = guess[0, places] * (places >= 0), np.zeros(places.shape)
        plain[:, : int(problem.fit_intercept)] = problem.null.intercept
        losses = (
            table.rows.derivatives((coefs[:, None] @ table.columns[places])[:, 0])[0] @ table.rows.weights
        )
        return np.where((losses < problem.null.objective)[:, None], coefs, plain)

    def _relax(self, node: Node, guess: Floats, room: int, cutoff: float) -> Relaxed:
        table, rows, candidates, guess = self.table, self.table.rows, node.candidates, guess.copy()
        inside = np.concatenate([np.arange(table.n_fixed), table.n_fixed + table.places(node.chosen)])
        places, sizes = table.n_fixed + table.places(candidates), self._sizes[candidates]
        if not self._ridged:
            return self._fit_whole(inside, places, sizes, guess, cutoff)
        firsts, owners = sizes.cumsum() - sizes, np.arange(len(sizes)).repeat(sizes)
        outer, own_ridge, n_inside = table.columns[places], table.ridge[places], len(inside)
        shares = guess[1, candidates] if guess[1].any() else np.full(len(sizes), room / len(sizes))
        best = Relaxed(0.0, shares, np.zeros(len(sizes)), guess)
        for _ in range(_MOST_STEPS):
            working = np.zeros(len(sizes), dtype=bool)
            working[np.argsort(-shares, kind="stable")[:_WORKING]] = True
            used = np.concatenate([inside, places[working[owners]]])
            columns, coefs, ridge = table.columns[used], guess[0, used], table.ridge[used]
            ridge[n_inside:] /= np.maximum(shares, 1e-6)[owners][working[owners]]
            losses, slopes, curvatures = rows.derivatives(predictor := coefs @ columns)
            gradient = columns @ (slopes * rows.weights) + ridge * coefs
            step = newton_steps(
                (columns * (curvatures * rows.weights)) @ columns.T + np.diag(ridge), gradient
            )
            change, value = step @ columns, losses @ rows.weights + 0.5 * ridge @ coefs**2
            duals = (slopes + curvatures * change) * rows.weights
            terms = np.add.reduceat(np.square(outer @ duals) / (2 * own_ridge), firsts)
            top = np.partition(terms, -room)[-room:]
            if not rows.loss.strays(rows.y, slopes, change).any():
                # The dual of the loss, less what the ridge allows the columns that are in and the best
                # others.
                bound = (losses - curvatures * change**2) @ rows.weights - duals @ predictor
                bound -= 0.5 * ridge[:n_inside] @ (coefs + step)[:n_inside] ** 2 + top.sum() + 1e-11 * value
                if bound > best.bound:
                    best = Relaxed(float(bound), shares, bound + top.min() - terms, guess)
            if best.bound >= cutoff or value - best.bound < 0.3 * (cutoff - value) or self.settings.pulse():
                break
            for length in 0.5 ** np.arange(30):
                trial = coefs + length * step
                if (
                    rows.derivatives(predictor + length * change)[0] @ rows.weights + 0.5 * ridge @ trial**2
                    <= value
                ):
                    break
            guess[0, places], guess[0, used] = 0.0, trial
            # A share grows with its candidate's term, and one that is outside gets the chance to.
            shares = _spread(np.sqrt(terms) * np.maximum(shares, 1e-3 * room / _WORKING), room)
        guess[1, candidates] = shares
        return best._replace(scores=shares * np.sqrt(terms))

    def _fit_whole(
        self, inside: Indices, places: Indices, sizes: Indices, guess: Floats, cutoff: float
    ) -> Relaxed:
        """The fit on all the candidates, if they are few enough. Otherwise they are only put in order."""
        table, rows = self.table, self.table.rows
        used, bound, turned = np.concatenate([inside, places]), 0.0, False
        if len(used) <= min(_WITHOUT_RIDGE, len(rows.y) - 1):
            batch = Batch(table, used[None], self._start(guess, used[None]))
            bound = float(
                batch.solve(cutoff, 1e-6 * table.space.problem.null.objective, self.settings.pulse)[1][0]
            )
            if not (turned := batch.turned):
                guess[0, used] = batch.coefs[0]
        if bound > 0 and not turned:
            curvatures = rows.derivatives(guess[0, used] @ (columns := table.columns[used]))[2] * rows.weights
            spreads = np.linalg.pinv((columns * curvatures) @ columns.T, hermitian=True).diagonal()[
                len(inside) :
            ]
            gains = guess[0, places] ** 2 / (np.abs(spreads) + 1e-300)
        else:
            slopes = rows.derivatives(guess[0, inside] @ table.columns[inside])[1] * rows.weights
            gains = np.square(table.columns @ slopes)[places]
        return Relaxed(bound, np.add.reduceat(gains, sizes.cumsum() - sizes), np.zeros(len(sizes)), guess)


def _spread(claims: Floats, room: int) -> Floats:
    """Shares of at most 1 that sum to `room`, in proportion to the claims."""
    ordered = np.sort(claims)[::-1] + 1e-300
    rests = ordered[::-1].cumsum()[::-1][:room] / np.arange(room, 0, -1)
    return np.minimum(claims / float(rests.min()), 1.0)
