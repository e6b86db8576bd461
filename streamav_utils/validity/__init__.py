"""Evaluator validity: put known faults into clean videos, and see which metrics notice."""

from streamav_utils.validity._catalogue import FAULTS
from streamav_utils.validity._matrix import VERDICTS, matrix, report_card, responses
from streamav_utils.validity._plots import plot_matrix
from streamav_utils.validity._trial import Trial
from streamav_utils.validity._votes import VOTES, study_scores
