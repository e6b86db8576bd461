"""Drift of a per-interval score over a rollout."""

from collections.abc import Sequence


def endpoint_change(scores: Sequence[float]) -> float:
    """Last interval minus first. A drift metric is its absolute value, taken per case (paper, A3)."""
    return float(scores[-1] - scores[0])
