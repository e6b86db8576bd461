"""`@metric`, and a file of metrics for each family. `table.METRICS` lists them."""

from streamav_utils.metrics.aggregate import case_scores, means, rollout_scores, system_scores
