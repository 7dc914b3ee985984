"""Time gglasso at each tolerance on standard input. Arguments: FOLDER ALPHA RANK_PENALTY THREADS."""

import sys
from functools import partial
from pathlib import Path

import numpy as np
from entrant import least_time
from gglasso.solver.single_admm_solver import ADMM_SGL
from threadpoolctl import threadpool_limits


def main(folder, alpha, rank_penalty, threads):
    covariance = np.fromfile(Path(folder) / "covariance.bin")
    identity = np.eye(round(len(covariance) ** 0.5))
    covariance = covariance.reshape(identity.shape)
    fit = partial(ADMM_SGL, covariance, float(alpha), identity, latent=True, mu1=float(rank_penalty))
    threadpool_limits(int(threads))
    fit(max_iter=2)
    print("ready", flush=True)
    for line in sys.stdin:
        call = partial(fit, max_iter=100_000, tol=float(line) / 1000, rtol=float(line))
        seconds, (model, _) = least_time(call, 1.5)
        np.array([model["Theta"], model["L"]]).tofile(Path(folder) / "model.bin")
        print("seconds", seconds, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
