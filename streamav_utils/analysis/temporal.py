"""How scores change during a rollout: slope and variation (paper, A8 and A9), drift and horizons."""

import json
import warnings
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy import special

from streamav_utils.analysis.bootstrap import mean_intervals, within_range, within_span
from streamav_utils.analysis.breakdowns import check_track, update_table
from streamav_utils.errors import InputError, Status
from streamav_utils.metrics import case_scores
from streamav_utils.metrics.definition import Metric
from streamav_utils.metrics.table import METRICS
from streamav_utils.timeline import TOLERANCE_S

INTERVAL_METRICS = [metric.drift_of for metric in METRICS.values() if metric.drift_of]
UPDATE_METRICS = ["VUF", "AUF", "PVUAR", "PAUAR", "PVRL", "PARL", "VSR", "ASR"]
MIXED_MODEL_CASES = 8

_SYSTEM = ["model_id", "metric"]
_CASE = [*_SYSTEM, "case_id"]
_ROLLOUT = [*_CASE, "seed"]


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
    table = rows[_ROLLOUT].assign(
        interval=rows["part"].where(numbered, "0").astype(int),
        time_s=rows["end_s"],
        value=rows["value"].where(numbered & (rows["status"] == Status.COMPUTED)),
    )
    order = np.lexsort((table["interval"], table["metric"].map(names.index)))
    return table.iloc[order].reset_index(drop=True)


def mean_trajectories(points: pd.DataFrame, metrics: Mapping[str, Metric] = METRICS) -> pd.DataFrame:
    """Figure 4: each system's mean in each interval, over cases."""
    expected = points.groupby(_SYSTEM)["case_id"].nunique().rename("expected")
    points = points[points["interval"] > 0]
    cases = points.groupby([*_CASE, "interval"], sort=False)["value"].mean().reset_index()
    times = points.groupby(["metric", "interval"])["time_s"].max()
    table = mean_intervals(cases, [*_SYSTEM, "interval"]).rename(columns={"cases": "scored"})
    table.insert(3, "time_s", table.join(times, on=["metric", "interval"])["time_s"])
    return within_range(table, metrics).join(expected, on=_SYSTEM)


def _worsening(names: pd.Series, metrics: Mapping[str, Metric]) -> pd.Series:
    """The sign of a change for the worse. A metric with no better end keeps its own sign."""
    signs = {name: -1 if metric.direction == "higher" else 1 for name, metric in metrics.items()}
    return names.map(signs).astype(float)


def case_trends(points: pd.DataFrame, metrics: Mapping[str, Metric] = METRICS) -> pd.DataFrame:
    """Each case's degradation `slope` per 100 s (positive is worse) and `variation`, seeds averaged.

    A slope uses the intervals that were scored, and needs two. Variation uses the neighbouring pairs
    that were. `partial` marks a case with an unscored interval.
    """
    points = points.sort_values("interval", kind="stable")
    rollout = points.groupby(_ROLLOUT, sort=False).ngroup()
    time, value = points["time_s"].where(points["value"].notna()), points["value"]
    time, centred = (column - column.groupby(rollout).transform("mean") for column in (time, value))
    neighbours = points["interval"].groupby(rollout).diff() == 1
    terms = points[_ROLLOUT].assign(
        product=time * centred,
        square=time**2,
        step=value.groupby(rollout).diff().abs().where(neighbours),
        missing=value.isna(),
    )
    sums = terms.groupby(_ROLLOUT, sort=False).agg(
        product=("product", "sum"),
        square=("square", "sum"),
        variation=("step", "mean"),
        partial=("missing", "any"),
    )
    sums = sums.reset_index()
    sums["slope"] = (
        100 * _worsening(sums["metric"], metrics) * sums["product"] / sums["square"].where(sums["square"] > 0)
    )
    return (
        sums.groupby(_CASE, sort=False)
        .agg({"slope": "mean", "variation": "mean", "partial": "any"})
        .reset_index()
    )


