"""Time `assess` of a 10-feature model beside one fit of abess. The target is at most 10 such fits."""

import argparse
import subprocess
import sys
import timeit

import numpy as np

SHAPES = [(1000, 5000), (130, 3000), (10_000, 5000), (30_000, 300)]


def measure(entrant, loss, n, p):
    rng = np.random.default_rng(n)
    X = rng.standard_normal((n, p))
    y = X[:, rng.choice(p, 10, replace=False)] @ rng.normal(size=10) + rng.standard_normal(n)
    y = y if loss == "squared" else (y > 0) * 1
    if entrant == "abess":
        import abess

        kind = abess.LinearRegression if loss == "squared" else abess.LogisticRegression
        jobs = [lambda count=count: kind(support_size=[10], thread=count).fit(X, y) for count in (1, 2)]
    else:
        import fewest

        kind = fewest.BestSubsetRegressor if loss == "squared" else fewest.BestSubsetClassifier
        jobs = [lambda: fewest.assess(kind(10), X, y)]
    return min(min(timeit.repeat(job, number=1, repeat=4)) for job in jobs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", required=True, help="the Python that has abess")
    entrants = {"fewest": sys.executable, "abess": parser.parse_args().peer_python}
    print("| Table | Loss | `assess` | One fit of abess | In fits of abess |\n|---|---|--:|--:|--:|")
    for n, p in SHAPES:
        for loss in ("squared", "logistic"):
            ours, theirs = (
                float(subprocess.check_output([python, __file__, "measure", name, loss, str(n), str(p)]))
                for name, python in entrants.items()
            )
            print(
                f"| {n:,} × {p:,} | {loss} | {ours:.3f} s | {theirs:.3f} s | {ours / theirs:.1f} |",
                flush=True,
            )


if __name__ == "__main__":
    if sys.argv[1:2] == ["measure"]:
        print(measure(*sys.argv[2:4], *map(int, sys.argv[4:])))
    else:
        main()
