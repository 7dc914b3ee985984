"""Race fewest against its peers, and print the table. `run.py` sets up the environments and calls this."""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from cases import all_cases
from scipy import sparse
from scoring import objectives_by_size
from startup import format_startup
from table import format_tables

HERE = Path(__file__).parent


def limit_memory():
    resource.setrlimit(resource.RLIMIT_AS, (16 << 30, 16 << 30))


def run_entrant(python, name, folder, case, job, patience):
    """Each setting's time and supports. A peer can crash or run on, so it has a process of its own."""
    command = [python, HERE / "entrant.py", name, folder, case.loss, str(case.k), job]
    try:
        done = subprocess.run(command, capture_output=True, timeout=patience, preexec_fn=limit_memory)
        output, failure = done.stdout, "failed"
    except subprocess.TimeoutExpired as expired:
        output, failure = expired.stdout or b"", f"over {patience:g} s"
    return [json.loads(line) for line in output.splitlines() if line.startswith(b"{")] or failure


def race_case(case, peer_python, patience, earlier):
    X, y, groups = case.load()
    peers = ["abess"]
    if groups is None:
        peers += ["L0Learn CD", "L0Learn CDPSI"]
        if case.loss == "squared" and not sparse.issparse(X):
            peers.append("OMP")
    with tempfile.TemporaryDirectory() as folder:
        arrays = {"y": y} if groups is None else {"y": y, "groups": groups}
        if sparse.issparse(X):
            sparse.save_npz(Path(folder) / "X.npz", X, compressed=False)
        np.savez(Path(folder) / "problem.npz", **arrays, **({} if sparse.issparse(X) else {"X": X}))
        results = {job: dict(earlier.get(job, {})) for job in ("fit", "path")}
        for job, entries in results.items():
            for name in ["fewest", *(peer for peer in peers if peer not in entries)]:
                # L0Learn has one mode, a path, which serves both jobs. A path includes the size that failed.
                if job == "path" and (name.startswith("L0Learn") or "failure" in results["fit"][name]):
                    entries[name] = results["fit"][name]
                    continue
                runs = run_entrant(
                    sys.executable if name == "fewest" else peer_python, name, folder, case, job, patience
                )
                if isinstance(runs, str):
                    entries[name] = {"failure": runs}
                    continue
                supports = [support for run in runs for support in run["supports"]]
                objectives = objectives_by_size(X, y, groups, case.loss, case.k, supports)
                entries[name] = {
                    "seconds": min(run["seconds"] for run in runs),
                    "objectives": objectives.tolist(),
                }
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", required=True, help="the Python that has the peers")
    parser.add_argument("--seed", type=int, default=4, help="the seed of the simulated problems")
    parser.add_argument("--only", default="", help="run the cases whose loss and name contain this")
    parser.add_argument("--patience", type=float, default=60, help="the seconds that an entrant may take")
    parser.add_argument(
        "--reuse-peers", action="store_true", help="time only fewest, beside the last run's peers"
    )
    options = parser.parse_args()
    record = HERE / "results" / f"seed-{options.seed}.json"
    record.parent.mkdir(exist_ok=True)
    saved = json.loads(record.read_text()) if record.exists() else {}
    rows = []
    for case in all_cases(options.seed):
        key = f"{case.loss} {case.name}"
        if options.only in key:
            print(key, file=sys.stderr)
            earlier = saved.get(key, {}) if options.reuse_peers else {}
            saved[key] = race_case(case, options.peer_python, options.patience, earlier)
            record.write_text(json.dumps(saved))
            rows.append((case, saved[key]))
    print(format_tables(rows))
    if not options.only:
        print(format_startup())


if __name__ == "__main__":
    main()
