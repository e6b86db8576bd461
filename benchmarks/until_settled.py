"""`python -m benchmarks.until_settled`: what `--until-settled` saves and risks, in seeded simulated studies.

A study has the paper's size and its 21 judged metrics. Each system's means are those of the paper's
Table 2. No per-case scores are published, so their spread is an assumption, and several are tried.
"""

import itertools
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special, stats

from streamav_utils.analysis import sequential
from streamav_utils.analysis.published import published_scores
from streamav_utils.metrics.definition import Metric
from streamav_utils.metrics.table import OFFICIAL

STUDIES = 2000
SPREAD = 0.2
"""The standard deviation between cases at the middle of a scale, as a share of it: 0.8 on 1 to 5."""
JUDGED = [metric for metric in OFFICIAL.values() if metric.judged]

_CASES = 320
_STEPS = 16
_LONGEST_LATENCY_S = 30
# Judge calls for one progressive and one interactive case, and the metrics that rest on them.
_CALLS = [
    *((6, names) for names in (["VQ"], ["VQ", "VQ-D"], ["AQ"], ["AQ", "AQ-D"])),
    *((2, [name]) for name in ("VIF", "AIF", "VID", "AID")),
    (3.3, ["VUF", "PVUAR", "PVRL"]),
    (3.3, ["AUF", "PAUAR", "PARL"]),
    *((5, [name]) for name in ("PVC", "PAC", "VSR", "ASR")),
    (2.4, ["HDF"]),
]


class Stop(NamedTuple):
    """For each study: the share of the cases that was judged, the verdict, and the interval."""

    share: np.ndarray
    verdict: np.ndarray
    low: np.ndarray
    high: np.ndarray


def paper_means() -> dict[str, dict[str, float]]:
    """Each system's mean of each judged metric, as a share of the metric's range."""
    table = published_scores().pivot(index="model_id", columns="metric", values="value")
    shares = {}
    for metric in JUDGED:
        low, high = metric.range
        shares[metric.name] = (table[metric.name] - low) / ((high or _LONGEST_LATENCY_S) - low)
    return pd.DataFrame(shares).to_dict("index")


def paired_scores(
    means: tuple[float, float],
    metric: Metric,
    shape: tuple[int, int],
    spread: float,
    rng: np.random.Generator,
) -> list[np.ndarray]:
    """Two systems' case scores on 0 to 1, shaped (studies, cases). They share half of a case's luck.

    A score follows a beta distribution in sixteenths, and a rate counts three updates.
    """
    luck = (rng.standard_normal(shape) + rng.standard_normal((2, *shape))) / np.sqrt(2)
    scores = []
    for mean, own in zip(means, luck, strict=True):
        if metric.unit == "rate":
            below = stats.betabinom.cdf(np.arange(3), 3, 4 * mean, 4 * (1 - mean))
        else:
            weight = 1 / (2 * spread) ** 2 - 1
            below = special.betainc(weight * mean, weight * (1 - mean), (np.arange(_STEPS) + 0.5) / _STEPS)
        scores.append(np.searchsorted(special.ndtri(below), own) / len(below))
    return scores


