"""People's votes on four streaming systems, and our measures of some of the rollouts that they saw."""

from pathlib import Path

import pandas as pd

VOTES = pd.DataFrame(
    [[0.859, 0.869, 0.848, 0.879], [0.767, 0.767, 0.800, 0.789], [0.712, 0.835, 0.722, 0.722]],
    index=pd.Index(["Self-Forcing", "Rolling-Forcing", "LongLive"], name="rival"),
    columns=["colour consistency", "motion", "subject consistency", "overall"],
)
"""The share of 24 raters' votes for Deep Forcing against each rival, as its authors report (arXiv 2512.05081)."""


def study_scores() -> pd.DataFrame:
    """`model_id, case_id, metric, value` for those systems on six prompts: `laptop`, 30 s in 5 s intervals.

    The videos may not be redistributed, so the scores are stored. tests/validity/study_scores.py makes them.
    """
    wide = pd.read_csv(Path(__file__).with_name("study_scores.csv"))
    return wide.melt(["model_id", "case_id"], var_name="metric").dropna(ignore_index=True)
