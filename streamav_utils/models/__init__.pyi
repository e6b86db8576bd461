from ._audiobox import windows as windows
from ._catalogue import (
    AESTHETIC_HEADS as AESTHETIC_HEADS,
    AUDIOBOX as AUDIOBOX,
    CLIP as CLIP,
    DINOV2_BASE as DINOV2_BASE,
    DINOV2_SMALL as DINOV2_SMALL,
    GITHUB as GITHUB,
    IMAGEBIND as IMAGEBIND,
    SYNCHFORMER as SYNCHFORMER,
    VBENCH_LONG as VBENCH_LONG,
    models_for as models_for,
)
from ._checkpoints import depth as depth, read_state as read_state
from ._devices import device_lines as device_lines
from ._encoders import Clip as Clip, clip as clip
from ._imagebind import crops as crops, filterbank as filterbank
from ._model import (
    Handle as Handle,
    Model as Model,
    all_or_none as all_or_none,
    handle as handle,
    with_cached_precision as with_cached_precision,
)
from ._named import NamedEncoder as NamedEncoder
from ._prompt_models import SIGLIP as SIGLIP, SIGLIP_TEXT as SIGLIP_TEXT, WHISPER as WHISPER
from ._runner import (
    _TYPES as _TYPES,
    Runner as Runner,
    choose_device as choose_device,
    undisturbed as undisturbed,
)
from ._status import (
    describe as describe,
    download_line as download_line,
    needed_weights as needed_weights,
    status_lines as status_lines,
    uncached_metrics as uncached_metrics,
)
from ._synchformer import picture_segments as picture_segments, sound_segments as sound_segments
from ._timing import local_time as local_time
from ._weights import (
    Library as Library,
    Weights as Weights,
    failure_cause as failure_cause,
    is_open_clip as is_open_clip,
)
