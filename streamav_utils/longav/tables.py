"""The shared store, writing this benchmark's tables."""

from pathlib import Path

import pandas as pd

from streamav_utils import store
from streamav_utils.longav import official_csv
from streamav_utils.longav.means import case_scores, shared_scores, task_scores
from streamav_utils.longav.table import metric_table
from streamav_utils.store.tables import write_files


def write_tables(
    folder: str | Path, cases: pd.DataFrame, observations: pd.DataFrame, events: pd.DataFrame | None = None
) -> None:
    cases = cases.assign(mode=[protocol.partition("-")[0] for protocol in cases["protocol"]])
    modes = dict(zip(cases["model_id"], cases["mode"], strict=True))
    scores = case_scores(observations)
    means = task_scores(shared_scores(cases, observations))
    wide = means[means["compared"]].pivot(index=["model_id", "track"], columns="metric", values="value")
    board = means[["model_id", "track"]].drop_duplicates()
    board = board.join(wide.reindex(columns=list(metric_table())), on=["model_id", "track"])
    observations, scores, means, board = (
        table.assign(mode=table["model_id"].map(modes)) for table in (observations, scores, means, board)
    )
    shown = {"case_scores": scores, "coverage": means, "leaderboard": board}
    write_files(Path(folder), {"cases": cases, "observations": observations}, shown)
    official_csv.write(Path(folder), cases, observations, scores)


class Store(store.Store):
    benchmark = "LongAV-Compass"
    writer = staticmethod(write_tables)
