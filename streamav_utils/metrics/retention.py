"""State retention and reuse (paper, B.6 and D.4). Scores are a judge's, from 1 to 5.

ASR needs no formula: it is the judge's one score at each update.
"""

from collections.abc import Iterable
from statistics import fmean


def visual_retention(subject_score: float, environment_score: float) -> float:
    """VSR at one update."""
    return (subject_score + environment_score) / 2


def history_dependency_following(following_scores: Iterable[float | None]) -> float | None:
    """HDF: the mean score of the dependent updates whose source state was established.

    An update whose source was not established has None, and so has a case with no other kind.
    HDF-A and HDF-L take the adjacent and the long-range dependencies alone.

    >>> history_dependency_following([5, None, 2])
    3.5
    """
    established = [score for score in following_scores if score is not None]
    return fmean(established) if established else None


def coverage_adjusted(following_score: float | None) -> float:
    """CA-HDF at one update (A7): HDF on 0 to 1, and 0 where the source was never established (None).

    >>> coverage_adjusted(4), coverage_adjusted(None)
    (0.75, 0.0)
    """
    return 0.0 if following_score is None else (following_score - 1) / 4


def check_dependency(established: bool, following_score: float | None) -> None:
    """Raise `ValueError` unless there is a score exactly when the source is established."""
    if established != (following_score is not None):
        raise ValueError("a dependency has a score exactly when its source is established")
