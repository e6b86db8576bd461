"""`find_events`, under the name that the manual gives it."""

from streamav_utils.metrics.events import find_events  # noqa: F401
