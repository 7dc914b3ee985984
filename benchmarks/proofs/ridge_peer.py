"""Time OKRidge to a gap of 1e-4. Arguments: FOLDER K RIDGE."""

import sys
from pathlib import Path

import numpy as np
from entrant import least_time
from okridge.tree import BNBTree


def main(folder, k, ridge):
    y = np.fromfile(Path(folder) / "y.bin")
    X = np.fromfile(Path(folder) / "X.bin").reshape(len(y), -1)
    print("ready", flush=True)
    # Its objective is 2n times ours, less a constant.
    seconds, result = least_time(
        lambda: BNBTree(X, y, lambda2=len(y) * float(ridge)).solve(int(k), 1e-4), 1.5
    )
    print("seconds", seconds, *np.flatnonzero(result[1]), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
