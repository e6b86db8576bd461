"""How far our scores are from another evaluator's, where both scored a system's case."""

import pandas as pd

from streamav_utils.analysis.study import Study
from streamav_utils.metrics import case_scores

_CASE = ["model_id", "case_id", "metric"]
_COLUMNS = [
    *("metric", "imported_from", "cases", "ours", "theirs", "difference"),
    *("mean_absolute", "largest", "largest_in", "correlation"),
]


def against_imported(study: Study) -> pd.DataFrame:
    """A row for each metric that we and an imported evaluator both scored on some cases. Empty if none.

    `difference` is our mean minus theirs on those `cases`. `mean_absolute` and `largest` are of the
    cases' differences, and `largest_in` says where to look first. Videos are matched by system and case.

    >>> against_imported(load_study(["results", "official"]))  # doctest: +SKIP
    """
    rows = []
    if study.results is not None and len(imported := study.results.imported):
        ours = case_scores(study.observations[study.observations["imported_from"] == ""])
        for tool, own in imported.groupby("imported_from"):
            both = ours.merge(case_scores(own), on=_CASE, suffixes=("", "_theirs"))
            for metric, pairs in both.dropna(subset=["value", "value_theirs"]).groupby("metric", sort=False):
                mine, theirs = pairs["value"], pairs["value_theirs"]
                apart = (mine - theirs).abs()
                worst = pairs.loc[apart.idxmax()]
                place = f"{worst['model_id']}, {worst['case_id']}" if apart.max() > 0 else ""
                varies = len(pairs) > 2 and min(mine.nunique(), theirs.nunique()) > 1
                means = mine.mean(), theirs.mean(), (mine - theirs).mean(), apart.mean(), apart.max()
                rows.append(
                    (metric, tool, len(pairs), *means, place, mine.corr(theirs) if varies else float("nan"))
                )
    return pd.DataFrame(rows, columns=_COLUMNS)
