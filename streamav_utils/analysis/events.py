"""When each failure of a rollout starts and ends, from its stored observations and curves."""

from streamav_utils.metrics import FAILURE_MODES, KINDS, LASTING_S, describe, find_events

__all__ = ["FAILURE_MODES", "KINDS", "LASTING_S", "describe", "find_events"]