def system_trends(trends: pd.DataFrame) -> pd.DataFrame:
    """The mean of `case_trends` for each system, with bootstrap intervals and coverage."""
    table = trends.groupby(_SYSTEM, sort=False).agg(
        slope=("slope", "mean"),
        variation=("variation", "mean"),
        scored=("slope", "count"),
        expected=("slope", "size"),
    )
    table["partial"] = trends[trends["slope"].notna()].groupby(_SYSTEM)["partial"].sum()
    for name in ("slope", "variation"):
        bounds = mean_intervals(trends, _SYSTEM, name).set_index(_SYSTEM)
        table[f"{name}_low"], table[f"{name}_high"] = bounds["low"], bounds["high"]
    table["variation_low"] = table["variation_low"].clip(lower=0)
    return table.fillna({"partial": 0}).astype({"partial": int}).reset_index()


def mixed_slopes(points: pd.DataFrame, metrics: Mapping[str, Metric] = METRICS) -> pd.DataFrame:
    """Each system's degradation slope from a mixed-effects fit, with a random level and slope per case.

    `value` equals the mean of the cases' slopes when no interval is missing. `note` says why a row
    has no fit. With two intervals only the level is random, which is all that they can identify.
    """
    cases = (
        points.dropna(subset="value").groupby([*_CASE, "interval"], sort=False)[["time_s", "value"]].mean()
    )
    cases = cases.reset_index()
    cases["value"] *= _worsening(cases["metric"], metrics)
    rows = [(*key, *_fit(rows)) for key, rows in cases.groupby(_SYSTEM, sort=False)]
    return pd.DataFrame(rows, columns=[*_SYSTEM, "value", "low", "high", "cases", "note"])


def _fit(rows: pd.DataFrame) -> tuple[float, float, float, int, str]:
    count = int((rows["case_id"].value_counts() > 1).sum())
    if count < MIXED_MODEL_CASES:
        return np.nan, np.nan, np.nan, count, f"it needs {MIXED_MODEL_CASES} cases with two scored intervals"
    if rows.groupby("case_id")["value"].nunique().max() == 1:
        return 0.0, 0.0, 0.0, count, "no score changes over time"
    from statsmodels.regression.mixed_linear_model import MixedLM, MixedLMParams

    time_unit, unit = rows["time_s"].std(), rows["value"].std()
    time, score = ((rows[name] - rows[name].mean()) / rows[name].std() for name in ("time_s", "value"))
    case, _ = pd.factorize(rows["case_id"])
    fixed = np.column_stack([np.ones(len(rows)), time])
    random = fixed if rows["interval"].nunique() > 2 else fixed[:, :1]
    covariance = _moment_covariance(score.to_numpy(), random, case, fixed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a variance of zero is a fine answer, though statsmodels warns
        try:
            model = MixedLM(score.to_numpy(), fixed, case, exog_re=random)
            start = MixedLMParams.from_components(np.zeros(2), cov_re=covariance)
            fit = model.fit(start, method="bfgs", gtol=1e-3, maxiter=50)
            slope, error = fit.fe_params[1], fit.bse_fe[1]
        except (np.linalg.LinAlgError, ValueError):
            error = np.nan
    if not np.isfinite(error):
        return np.nan, np.nan, np.nan, count, "the fit failed; use the bootstrap interval"
    scale, reach = 100 * unit / time_unit, special.stdtrit(count - 1, 0.975) * error
    note = "" if fit.converged else "the fit did not converge; prefer the bootstrap interval"
    return slope * scale, (slope - reach) * scale, (slope + reach) * scale, count, note


def _moment_covariance(
    score: np.ndarray, random: np.ndarray, case: np.ndarray, fixed: np.ndarray
) -> np.ndarray:
    """The random effects' covariance over the residual variance, from a line through each case.

    Without missing intervals this is already the REML answer, so the optimiser has little left to do.
    """
    score = score - fixed @ np.linalg.lstsq(fixed, score)[0]
    cases, size = case.max() + 1, random.shape[1]
    gram, moment = np.zeros((cases, size, size)), np.zeros((cases, size))
    np.add.at(gram, case, random[:, :, None] * random[:, None, :])
    np.add.at(moment, case, random * score[:, None])
    inverse = np.linalg.pinv(gram)
    lines = np.einsum("cij,cj->ci", inverse, moment)
    residual = score - (random * lines[case]).sum(axis=1)
    noise = max(residual @ residual / max(len(score) - cases * size - (2 - size), 1), 1e-6)
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(lines.T)) / noise - inverse.mean(axis=0))
    return axes * np.maximum(variances, 1e-4) @ axes.T


