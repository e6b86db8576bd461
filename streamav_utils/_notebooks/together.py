"""A notebook's run on a source that holds several systems."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from streamav_utils._engine import Run, score_together


class Together(Run):
    """One system's run, which scores the other systems too whenever it is scored."""

    def __init__(self, shown: Run, others: list[Run]) -> None:
        super().__init__(shown.system, shown.rollouts, shown.scorer, shown.out)
        self._others = others

    def score(self, metrics: Iterable[Any] | None = None) -> pd.DataFrame:
        return score_together([self, *self._others], metrics)

    def summary(self, observations: pd.DataFrame, decimals: int = 2) -> pd.DataFrame:
        print(f"This is {self.system.name}. Set `system` to see another, or compare them in 09_leaderboard.")
        return super().summary(observations, decimals)
