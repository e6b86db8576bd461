"""Whether the sound is in time with the picture: AVSync, and AVSync-Dense."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from streamav_utils.cache import Value
from streamav_utils.errors import NotApplicable
from streamav_utils.features import Feature, require_sound
from streamav_utils.media import MediaInfo, RegionChange, Sound, Views, through_aac
from streamav_utils.metrics.alignment import covering, require_window, spread
from streamav_utils.metrics.clip import Clip, Result
from streamav_utils.metrics.definition import DENSE, QUALITY, metric
from streamav_utils.metrics.detectors.region_sync import Match, match, picture_cues, sound_cues
from streamav_utils.metrics.extractors import Extractor, flag_silence, is_silent
from streamav_utils.models.catalogue import SYNCHFORMER
from streamav_utils.models.handles import Handle
from streamav_utils.profiles import Profile
from streamav_utils.timeline import Span

OFFSETS_S = np.arange(-10, 11) / 5
"""The offset that each of Synchformer's 21 classes stands for. Positive is sound early."""

WINDOW_S = 4.8
_FPS, _FRAMES, _RATE = 25, 125, 16_000
# Officially 10 s, but the model reads under 5 and the encoder looks little further ahead.
_PADDED_S = 5.5
_REGION_BANDS = "region-bands"
_SHORTEST_S, _FEWEST_FRAMES, _STILL = 2.0, 4, 1e-3
_READS = ("interval", "AVSync evaluator", "precision")


def offset_features(profile: Profile) -> Extractor | None:
    """Return Synchformer on a clip's first and last window, or the `laptop` profile's match, with no model."""
    extractors = {
        SYNCHFORMER.name: Extractor(partial(_windows, dense=False), (SYNCHFORMER,), hears=True),
        # The profile's word for it is hashed into the protocol, so it differs from the method's name.
        "onset-motion": Extractor(_region_match, method=_REGION_BANDS, hears=True),
    }
    return extractors.get(profile.evaluators.AVSync or "")


@metric(
    family=QUALITY,
    direction="lower",
    range=(0, 2),
    unit="seconds",
    senses="both",
    features=offset_features,
    reads=_READS,
)
def AVSync(clip: Clip) -> Result:
    """Audio-video offset.

    The mean absolute offset that Synchformer finds in an interval's first and last 4.8 s.
    """
    if "match" in clip.features:
        return _matched_offset(clip.features["match"])
    windows = clip.features["windows"]
    offsets, confidences = likeliest_offsets(np.stack([window["logits"] for window in windows]))
    detail = {"offsets_s": offsets, "confidences": confidences.astype(float).round(4)}
    # Silence in any window gives an offset that means nothing.
    return flag_silence(Result(np.abs(offsets).mean(), detail=detail), any(one["silent"] for one in windows))


