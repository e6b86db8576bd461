"""Comparisons with a baseline that may be looked at after every round of judging.

This is Pocock's group-sequential design: the rounds are fixed beforehand, and every look uses one
raised critical value, chosen so that all the looks together keep the error rate of a single test.
"""

import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from functools import cache
from itertools import accumulate, chain
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from gsdesign import h1, hupdate
from scipy import special

from streamav_utils.metrics import case_scores
from streamav_utils.metrics.definition import Metric
from streamav_utils.own_files import OwnFiles

if TYPE_CHECKING:
    from streamav_utils.analysis.study import Study

ALPHA = 0.04
"""The error rate that is spent. The rest of 5% allows for scores that are not normal."""
MARGIN = 0.1
"""The default margin, as a share of each metric's range."""
_SHARES = (1 / 4, 3 / 8, 1 / 2, 3 / 4, 1)
"""The share of the cases that has been judged at each look."""
PLAN_FILE = "sequential.json"
OPEN = "still open"

_FEWEST_CASES = 16
_GRID = 32
_COLUMNS = ["model_id", "metric", "gain", "low", "high", "margin", "cases", "round", "verdict"]


def look_sizes(cases: int) -> tuple[int, ...]:
    """How many of the cases have been judged at each look. A small study has fewer looks."""
    sizes = {math.ceil(share * cases) for share in _SHARES}
    return tuple(sorted(size for size in sizes if size >= min(_FEWEST_CASES, cases)))


@cache
def boundary(alpha: float, sizes: tuple[int, ...]) -> float:
    """The value that |z| passes at any of the looks with probability `alpha`, when systems are equal."""
    from scipy.optimize import brentq  # slow to import, and most studies have no sample

    def crossing(limit: float) -> float:
        inside = h1(_GRID, 0, sizes[0], -limit, limit)
        for earlier, size in zip(sizes, sizes[1:], strict=False):
            inside = hupdate(_GRID, 0, size, -limit, limit, 0, earlier, inside)
        return 1 - inside[2].sum()

    # The answer lies between one look's critical value and Bonferroni's over all the looks.
    single, bonferroni = -special.ndtri(alpha / 2 / np.array([1, len(sizes)]))
    return float(brentq(lambda limit: crossing(limit) - alpha, single - 0.1, bonferroni + 0.1, xtol=1e-6))


class Look(NamedTuple):
    """The mean `gain` over `cases` pairs, its 95% repeated interval, and the verdict so far."""

    gain: np.ndarray
    low: np.ndarray
    high: np.ndarray
    cases: np.ndarray
    verdict: np.ndarray


def look(gains: np.ndarray, span: float, margin: float, sizes: tuple[int, ...], family: int = 1) -> Look:
    """One look at paired differences, shaped (..., cases), with NaN where a case has no pair.

    `span` is the width of the metric's range and `margin` is in its units. `family` counts the
    comparisons over which the 5% of false differences is shared.

    >>> str(look(np.array([1.0, 0, 2, 1] * 10), 4, 0.4, (40, 80, 160)).verdict)
    'better'
    """
    count = np.sum(~np.isnan(gains), axis=-1)
    with np.errstate(divide="ignore", invalid="ignore"):
        gain = np.nansum(gains, axis=-1) / count
        centred = gains - gain[..., None]
        squares, cubes = np.nansum(centred**2, axis=-1), np.nansum(centred**2 * centred, axis=-1)
        t = special.stdtrit(count - 1, special.ndtr(boundary(ALPHA, sizes)))
        # Student's interval, leaning towards the longer tail as Wilson's does for a rate.
        lean = t**2 * cubes / (squares + 1e-12) / count / 2
        reach = np.sqrt(t**2 * squares / (count - 1) / count + lean**2)
        # Cases that all agree say little of a rare, large difference that has not come up yet.
        least = span * math.log(2 / ALPHA) / count
        low = np.maximum(gain - np.maximum(reach - lean, least), -span)
        high = np.minimum(gain + np.maximum(reach + lean, least), span)
        # Between equal systems either sign is as likely. That keeps this z safe on a few whole numbers.
        z = gain * count / np.sqrt(squares + count * gain**2)
    different = np.abs(z) >= boundary(ALPHA / family, sizes)
    verdict = np.select(
        [different & (low > 0), different & (high < 0), (-margin < low) & (high < margin)],
        ["better", "worse", "within margin"],
        OPEN,
    )
    return Look(gain, low, high, count, verdict)


