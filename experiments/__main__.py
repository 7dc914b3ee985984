"""Reproduce the experiments of both papers. Pictures and tables of the numbers go to one folder."""

import argparse
import os
import time
from multiprocessing import get_context
from pathlib import Path

import convergence
import generalisation
import newsgroups
import recovery
from bench import Bench, prepare_worker

EXPERIMENTS = {
    "figure-1": generalisation.figure_1,
    "figure-2": generalisation.figure_2,
    "figure-3": generalisation.figure_3,
    "figure-4": generalisation.figure_4,
    "bumps": recovery.bumps,
    "fused": recovery.fused,
    "groups": recovery.groups,
    "wavelets": recovery.wavelets,
    "newsgroups": newsgroups.newsgroups,
    "convergence": convergence.convergence,
}


def main():
    parser = argparse.ArgumentParser(prog="python experiments", description=__doc__)
    parser.add_argument("--news", type=Path, help="news20_w100.npz. The default is in the folder FEWEST_DATA")
    parser.add_argument(
        "--out", type=Path, default=Path("experiments/results"), help="the folder to write to"
    )
    parser.add_argument("--quick", action="store_true", help="tiny sizes, which only show that it all runs")
    parser.add_argument("--only", nargs="+", choices=EXPERIMENTS, default=list(EXPERIMENTS))
    options = parser.parse_args()
    if options.news is None and "FEWEST_DATA" in os.environ:
        options.news = Path(os.environ["FEWEST_DATA"], "news20_w100.npz")
    if options.news is not None and "newsgroups" in options.only and not options.news.is_file():
        parser.error(f"there is no file {options.news}")
    options.out.mkdir(parents=True, exist_ok=True)
    with get_context("spawn").Pool(initializer=prepare_worker) as pool:
        bench = Bench(pool, options.out, options.quick, options.news)
        for name in options.only:
            if name == "newsgroups" and options.news is None:
                print("newsgroups: skipped, as it needs --news")
                continue
            start = time.monotonic()
            bench.save(name, *EXPERIMENTS[name](bench))
            print(f"{name}: {time.monotonic() - start:.0f} s", flush=True)


if __name__ == "__main__":
    main()
