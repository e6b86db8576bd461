"""Taps' class and field names are hashed into cache keys, so renaming one makes users pay for verdicts again."""

from dataclasses import fields

from streamav_utils import media
from streamav_utils.metrics.detectors import signals

FIELDS = {
    "BoundaryStream": {"span"},
    "BoundaryWindow": {"span", "via_fps"},
    "Cancellation": {"span"},
    "Frames": {"indices", "size"},
    "Picture": {"span", "fps", "max_width", "crf"},
    "PictureSignals": {"span"},
    "RegionChange": {"span"},
    "Sound": {"span"},
    "SoundSignals": {"span"},
    "Soundtrack": {"span", "format", "bit_rate", "rate", "mono"},
    "SpooledFrames": {"indices", "size"},
    "SpooledSound": {"span", "mono"},
    "Views": {"indices", "view"},
}


def field_names(kind):
    return {field.name for field in fields(kind)}


def test_taps_keep_the_names_that_cache_keys_hold():
    offered = [*vars(media).values(), *vars(signals).values()]
    taps = [tap for tap in media.Tap.__subclasses__() if any(tap is item for item in offered)]
    assert {tap.__name__: field_names(tap) for tap in taps} == FIELDS
    assert field_names(media.View) == {"short_side", "method", "crop", "rounded"}  # a field of `Views`
