"""What the races in the folders beside this file share."""

import argparse
import json
import select
from pathlib import Path


def make_parser(description, seed, patience, r_package=None):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--peer-python", required=True, help="the Python that has the peers")
    parser.add_argument("--seed", type=int, default=seed, help="the seed of the simulated problems")
    parser.add_argument(
        "--only", default="", help="run the cases whose job, loss, penalty and name contain this"
    )
    parser.add_argument(
        "--patience", type=float, default=patience, help="the seconds that one setting may take"
    )
    parser.add_argument(
        "--reuse-peers", action="store_true", help="time only fewest, beside the last run's peers"
    )
    if r_package:
        parser.add_argument("--rscript", default="Rscript", help=f"the Rscript that has {r_package}")
    return parser


def open_record(race, seed):
    """The file that keeps a race's results, and those already in it."""
    record = Path(__file__).parent / "results" / f"{race}-{seed}.json"
    record.parent.mkdir(exist_ok=True)
    return record, json.loads(record.read_text()) if record.exists() else {}


def await_line(process, start, patience):
    while select.select([process.stdout], [], [], patience)[0] and (line := process.stdout.readline()):
        if line.startswith(start):
            return line
    return None


def format_ratio(ratio, target, name):
    text = f"{ratio:.{0 if ratio >= 10 else 1}f}× {name}"
    return text if ratio >= target else f"**{text}**"
