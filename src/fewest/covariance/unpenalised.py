"""With no penalty, Θ is the inverse of S."""

import numpy as np
from scipy import sparse

from fewest._arrays import Floats
from fewest.covariance.ascent import SINGULAR, Part
from fewest.covariance.bounds import bound_by_factor
from fewest.covariance.determinants import log_determinant
from fewest.covariance.problem import NoSolutionError


def invert(correlations: Floats) -> Part:
    if np.linalg.eigvalsh(correlations)[0] < SINGULAR:
        raise NoSolutionError.along_least(correlations, 0.0)
    inverse = np.linalg.inv(correlations)
    inverse = 0.5 * (inverse + inverse.T)
    precision, trace = sparse.csr_array(inverse), float(np.vdot(correlations, inverse))
    determinant = log_determinant(inverse)
    objective = trace - determinant
    return Part(
        precision, determinant, trace, objective, objective - bound_by_factor(correlations, precision)
    )
