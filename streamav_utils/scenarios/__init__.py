"""Browsing a case set, and building a new one by the paper's five stages."""

from streamav_utils.scenarios.allocation import allocate
from streamav_utils.scenarios.building import Builder
from streamav_utils.scenarios.case_sets import ScenarioSet, open_set
from streamav_utils.scenarios.checks import check
from streamav_utils.scenarios.reviewing import review, review_sheet
from streamav_utils.scenarios.taxonomy import missing_keys, overview, schedule, statistics
