"""Calling a metric's function on inputs that a test makes up."""

from streamav_utils import Clip


def clip_with(features=None, verdict=None, **others):
    return Clip.of(features=features, verdict=verdict or {}, **others)
