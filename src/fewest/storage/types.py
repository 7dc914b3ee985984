"""The only types that a file can name, and what is kept of each. A change here changes the format."""

from functools import cache
from typing import Any

from fewest import estimators, losses, penalties, solvers
from fewest.covariance import Estimate, Units
from fewest.covariance.ranks import Margins
from fewest.designs.summary import Summary
from fewest.estimators.online import Trail
from fewest.paths import GraphPath, Path
from fewest.problem import Certificate, History
from fewest.selection import PathCV, PathIC
from fewest.solvers.stochastic.descent import Course
from fewest.solvers.stochastic.steps import Pace
from fewest.structures import Forest, Graph
from fewest.tables import Encoding
from fewest.tasks import Subset

MODELS: dict[str, Any] = {name: getattr(estimators, name) for name in estimators.__all__} | {
    "PathCV": PathCV,
    "PathIC": PathIC,
}

#: These are kept as their constructors' arguments, and so are those below.
RECORDS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        Certificate,
        Course,
        Pace,
        Summary,
        Trail,
        Encoding,
        Estimate,
        Forest,
        Graph,
        GraphPath,
        History,
        Margins,
        Path,
        Subset,
        Units,
    )
}
PARTS: dict[str, Any] = {
    f"{module.__name__.removeprefix('fewest.')}.{name}": getattr(module, name)
    for module in (losses, penalties, solvers)
    for name in module.__all__
}

#: A fitted model's attributes, by their names in a file.
FITTED = {
    name.strip("_"): name
    for name in (
        "_encoding", "_estimate", "_has_offset", "_library", "_stream", "_units", "alpha_", "best_estimator_",
        "best_index_", "certificate_", "classes_", "coef_", "criteria_", "event_times_", "graph_",
        "graph_alpha_", "history_", "intercept_", "k_", "loadings_", "location_", "log_baseline_hazard_",
        "mean_scores_", "n_edges_", "n_iter_", "path_", "penalty_weights_", "pieces_", "precision_",
        "rank_", "scores_", "standard_errors_", "subsets_",
        "task_names_",
    )
}  # fmt: skip

SPLITTERS = (
    "GroupKFold", "GroupShuffleSplit", "KFold", "LeaveOneGroupOut", "LeaveOneOut", "LeavePGroupsOut",
    "LeavePOut", "PredefinedSplit", "RepeatedKFold", "RepeatedStratifiedKFold", "ShuffleSplit",
    "StratifiedGroupKFold", "StratifiedKFold", "StratifiedShuffleSplit", "TimeSeriesSplit",
)  # fmt: skip
BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
NETWORKS = ("Graph", "DiGraph", "MultiGraph", "MultiDiGraph")


@cache
def names_by_type() -> dict[type, str]:
    return {kind: name for name, kind in (MODELS | RECORDS | PARTS).items()}
