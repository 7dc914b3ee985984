"""Losses: functions of the response and the linear predictor, which never see X."""

from fewest.losses.base import Loss
from fewest.losses.cox import Cox
from fewest.losses.huber import Huber
from fewest.losses.kinked import Hinge, Quantile
from fewest.losses.logistic import Logistic
from fewest.losses.poisson import Poisson
from fewest.losses.squared import Squared
from fewest.losses.squared_hinge import SquaredHinge

__all__ = ["Cox", "Hinge", "Huber", "Logistic", "Loss", "Poisson", "Quantile", "Squared", "SquaredHinge"]


def built_in() -> list[type[Loss]]:
    """The losses that can be asked for by name."""
    return [globals()[name] for name in __all__ if name != "Loss"]
