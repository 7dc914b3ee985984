"""`fewest graph`."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import fewest
from fewest._checks import optional
from fewest.cli.console import Notices
from fewest.cli.inputs import read_inputs
from fewest.cli.models import make_folds, report_choice, tuned
from fewest.cli.options import Reading, Roles
from fewest.cli.outputs import check_outputs, print_json, write_csv
from fewest.selection.refitting import chosen_model


def run_graph(
    path: Path, roles: Roles, alpha: float | None, tune: str | None, hidden: float | None,
    options: dict[str, Any], reading: Reading, outputs: tuple[Path | None, Path | None, Path | None], *,
    as_json: bool, spread: bool,
) -> None:  # fmt: skip
    edges, out, report = outputs
    if alpha is not None and tune is not None:
        raise ValueError("--tune chooses the strength, so leave out --alpha.")
    if edges is None and out is not None and out.suffix.lower() == ".csv":
        edges, out = out, None
    check_outputs([path], table=edges, model=out, page=report)
    if report is not None:
        optional("networkx", "NetworkX", "plots")
    notify = Notices()
    inputs = read_inputs(path, roles, reading, notify, supervised=False, spread=spread)
    options = options | {"alpha": alpha or 0.0, "missing": "impute"}
    model: Any = (
        fewest.GraphicalLasso(**options)
        if hidden is None
        else fewest.LatentGraphicalLasso(rank_penalty=hidden, **options)
    )
    model = (
        model
        if alpha is not None
        else tuned(model, tune or "ebic", make_folds(inputs, roles, None, "regression"))
    )
    model.fit(inputs.X, **inputs.extras)
    choice, chosen, table = report_choice(model, notify), chosen_model(model), model.edges()
    if as_json:
        found = {
            "variables": inputs.features,
            "edges": table.to_dicts(),
            "certificate": asdict(chosen.certificate_),
        }
        print_json(found | choice | ({} if hidden is None else {"rank": chosen.rank_}))
    else:
        print(chosen.summary())
    if edges is not None:
        write_csv([(column.name, column) for column in table], edges)
    if out is not None:
        fewest.save(model, out)
    if report is not None:
        fewest.write_report(model, report, title=f"The graph of {path.name}", notes=notify)
