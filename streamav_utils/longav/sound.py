"""The signal half of the three audio metrics, on mono 16 kHz samples within ±1, in windows of 1 s."""

import numpy as np

from streamav_utils.longav.formulas import as_rating

RATE = 16_000


def signal_quality(samples: np.ndarray) -> float:
    """Q, on 0-100: level, dynamic range, and freedom from clipping and silence."""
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
    """K, on 0-100: how steady the level and the spectral centroid are. 50 under a second."""
    windows = _whole_windows(samples)
    if not len(windows):
        return 50.0
    spectra = np.abs(np.fft.rfft(windows))
    centroids = spectra @ np.fft.rfftfreq(RATE, 1 / RATE) / np.maximum(spectra.sum(axis=1), 1e-12)
    return float(np.clip([1 - _rms(windows).std() / 0.12, 1 - centroids.std() / 2200], 0, 1) @ [55, 45])


def temporal_score(samples: np.ndarray) -> float:
    """T, on 0-100: freedom from silent seconds, jumps in level and seconds that repeat."""
    windows = _whole_windows(samples)
    levels = _rms(windows)
    quiet, loud = np.minimum(levels[:-1], levels[1:]), np.maximum(levels[:-1], levels[1:])
    jumps = (loud > 3.5 * quiet) & (loud - quiet > 0.02)
    repeats = np.array([_pearson(windows[i], windows[i + 1]) > 0.985 for i in np.flatnonzero(quiet >= 0.01)])
    return 100 - 50 * _share(levels < 0.008) - 30 * _share(jumps) - 20 * _share(repeats)


def sync_correlation(grey_frames: np.ndarray, samples: np.ndarray) -> float:
    """Pearson's r between the change from one second's frame to the next and each second's level."""
    motion = np.abs(np.diff(grey_frames / 255, axis=0)).mean(axis=(1, 2))
    levels = np.array([_rms(samples[start : start + RATE]) for start in range(0, len(samples), RATE)])
    if len(levels) == len(motion) + 1:
        levels = levels[1:]
    pairs = min(len(motion), len(levels))
    return _pearson(motion[:pairs], levels[:pairs])


def av_sync(rating: float, correlation: float) -> float:
    return 0.5 * rating + 0.5 * as_rating(50 * (correlation + 1))


def audio_quality(rating: float, quality: float) -> float:
    return 0.75 * rating + 0.25 * as_rating(quality)


def audio_long_range(rating: float, quality: float, coherence: float, temporal: float) -> float:
    return 0.75 * rating + 0.25 * as_rating(0.35 * quality + 0.45 * coherence + 0.2 * temporal)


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
