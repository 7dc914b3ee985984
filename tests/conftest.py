import os
from pathlib import Path

import pytest


@pytest.fixture
def data_folder():
    """The public data sets, which are not part of the project."""
    if "FEWEST_DATA" not in os.environ:
        pytest.skip("FEWEST_DATA is not set")
    return Path(os.environ["FEWEST_DATA"])
