"""Means as in the paper: within a rollout, then over a case's seeds, then over cases with equal weight."""

from streamav_utils.metrics import case_scores, leaderboard, rollout_scores, system_scores

__all__ = ["case_scores", "leaderboard", "rollout_scores", "system_scores"]
