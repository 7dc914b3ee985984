"""How a model will do on new data."""

from fewest.assessment.procedure import assess
from fewest.assessment.result import Assessment
from fewest.assessment.stand_ins import StandIn

__all__ = ["Assessment", "StandIn", "assess"]
