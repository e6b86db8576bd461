"""One in-order decode of a rollout: frames and sound on one clock, whose zero is the first frame."""

from streamav_utils.media.arrays import from_arrays
from streamav_utils.media.audio import sound_blocks, through_aac
from streamav_utils.media.cancellation import Cancellation, cancels
from streamav_utils.media.change import SAMPLE_FPS, BoundaryStream, BoundaryWindow
from streamav_utils.media.clips import Picture, Soundtrack, clip_frames, grey_clip, mux
from streamav_utils.media.conversion import SOUND_RATE, convert, copy_video, read_mono
from streamav_utils.media.decoding import Sink, Tap, decode, read
from streamav_utils.media.excerpts import excerpt, write_playable
from streamav_utils.media.frame import Frame
from streamav_utils.media.info import NO_SOUND, AudioInfo, MediaInfo
from streamav_utils.media.opening import MediaChanged, open_media
from streamav_utils.media.pictures import frames_at, pictures_at
from streamav_utils.media.probing import MAX_DURATION_S, probe
from streamav_utils.media.regions import RegionChange
from streamav_utils.media.spool import Spool, SpooledFrames, SpooledSound
from streamav_utils.media.taps import Frames, Sound
from streamav_utils.media.views import View, Views
from streamav_utils.media.writer import Colours, Encoding, VideoWriter
