"""LongAV-Compass's metrics of the sound: a judge's ratings, blended with statistics of the signal.

The statistics are of mono 16 kHz samples within ±1, in windows of 1 s.
"""

import io
import wave
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from streamav_utils.cache import Value
from streamav_utils.features import Feature
from streamav_utils.judge.questions import Question
from streamav_utils.media import Soundtrack
from streamav_utils.metrics.clip import Clip, Result
from streamav_utils.metrics.definition import metric
from streamav_utils.metrics.extractors import Extractor
from streamav_utils.metrics.longav_parts import (
    AUDIO,
    ENCODED,
    JUDGED,
    TOTALS,
    as_rating,
    each_second,
    event_of,
    question,
    ratings_of,
    script_of,
    weighted_rating,
    with_sound,
)

RATE = 16_000
AUDQ_WEIGHTS = {"audio_event_match": 0.45, "audio_realism": 0.35, "audio_artifact_control": 0.2}
AUDL_WEIGHTS = {
    "audio_continuity": 0.3,
    "ambience_stability": 0.25,
    "source_consistency": 0.25,
    "volume_stability": 0.2,
}
AUDIO_WEIGHTS = {"AVS": 0.35, "AudQ": 0.3, "AudL": 0.35}
_MOST_FPS = 24  # Gemini's limit


def ask_event_audio(clip: Clip) -> Question:
    """Ask for the ratings of both AVS and AudQ."""
    excerpt = with_sound(clip.span, fps=min(round(clip.job.media.fps, 3), _MOST_FPS), max_width=512, crf=30)
    event, schema = event_of(clip), ratings_of("av_sync", *AUDQ_WEIGHTS)
    return question(
        clip.job.tools, "event-audio", schema, excerpt, event=event.text, sound=event.audio_expectation
    )


def event_statistics(clip: Clip) -> Feature:
    def compute(wav: bytes, frames: np.ndarray) -> Value:
        samples, grey = _samples(wav), frames @ [0.299, 0.587, 0.114]
        return {"quality": signal_quality(samples), "correlation": sync_correlation(grey, samples)}

    taps = Soundtrack(clip.span, "wav", rate=RATE, mono=True), each_second(clip.job.media, clip.span, 160)
    return Feature({"longav event sound": 1}, taps, compute)


RATED = {"family": AUDIO, "direction": "higher", "range": (1, 5), "needs": ["sound"], "reads": JUDGED}
OF_EVENTS = RATED | {"by_duration": True, "features": Extractor(event_statistics), "ask": ask_event_audio}


@metric(**OF_EVENTS)
def AVS(clip: Clip) -> Result:
    """Audio-video synchronisation.

    The mean of the judge's rating and of the correlation between motion and loudness, put on 1 to 5.
    """
    rating, correlation = clip.verdict.av_sync, clip.features["correlation"]
    value = 0.5 * rating + 0.5 * as_rating(50 * (correlation + 1))
    return Result(value, reason=clip.verdict.reason, detail={"rating": rating, "correlation": correlation})


@metric(**OF_EVENTS)
def AudQ(clip: Clip) -> Result:
    """Audio quality of events.

    0.75 × the judge's weighted rating of match, realism and artefacts + 0.25 × the signal's quality.
    """
    rated, quality = weighted_rating(clip.verdict, AUDQ_WEIGHTS), clip.features["quality"]
    return blended(rated, quality, {"quality": quality})


def ask_long_audio(clip: Clip) -> Question:
    sounds = {event.event_id: event.audio_expectation for event in script_of(clip.job).events}
    excerpt, schema = with_sound(clip.span, fps=3, max_width=480), ratings_of(*AUDL_WEIGHTS)
    return question(clip.job.tools, "AudL", schema, excerpt, description=clip.case.prompt, sounds=sounds)


def whole_statistics(clip: Clip) -> Feature:
    def compute(wav: bytes) -> Value:
        samples = _samples(wav)
        return {
            "quality": signal_quality(samples),
            "coherence": coherence(samples),
            "temporal": temporal_score(samples),
        }

    return Feature({"longav whole sound": 1}, (Soundtrack(clip.span, "wav", rate=RATE, mono=True),), compute)


