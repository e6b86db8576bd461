from ._aggregate import (
    case_scores as case_scores,
    leaderboard as leaderboard,
    means as means,
    on_track as on_track,
    rollout_scores as rollout_scores,
    system_scores as system_scores,
)
from ._curves import CURVES as CURVES, Curve as Curve, curve_of as curve_of
from ._diagnostics.drift import IDENTITY as IDENTITY, fine_detail as fine_detail, palette as palette
from ._diagnostics.events import Event as Event, covered as covered
from ._diagnostics.findings import (
    Finding as Finding,
    Schedule as Schedule,
    diagnose_drift as diagnose_drift,
    diagnose_picture as diagnose_picture,
    diagnose_sound as diagnose_sound,
)
from ._diagnostics.picture import (
    GREY_SIZE as GREY_SIZE,
    Picture as Picture,
    frame_signals as frame_signals,
    regions as regions,
)
from ._diagnostics.sound import (
    TREBLE_ORDER as TREBLE_ORDER,
    Audio as Audio,
    hop_signals as hop_signals,
    spectra as spectra,
)
from ._events import (
    FAILURE_MODES as FAILURE_MODES,
    KINDS as KINDS,
    LASTING_S as LASTING_S,
    all_events as all_events,
    describe as describe,
    find_events as find_events,
    searched as searched,
    searching_metrics as searching_metrics,
)
from ._pooling import (
    APART as APART,
    SUPERSEDED as SUPERSEDED,
    UNSHARED as UNSHARED,
    Comparable as Comparable,
    comparable as comparable,
    seconds_text as seconds_text,
    setting as setting,
)
from ._region_sync import (
    Match as Match,
    match as match,
    picture_cues as picture_cues,
    sound_cues as sound_cues,
)
from ._shared_picture import (
    OUTLINE as OUTLINE,
    PICTURE_METRICS as PICTURE_METRICS,
    SHARED_PICTURE as SHARED_PICTURE,
    layouts as layouts,
    mark_shared as mark_shared,
    outline as outline,
    shared_pictures as shared_pictures,
)
