"""All decoding and encoding. Frames and sound share one clock, whose zero is the first frame.

On its way to a model, a video is opened (`opening`), described (`probing`, which returns a `MediaInfo`),
decoded once (`decoding`), and converted and resized frame by frame (`frame`). Callers say what they want
from that one decode with taps, which `taps` lists.
"""

from streamav_utils.media.arrays import from_arrays
from streamav_utils.media.clips import Picture, Soundtrack, clip_frames, excerpt, grey_clip, write_playable
from streamav_utils.media.conversion import SOUND_RATE, convert, copy_video, read_mono
from streamav_utils.media.decoder import Decoder
from streamav_utils.media.decoding import Sink, Tap, decode, frames_at, pictures_at, read, sound_blocks
from streamav_utils.media.frame import Frame, View
from streamav_utils.media.info import NO_SOUND, AudioInfo, MediaInfo
from streamav_utils.media.opening import MediaChanged, PassingError, open_media
from streamav_utils.media.probing import MAX_DURATION_S, probe
from streamav_utils.media.regions import RegionChange
from streamav_utils.media.taps import (
    SAMPLE_FPS,
    BoundaryStream,
    BoundaryWindow,
    Cancellation,
    Frames,
    Sound,
    Spool,
    SpooledFrames,
    SpooledSound,
    Views,
    cancels,
)
from streamav_utils.media.writer import Colours, Encoding, VideoWriter, mux, through_aac
