import os
import signal
from pathlib import Path

import pytest

from fewest.partitioned import limits


@pytest.fixture
def data_folder():
    """The public data sets, which are not part of the project."""
    if "FEWEST_DATA" not in os.environ:
        pytest.skip("FEWEST_DATA is not set")
    return Path(os.environ["FEWEST_DATA"])


@pytest.fixture
def tiny_blocks(monkeypatch):
    """Has small tables treated as large ones: in blocks of so many bytes, with so much room for columns."""

    def shrink(block=16_000, room=20_000):
        sizes = {
            "IN_MEMORY": 0,
            "BLOCK": block,
            "DEVICE_BLOCK": block,
            "LEAST_GATHERED": room,
            "MOST_GATHERED": room,
        }
        for name, size in sizes.items():
            monkeypatch.setattr(limits, name, size)

    return shrink


def pytest_configure():
    # A shell's background jobs ignore Ctrl-C, which some tests send.
    signal.signal(signal.SIGINT, signal.default_int_handler)
