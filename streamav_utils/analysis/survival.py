"""How long rollouts last: each one's time to its first lasting failure, and each system's survival curve."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from streamav_utils.metrics.events import searched
from streamav_utils.observations import ROLLOUT

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CURVE = ["model_id", "time_s", "survival", "low", "high", "at_risk"]
_Z_95 = 1.959964


def first_failures(cases: pd.DataFrame, observations: pd.DataFrame, events: pd.DataFrame) -> pd.DataFrame:
    """One row for each rollout that was searched for events: `time_s`, `failed`, `kind` and `failure_mode`.

    A rollout without a lasting failure has its scored length as `time_s`: it lasted at least so long.
    Unusable videos and those not searched have no row, rather than count as survivors.
    """
    rollouts = cases[[*ROLLOUT, "scored_s"]].merge(searched(observations, events))
    events = events.reindex(columns=[*ROLLOUT, "start_s", "severity", "kind", "failure_mode", "lasting"])
    lasting = events[events["lasting"].eq(True)].sort_values(["start_s", "severity"], ascending=[True, False])
    earliest = lasting.drop_duplicates(ROLLOUT).astype(
        rollouts.dtypes[ROLLOUT].to_dict() | {"start_s": float}
    )
    first = rollouts.merge(earliest, how="left")
    return first[ROLLOUT].assign(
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
    ends = rollouts["time_s"].to_numpy(float)
    times = np.unique([0, *ends[rollouts["failed"]], ends.max()])
    survival, error = np.ones(len(times)), np.zeros(len(times))
    if rollouts["failed"].any():  # importing statsmodels takes seconds
        from statsmodels.duration.survfunc import SurvfuncRight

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
    rows = []
    for name, rollouts in first.groupby("model_id"):
        times, survival = curves[name]["time_s"], curves[name]["survival"]
        median_s = times[survival <= 0.5 + 1e-9].min()
        mean_s = survival @ np.diff(times.clip(upper=horizon_s), append=horizon_s)
        rows.append((name, len(rollouts), int(rollouts["failed"].sum()), median_s, mean_s, horizon_s))
    return pd.DataFrame(rows, columns=["model_id", "rollouts", "failed", "median_s", "mean_s", "horizon_s"])


def plot_survival(ax: "Axes", curves: pd.DataFrame, colours: Mapping[str, str]) -> None:
    """Draw `survival_curves`, with their intervals when there are few enough systems to read them."""
    groups = dict(list(curves.groupby("model_id")))
    lines, names = [], [name for name in colours if name in groups]
    for place, name in enumerate(names):
        # Earlier lines are wider, so that curves which coincide all stay visible.
        curve, width = groups[name], 1.4 + (len(names) - 1 - place) * min(1.3, 5 / len(names))
        ax.step(curve["time_s"], curve["survival"], where="post", color=colours[name], linewidth=width)
        if curves["model_id"].nunique() <= 5:
            band = curve["time_s"], curve["low"].ffill(), curve["high"].ffill()  # to where it reaches 0
            ax.fill_between(*band, step="post", color=colours[name], alpha=0.12, linewidth=0)
        lines.append(ax.lines[-1])
    ax.set(xlabel="Time (s)", ylabel="Share with no lasting failure", xlim=(0, None), ylim=(-0.03, 1.03))
    ax.spines[["top", "right"]].set_visible(False)
    if lines:
        legend = ax.legend(lines, names, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
        for text in legend.get_texts():
            text.set_parse_math(False)
