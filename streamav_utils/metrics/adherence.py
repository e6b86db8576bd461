"""Instruction adherence (paper, B.3). Scores are a judge's, from 1 to 5, by criterion id."""

from collections.abc import Mapping
from statistics import fmean


def fulfilment(scores: Mapping[str, float]) -> float:
    """VIF or AIF of one case: the mean over its criteria.

    >>> fulfilment({"V.scene": 5, "V.subjects": 2})
    3.5
    """
    return fmean(scores.values())


def instruction_drift(early: Mapping[str, float], late: Mapping[str, float]) -> float:
    """VID or AID (A2): each criterion's absolute change from the first interval to the last, averaged.

    A gain on one criterion does not cancel a loss on another:

    >>> instruction_drift({"V.scene": 5, "V.subjects": 2}, {"V.scene": 3, "V.subjects": 4})
    2.0
    """
    if early.keys() != late.keys():
        raise ValueError("both intervals must be scored on the same criteria")
    return fmean(abs(late[criterion] - early[criterion]) for criterion in early)
