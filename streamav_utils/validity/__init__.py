"""Evaluator validity: put known faults into clean videos, and see which metrics notice."""

from streamav_utils.validity.catalogue import FAULTS
from streamav_utils.validity.plots import plot_matrix
from streamav_utils.validity.trial import Trial
from streamav_utils.validity.verdicts import VERDICTS, matrix, report_card, responses
from streamav_utils.validity.votes import VOTES, study_scores
