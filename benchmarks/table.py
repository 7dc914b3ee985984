"""The results of a race, as Markdown."""

import numpy as np

PEERS = ["abess", "L0Learn CD", "L0Learn CDPSI", "OMP"]
#: Objectives within this share of the intercept-only model's are equally good.
EQUAL = 1e-6


def excess(ours, theirs, job):
    """How far a peer's objective is above ours, at size k or on average, and whether it is anywhere below."""
    null, sizes = ours[0], slice(-1, None) if job == "fit" else slice(1, None)
    ours, theirs = np.array(ours)[sizes], np.array(theirs)[sizes]
    difference = np.where(np.abs(theirs - ours) <= EQUAL * null, 0.0, theirs - ours) / ours
    return difference.mean(), difference.min()


def format_cell(name, entry, ours, job):
    """The cell's text, the speed-up, and whether a target is missed."""
    if entry is None or "failure" in entry:
        return "" if entry is None else entry["failure"], None, False
    speedup = entry["seconds"] / ours["seconds"]
    mean, least = excess(ours["objectives"], entry["objectives"], job)
    # abess returns one model from a path, so its mean over the sizes says nothing.
    unscored = name == "abess" and job == "path"
    quality = (
        f", {100 * least:+.2g}%"
        if least < 0
        else ""
        if unscored
        else ", ="
        if mean == 0
        else f", {100 * mean:+.3g}%"
    )
    missed = least < 0 or (speedup < 2 and (name == "abess" or mean == 0))
    text = f"{speedup:.{0 if speedup >= 10 else 1}f}×{quality}"
    return f"**{text}**" if missed else text, speedup, missed


def format_tables(rows):
    lines = []
    for job, title in [("fit", "One size"), ("path", "Every size up to k")]:
        lines += [f"### {title}", "", "| Loss | Problem | k | fewest, ms | " + " | ".join(PEERS) + " |"]
        lines.append("|---|---|--:|--:|" + "--:|" * len(PEERS))
        speedups, n_missed = [], 0
        for case, results in rows:
            ours = results[job]["fewest"]
            if "failure" in ours:
                lines.append(f"| {case.loss} | {case.name} | {case.k} | **{ours['failure']}** |")
                n_missed += 1
                continue
            texts, ratios, misses = zip(
                *(format_cell(name, results[job].get(name), ours, job) for name in PEERS), strict=True
            )
            milliseconds = float(f"{1000 * ours['seconds']:.3g}")
            lines.append(
                f"| {case.loss} | {case.name} | {case.k} | {milliseconds:,g} | " + " | ".join(texts) + " |"
            )
            speedups += [ratios[0]] if ratios[0] else []
            n_missed += any(misses)
        mean = np.exp(np.mean(np.log(speedups))) if speedups else np.nan
        lines += [
            "",
            f"Geometric mean over the {len(speedups)} problems that abess finished: {mean:.1f}× abess. "
            f"{n_missed} of {len(rows)} problems miss a target.",
            "",
        ]
    return "\n".join(lines)
