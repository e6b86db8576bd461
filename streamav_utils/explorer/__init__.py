"""The failure explorer: which rollouts are worst, and where in each it went wrong."""

from streamav_utils.explorer._explorer import Explorer
from streamav_utils.explorer._report import FailureReport
from streamav_utils.explorer._view import View
