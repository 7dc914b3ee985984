"""Structure over the features, as checked flat arrays."""

from fewest.structures.features import Features
from fewest.structures.groups import Groups

__all__ = ["Features", "Groups"]
