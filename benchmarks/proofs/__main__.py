"""Race fewest's proofs against leaps and OKRidge, and print the table."""

import json
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from entrant import least_time
from harness import await_line, format_ratio, make_parser, open_record
from proofs.problems import all_cases

import fewest

HERE = Path(__file__).parent
GAP = 1e-4


def objective(X, y, ridge, support):
    columns = X[:, support]
    coefs = np.linalg.solve(columns.T @ columns + len(y) * ridge * np.eye(len(support)), columns.T @ y)
    return np.mean((y - columns @ coefs) ** 2) / 2 + ridge * coefs @ coefs / 2


def race_peer(X, y, k, ridge, options):
    """Its seconds and objective, or None if it gave no answer in time."""
    with tempfile.TemporaryDirectory() as folder:
        X.tofile(Path(folder) / "X.bin")
        y.tofile(Path(folder) / "y.bin")
        command = [options.rscript, HERE / "leaps.R", folder, str(k)]
        if ridge:
            command = [options.peer_python, "-m", "proofs.ridge_peer", folder, str(k), str(ridge)]
        with subprocess.Popen(command, cwd=HERE.parent, bufsize=0, stdout=subprocess.PIPE) as process:
            line = await_line(process, b"ready", 120) and await_line(process, b"seconds", options.patience)
            failed = process.poll()
            process.kill()
    if failed:
        raise RuntimeError(f"{command} failed.")
    return line and (float(line.split()[1]), objective(X, y, ridge, list(map(int, line.split()[2:]))))


def main():
    options = make_parser(__doc__, seed=2, patience=30, r_package="leaps").parse_args()
    record, saved = open_record("proofs", options.seed)
    print("| Problem | k | Ridge | fewest, ms | Peer |\n|---|--:|--:|--:|--:|")
    for name, load, k, ridge in all_cases(options.seed):
        if options.only not in (key := f"{name} {k} {ridge}"):
            continue
        (X, y), (peer, target) = load(), ("OKRidge", 10) if ridge else ("leaps", 2)
        if not (options.reuse_peers and key in saved):
            saved[key] = race_peer(X, y, k, ridge, options)
            record.write_text(json.dumps(saved))
        # leaps proves every size up to k exactly, so there we do too.
        model = fewest.BestSubsetRegressor(k, ridge=ridge, solver="exact", tol=GAP if ridge else 1e-6)
        call = partial(fewest.fit_path, model, X, y, [k] if ridge else None)
        call()  # Compiling is timed apart.
        seconds, path = least_time(call, 1.5)
        theirs, least = saved[key] or (options.patience, np.inf)
        result = ("" if saved[key] else "over ") + format_ratio(theirs / seconds, target, peer)
        proved = all(certificate.status == "optimal" for certificate in path.certificates)
        if not proved or objective(X, y, ridge, path.coefs[[-1]].indices) > least * (1 + model.tol):
            result = "**unproved**"
        print(f"| {name} | {k} | {ridge:g} | {float(f'{1000 * seconds:.3g}'):,g} | {result} |", flush=True)


if __name__ == "__main__":
    main()
