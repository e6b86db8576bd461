"""How long rollouts last: each one's time to its first lasting failure, and which cannot be told."""

from typing import TYPE_CHECKING

import pandas as pd

from streamav_utils.errors import Status
from streamav_utils.metrics.events import searched
from streamav_utils.observations import ROLLOUT

if TYPE_CHECKING:
    from streamav_utils.analysis.study import Study


def first_failures(cases: pd.DataFrame, observations: pd.DataFrame, events: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each rollout that was searched for events: `time_s`, `failed`, `kind` and `failure_mode`.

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


def unsearched_note(study: "Study") -> str:
    """Return a sentence on the rollouts that have no first failure because they were not searched, or ""."""
    cases, observations = study.cases, study.observations
    shared = study.shared.cases["scored_s"].notna().to_numpy()
    cases = cases.loc[shared | cases["scored_s"].isna(), ROLLOUT]
    left_out = cases.merge(study.first_failures, how="left").query("failed.isna()")[ROLLOUT]
    unusable = observations[observations["status"] == Status.GENERATION_FAILURE].drop_duplicates(ROLLOUT)
    reasons = left_out.merge(unusable, how="left")["reason"]
    if reasons.isna().all() and len(left_out) in (0, len(cases)):
        return ""
    causes = reasons.fillna("no diagnostic").str.split(":").str[0].str.replace("_", " ")
    counts = "; ".join(f"{cause} ({count})" for cause, count in causes.value_counts().head(4).items())
    return f"{len(left_out)} of {len(study.cases)} rollouts were not searched for events: {counts}."
