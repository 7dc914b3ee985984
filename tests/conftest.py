import os
import signal
from collections import defaultdict
from itertools import count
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


def pytest_addoption(parser):
    parser.addoption(
        "--every-case", action="store_true", help="run all the cases of the tests that are sampled"
    )


def pytest_collection_modifyitems(config, items):
    """A test marked `sampled(n)` has many slow cases, of which every n-th spreads over its lists."""
    if not config.getoption("--every-case"):
        places = defaultdict(count)
        items[:] = [
            item
            for item in items
            if not (mark := item.get_closest_marker("sampled"))
            or next(places[item.function]) % mark.args[0] == 0
        ]


def pytest_configure():
    # A shell's background jobs ignore Ctrl-C, which some tests send.
    signal.signal(signal.SIGINT, signal.default_int_handler)
