"""`find_events`, under the name that the manual gives it."""

from streamav_utils.metrics import find_events as find_events
