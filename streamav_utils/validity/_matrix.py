"""From the variants' scores to one verdict for each metric and fault."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from streamav_utils.errors import InputError
from streamav_utils.metrics.table import METRICS, select_metrics
from streamav_utils.validity._catalogue import CLEAN, FAULTS, HARMLESS, expectation

VERDICTS = {
    "tracks": "worse, and more so with strength",
    "notices": "worse, but not in step with strength",
    "blind": "should worsen, and does not",
    "rewards": "the fault improves the score",
    "still": "should stay, and does",
    "moves": "should stay, and does not",
    "reacts": "not its job, but it responds",
    "quiet": "not its job, and no response",
    "unscored": "no clip has both a clean and a changed score",
}

_STEP_BY_UNIT = {"seconds": 0.1, "ratio": 0.1, "per_minute": 1.0}
_STEP_OF_RANGE = 0.01
_COLUMNS = ["metric", "fault", "expected", "verdict", "change", "noticed_from", "agree", "clips", "tried"]


def _tolerances(given: Mapping[str, float] | None) -> dict[str, float]:
    steps = {
        name: _STEP_BY_UNIT.get(metric.unit) or _STEP_OF_RANGE * ((metric.range[1] or 1) - metric.range[0])
        for name, metric in METRICS.items()
    }
    # Motion is the mean change of a pixel, which even in a lively video is a few hundredths.
    steps["Motion"] = 0.002
    if not isinstance(given or {}, Mapping):
        raise InputError(f"`tolerances` maps metrics to numbers, as in {{SC: 0.02}}; it is {given!r}")
    for name, step in (given or {}).items():
        if isinstance(step, bool) or not isinstance(step, int | float) or not 0 < step < np.inf:
            raise InputError(f"the tolerance of {name} must be a positive number, not {step!r}")
        steps[select_metrics([name])[0]] = step
    return steps


def responses(scores: pd.DataFrame, tolerances: Mapping[str, float] | None = None) -> pd.DataFrame:
    """`Trial.score`'s rows beside their `clean` value, with the `change` from it and the `harm`.

    `harm` is the change for the worse, in units of `floor`, so beyond 1 it counts. The floor is the
    metric's tolerance. Where the metric may respond, it is at least what a harmless change did to that clip.
    """
    keys = ["clip", "metric"]
    clean = scores[scores["fault"] == CLEAN].set_index(keys)["value"].rename("clean")
    rows = scores[scores["fault"] != CLEAN].join(clean, on=keys).reset_index(drop=True)
    rows["change"] = rows["value"] - rows["clean"]
    rows["expected"] = list(map(expectation, rows["metric"], rows["fault"]))
    wobble = rows["change"].abs().where(rows["fault"].isin(HARMLESS)).groupby([rows[key] for key in keys])
    allowed = wobble.transform("max").where(rows["expected"] != "stay")
    rows["floor"] = np.fmax(rows["metric"].map(_tolerances(tolerances)).astype(float), allowed)
    worse = [1 if METRICS[name].direction == "lower" else -1 for name in rows["metric"]]
    return rows.assign(harm=(worse * rows["change"] / rows["floor"]).round(9) + 0.0)


def matrix(responses: pd.DataFrame) -> pd.DataFrame:
    """One of `VERDICTS` for each metric and fault, from the median harm over clips at each strength.

    `change` is the median at the greatest strength, or for a metric that should stay, the largest in size.
    `noticed_from` is the least strength from which the harm counts. Of the clips `tried`, `clips` have
    every score, and `agree` of those do as expected when judged alone.
    """
    scored = responses.loc[responses["clean"].notna(), "metric"].unique()
    cells = dict(list(responses.groupby(["metric", "fault"])))
    pairs = [(metric, fault) for metric in METRICS if metric in scored for fault in FAULTS]
    rows = [
        {"metric": pair[0], "fault": pair[1]} | _cell(cells[pair], *pair) for pair in pairs if pair in cells
    ]
    return pd.DataFrame(rows, columns=_COLUMNS).astype(
        {"agree": "Int64", "noticed_from": float, "change": float}
    )


def _cell(rows: pd.DataFrame, metric: str, fault: str) -> dict[str, object]:
    expected, shape = expectation(metric, fault), (-1, rows["level"].nunique())
    rows = rows.sort_values(["clip", "level"])
    harms, changes = (rows[name].to_numpy().reshape(shape) for name in ("harm", "change"))
    whole = ~np.isnan(harms).any(axis=1)
    tried = rows.loc[rows["clean"].notna(), "clip"].nunique()
    cell: dict[str, object] = {"expected": expected, "clips": int(whole.sum()), "tried": tried}
    if not whole.any():
        return cell | {"verdict": "unscored"}
    harms, changes = harms[whole], changes[whole]
    if expected == "stay":
        # Sizes, so that a rise in one clip cannot cancel a fall in another.
        sizes = np.abs(harms).max(axis=1)
        verdict, change = "moves" if np.median(sizes) > 1 else "still", np.median(np.abs(changes).max(axis=1))
        return cell | {"verdict": verdict, "change": change, "agree": (sizes <= 1).sum()}
    harm = np.median(harms, axis=0)
    cell |= {"verdict": _verdict(harm, expected, metric), "change": np.median(changes[:, -1])}
    if harm[-1] > 1:
        first = max(np.flatnonzero(harm <= 1), default=-1) + 1
        cell["noticed_from"] = rows["strength"].iloc[first]
    return cell | ({"agree": (harms[:, -1] > 1).sum()} if expected == "worsen" else {})


def _verdict(harm: np.ndarray, expected: str, metric: str) -> str:
    """Motion has no better end, so nothing rewards it. Its one job is to fall in a freeze."""
    if harm[-1] < -1 and METRICS[metric].direction:
        return "rewards"
    if expected == "either":
        return "reacts" if abs(harm[-1]) > 1 else "quiet"
    if harm[-1] <= 1:
        return "blind"
    never_back = (np.maximum.accumulate(harm) - harm <= 1).all()
    return "tracks" if never_back and harm[-1] - harm[0] > 1 else "notices"


def report_card(matrix: pd.DataFrame) -> pd.DataFrame:
    """For each metric, how many of its own faults it `caught`, and the faults behind each bad verdict."""

    def card(cells: pd.DataFrame) -> dict[str, str]:
        own = cells[(cells["expected"] == "worsen") & (cells["verdict"] != "unscored")]
        caught = f"{own['verdict'].isin(['tracks', 'notices']).sum()}/{len(own)}"
        bad = {"blind to": "blind", "rewards": "rewards", "moved by": "moves"}
        return {"caught": caught} | {
            heading: ", ".join(cells.loc[cells["verdict"] == verdict, "fault"])
            for heading, verdict in bad.items()
        }

    rows = [{"metric": name} | card(cells) for name, cells in matrix.groupby("metric", sort=False)]
    return pd.DataFrame(rows, columns=["metric", "caught", "blind to", "rewards", "moved by"])
