"""Calling a metric's function on inputs that a test makes up."""

from streamav_utils import Clip
from streamav_utils.metrics.clip import VerdictFields
from streamav_utils.timeline import Span


def clip_with(features=None, verdict=None, **others):
    given = {"features": features, "verdict": VerdictFields(verdict or {}), **others}
    return Clip(Span(0, 30), {name: lambda value=value: value for name, value in given.items()})
