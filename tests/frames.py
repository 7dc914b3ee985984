"""A small table with every kind of column, and a way to run the command line."""

import json

import numpy as np
import pandas as pd
from typer.testing import CliRunner

from fewest.cli import app


def clinic(n=160, seed=0):
    """The frame and a response. The most frequent site is north, and the most frequent sex f."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": rng.integers(20, 80, n),
            "site": rng.choice(["east", "north", "süd", "west"], n, p=[0.2, 0.4, 0.2, 0.2]),
            "dose": rng.normal(0, 2, n).round(2),
            "smoker": rng.random(n) < 0.4,
            "sex": rng.choice(["f", "m"], n, p=[0.7, 0.3]),
            "visit": pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(0, 700, n), "D"),
            "ward": rng.choice(["x", "y", "z"], n, p=[0.6, 0.2, 0.2]),
            "income": rng.uniform(500, 9000, n).round(1),
        }
    )
    effects = frame.site.map({"east": 2.0, "north": 0.0, "süd": -2.0, "west": 0.0})
    return frame, (effects + frame.dose + frame.smoker + frame.income / 4000 + rng.normal(size=n)).round(
        3
    ).to_numpy()


def by_hand(frame):
    """Its matrix, and the frame's column behind each of that one's."""
    days = (frame.visit - pd.Timestamp("1970-01-01")).dt.days
    sites, wards = [frame.site == one for one in ("east", "süd", "west")], [frame.ward == one for one in "yz"]
    columns = [frame.age, *sites, frame.dose, frame.smoker, frame.sex == "m", days, *wards, frame.income]
    return np.column_stack(columns).astype(float), np.array([0, 1, 1, 1, 2, 3, 4, 5, 6, 6, 7])


def run(*arguments):
    return CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)


def run_json(*arguments):
    result = run(*arguments, "--json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def flat(coefficients):
    """The command line's coefficients, without the references' zeros."""
    parts = (list(one.values())[1:] if isinstance(one, dict) else [one] for one in coefficients)
    return [value for part in parts for value in part]