def likeliest_offsets(logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the signed offset of each window of (windows, 21) logits, and its probability."""
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return OFFSETS_S[logits.argmax(axis=-1)], 1 / odds.sum(axis=-1)


def dense_offset_features(profile: Profile) -> Extractor | None:
    """Return Synchformer on windows that leave no gap. The first and last share AVSync's cache entries."""
    dense = Extractor(partial(_windows, dense=True), (SYNCHFORMER,), hears=True)
    return dense if profile.evaluators.AVSync == SYNCHFORMER.name else None


@metric(
    name="AVSync-Dense",
    family=DENSE,
    direction="lower",
    range=(0, 2),
    unit="seconds",
    senses="both",
    features=dense_offset_features,
    reads=_READS,
    by_default=False,
)
def AVSync_Dense(clip: Clip) -> Result:
    """AVSync over every second.

    AVSync on 4.8 s windows that cover the whole interval, with each window's offset and confidence as curves.
    """
    result, times = AVSync(clip), np.array([window["time_s"] for window in clip.features["windows"]])
    curves = {"offset": result.detail["offsets_s"], "confidence": result.detail["confidences"]}
    return replace(result, curve={f"AVSync-Dense {name}": (times, curve) for name, curve in curves.items()})


def _windows(clip: Clip, model: Handle, dense: bool) -> dict[str, list[Feature]]:
    """Request each window's `logits`, with `time_s` at its middle and whether it is `silent`."""
    media = clip.job.media
    require_window(clip.job, clip.span, WINDOW_S, "Synchformer takes windows")

    def feature(window: Span) -> Feature:
        def arrange(frames: np.ndarray, sound: np.ndarray) -> tuple[Any, ...]:
            assert media.audio
            return *window_segments(frames, transcoded(sound, media.audio.rate)), is_silent(sound)

        def compute(run: Any, pictures: np.ndarray, mels: np.ndarray, silent: bool) -> Value:
            logits = window_logits(run, pictures, mels)
            return {"logits": logits, "time_s": window.start_s + WINDOW_S / 2, "silent": silent}

        taps = [Views(tuple(window_frames(media, window).tolist()), None), Sound(window)]
        return model.feature("window", taps, compute, arrange)

    return {
        "windows": list(
            map(feature, covering(clip.span, WINDOW_S) if dense else spread(clip.span, WINDOW_S, 2))
        )
    }


def window_frames(media: MediaInfo, window: Span) -> np.ndarray:
    """Return the indices of the 125 frames that the official transcode to 25 fps gives, the last being held.

    Its reader ignores timestamps, so a window that opens between frames starts at the next one.
    """
    indices = media.within(window)
    if not len(indices):
        return np.repeat(media.resampled(window, _FPS)[0], _FRAMES)
    times = np.append(media.frame_times[indices], media.frame_times[indices[-1]] + 1 / media.fps)
    # Ties are common, and fall as ffmpeg rounds the start to the time scale that it gives an MP4 file.
    scale = media.fps * 2 ** math.ceil(math.log2(10_000 / media.fps))
    ticks = np.floor((times - round(window.start_s * scale) / scale) * _FPS + 0.5 + 1e-6)
    wanted = np.minimum(ticks[0] + np.arange(_FRAMES), max(ticks[-1] - 1, ticks[0]))
    return indices[np.searchsorted(ticks[:-1], wanted, side="right") - 1]


def transcoded(sound: np.ndarray, rate: int) -> np.ndarray:
    """Return a window of (channels, samples) padded with silence, after the official trip through AAC at 16 kHz."""
    sound = sound if len(sound) <= 2 else sound.mean(axis=0, keepdims=True)
    padded = np.pad(sound, ((0, 0), (0, round(_PADDED_S * rate) - sound.shape[1])))
    return through_aac(padded, rate, _RATE)


def window_segments(frames: np.ndarray, sound: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a window's segments of picture and of sound, from its frames at 25 fps and its sound at 16 kHz."""
    from streamav_utils.models.synchformer import picture_segments, sound_segments

    return np.ascontiguousarray(picture_segments(frames)), sound_segments(sound)


def window_logits(run: Any, pictures: np.ndarray, mels: np.ndarray) -> np.ndarray:
    """Return the 21 logits of one window's segments."""
    seen, heard = run(pictures), run(mels, forward=run.network.audio)
    return run(seen[None], heard[None], forward=run.network.fusion)[0]


def _region_match(clip: Clip) -> dict[str, Feature]:
    """Request the best match in time between regions of the picture and bands of the sound."""
    media, span = clip.job.media, clip.span
    require_sound(clip.job, span, shortest_s=_SHORTEST_S)
    times, rate = media.frame_times[media.within(span)] - span.start_s, media.usable_audio(span).rate

    def compute(sound: np.ndarray, regions: Value) -> Value:
        mono = sound.mean(axis=0)
        if is_silent(mono):
            return {"refusal": "nothing to align: the sound is silent"}
        if len(times) < _FEWEST_FRAMES or regions["changes"].max() < _STILL:
            return {"refusal": "nothing to align: the picture is still"}
        heard = sound_cues(mono, rate)
        return match(
            picture_cues(times, regions["levels"], regions["changes"], heard.shape[1]), heard
        )._asdict()

    return {"match": Feature({"feature": _REGION_BANDS}, (Sound(span), RegionChange(span)), compute)}


def _matched_offset(value: Value) -> Result:
    """Return the size of the matched offset, or abstain unless it stands out."""
    if "refusal" in value:
        raise NotApplicable(value["refusal"])
    found = Match(**value)
    if found.doubt:
        raise NotApplicable(f"cannot tell how far the sound is from the picture: {found.doubt}")
    detail = {
        "offset_s": found.offset_s,
        "standing": round(found.standing, 2),
        "rival": round(found.rival, 2),
    }
    return Result(abs(found.offset_s), detail=detail)
