"""Pure scoring functions, one module per family, and the table that defines every metric."""

from streamav_utils.metrics.aggregate import case_scores, means, rollout_scores, system_scores
