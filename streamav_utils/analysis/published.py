"""The paper's results (Liu et al., arXiv 2608.26336), and a study's place beside them."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from streamav_utils.analysis.study import Study
from streamav_utils.metrics.definition import Metric
from streamav_utils.metrics.table import METRICS

_TABLES = Path(__file__).parent / "paper"
CREDIT = "Published values are StreamAV-Bench's, from Liu et al., arXiv 2608.26336."


def published_scores() -> pd.DataFrame:
    """Tables 2, A3, A5 and A6 as `model_id`, `paradigm`, `metric`, `value`."""
    main = pd.read_csv(_TABLES / "table2_main.csv").drop(columns="access")
    table = main.merge(pd.read_csv(_TABLES / "tablesA3_A5_A6_diagnostics.csv"), on="system")
    table = table.rename(columns={"system": "model_id"}).melt(["model_id", "paradigm"], var_name="metric")
    return table.dropna().reset_index(drop=True)


def published_horizons() -> pd.DataFrame:
    """Table A7 as `track`, `metric`, `horizon_s`, `value`."""
    table = pd.read_csv(_TABLES / "tableA7_horizons.csv").melt(["track", "metric"], var_name="horizon_s")
    return table.astype({"horizon_s": float})


def published_alignment() -> dict[str, float]:
    """Table 3: the Spearman correlation of each metric with people's win rates."""
    return dict(pd.read_csv(_TABLES / "table3_human_alignment.csv").to_numpy())


def _comparable(study: Study) -> pd.DataFrame:
    """The `model_id` and `metric` pairs whose every value is under the paper's protocol."""
    pairs = study.computed.groupby(["model_id", "metric"])["paper_protocol"].all()
    return pairs[pairs.astype(bool) & (not study.simulated)].reset_index()[["model_id", "metric"]]


def beside_published(study: Study, summary: pd.DataFrame) -> pd.DataFrame:
    """The comparable rows of a summary, then the paper's for those metrics, with `source` telling which."""
    paper = published_scores()
    own = summary.merge(_comparable(study)).dropna(subset="value")
    beside = ["Motion"] if own["metric"].isin(["SC", "BC"]).any() else []
    own = own[own["metric"].isin([*paper["metric"], *beside])].assign(source="this study")
    paper = paper[paper["metric"].isin(own["metric"])].assign(source="published")
    return pd.concat([own, paper.assign(model_id=paper["model_id"] + " (published)")], ignore_index=True)


def horizons_beside_published(study: Study, horizons: pd.DataFrame) -> pd.DataFrame:
    """Means over systems by horizon, then Table A7 for the metrics that all have under the protocol."""
    official = study.computed.groupby("metric")["paper_protocol"].all() & (not study.simulated)
    # A horizon's drift is computed from the intervals.
    bases = horizons["metric"].astype(str).str.removesuffix("-D")
    paper = published_horizons()
    paper = paper[paper["metric"].isin(horizons["metric"][bases.isin(official.index[official])])]
    return pd.concat([horizons.assign(source="this study"), paper.assign(systems=13, source="published")])


def comparison_notes(study: Study) -> list[str]:
    """Return what a reader must know when this study's values stand beside the paper's."""
    metrics = [study.table[name] for name in _comparable(study)["metric"].unique()]
    notes = [CREDIT]
    if not study.official_cases:
        count = study.cases["case_id"].nunique()
        notes.append(f"These {count} cases are not the official 320, so a gap may come from the prompts.")
    if any(metric.judged for metric in metrics):
        notes.append(
            "Our questions to the judge are not worded as the official ones, which may shift judged scores."
        )
    if any(metric.name in ("FPS", "TTFC") for metric in metrics):
        notes.append(
            "Speed (FPS) and time to first chunk (TTFC) depend on the hardware; the published systems ran on "
            "NVIDIA H800 GPUs."
        )
    return notes


def leaders(summary: pd.DataFrame, table: Mapping[str, Metric] = METRICS) -> pd.DataFrame:
    """The rows that hold each metric's best value. Tied systems all lead, and rows not `ranked` never do."""
    if "ranked" in summary:
        summary = summary[summary["ranked"].ne(False)]
    sign = summary["metric"].map(lambda name: {"higher": 1, "lower": -1, None: None}[table[name].direction])
    adjusted = (summary["value"] * sign.astype(float)).round(12)
    return summary[adjusted == adjusted.groupby(summary["metric"]).transform("max")]