def signed_drift(observations: pd.DataFrame, metrics: Mapping[str, Metric] = METRICS) -> pd.DataFrame:
    """Each drift's absolute mean as `value`, beside the mean of last minus first, which keeps its sign."""
    names = [name for name, metric in metrics.items() if metric.drift_of or name in ("VID", "AID")]
    rows = observations[observations["metric"].isin(names)]
    changes = [json.loads(detail).get("signed", np.nan) for detail in rows["detail"]]
    absolute = case_scores(rows)
    signed = mean_intervals(case_scores(rows.assign(value=np.array(changes, dtype=float))), _SYSTEM)
    signed = signed.rename(columns={"value": "signed", "low": "signed_low", "high": "signed_high"})
    table = absolute.groupby(_SYSTEM, sort=False)["value"].agg(value="mean", scored="count", expected="size")
    table = table.reset_index().merge(signed.drop(columns="cases"))
    return within_span(table, metrics, "signed_low", "signed_high")


def horizon_scores(
    cases: pd.DataFrame,
    observations: pd.DataFrame,
    horizons: Sequence[float] | float | None = None,
    metrics: Mapping[str, Metric] = METRICS,
) -> pd.DataFrame:
    """Table A7 for each system: its scores had the rollouts stopped at `horizon_s`.

    Progressive cases give the drift up to the last interval that ends by then (A10), and interactive
    ones the mean of the updates whose window has. The default is thirds of each track's longest rollout.
    Rollouts shorter than a horizon are left out of it.
    """
    drifting = [metric.drift_of for metric in metrics.values() if metric.drift_of]
    points, pieces = trajectories(observations[observations["metric"].isin(drifting)]), []
    updates = update_table(cases, per_rollout=True)[["model_id", "case_id", "seed", "part", "window_end_s"]]
    responses = observations[observations["metric"].isin(UPDATE_METRICS)].merge(updates)
    for track, rollouts in cases.dropna(subset="scored_s").groupby("track"):
        for horizon in _horizons(rollouts, horizons):
            long_enough = rollouts.loc[
                rollouts["scored_s"] >= horizon - TOLERANCE_S, ["model_id", "case_id", "seed"]
            ]
            if track == "progressive":
                scores = _drift(points[points["time_s"] <= horizon].merge(long_enough))
            else:
                scores = case_scores(responses[responses["window_end_s"] <= horizon].merge(long_enough))
            pieces.append(scores[[*_CASE, "value"]].assign(track=track, horizon_s=horizon))
    keys = ["track", "metric", "model_id", "horizon_s"]
    scores = pd.concat(pieces) if pieces else pd.DataFrame(columns=[*keys, "value"])
    table = mean_intervals(scores, keys).rename(columns={"cases": "scored"})
    expected = cases.groupby(["track", "model_id"])["case_id"].nunique().rename("expected")
    return within_range(table, metrics).join(expected, on=["track", "model_id"])


def _horizons(rollouts: pd.DataFrame, given: Sequence[float] | float | None) -> list[float]:
    if given is not None:
        typed = given.strip("[]").split(",") if isinstance(given, str) else np.ravel(given)
        seconds = pd.to_numeric(pd.Series(typed), errors="coerce").astype(float)
        if seconds.empty or not (seconds > 0).all():
            raise InputError(f"horizons is a list of seconds, such as [60, 120, 180], not {given!r}")
        return sorted(set(seconds))
    longest, interval = rollouts["scored_s"].max(), rollouts["interval_s"].max()
    thirds = {round(round(longest * share / interval) * interval, 6) for share in (1 / 3, 2 / 3)}
    return sorted({seconds for seconds in thirds if 0 < seconds < longest} | {longest})


def _drift(points: pd.DataFrame) -> pd.DataFrame:
    """As for the drift metrics, every interval up to the last must have been scored."""
    ends = points.groupby(_ROLLOUT, sort=False)["value"].agg(["first", "last", "count", "size"])
    ends = ends[ends["size"] > 1]
    drift = (ends["last"] - ends["first"]).abs().where(ends["count"] == ends["size"])
    table = drift.groupby(_CASE, sort=False).mean().reset_index(name="value")
    return table.assign(metric=table["metric"] + "-D")


def across_systems(table: pd.DataFrame, by: Sequence[str] = ("metric",)) -> pd.DataFrame:
    """The unweighted mean of the systems' values, as in Table A7, and how many `systems` have one."""
    return table.groupby(list(by), sort=False)["value"].agg(value="mean", systems="count").reset_index()
