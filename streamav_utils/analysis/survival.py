"""How long rollouts last: each one's time to its first lasting failure, and each system's survival curve."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from streamav_utils.analysis.outputs import system_colours
from streamav_utils.metrics.table import DIAGNOSTICS, family

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ROLLOUT = ["model_id", "case_id", "seed"]
_CURVE = ["model_id", "time_s", "survival", "low", "high", "at_risk"]
_Z_95 = 1.959964


def first_failures(cases: pd.DataFrame, observations: pd.DataFrame, events: pd.DataFrame) -> pd.DataFrame:
    """One row for each rollout that has a diagnostic: `time_s`, `failed`, `kind` and `failure_mode`.

    A rollout without a lasting failure has its scored length as `time_s`: it lasted at least so long.
    Unusable videos and those without a diagnostic have no row, rather than count as survivors.
    """
    computed = observations["metric"].isin(family(DIAGNOSTICS)) & (observations["status"] == "computed")
    diagnosed = observations.loc[computed, _ROLLOUT].drop_duplicates()
    rollouts = cases[[*_ROLLOUT, "scored_s"]].merge(diagnosed)
    events = events.reindex(columns=[*_ROLLOUT, "start_s", "severity", "kind", "failure_mode", "lasting"])
    lasting = events[events["lasting"].eq(True)].sort_values(["start_s", "severity"], ascending=[True, False])
    earliest = lasting.drop_duplicates(_ROLLOUT).astype(
        rollouts.dtypes[_ROLLOUT].to_dict() | {"start_s": float}
    )
    first = rollouts.merge(earliest, how="left")
    return first[_ROLLOUT].assign(
        time_s=first["start_s"].fillna(first["scored_s"]),
        failed=first["start_s"].notna(),
        **{name: first[name].astype("str").fillna("") for name in ("kind", "failure_mode")},
    )


def survival_curves(first: pd.DataFrame) -> pd.DataFrame:
    """Kaplan-Meier: the share of each system's rollouts with no lasting failure up to `time_s`.

    A curve runs from 0 s to the end of the longest rollout. `low` and `high` are a pointwise 95%
    interval (Greenwood, log-log), missing where survival is 0 or 1. It counts seeds as independent.
    """
    curves = [_curve(group).assign(model_id=name) for name, group in first.groupby("model_id")]
    return pd.concat(curves, ignore_index=True)[_CURVE] if curves else pd.DataFrame(columns=_CURVE)


def _curve(rollouts: pd.DataFrame) -> pd.DataFrame:
    from statsmodels.duration.survfunc import SurvfuncRight

    ends = rollouts["time_s"].to_numpy(float)
    times = np.unique([0, *ends[rollouts["failed"]], ends.max()])
    fit = SurvfuncRight(ends, rollouts["failed"].to_numpy(int))
    step = np.searchsorted(fit.surv_times, times, side="right")
    survival, error = np.append(1, fit.surv_prob)[step], np.append(0, fit.surv_prob_se)[step]
    inside = np.where((survival > 0) & (survival < 1), survival, np.nan)
    spread = np.exp(_Z_95 * error / (inside * -np.log(inside)))
    at_risk = len(ends) - np.searchsorted(np.sort(ends), times)
    return pd.DataFrame(
        {"time_s": times, "survival": survival, "low": inside**spread, "high": inside ** (1 / spread)}
    ).assign(at_risk=at_risk)


def survival_summary(first: pd.DataFrame) -> pd.DataFrame:
    """Each system's `rollouts`, how many `failed`, and the median and mean time to a lasting failure.

    `median_s` is missing if over half survive. `mean_s` is the area under the curve up to `horizon_s`,
    the latest time at which every system's curve is known.
    """
    curves = dict(list(survival_curves(first).groupby("model_id")))
    known_s = [curve["time_s"].iloc[-1] for curve in curves.values() if curve["survival"].iloc[-1] > 0]
    horizon_s = min(known_s, default=first["time_s"].max())
    rows = [
        (
            name,
            len(group),
            int(group["failed"].sum()),
            curves[name].loc[curves[name]["survival"] <= 0.5 + 1e-9, "time_s"].min(),
            curves[name]["survival"]
            @ np.diff(curves[name]["time_s"].clip(upper=horizon_s), append=horizon_s),
            horizon_s,
        )
        for name, group in first.groupby("model_id")
    ]
    return pd.DataFrame(rows, columns=["model_id", "rollouts", "failed", "median_s", "mean_s", "horizon_s"])


def plot_survival(ax: "Axes", curves: pd.DataFrame, palette: Mapping[str, str] | None = None) -> None:
    """Draw `survival_curves`, with their intervals when there are few enough systems to read them."""
    import seaborn as sns

    colours = dict(palette or system_colours(curves["model_id"]))
    lines, names = [], []
    for name, curve in curves.groupby("model_id"):
        style = {"color": colours[name], "drawstyle": "steps-post", "linewidth": 1.8}
        sns.lineplot(curve, x="time_s", y="survival", ax=ax, estimator=None, **style)
        if curves["model_id"].nunique() <= 5:
            band = curve["time_s"], curve["low"], curve["high"]
            ax.fill_between(*band, step="post", color=colours[name], alpha=0.12, linewidth=0)
        lines.append(ax.lines[-1])
        names.append(name)
    ax.set(xlabel="Time (s)", ylabel="Share with no lasting failure", xlim=(0, None), ylim=(-0.03, 1.03))
    if lines:
        legend = ax.legend(lines, names, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
        for text in legend.get_texts():
            text.set_parse_math(False)
