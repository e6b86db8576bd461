"""The shared store, writing this benchmark's tables."""

from dataclasses import replace
from typing import Any

import pandas as pd

from streamav_utils import store
from streamav_utils._inputs.tables import write_csv
from streamav_utils.longav import _official_csv
from streamav_utils.longav._means import case_scores, task_scores
from streamav_utils.longav._table import metric_table
from streamav_utils.observations import Evaluation


class Store(store.Store):
    benchmark = "LongAV-Compass"

    def save(self, evaluation: Evaluation, parameters: dict[str, Any]) -> None:
        # A record holds the mode once, in its protocol.
        super().save(
            replace(evaluation, observations=evaluation.observations.drop(columns="mode")), parameters
        )

    def _write_tables(
        self, cases: pd.DataFrame, observations: pd.DataFrame, events: pd.DataFrame | None
    ) -> None:
        cases = cases.assign(mode=[protocol.partition("-")[0] for protocol in cases["protocol"]])
        modes = dict(zip(cases["model_id"], cases["mode"], strict=True))
        scores = case_scores(observations)
        means = task_scores(scores)
        wide = means.pivot(index=["model_id", "track"], columns="metric", values="value")
        board = means[["model_id", "track"]].drop_duplicates()
        board = board.join(wide.reindex(columns=list(metric_table())), on=["model_id", "track"])
        observations, scores, means, board = (
            table.assign(mode=table["model_id"].map(modes)) for table in (observations, scores, means, board)
        )
        store._write_parquet(cases, self.folder / "cases.parquet")
        store._write_parquet(observations, self.folder / "observations.parquet")
        write_csv(scores, self.folder / "case_scores.csv")
        write_csv(means, self.folder / "coverage.csv")
        write_csv(board, self.folder / "leaderboard.csv")
        _official_csv.write(self.folder, cases, observations, scores)
