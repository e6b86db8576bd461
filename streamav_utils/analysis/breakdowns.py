"""Scores by kind of case or update, alone and with the other factors held fixed.

`breakdown` and `regress` take any table of `model_id`, `case_id`, `metric`, `value` and factor columns.
It may have several rows for a case, such as one for each update.
"""

import json
import warnings
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from streamav_utils.analysis.bootstrap import mean_intervals, score_limits, within_range, within_span
from streamav_utils.analysis.comparison import holm
from streamav_utils.errors import InputError, Status
from streamav_utils.messages import some
from streamav_utils.metrics.definition import Metric
from streamav_utils.metrics.table import METRICS

_UPDATE_FIELDS = ["start_s", "prompt", "depends_on", "modality", "dependency"]
_NOT_LABELS = ["case_id", "part", "start_s", "window_end_s", "prompt", "depends_on"]
_EFFECT_COLUMNS = [
    "metric",
    "factor",
    "level",
    "reference",
    "alone",
    "value",
    "low",
    "high",
    "p_holm",
    "cases",
    "note",
]
_SPARE_CASES = 5
_FEWEST_IN_LEVEL = 3
# The paper's levels, from simple to complex. Others follow in alphabetical order.
_LEVELS = (
    *("single", "multi", "dense", "atomic", "relational", "concurrent"),
    *("single-source", "multi-source", "overlapping", "independent", "adjacent", "long-range"),
    *("video-only", "audio-only", "joint audio-video"),
)


def _labels(taxonomy: dict[str, object], reserved: Iterable[str]) -> dict[str, str]:
    """Values as text. A key that would hide one of our columns gains the prefix `taxonomy.`."""
    taken = {"model_id", "track", "seed", "metric", "value", "part", *reserved}
    texts = {
        key: ", ".join(map(str, value)) if isinstance(value, list) else value
        for key, value in taxonomy.items()
    }
    return {
        f"taxonomy.{key}" if key in taken else key: str(text).strip()
        for key, text in texts.items()
        if text is not None and str(text).strip()
    }


def case_table(cases: pd.DataFrame) -> pd.DataFrame:
    """`case_id` and one column for each taxonomy key."""
    rows = [
        {"case_id": case_id} | _labels(json.loads(taxonomy) or {}, ["case_id"])
        for case_id, taxonomy in cases[["case_id", "taxonomy"]].drop_duplicates().to_numpy()
    ]
    return pd.DataFrame(rows).groupby("case_id").first().reset_index()


def update_table(cases: pd.DataFrame, *, per_rollout: bool = False) -> pd.DataFrame:
    """One row for each scored update: its window, text, `position`, `modality`, `dependency` and taxonomy keys.

    `part` is its prompt id, as in the observations.
    """
    schedule = ["case_id", "updates", "scored_s"]
    usable = cases.dropna(subset="scored_s")
    rows = []
    for number, (case_id, text, scored_s) in enumerate(usable[schedule].drop_duplicates().to_numpy()):
        updates = [update for update in json.loads(text) if update["start_s"] < scored_s]
        ends = [*(later["start_s"] for later in updates[1:]), scored_s]
        for index, update in enumerate(updates):
            row = {"schedule": number, "case_id": case_id, "part": update["prompt_id"]}
            row |= {"window_end_s": ends[index], "position": str(index + 1)}
            row |= {name: update.get(name) for name in _UPDATE_FIELDS}
            rows.append(row | _labels(update.get("taxonomy") or {}, row))
    fixed = ["schedule", "case_id", "part", "window_end_s", "position", *_UPDATE_FIELDS]
    table = pd.DataFrame(rows, columns=None if rows else fixed)
    if per_rollout:
        numbers = usable.groupby(schedule, sort=False).ngroup()
        return usable[["model_id", "seed"]].assign(schedule=numbers).merge(table).drop(columns="schedule")
    return table.drop(columns="schedule").drop_duplicates(["case_id", "part"], ignore_index=True)


