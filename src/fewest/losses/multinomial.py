import numpy as np
from scipy.special import log_softmax

from fewest._arrays import Floats
from fewest.losses.base import Loss, Point


class Multinomial(Loss):
    """log Σ exp(η_c) − η_y. Row c of y is +1 in class c, and −1 elsewhere."""

    name = "multinomial"
    classifies = True
    coupled = True
    fades = True
    exponential = True
    smoothness = 0.5

    def evaluate(self, y: Floats, weights: Floats, predictor: Floats) -> Point:
        own = y > 0
        shifted = predictor - predictor.max(axis=1, keepdims=True)
        chances = np.exp(shifted)
        total = chances.sum(axis=1, keepdims=True)
        values = np.log(total[:, 0]) - (shifted * own).sum(axis=1)
        chances *= weights / total
        return Point(values @ weights, chances - own * weights, chances)

    def by_row(self, y: Floats, weights: Floats, predictor: Floats) -> Floats:
        return np.asarray(-log_softmax(predictor, axis=0).sum(axis=0, where=y > 0))

    def coupling(self, y: Floats, weights: Floats, predictor: Floats, columns: Floats) -> Floats:
        roots = self.evaluate(y, np.sqrt(weights), predictor[None]).curvatures
        return (columns[:, None] * roots).reshape(-1, len(weights))

    def respond(self, curvatures: Floats, changes: Floats) -> Floats:
        moves = curvatures * changes
        moves -= curvatures * (
            moves.sum(axis=-2, keepdims=True) / (curvatures.sum(axis=-2, keepdims=True) + 1e-300)
        )
        return moves

    def best_constants(self, y: Floats, weights: Floats, offset: Floats | None) -> Floats:
        shares = (y > 0) @ weights
        intercepts: Floats = np.log(shares)
        if offset is not None:
            intercepts -= offset @ weights
            # Iterative scaling, which never raises the loss.
            for _ in range(2000):
                chances = self.evaluate(y, weights, (intercepts[:, None] + offset)[None]).curvatures[0]
                change = np.log(shares / np.maximum(chances.sum(axis=1), 1e-300))
                intercepts += change
                if np.abs(change).max() < 1e-13:
                    break
        return intercepts - float(intercepts.mean())
