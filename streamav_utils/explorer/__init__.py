"""The failure explorer: which rollouts are worst, and where in each it went wrong."""

from streamav_utils.explorer.view import RolloutView
from streamav_utils.explorer.widget import Explorer
