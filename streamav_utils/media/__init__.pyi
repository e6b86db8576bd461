from ._arrays import from_arrays as from_arrays
from ._audio import sound_blocks as sound_blocks, through_aac as through_aac
from ._cancellation import Cancellation as Cancellation, cancels as cancels
from ._change import BoundaryStream as BoundaryStream, BoundaryWindow as BoundaryWindow
from ._clips import (
    Picture as Picture,
    Soundtrack as Soundtrack,
    clip_frames as clip_frames,
    grey_clip as grey_clip,
    mux as mux,
)
from ._convert import (
    SOUND_RATE as SOUND_RATE,
    convert as convert,
    copy_video as copy_video,
    read_mono as read_mono,
)
from ._decode import Sink as Sink, Tap as Tap, decode as decode, read as read
from ._excerpts import excerpt as excerpt, write_playable as write_playable
from ._frame import Frame as Frame
from ._info import NO_SOUND as NO_SOUND, AudioInfo as AudioInfo, MediaInfo as MediaInfo
from ._opening import MediaChanged as MediaChanged, open_media as open_media
from ._pictures import frames_at as frames_at, pictures_at as pictures_at
from ._probe import (
    MAX_DURATION_S as MAX_DURATION_S,
    probe as probe,
)
from ._signals import (
    PictureSignals as PictureSignals,
    RegionChange as RegionChange,
    SoundSignals as SoundSignals,
)
from ._taps import Frames as Frames, Sound as Sound
from ._views import View as View, Views as Views
from ._writer import Colours as Colours, Encoding as Encoding, VideoWriter as VideoWriter
