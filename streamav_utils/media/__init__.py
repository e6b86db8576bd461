"""One in-order decode of a rollout: frames and sound on one clock, whose zero is the first frame."""

from streamav_utils.media._change import BoundaryStream, BoundaryWindow, FrameChange
from streamav_utils.media._decode import Sink, Tap, decode, read
from streamav_utils.media._frame import Frame
from streamav_utils.media._probe import AudioInfo, MediaInfo, probe
from streamav_utils.media._taps import Frames, Sound

__all__ = [
    "AudioInfo",
    "BoundaryStream",
    "BoundaryWindow",
    "FrameChange",
    "Frame",
    "Frames",
    "MediaInfo",
    "Sink",
    "Sound",
    "Tap",
    "decode",
    "probe",
    "read",
]