def study_differences(
    first: Mapping[str, float],
    second: Mapping[str, float],
    studies: int,
    spread: float,
    rng: np.random.Generator,
) -> dict[str, np.ndarray]:
    """Each metric's paired differences. A latency needs an achieved update on both sides; HDF has half the cases."""
    differences, achieved = {}, {}
    for metric in JUDGED:
        name, shape = metric.name, (studies, _CASES if metric.track == "both" else _CASES // 2)
        ours, theirs = paired_scores((first[name], second[name]), metric, shape, spread, rng)
        if metric.unit == "rate":
            achieved[name.replace("UAR", "RL")] = (ours > 0) & (theirs > 0)
        paired = rng.random(shape) < 0.5 if name == "HDF" else achieved.get(name, True)
        differences[name] = np.where(paired, ours - theirs, np.nan)
    return differences


def stop(differences: np.ndarray, margin: float = sequential.MARGIN, family: int = len(JUDGED)) -> Stop:
    """Where each study, a row of differences on a scale of 0 to 1, stops."""
    studies, cases = differences.shape
    sizes = sequential.look_sizes(cases)
    looks = [sequential.look(differences[:, :size], 1, margin, sizes, family) for size in sizes]
    _, low, high, _, verdict = map(np.array, zip(*looks, strict=True))
    settled = verdict != sequential.OPEN
    settled[-1] = True
    first = settled.argmax(axis=0), np.arange(studies)
    return Stop(np.array(sizes)[first[0]] / cases, verdict[first], low[first], high[first])


def is_different(found: Stop) -> np.ndarray:
    return np.isin(found.verdict, ["better", "worse"])


def false_differences(studies: int = STUDIES, margin: float = sequential.MARGIN) -> float:
    """The share of studies of two equal systems in which any metric is called different."""
    system = paper_means()["LongLive"]
    differences = study_differences(system, system, studies, SPREAD, np.random.default_rng(0))
    return np.any([is_different(stop(rows, margin)) for rows in differences.values()], axis=0).mean()


def savings(spread: float, margins: list[float], studies: int = STUDIES) -> pd.DataFrame:
    """Over every pair of the paper's systems: the median share of calls, and how the comparisons end."""
    pairs, rng = list(itertools.combinations(paper_means().values(), 2)), np.random.default_rng(1)
    drawn = [study_differences(*pair, -(-studies // len(pairs)), spread, rng) for pair in pairs]
    differences = {name: np.concatenate([own[name] for own in drawn])[:studies] for name in drawn[0]}
    rows = []
    for margin in margins:
        stops = {name: stop(own, margin) for name, own in differences.items()}
        calls = sum(count * np.max([stops[name].share for name in names], axis=0) for count, names in _CALLS)
        verdicts = np.array([own.verdict for own in stops.values()])
        rows.append(
            {
                "spread": spread,
                "margin": margin,
                "calls, one metric": np.median([own.share for own in stops.values()]),
                "calls, all metrics": np.median(calls) / sum(count for count, _ in _CALLS),
                "different": np.isin(verdicts, ["better", "worse"]).mean(),
                "within margin": (verdicts == "within margin").mean(),
                "undecided": (verdicts == sequential.OPEN).mean(),
            }
        )
    return pd.DataFrame(rows)


def curve(gaps: list[float], margins: list[float], studies: int = STUDIES) -> pd.DataFrame:
    """For one of 21 metrics, on 1 to 5 with 160 cases: the median share of calls at each true gap."""
    rng, rows = np.random.default_rng(2), []
    for gap in gaps:
        means = (0.5 + gap / 8, 0.5 - gap / 8)
        differences = np.subtract(*paired_scores(means, OFFICIAL["VIF"], (studies, _CASES // 2), SPREAD, rng))
        found = stop(differences)
        rows.append(
            {"gap": gap, "effect size": gap / 4 / differences.std()}
            | {f"calls, margin {margin:g}": np.median(stop(differences, margin).share) for margin in margins}
            | {
                "different": is_different(found).mean(),
                "within margin": (found.verdict == "within margin").mean(),
                "interval holds the gap": ((found.low <= gap / 4) & (gap / 4 <= found.high)).mean(),
            }
        )
    return pd.DataFrame(rows)


if __name__ == "__main__":
    margins = [0, 0.05, 0.1]
    for margin in (sequential.MARGIN, 0):
        print(f"Equal systems called different, margin {margin:g}: {false_differences(margin=margin):.3f}")
    tables = (
        pd.concat([savings(spread, margins) for spread in (0.15, SPREAD, 0.25)]),
        curve([0, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.8, 1.2], margins),
    )
    for table in tables:
        print(table.round(3).to_string(index=False), end="\n\n")
