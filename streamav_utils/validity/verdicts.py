"""The evidence on each metric: a verdict for each fault, their figure, and people's votes to compare with."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from streamav_utils.errors import InputError
from streamav_utils.metrics.definition import Metric
from streamav_utils.metrics.table import METRICS, select_metrics
from streamav_utils.validity.catalogue import CLEAN, FAULTS, HARMLESS, expectation, select_faults

if TYPE_CHECKING:
    from matplotlib.figure import Figure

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
# A pixel's mean change is a few hundredths even in a lively video, and a clean clip's QualityLoss is near 0.
_STEP_BY_NAME = {"Motion": 0.002, "QualityLoss": 0.3}
_STEP_OF_RANGE = 0.01
_COLUMNS = ["metric", "fault", "expected", "verdict", "change", "noticed_from", "agree", "clips", "tried"]
# Each verdict has a mark as well as a colour, for print and for colour-blind readers.
_LOOKS = {
    "tracks": ("#0b5c9c", "●", "white"),
    "notices": ("#7fb5dd", "○", "#10304d"),
    "blind": ("#d1352b", "✕", "white"),
    "rewards": ("#7b2f8f", "▲", "white"),
    "still": ("#dcefdc", "=", "#4d7a4d"),
    "moves": ("#f3b14b", "≠", "#4d3200"),
    "reacts": ("#d3d8df", "•", "#3d4653"),
    "quiet": ("#f3f4f6", "", "black"),
    "unscored": ("white", "–", "#8a93a0"),
}
_GROUPS = {"picture": "picture", "sound": "sound", "both": "updates", None: "harmless"}
_CELL_WIDTH, _CELL_HEIGHT = 0.34, 0.23
VOTES = pd.DataFrame(
    [[0.859, 0.869, 0.848, 0.879], [0.767, 0.767, 0.800, 0.789], [0.712, 0.835, 0.722, 0.722]],
    index=pd.Index(["Self-Forcing", "Rolling-Forcing", "LongLive"], name="rival"),
    columns=["colour consistency", "motion", "subject consistency", "overall"],
)
"""The share of 24 raters' votes for Deep Forcing against each rival, as its authors report (arXiv 2512.05081)."""


def _tolerance(metric: Metric, clean: pd.Series) -> float:
    """The least change that counts: a step for the unit, else 1% of the range.

    The size of an open range is 1 for a built-in metric that starts at 0, and otherwise the clean clips' median.
    """
    if metric.name in _STEP_BY_NAME:
        return _STEP_BY_NAME[metric.name]
    low, high = metric.range
    if low is not None and high is not None and np.isfinite(high - low):
        size = high - low
    elif low is not None and metric.name in METRICS:
        size = 1
    else:
        size = clean.abs().median()
    return _STEP_BY_UNIT.get(metric.unit) or _STEP_OF_RANGE * (size if size > 0 else 1)


def _tolerances(rows: pd.DataFrame, given: Mapping[str, float] | None, table: Mapping[str, Metric]) -> dict:
    steps = {name: _tolerance(table[str(name)], clean) for name, clean in rows.groupby("metric")["clean"]}
    if not isinstance(given or {}, Mapping):
        raise InputError(f"`tolerances` maps metrics to numbers, as in {{SC: 0.02}}; it is {given!r}")
    for name, step in (given or {}).items():
        if isinstance(step, bool) or not isinstance(step, int | float) or not 0 < step < np.inf:
            raise InputError(f"the tolerance of {name} must be a positive number, not {step!r}")
        steps[select_metrics([name], table)[0]] = step
    return steps


def _targeted(
    targets: Mapping[str, Iterable[str] | str] | None, table: Mapping[str, Metric]
) -> set[tuple[str, str]]:
    """The (metric, fault) pairs that a user named. A drift shares its base's faults."""
    if not isinstance(targets or {}, Mapping):
        raise InputError(f"`targets` maps metrics to faults, as in {{Sharpness: [blur]}}; it is {targets!r}")
    named = {select_metrics([name], table)[0]: faults for name, faults in (targets or {}).items()}
    return {
        (name, fault)
        for name, metric in table.items()
        if (faults := named.get(name) or named.get(metric.drift_of or ""))
        for fault in select_faults(faults)
        if fault not in HARMLESS
    }


def responses(
    scores: pd.DataFrame,
    tolerances: Mapping[str, float] | None = None,
    table: Mapping[str, Metric] = METRICS,
    targets: Mapping[str, Iterable[str] | str] | None = None,
) -> pd.DataFrame:
    """`Trial.score`'s rows beside their `clean` value, with the `change` from it and the `harm`.

    `harm` is the change for the worse, in units of `floor`, so beyond 1 it counts. The floor is the
    metric's tolerance. Where the metric may respond, it is at least what a harmless change did to that clip.
    For your own metrics, pass the scorer's `table`, and as `targets` the faults that each should notice.

    >>> responses(trial.score(), table=trial.scorer.table, targets={"Sharpness": ["blur"]})  # doctest: +SKIP
    """
    if unknown := sorted(set(scores["metric"]) - set(table)):
        raise InputError(f"{', '.join(unknown)} is not built in: pass `table=trial.scorer.table`")
    keys = ["clip", "metric"]
    clean = scores[scores["fault"] == CLEAN].set_index(keys)["value"].rename("clean")
    rows = scores[scores["fault"] != CLEAN].join(clean, on=keys).reset_index(drop=True)
    rows["change"] = rows["value"] - rows["clean"]
    own, pairs = _targeted(targets, table), list(zip(rows["metric"], rows["fault"], strict=True))
    rows["expected"] = ["worsen" if pair in own else expectation(*pair) for pair in pairs]
    rows["direction"] = [table[name].direction or "" for name in rows["metric"]]
    wobble = rows["change"].abs().where(rows["fault"].isin(HARMLESS)).groupby([rows[key] for key in keys])
    allowed = wobble.transform("max").where(rows["expected"] != "stay")
    rows["floor"] = np.fmax(rows["metric"].map(_tolerances(rows, tolerances, table)).astype(float), allowed)
    worse = rows["change"].where(rows["direction"] == "lower", -rows["change"])
    # With no better end, any change is a response. Motion has none either, but its one job is to fall.
    worse = worse.where((rows["direction"] != "") | (rows["metric"] == "Motion"), worse.abs())
    return rows.assign(harm=(worse / rows["floor"]).round(9) + 0.0)


