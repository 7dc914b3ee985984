"""How sparse models generalise: bounds, their constants, measures of stability, and guarantees from data."""

from fewest.theory.any_model import (
    black_box,
    dense_gap,
    ridge_gap,
    signal_needed,
    strong_signal,
    uniform_gap,
)
from fewest.theory.bound import Bound, ConditionError, rows_needed
from fewest.theory.curvature import (
    Bracket,
    restricted_condition_number,
    restricted_convexity,
    restricted_smoothness,
)
from fewest.theory.guarantees import ErrorGuarantee, error_guarantee
from fewest.theory.holdout import binomial_bound, holdout_error, holdout_risk
from fewest.theory.ranges import lipschitz_bound, loss_bound
from fewest.theory.rounding import RoundedClassifier
from fewest.theory.sparse_model import (
    coefficient_error,
    expected_coefficient_error,
    gradient_noise,
    linear_regression,
    logistic_regression,
    white_box,
)
from fewest.theory.stability import (
    Margins,
    Replacements,
    iht_stability,
    population_iht_stability,
    replace_one_stability,
    thresholding_margin,
)
from fewest.theory.thresholding import (
    iht_black_box,
    iht_iterations,
    iht_size,
    iht_stable,
    iht_stable_rows,
    iht_step,
    iht_white_box,
)

__all__ = [
    "Bound", "Bracket", "ConditionError", "ErrorGuarantee", "Margins", "Replacements", "RoundedClassifier",
    "binomial_bound", "black_box", "coefficient_error", "dense_gap", "error_guarantee",
    "expected_coefficient_error", "gradient_noise", "holdout_error", "holdout_risk", "iht_black_box",
    "iht_iterations", "iht_size", "iht_stability", "iht_stable", "iht_stable_rows", "iht_step",
    "iht_white_box", "linear_regression", "lipschitz_bound", "logistic_regression", "loss_bound",
    "population_iht_stability", "replace_one_stability", "restricted_condition_number",
    "restricted_convexity", "restricted_smoothness", "ridge_gap", "rows_needed", "signal_needed",
    "strong_signal", "thresholding_margin", "uniform_gap", "white_box",
]  # fmt: skip
