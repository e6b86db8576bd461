"""Browsing a case set, and building a new one by the paper's five stages."""

from streamav_utils.scenarios._allocation import allocate
from streamav_utils.scenarios._browsing import ScenarioSet, open_set
from streamav_utils.scenarios._building import Builder
from streamav_utils.scenarios._checks import check
from streamav_utils.scenarios._review import review, review_sheet
from streamav_utils.scenarios._taxonomy import missing_keys, overview, schedule, statistics