def matrix(responses: pd.DataFrame) -> pd.DataFrame:
    """One of `VERDICTS` for each metric and fault, from the median harm over clips at each strength.

    `change` is the median at the greatest strength, or for a metric that should stay, the largest in size.
    `noticed_from` is the least strength from which the harm counts. Of the clips `tried`, `clips` have
    every score, and `agree` of those do as expected when judged alone.
    """
    scored = responses.loc[responses["clean"].notna(), "metric"].unique()
    cells = dict(list(responses.groupby(["metric", "fault"])))
    rows = [
        {"metric": metric, "fault": fault} | _cell(cells[metric, fault])
        for metric in dict.fromkeys([*METRICS, *scored])
        for fault in FAULTS
        if metric in scored and (metric, fault) in cells
    ]
    types = {"agree": "Int64", "noticed_from": float, "change": float}
    return pd.DataFrame(rows, columns=_COLUMNS).astype(types)


def _cell(rows: pd.DataFrame) -> dict[str, object]:
    expected, shape = rows["expected"].iloc[0], (-1, rows["level"].nunique())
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
    directed = bool(rows["direction"].iloc[0])
    cell |= {"verdict": _verdict(harm, expected, directed), "change": np.median(changes[:, -1])}
    if harm[-1] > 1:
        first = max(np.flatnonzero(harm <= 1), default=-1) + 1
        cell["noticed_from"] = rows["strength"].iloc[first]
    return cell | ({"agree": (harms[:, -1] > 1).sum()} if expected == "worsen" else {})


def _verdict(harm: np.ndarray, expected: str, directed: bool) -> str:
    if harm[-1] < -1 and directed:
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


def plot_matrix(matrix: pd.DataFrame) -> "Figure | None":
    """Metrics down, faults across; None if no metric was scored."""
    import matplotlib.pyplot as plt
    import seaborn as sns
    from matplotlib.colors import ListedColormap
    from matplotlib.patches import Patch

    if matrix.empty:
        return None
    faults = [name for name in FAULTS if name in set(matrix["fault"])]
    grid = matrix.pivot(index="metric", columns="fault", values="verdict")
    grid = grid.reindex(index=matrix["metric"].unique(), columns=faults).fillna("unscored")
    size = (_CELL_WIDTH * len(faults) + 5.4, max(_CELL_HEIGHT * len(grid), 1.6) + 1.4)
    figure, axes = plt.subplots(figsize=size, layout="constrained")
    sns.heatmap(
        grid.map(list(_LOOKS).index).rename(columns=lambda name: name.replace("_", " ")),
        cmap=ListedColormap([colour for colour, _, _ in _LOOKS.values()]),
        vmin=-0.5,
        vmax=len(_LOOKS) - 0.5,
        annot=grid.map(lambda verdict: _LOOKS[verdict][1]),
        annot_kws={"family": "DejaVu Sans", "size": 8},
        fmt="",
        cbar=False,
        linewidths=1,
        xticklabels=True,
        yticklabels=True,
        ax=axes,
    )
    for text, verdict in zip(axes.texts, grid.to_numpy().ravel(), strict=True):
        text.set_color(_LOOKS[verdict][2])
    groups = pd.Series([_GROUPS[FAULTS[name].sense] for name in faults])
    for group, places in groups.index.groupby(groups).items():
        axes.text((places[0] + places[-1] + 1) / 2, -0.25, group, ha="center", va="bottom", size=8.5)
        axes.axvline(places[0], color="white", linewidth=5 if places[0] else 0)
    axes.set(xlabel="", ylabel="")
    axes.tick_params(length=0, labelsize=8.5)
    plt.setp(axes.get_xticklabels(), rotation=50, ha="right", rotation_mode="anchor")
    plt.setp(axes.get_yticklabels(), rotation=0)
    handles = [
        Patch(facecolor=colour, edgecolor="#c9cfd7", label=f"{mark or '  '} {verdict}: {VERDICTS[verdict]}")
        for verdict, (colour, mark, _) in _LOOKS.items()
        if verdict in grid.to_numpy()
    ]
    style = {"frameon": False, "prop": {"family": "DejaVu Sans", "size": 8.5}}
    axes.legend(handles=handles, loc="upper left", bbox_to_anchor=(1.01, 1), **style)
    return figure


def study_scores() -> pd.DataFrame:
    """`model_id, case_id, metric, value` for those systems on six prompts: `laptop`, 30 s in 5 s intervals.

    The videos may not be redistributed, so the scores are stored. tests/validity/study_scores.py makes them.
    """
    wide = pd.read_csv(Path(__file__).with_name("study_scores.csv"))
    return wide.melt(["model_id", "case_id"], var_name="metric").dropna(ignore_index=True)
