"""Race fewest against glassoFast and gglasso, and print the table."""

import json
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from entrant import least_time
from graphs.problems import all_cases
from harness import await_line, format_ratio, make_parser, open_record

import fewest

HERE = Path(__file__).parent
#: Objectives within this, for each variable, are equally good.
EQUAL = 1e-6
#: Both peers' default tolerance is 10 to the power of minus this.
DEFAULT = 4


def objective(covariance, alpha, rank_penalty, sparse, low_rank=0.0):
    """For each variable."""
    precision = (sparse + sparse.T) / 2 - low_rank
    try:
        log_determinant = 2 * np.log(np.linalg.cholesky(precision).diagonal()).sum()
    except np.linalg.LinAlgError:
        return np.inf
    penalty = alpha * (np.abs(sparse).sum() - sparse.trace())
    penalty += rank_penalty * low_rank.trace() if rank_penalty else 0.0
    return np.nan_to_num(
        (np.vdot(covariance, precision) - log_determinant + penalty) / len(sparse), nan=np.inf
    )


def climb(command, folder, score, size, patience):
    """Tighten the tolerance by halves of a digit, until the objective has settled."""
    runs = []
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, cwd=HERE.parent, bufsize=0, **pipes) as process:
        for exponent in np.arange(1, 9, 0.5) if await_line(process, b"ready", 120) else []:
            process.stdin.write(f"{10**-exponent}\n".encode())
            if not (line := await_line(process, b"seconds", patience)):
                break
            value = score(*np.fromfile(folder / "model.bin").reshape(-1, size, size))
            runs.append({"exponent": exponent, "seconds": float(line.split()[1]), "objective": value})
            if exponent >= DEFAULT and abs(value - runs[-2]["objective"]) < EQUAL / 2:
                break
        process.kill()
    return runs


def race_peer(covariance, alpha, rank_penalty, options):
    with tempfile.TemporaryDirectory() as name:
        covariance.tofile((folder := Path(name)) / "covariance.bin")
        commands = [[options.rscript, HERE / "glassofast.R", name, str(alpha)]]
        if rank_penalty:
            peer = [options.peer_python, "-m", "graphs.latent_peer", name, str(alpha), str(rank_penalty)]
            commands = [[*peer, threads] for threads in "21"]
        score = partial(objective, covariance, alpha, rank_penalty)
        return [
            run for one in commands for run in climb(one, folder, score, len(covariance), options.patience)
        ]


def main():
    options = make_parser(__doc__, seed=1, patience=20, r_package="glassoFast").parse_args()
    record, saved = open_record("graphs", options.seed)
    print("| Problem | α | Edges | fewest, ms | Peer at equal accuracy | Peer at its default |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, load, alpha, rank_penalty in all_cases(options.seed):
        strength = f"{alpha}, rank {rank_penalty}" if rank_penalty else alpha
        if options.only not in (key := f"{name} {strength}"):
            continue
        covariance, peer = load(), "gglasso" if rank_penalty else "glassoFast"
        if not (options.reuse_peers and key in saved):
            saved[key] = race_peer(covariance, alpha, rank_penalty, options)
            record.write_text(json.dumps(saved))
        model = (
            fewest.LatentGraphicalLasso(alpha, rank_penalty) if rank_penalty else fewest.GraphicalLasso(alpha)
        )
        call = partial(model.set_params(covariance="precomputed").fit, covariance)
        call()  # Compiling is timed apart.
        seconds, runs = least_time(call, 1.5)[0], saved[key]
        parts = [model.precision_.toarray(), *([model.low_rank_] if rank_penalty else [])]
        ours = objective(covariance, alpha, rank_penalty, *parts)
        best = min([ours, *(run["objective"] for run in runs)])
        accurate = [run["seconds"] for run in runs if run["objective"] <= best + EQUAL]
        default = [run["seconds"] for run in runs if run["exponent"] == DEFAULT]
        cells = [
            format_ratio(min(times) / seconds, target, peer) if times else "none in time"
            for times, target in ((accurate, 2), (default, 1))
        ]
        result = "**inaccurate** |" if ours > best + EQUAL else " | ".join(cells)
        milliseconds = float(f"{1000 * seconds:.3g}")
        print(f"| {name} | {strength} | {model.n_edges_:,} | {milliseconds:,g} | {result} |", flush=True)


if __name__ == "__main__":
    main()
