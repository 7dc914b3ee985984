"""Losses: functions of the response and the linear predictor, which never see X."""

from fewest.losses.base import Loss
from fewest.losses.logistic import Logistic
from fewest.losses.squared import Squared

__all__ = ["Logistic", "Loss", "Squared"]
