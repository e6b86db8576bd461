"""Small studies with known values."""

from functools import cache

import pandas as pd

from streamav_utils.analysis.simulation import simulate_results
from streamav_utils.analysis.study import Study
from streamav_utils.observations import OBSERVATION_TYPES, UNMARKED, typed_table
from streamav_utils.store.folder import write_tables

NOTEBOOKS = ("09_leaderboard", "10_temporal_evolution", "11_complexity", "12_human_alignment")
AWKWARD = r"=1+1 <img src=x onerror=alert(1)> $\frac{a$ 50% #1 & _b_ {c}"


def rows(metric, values, model_id="a", case_id="c1", seed="0", track="progressive", interval_s=30):
    """Observations of consecutive intervals. None is an interval that the evaluator failed on."""
    whose = {"model_id": model_id, "track": track, "case_id": case_id, "seed": seed, "metric": metric}
    table = [
        whose
        | {
            "part": str(index + 1),
            "start_s": index * interval_s,
            "end_s": (index + 1) * interval_s,
            "value": value,
        }
        | {"status": "evaluator_failure" if value is None else "computed", "reason": "", "evaluator": "e"}
        | {"detail": "{}"}
        | UNMARKED
        for index, value in enumerate(values)
    ]
    return typed_table(table, OBSERVATION_TYPES)


def case_scores(metric, **systems):
    """One score for each of a system's cases."""
    table = [
        (name, f"c{case}", metric, value) for name, own in systems.items() for case, value in enumerate(own)
    ]
    return pd.DataFrame(table, columns=["model_id", "case_id", "metric", "value"])


def made_up(systems=2, cases=4, seeds=1, metrics=None, *, profile="laptop", names=None):
    """Simulated tables, dressed as if a profile had scored them."""
    table, observations = simulate_results(systems, cases, seeds)
    if metrics:
        observations = observations[observations["metric"].isin(metrics)].reset_index(drop=True)
    official = profile == "paper"
    table = table.assign(profile=profile, protocol=profile, paper_protocol=official, step=pd.NA)
    table = table.astype({"step": "Int64"})
    observations = observations.assign(
        evaluator="the " + observations["metric"] + " model", paper_protocol=official
    )
    renamed = dict(zip(table["model_id"].unique(), names or (), strict=False))
    return tuple(part.assign(model_id=part["model_id"].replace(renamed)) for part in (table, observations))


def study_of(*observations, **fields):
    """A study of these `rows`, with cases to match."""
    observations = pd.concat(observations, ignore_index=True)
    rollouts = observations[["model_id", "track", "case_id", "seed"]].drop_duplicates()
    return Study(
        rollouts.merge(_one_case().drop(columns=list(rollouts)), how="cross"), observations, **fields
    )


@cache
def _one_case():
    return made_up(1, 1)[0]


def saved(folder, tables):
    write_tables(folder, *tables)
    return folder
