"""Race fewest against its peers on penalised paths, and print the table."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import await_line, format_ratio, make_parser, open_record
from scipy import sparse

from penalised.problems import all_cases
from penalised.yardstick import make_grid, objectives

HERE = Path(__file__).parent
#: Objectives within this share of the intercept-only model's are equally good.
EQUAL = 1e-6
#: Each entrant's default tolerance, and the exponents of those that it may try.
TOLERANCES = {
    "fewest": (1e-6, [6]),
    "glmnet": (1e-7, range(6, 15)),
    "adelie": (1e-7, range(6, 15)),
    "scikit-learn": (1e-4, range(2, 9)),
    "celer": (1e-6, range(2, 9)),
    "picasso": (1e-7, [7]),
    "skglm": (1e-4, [4]),
}


def peers_of(case):
    if case.job == "cv":
        return ["glmnet", "scikit-learn"] if case.loss == "squared" else ["glmnet"]
    if case.penalty in ("MCP", "SCAD"):
        return ["picasso", "skglm"]
    if case.penalty == "group":
        return ["adelie", "celer"] if case.loss == "squared" else ["adelie"]
    # The likeliest winner goes first, so that the others can be cut short.
    peers = ["glmnet", "adelie"] if "sparse" in case.name else ["adelie", "glmnet"]
    return [*peers, "scikit-learn", "celer"] if case.loss == "squared" else peers


def save_problem(folder, X, y, grid):
    flat = {"shape": X.shape, "y": y, "grid": grid}
    if sparse.issparse(X):
        sparse.save_npz(folder / "X.npz", X, compressed=False)
        flat |= {"data": X.data, "indices": X.indices, "indptr": X.indptr}
    else:
        flat["data"] = X.T
    np.savez(folder / "problem.npz", y=y, grid=grid, **({} if sparse.issparse(X) else {"X": X}))
    for name, values in flat.items():
        np.ascontiguousarray(values, dtype=float).tofile(folder / f"{name}.bin")


def climb(command, name, score, patience, best=None, to_beat=np.inf, count=100):
    """Tighten the tolerance until the objectives match `best` or another peer is plainly faster."""
    default, exponents = TOLERANCES[name]
    runs = []
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, cwd=HERE.parent, bufsize=0, **pipes) as process:
        for exponent in exponents if await_line(process, b"ready", 120) else []:
            process.stdin.write(f"1e-{exponent} {count}\n".encode())
            if not (line := await_line(process, b"seconds", min(patience, 6 + 3 * to_beat))):
                break
            seconds, values = float(line.split()[1]), score()
            runs.append(
                {"default": f"{default:.0e}" == f"1e-{exponent:02}", "seconds": seconds, "objectives": values}
            )
            if seconds > 1.2 * to_beat:
                break
            if best is not None and is_accurate(runs[-1], best) and 10.0**-exponent < 2 * default:
                break
        process.kill()
    return runs


def is_accurate(run, best):
    """Whether a run is as good as `best` throughout. LassoCV gives one model, and is judged on that."""
    excess = np.subtract(run["objectives"], best)
    missing = np.isnan(run["objectives"]).sum()
    return missing in (0, len(best) - 1) and not (excess > EQUAL * np.nanmax(best)).any()


def fastest_accurate(runs, best):
    return min((run["seconds"] for run in runs if is_accurate(run, best)), default=np.inf)


def best_objectives(results):
    return np.fmin.reduce([run["objectives"] for runs in results.values() for run in runs])


def race_case(case, options, results):
    X, y = case.load()
    grid = make_grid(case, X, y)
    with tempfile.TemporaryDirectory() as folder:
        save_problem(Path(folder), X, y, grid)

        def score():
            return objectives(
                case, X, y, grid, np.fromfile(Path(folder) / "models.bin").reshape(-1, 4)
            ).tolist()

        task = [folder, case.job, case.loss, case.penalty]
        for name in ["fewest", *(peer for peer in peers_of(case) if peer not in results)]:
            python = sys.executable if name == "fewest" else options.peer_python
            command = [python, "-m", "penalised.entrants", name, *task]
            if name == "glmnet":
                command = [options.rscript, HERE / "glmnet.R", *task]
            rivals = [run for peer in results if "fewest" not in (peer, name) for run in results[peer]]
            convex = case.penalty not in ("MCP", "SCAD")
            best = None if name == "fewest" else best_objectives(results)
            to_beat = fastest_accurate(rivals, best) if best is not None and convex else np.inf
            results[name] = climb(command, name, score, options.patience, best, to_beat)
        # picasso ends a path early once the fit levels off, so it is set against the same stretch of ours.
        for run in results.get("picasso", []):
            command, count = (
                [sys.executable, "-m", "penalised.entrants", "fewest", *task],
                np.isfinite(run["objectives"]).sum(),
            )
            run["ours"] = climb(command, "fewest", score, options.patience, count=count)[0]["seconds"]
    return results


def format_row(case, results):
    """The row's text, and the speed-up over the fastest peer."""
    label = f"| {case.job} | {case.loss} | {case.penalty} | {case.name} |"
    if not results["fewest"]:
        return f"{label} **failed** |", None
    ours, best = results["fewest"][0], best_objectives(results)
    peers = {name: runs for name, runs in results.items() if name != "fewest" and runs}
    milliseconds = float(f"{1000 * ours['seconds']:.3g}")
    label += f" {milliseconds:,g} |"
    if case.penalty in ("MCP", "SCAD"):
        times = {
            name: runs[0]["seconds"] * ours["seconds"] / runs[0].get("ours", ours["seconds"])
            for name, runs in peers.items()
        }
        excess = {
            name: np.nanmean(np.divide(runs[0]["objectives"], ours["objectives"])) - 1
            for name, runs in peers.items()
        }
        last = ", ".join(f"{name} {100 * value:+.2g}%" for name, value in excess.items())
        last = f"**{last}**" if min(excess.values(), default=0) < -EQUAL else last
    else:
        if not is_accurate(ours, best):
            return f"{label} **inaccurate** |", None
        times = {name: fastest_accurate(runs, best) for name, runs in peers.items()}
        loose = [(run["seconds"], name) for name, runs in peers.items() for run in runs if run["default"]]
        last = format_ratio(min(loose)[0] / ours["seconds"], 1, min(loose)[1]) if loose else ""
    if min(times.values(), default=np.inf) == np.inf:
        return f"{label} none in time | {last} |", None
    name = min(times, key=times.get)
    speedup = times[name] / ours["seconds"]
    return f"{label} {format_ratio(speedup, 2, name)} | {last} |", speedup


def main():
    options = make_parser(__doc__, seed=5, patience=40, r_package="glmnet").parse_args()
    record, saved = open_record("penalised", options.seed)
    print(
        "| Job | Loss | Penalty | Problem | fewest, ms | Fastest peer | Peer at its default, or objective |"
    )
    print("|---|---|---|---|--:|--:|--:|")
    speedups = []
    for case in all_cases(options.seed):
        key = f"{case.job} {case.loss} {case.penalty} {case.name}"
        if options.only in key:
            saved[key] = race_case(case, options, saved.get(key, {}) if options.reuse_peers else {})
            record.write_text(json.dumps(saved))
            row, speedup = format_row(case, saved[key])
            speedups += [speedup] if speedup else []
            print(row, flush=True)
    mean = np.exp(np.mean(np.log(speedups)))
    print(
        f"\nGeometric mean over {len(speedups)} problems: {mean:.1f}× the fastest peer. "
        f"{np.sum(np.array(speedups) >= 2)} reach 2×, and {np.sum(np.array(speedups) < 1)} are slower."
    )


if __name__ == "__main__":
    main()