@metric(**RATED, per="whole", features=Extractor(whole_statistics), ask=ask_long_audio)
def AudL(clip: Clip) -> Result:
    """Long-range audio coherence.

    0.75 × the judge's weighted rating of the whole soundtrack + 0.25 × the signal's quality and steadiness.
    """
    signal = clip.features
    score = 0.35 * signal["quality"] + 0.45 * signal["coherence"] + 0.2 * signal["temporal"]
    return blended(weighted_rating(clip.verdict, AUDL_WEIGHTS), score, signal)


def blended(rated: Result, signal_score: float, detail: Mapping[str, float]) -> Result:
    assert rated.value is not None
    return replace(
        rated, value=0.75 * rated.value + 0.25 * as_rating(signal_score), detail={**rated.detail, **detail}
    )


@metric(family=TOTALS, direction="higher", range=(0, 100), total_of=list(AUDIO_WEIGHTS), reads=ENCODED)
def Audio(scores: Mapping[str, float]) -> float:
    """Audio score.

    The weighted mean of the three audio metrics, each put on 0 to 100.
    """
    return round(100 * sum(weight * ((scores[name] - 1) / 4) for name, weight in AUDIO_WEIGHTS.items()), 4)


def _samples(wav: bytes) -> np.ndarray:
    with wave.open(io.BytesIO(wav)) as file:
        return np.frombuffer(file.readframes(file.getnframes()), "<i2") / 32768


def signal_quality(samples: np.ndarray) -> float:
    """Return Q, on 0-100: level, dynamic range, and freedom from clipping and silence."""
    size = np.abs(samples)
    low, high = np.percentile(size, [10, 95])
    parts = [
        _rms(samples) / 0.18,
        (high - low) / 0.35,
        1 - 8 * np.mean(size > 0.98),
        1.65 - np.mean(size < 0.01),
    ]
    return float(np.clip(parts, 0, 1) @ [35, 30, 20, 15])


def coherence(samples: np.ndarray) -> float:
    """Return K, on 0-100: how steady the level and the spectral centroid are. 50 under a second."""
    windows = _whole_windows(samples)
    if not len(windows):
        return 50.0
    spectra = np.abs(np.fft.rfft(windows))
    centroids = spectra @ np.fft.rfftfreq(RATE, 1 / RATE) / np.maximum(spectra.sum(axis=1), 1e-12)
    return float(np.clip([1 - _rms(windows).std() / 0.12, 1 - centroids.std() / 2200], 0, 1) @ [55, 45])


def temporal_score(samples: np.ndarray) -> float:
    """Return T, on 0-100: freedom from silent seconds, jumps in level and seconds that repeat."""
    windows = _whole_windows(samples)
    levels = _rms(windows)
    quiet, loud = np.minimum(levels[:-1], levels[1:]), np.maximum(levels[:-1], levels[1:])
    jumps = (loud > 3.5 * quiet) & (loud - quiet > 0.02)
    repeats = np.array([_pearson(windows[i], windows[i + 1]) > 0.985 for i in np.flatnonzero(quiet >= 0.01)])
    return 100 - 50 * _share(levels < 0.008) - 30 * _share(jumps) - 20 * _share(repeats)


def sync_correlation(grey_frames: np.ndarray, samples: np.ndarray) -> float:
    """Return Pearson's r between the change from one second's frame to the next and each second's level."""
    motion = np.abs(np.diff(grey_frames / 255, axis=0)).mean(axis=(1, 2))
    levels = np.array([_rms(samples[start : start + RATE]) for start in range(0, len(samples), RATE)])
    if len(levels) == len(motion) + 1:
        levels = levels[1:]
    pairs = min(len(motion), len(levels))
    return _pearson(motion[:pairs], levels[:pairs])


def _whole_windows(samples: np.ndarray) -> np.ndarray:
    return samples[: len(samples) // RATE * RATE].reshape(-1, RATE)


def _rms(samples: np.ndarray) -> np.ndarray:
    return np.sqrt(np.mean(np.square(samples), axis=-1))


def _share(flags: np.ndarray) -> float:
    return float(flags.mean()) if len(flags) else 0.0


def _pearson(first: np.ndarray, second: np.ndarray) -> float:
    if len(first) < 2 or min(first.std(), second.std()) < 1e-6:
        return 0.0
    return float(np.corrcoef(first, second)[0, 1])