def check_track(track: str) -> None:
    if track not in ("progressive", "interactive", "both"):
        raise InputError(f"track is progressive, interactive or both, not {track!r}")


def labelled_scores(scores: pd.DataFrame, labels: pd.DataFrame, track: str = "progressive") -> pd.DataFrame:
    """Case scores with their labels. A metric scored on both tracks keeps the cases of `track`, or `both`."""
    check_track(track)
    scores = scores.dropna(subset="value")
    chosen = scores["track"] == track
    kept = scores[chosen | ~chosen.groupby(scores["metric"]).transform("any").astype(bool)]
    return kept[["model_id", "case_id", "metric", "value"]].merge(labels, on="case_id")


def labelled_updates(observations: pd.DataFrame, updates: pd.DataFrame) -> pd.DataFrame:
    """Each update's scores, seeds averaged, with its labels."""
    rows = observations[
        (observations["status"] == Status.COMPUTED) & observations["part"].isin(updates["part"])
    ]
    means = rows.groupby(["model_id", "case_id", "metric", "part"], sort=False)["value"].mean()
    return means.reset_index().merge(updates.astype({"case_id": str, "part": str}), on=["case_id", "part"])


def find_factors(table: pd.DataFrame, keys: Sequence[str] | str) -> tuple[list[str], str]:
    """The columns that `keys` name, and a sentence on those that are missing, with the keys found.

    A key also matches the end of one nested key, as `scene` does `labels.scene`.
    """
    ours = _NOT_LABELS if "part" in table else ["case_id"]
    present = [column for column in table if column not in ours and table[column].notna().any()]
    found, missing = [], []
    for key in (key.strip() for key in (keys.split(",") if isinstance(keys, str) else keys)):
        matches = [key] if key in present else [column for column in present if column.endswith(f".{key}")]
        found += matches if len(matches) == 1 else []
        missing += [] if len(matches) == 1 else [key]
    available = f"The keys found are {some(present, 40)}." if present else "No keys were found."
    return list(dict.fromkeys(found)), f"No labels for {', '.join(missing)}. {available}" if missing else ""


def _ordered(levels: Iterable[object]) -> list[str]:
    def place(level: str) -> tuple[int, str]:
        plain = level.lower().replace("_", "-")
        rank = _LEVELS.index(plain) if plain in _LEVELS else len(_LEVELS)
        return rank, level.zfill(12) if level.isdigit() else level

    return sorted(set(map(str, levels)), key=place)


def _level_with_systems(table: pd.DataFrame) -> pd.DataFrame:
    """Shift each system to the mean of all, so that a case is not marked down for who was scored on it."""
    table = table.dropna(subset="value")
    case_means = table.groupby(["metric", "model_id", "case_id"])["value"].mean()
    means = case_means.groupby(["metric", "model_id"]).mean()
    shift = (means - means.groupby("metric").transform("mean")).rename("_shift")
    return table.assign(value=table["value"] - table.join(shift, on=["metric", "model_id"])["_shift"])


def breakdown(
    table: pd.DataFrame,
    factors: Sequence[str],
    *,
    per_system: bool = False,
    metrics: Mapping[str, Metric] = METRICS,
) -> pd.DataFrame:
    """The mean at each `level` of each `factor`, with its interval over `cases`.

    Rows are averaged within a case first. Without `per_system`, so are the systems. Means and intervals
    stay within the range that `metrics` gives.
    """
    by = ["model_id", "metric"] if per_system else ["metric"]
    scored = table.dropna(subset="value") if per_system else _level_with_systems(table)
    pieces = []
    for factor in factors:
        rows = scored[["model_id", "metric", "case_id", "value"]].assign(level=scored[factor]).dropna()
        means = rows.groupby(["model_id", "metric", "level", "case_id"], sort=False)["value"].mean()
        if not per_system:
            means = means.groupby(["metric", "level", "case_id"], sort=False).mean()
        summary = mean_intervals(means.reset_index(), [*by, "level"]).astype({"level": str})
        places = summary["level"].map(_ordered(summary["level"]).index)
        pieces.append(summary.iloc[np.argsort(places.to_numpy(), kind="stable")].assign(factor=factor))
    columns = [*by, "factor", "level", "value", "low", "high", "cases"]
    if not pieces:
        return pd.DataFrame(columns=columns)
    joined, order = pd.concat(pieces)[columns], list(table["metric"].unique())
    # Shifting the systems to one level can carry a mean past the end of its scale.
    joined["value"] = np.clip(joined["value"].to_numpy(dtype=float), *score_limits(joined["metric"], metrics))
    return within_range(joined, metrics).sort_values(
        "metric", key=lambda names: names.map(order.index), kind="stable", ignore_index=True
    )


