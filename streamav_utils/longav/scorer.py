"""One LongAV-Compass rollout in, observations out."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from streamav_utils._evaluators.selection import select
from streamav_utils.errors import InputError
from streamav_utils.longav.benchmark import longav_compass
from streamav_utils.longav.cases import Script
from streamav_utils.longav.models import needed_weights
from streamav_utils.longav.table import TOTAL_OF
from streamav_utils.metrics.table import select_metrics
from streamav_utils.models.weights import Weights
from streamav_utils.profiles import Profile
from streamav_utils.rollouts import Rollout
from streamav_utils.scoring.scorer import Scorer
from streamav_utils.timeline import PAPER_INTERVAL_S


class LongAVScorer(Scorer):
    """Scores videos against their scripts in one mode, keeping its models loaded between calls.

    Naming `Balanced` or `Audio` measures its components; `results.case_scores` gives the totals.

    >>> script = load_scripts("LongAV-Compass")["T2AV_001"]  # doctest: +SKIP
    >>> LongAVScorer("laptop", ["VQA", "Trans"]).score("clip.mp4", script)  # doctest: +SKIP
    """

    def __init__(
        self,
        profile: str | Path | dict[str, Any] | Profile | None = None,
        metrics: Iterable[Any] | str | None = None,
        mode: str = "official",
        cache: str | Path | None = None,
        max_cost: float | None = None,
    ) -> None:
        self.interval = PAPER_INTERVAL_S
        self._load(profile, cache, max_cost)
        benchmark = longav_compass(self._tools, mode)
        self.mode, self.protocol = mode, benchmark.protocol
        chosen = select(metrics, self.profile, benchmark.table)
        parts = [part for total in chosen.named for part in TOTAL_OF.get(total, ())]
        names = select_metrics([*parts, *chosen.names], chosen.table)
        self._use(benchmark, replace(chosen, names=[name for name in names if name not in TOTAL_OF]))

    def _weights(self, names: Iterable[str]) -> dict[Weights, list[str]]:
        return needed_weights(self.profile, list(names), self.mode, self._selection.models)

    def score(self, video: str | Path, script: Script) -> pd.DataFrame:  # type: ignore[override]
        """A video's observations. Nothing is raised for a bad video or a missing model: read `status`."""
        if not isinstance(script, Script):
            raise InputError("script must be one of the cases that load_scripts returns")
        path = Path(video).expanduser().absolute()
        (evaluation,) = self.evaluate([Rollout(path.parent.name, script, path)])
        return evaluation.observations
