"""Evaluator validity: put known faults into clean videos and score them. Notebook 14 judges the metrics."""

from pathlib import Path

from streamav_utils.validity.catalogue import (
    FAULTS,
    HARMLESS,
    checked_targets,
    checked_tolerances,
    expectation,
)
from streamav_utils.validity.trial import Trial

STUDY_SCORES = Path(__file__).with_name("study_scores.csv")
"""Four systems' scores on six prompts of Deep Forcing's user study: `laptop`, 30 s in 5 s intervals.

The videos may not be redistributed, so the scores are stored. tests/validity/study_scores.py makes them.
"""