@dataclass(frozen=True)
class Plan:
    """What is fixed before the first verdict is paid for.

    Each round maps its case ids to their tracks. `absent` lists the cases that a system has no rollout of.
    """

    baseline: str
    systems: list[str]
    metrics: list[str]
    margin: float
    rounds: list[dict[str, str]]
    absent: dict[str, list[str]]

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(accumulate(map(len, self.rounds)))

    @property
    def family(self) -> int:
        return len(self.systems) * len(self.metrics)

    def to_json(self) -> str:
        return json.dumps(asdict(self), indent=1, ensure_ascii=False) + "\n"


def load_plan(folder: Path) -> Plan | None:
    """The plan that a results folder was last judged under, if any."""
    if not any(folder.glob("sequential*.json")):
        return None  # without asking the own_files, which writes
    path = OwnFiles(folder).place(folder / PLAN_FILE)
    return Plan(**json.loads(path.read_bytes())) if path.exists() else None


def settle(plan: Plan, observations: pd.DataFrame, table: Mapping[str, Metric]) -> pd.DataFrame:
    """Each planned comparison at the look that settled it, or else at its last finished round.

    `gain` is signed so that positive is better. `verdict` is better, worse, within margin, undecided
    (after every case) or still open.
    """
    rows, by_metric = [], dict(iter(observations.groupby("metric")))
    for name in filter(by_metric.__contains__, plan.metrics):
        span = _span(table[name], by_metric[name])
        for system, looks in _gains_by_look(plan, by_metric[name], table[name]):
            row = (system, name, np.nan, np.nan, np.nan, plan.margin * span, 0, 0, OPEN)
            for number, gains in enumerate(looks, start=1):
                found = look(gains, span, plan.margin * span, plan.sizes, plan.family)
                gain, low, high, cases, verdict = (part.item() for part in found)
                if verdict == OPEN and number == len(plan.rounds):
                    verdict = "undecided"
                row = (system, name, gain, low, high, plan.margin * span, cases, number, verdict)
                if verdict != OPEN:
                    break
            rows.append(row)
    return pd.DataFrame(rows, columns=_COLUMNS)


def _span(metric: Metric, observations: pd.DataFrame) -> float:
    """The width of a metric's range. A latency reaches as far as its longest window."""
    low, high = metric.range
    if low is None or high is None:
        return float((observations["end_s"] - observations["start_s"]).max())
    return high - low


def _gains_by_look(
    plan: Plan, observations: pd.DataFrame, metric: Metric
) -> Iterator[tuple[str, list[np.ndarray]]]:
    """Each system's gains on the cases so far, after each round that it and the baseline have finished."""
    rounds = [
        [case for case, track in cases.items() if metric.track in ("both", track)] for cases in plan.rounds
    ]
    order, ends = list(chain(*rounds)), list(accumulate(map(len, rounds)))

    def matrix(values: pd.Series) -> pd.DataFrame:
        return values.unstack().reindex(index=order, columns=[plan.baseline, *plan.systems])

    scores = matrix(case_scores(observations).groupby(["case_id", "model_id"])["value"].mean())
    finished = matrix(observations.groupby(["case_id", "model_id"])["stopped"].sum()) == 0
    for system, cases in plan.absent.items():
        finished[system] |= finished.index.isin(cases)
    for system in plan.systems:
        gains = (scores[system] - scores[plan.baseline]).round(12).to_numpy(dtype=float)
        both = (finished[system] & finished[plan.baseline]).to_numpy()
        yield system, [metric.sign * gains[:end] for end in ends if both[:end].all()]


def sampled_comparisons(study: "Study") -> pd.DataFrame:
    """`settle` for those comparisons of a study that rest on a sample, with each one's `baseline`.

    Empty when nothing was judged under `--until-settled`, or the samples have been completed since.
    """
    observations, tables = study.shared.paired, []
    sampled = set(observations.loc[observations["sample"], ["model_id", "metric"]].itertuples(False, None))
    for plan in filter(None, map(load_plan, study.folders)):
        table = settle(plan, observations, study.table).assign(baseline=plan.baseline)
        chosen = table["model_id"].isin(study.systems) & (plan.baseline in study.systems)
        either_is_a_sample = [
            (row.model_id, row.metric) in sampled or (plan.baseline, row.metric) in sampled
            for row in table.itertuples()
        ]
        tables.append(table[chosen & np.array(either_is_a_sample, dtype=bool)])
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=[*_COLUMNS, "baseline"])