def regress(
    table: pd.DataFrame, factors: Sequence[str], metrics: Mapping[str, Metric] = METRICS
) -> pd.DataFrame:
    """Each level's difference from its factor's `reference`, `alone` and with the other factors fixed.

    The second is `value`, from least squares on the mean over systems. Where a case has several rows,
    named by `part`, errors are clustered by case. `p_holm` corrects over one metric's levels, and
    `note` says why a row has no estimate.
    """
    unit = ["case_id", *(["part"] if "part" in table else [])]
    scored = _level_with_systems(table)
    groups = scored.groupby(["metric", *unit], sort=False)
    rows = groups[list(factors)].first().join(groups["value"].mean()).reset_index()
    fits = [
        _regress(units, factors).assign(metric=metric) for metric, units in rows.groupby("metric", sort=False)
    ]
    fits = [fit for fit in fits if len(fit)] or [pd.DataFrame()]
    return within_span(pd.concat(fits, ignore_index=True).reindex(columns=_EFFECT_COLUMNS), metrics)


def _regress(rows: pd.DataFrame, factors: Sequence[str]) -> pd.DataFrame:
    terms, coded = [], {}
    for factor in factors:
        labels = rows[factor].astype(object).fillna("unlabelled").astype(str)
        means, cases = rows["value"].groupby(labels).mean(), rows["case_id"].groupby(labels).nunique()
        levels = _ordered(labels)
        reference = next((level for level in levels if cases[level] >= _FEWEST_IN_LEVEL), levels[0])
        others = [level for level in levels if level != reference]
        terms += [
            (factor, level, reference, means[level] - means[reference], cases[level]) for level in others
        ]
        coded[factor] = pd.Categorical(labels, [reference, *others])
    table = pd.DataFrame(terms, columns=["factor", "level", "reference", "alone", "cases"])
    needed, count = 1 + len(terms) + _SPARE_CASES, rows["case_id"].nunique()
    if table.empty or count < needed:
        return table.assign(note=f"a regression on these factors needs {needed} cases, and has {count}")
    if rows["value"].round(12).nunique() == 1:
        return table.assign(note="the score is constant")
    from statsmodels.regression.linear_model import OLS
    from statsmodels.tools import add_constant

    dummies = pd.get_dummies(pd.DataFrame(coded), drop_first=True, dtype=float)
    matrix = add_constant(dummies.to_numpy(), has_constant="add")
    clustered = {"cov_type": "cluster", "cov_kwds": {"groups": pd.factorize(rows["case_id"])[0]}}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # levels that always go together are reported below
        fit = OLS(rows["value"].to_numpy(), matrix).fit(
            use_t=True, **(clustered if count < len(rows) else {})
        )
        estimates = np.column_stack([fit.params, fit.conf_int(), fit.pvalues])[1:]
    separable = np.isclose(np.diag(np.linalg.pinv(matrix) @ matrix), 1)[1:]
    table["note"] = np.select(
        [~separable, table["cases"] < _FEWEST_IN_LEVEL],
        ["always goes with another factor's levels, so the two cannot be separated", "too few cases"],
        "",
    )
    estimates[table["note"] != ""] = np.nan
    return table.assign(
        value=estimates[:, 0], low=estimates[:, 1], high=estimates[:, 2], p_holm=holm(estimates[:, 3])
    )
