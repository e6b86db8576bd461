"""Evaluator validity: put known faults into clean videos, and see which metrics notice."""

from streamav_utils.validity.catalogue import FAULTS
from streamav_utils.validity.trial import Trial
from streamav_utils.validity.verdicts import (
    VERDICTS,
    VOTES,
    matrix,
    plot_matrix,
    report_card,
    responses,
    study_scores,
)
