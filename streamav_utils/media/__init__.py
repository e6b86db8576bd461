"""One in-order decode of a rollout: frames and sound on one clock, whose zero is the first frame."""

import lazy_loader

__getattr__, __dir__, _ = lazy_loader.attach_stub(__name__, __file__)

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
    "from_arrays",
    "probe",
    "read",
]
