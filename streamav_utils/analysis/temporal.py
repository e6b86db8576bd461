"""The rows from which notebook 10 computes slopes, drift and horizons, and a start for its mixed model."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from streamav_utils.analysis.breakdowns import check_track, update_table
from streamav_utils.errors import InputError, Status
from streamav_utils.metrics.definition import Metric
from streamav_utils.metrics.table import METRICS
from streamav_utils.observations import ROLLOUT
from streamav_utils.timeline import TOLERANCE_S

INTERVAL_METRICS = [metric.drift_of for metric in METRICS.values() if metric.drift_of]
UPDATE_METRICS = ["VUF", "AUF", "PVUAR", "PAUAR", "PVRL", "PARL", "VSR", "ASR"]
TRAJECTORY = ["model_id", "metric", "case_id", "seed"]
"""The columns that name one rollout's scores on one metric."""


def trajectories(observations: pd.DataFrame, track: str = "progressive") -> pd.DataFrame:
    """The per-interval scores of one track, or `both`, with `interval` from 1 and `time_s` at its end.

    Every metric that is scored by interval has rows, users' own included. A rollout that was never
    divided, such as a corrupt one, has one empty row with interval 0.
    """
    check_track(track)
    divided = observations.loc[observations["part"].str.isdigit(), "metric"].unique()
    names = list(dict.fromkeys([*INTERVAL_METRICS, *divided]))
    rows = observations[observations["metric"].isin(names)]
    rows = rows[(rows["track"] == track) | (track == "both")]
    numbered = rows["part"].str.isdigit()
    table = rows[TRAJECTORY].assign(
        interval=rows["part"].where(numbered, "0").astype(int),
        time_s=rows["end_s"],
        value=rows["value"].where(numbered & (rows["status"] == Status.COMPUTED)),
    )
    order = np.lexsort((table["interval"], table["metric"].map(names.index)))
    return table.iloc[order].reset_index(drop=True)


def each_trajectory(points: pd.DataFrame) -> Iterator[tuple[list[Any], np.ndarray, np.ndarray, np.ndarray]]:
    """Yield each trajectory's `TRAJECTORY` values, and the interval numbers, times and scores of its scored points.

    They are arrays in time order, since a DataFrame for each of a large study's rollouts would take minutes.
    """
    number = points.groupby(TRAJECTORY, sort=False).ngroup()
    points = points.assign(number=number).sort_values(["number", "interval"])
    names = points.drop_duplicates("number")[TRAJECTORY].to_numpy().tolist()
    scored = points.dropna(subset="value")
    starts = np.searchsorted(scored["number"], range(1, len(names)))
    arrays = (np.split(scored[name].to_numpy(float), starts) for name in ("interval", "time_s", "value"))
    yield from zip(names, *arrays, strict=False)


def drift_rows(observations: pd.DataFrame, metrics: Mapping[str, Metric] = METRICS) -> pd.DataFrame:
    """Return the observations of the drift metrics, with the stored last-minus-first change as `signed`."""
    names = [name for name, metric in metrics.items() if metric.drift_of or name in ("VID", "AID")]
    rows = observations[observations["metric"].isin(names)]
    changes = [json.loads(detail).get("signed", np.nan) for detail in rows["detail"]]
    return rows.assign(signed=np.array(changes, dtype=float))


def checked_horizons(given: Sequence[float] | float | str | None) -> list[float] | None:
    """Return the parameter `horizons` as seconds in order, or None if it was not given."""
    if given is None:
        return None
    typed = given.strip("[]").split(",") if isinstance(given, str) else np.ravel(given)
    seconds = pd.to_numeric(pd.Series(typed), errors="coerce").astype(float)
    if seconds.empty or not (seconds > 0).all():
        raise InputError(f"horizons is a list of seconds, such as [60, 120, 180], not {given!r}")
    return sorted(set(seconds))


def cut_short(
    cases: pd.DataFrame,
    observations: pd.DataFrame,
    horizons: Sequence[float] | None = None,
    metrics: Mapping[str, Metric] = METRICS,
) -> Iterator[tuple[str, float, pd.DataFrame]]:
    """Yield each track and horizon, with the rows that would exist had its rollouts stopped there.

    On the progressive track these are the `trajectories` of the metrics that have a drift. On the interactive
    one they are the observations of the updates whose window has ended. The default horizons are thirds of
    the track's longest rollout, and a rollout shorter than a horizon is left out of it.
    """
    drifting = [metric.drift_of for metric in metrics.values() if metric.drift_of]
    points = trajectories(observations[observations["metric"].isin(drifting)])
    updates = update_table(cases, per_rollout=True)[[*ROLLOUT, "part", "window_end_s"]]
    responses = observations[observations["metric"].isin(UPDATE_METRICS)].merge(updates)
    for track, rollouts in cases.dropna(subset="scored_s").groupby("track"):
        rows, end = (points, "time_s") if track == "progressive" else (responses, "window_end_s")
        for horizon_s in horizons or _thirds(rollouts):
            long_enough = rollouts.loc[rollouts["scored_s"] >= horizon_s - TOLERANCE_S, [*ROLLOUT]]
            yield track, horizon_s, rows[rows[end] <= horizon_s].merge(long_enough)


def _thirds(rollouts: pd.DataFrame) -> list[float]:
    """Return the interval ends nearest to a third and two thirds of the longest rollout, and its length."""
    longest, interval = rollouts["scored_s"].max(), rollouts["interval_s"].max()
    thirds = {round(round(longest * share / interval) * interval, 6) for share in (1 / 3, 2 / 3)}
    return sorted({seconds for seconds in thirds if 0 < seconds < longest} | {longest})


def starting_point(model: Any) -> Any:
    """Return parameters from which statsmodels' `MixedLM` converges in a few steps, even on noiseless scores.

    The random effects' covariance is estimated from a separate line through each group. With no
    interval missing, that is already the REML answer.
    """
    from statsmodels.regression.mixed_linear_model import MixedLMParams

    fixed, random, (group, _) = model.exog, model.exog_re, pd.factorize(model.groups)
    score = model.endog - fixed @ np.linalg.lstsq(fixed, model.endog)[0]
    groups, size = group.max() + 1, random.shape[1]
    gram, moment = np.zeros((groups, size, size)), np.zeros((groups, size))
    np.add.at(gram, group, random[:, :, None] * random[:, None, :])
    np.add.at(moment, group, random * score[:, None])
    inverse = np.linalg.pinv(gram)
    lines = np.einsum("cij,cj->ci", inverse, moment)
    residual = score - (random * lines[group]).sum(axis=1)
    freedom = len(score) - groups * size - (fixed.shape[1] - size)
    noise = max(residual @ residual / max(freedom, 1), 1e-6)
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(lines.T)) / noise - inverse.mean(axis=0))
    covariance = axes * np.maximum(variances, 1e-4) @ axes.T
    return MixedLMParams.from_components(np.zeros(fixed.shape[1]), cov_re=covariance)
