"""The `laptop` AVSync: regions of the picture against bands of the sound, and against shuffled sound.

Offsets are in seconds, and positive means that the sound is early, as in Synchformer. Curves are sampled
at `RATE_HZ`. docs/validity.md says which clips the settings were chosen on.
"""

from typing import NamedTuple

import numpy as np

RATE_HZ = 50
MAX_OFFSET_S = 2.0
STANDS_OUT_FROM = 1.5
RIVAL_ABOVE = 0.75

_SAMPLE_RATE, _WINDOW, _MELS, _BANDS = 16_000, 640, 24, 4
_LIVELIEST = 24
_BLUR_S, _TREND_S, _PEAK_S = 0.025, 0.12, 0.04
# A sound is loudest about this long after the movement that makes it.
_SWELL_S = 0.08
_SAME_PEAK_S = 0.25
_PIECE_S, _NULL_PEAKS = 0.5, 64


class Match(NamedTuple):
    """How well picture and sound agree at each of `offsets_s`, and the `null`: the peaks with the sound shuffled."""

    offsets_s: np.ndarray
    agreement: np.ndarray
    null: np.ndarray

    @property
    def offset_s(self) -> float:
        return float(self.offsets_s[self.agreement.argmax()])

    @property
    def standing(self) -> float:
        """How far the peak is above the null's, in their standard deviations."""
        return float((self.agreement.max() - self.null.mean()) / (self.null.std() + 1e-9))

    @property
    def rival(self) -> float:
        """The next best peak's share of the best."""
        elsewhere = np.abs(self.offsets_s - self.offset_s) > _SAME_PEAK_S
        return float(self.agreement[elsewhere].max(initial=0) / (self.agreement.max() + 1e-9))

    @property
    def doubt(self) -> str:
        """Why there is no answer; empty if there is one."""
        if self.standing < STANDS_OUT_FROM:
            return "no offset fits better than chance"
        return "several offsets fit about equally, as with a steady beat" if self.rival > RIVAL_ABOVE else ""


def sound_cues(mono: np.ndarray, rate: int) -> np.ndarray:
    """Return the quick changes of loudness in four mel bands, as (bands, time)."""
    import librosa

    sound = librosa.resample(mono, orig_sr=rate, target_sr=_SAMPLE_RATE)
    power = librosa.feature.melspectrogram(
        y=sound, sr=_SAMPLE_RATE, n_fft=_WINDOW, hop_length=_SAMPLE_RATE // RATE_HZ, n_mels=_MELS, norm=None
    )
    # Perceived loudness, not decibels, in which faint sounds would count as much as impacts.
    bands = (power**0.3).reshape(_BANDS, -1, power.shape[1]).mean(axis=1)
    # Silence that pads a shifted track would end in the largest onset of all, so the ends are held.
    level = bands.sum(axis=0)
    first, last = np.flatnonzero(level >= 0.02 * np.quantile(level, 0.75))[[0, -1]]
    heard = np.arange(len(level)) + round(_SWELL_S * RATE_HZ)
    return _flutter(bands[:, heard.clip(first + 2, last - 2)])


def picture_cues(times: np.ndarray, levels: np.ndarray, changes: np.ndarray, length: int) -> np.ndarray:
    """Return jerks, stops and changes of light, each where it is liveliest, as (3, regions, length).

    `levels` is (frames, regions) of grey, and `changes` their mean absolute change from the frame before.
    Roots are taken, so that one large movement does not outvote the rest.
    """
    slowing, lighting = changes[1:-1] - changes[2:], np.diff(levels, axis=0)
    cues = [
        (times[1:-1], np.sqrt(np.abs(slowing))),
        (times[1:-1], np.sqrt(np.maximum(slowing, 0))),
        ((times[1:] + times[:-1]) / 2, np.sign(lighting) * np.sqrt(np.abs(lighting))),
    ]
    grid = np.arange(length) / RATE_HZ
    regions = _flutter(np.array([[np.interp(grid, at, region) for region in cue.T] for at, cue in cues]))
    liveliest = np.argsort(-regions.var(axis=2), axis=1, kind="stable")[:, :_LIVELIEST]
    return np.take_along_axis(regions, liveliest[..., None], axis=1)


def _flutter(curves: np.ndarray) -> np.ndarray:
    """Return a signal without the frame rate's grain, and without slow trends, which would fit at any offset."""
    from scipy.ndimage import gaussian_filter1d

    quick = gaussian_filter1d(curves, _BLUR_S * RATE_HZ) - gaussian_filter1d(curves, _TREND_S * RATE_HZ)
    return (quick - quick.mean(axis=-1, keepdims=True)).astype(np.float32)


def agreement(seen: np.ndarray, heard: np.ndarray) -> np.ndarray:
    """Return the cubed correlations of all pairs at each circular lag, weighted by each region's liveliness.

    Cubing lets a few pairs that agree well, such as a mouth and a voice, outweigh many that do not.
    """
    from scipy.fft import irfft, rfft
    from scipy.ndimage import gaussian_filter1d

    correlations = irfft(rfft(seen)[:, :, None] * rfft(heard).conj(), seen.shape[-1])
    correlations /= correlations.std(axis=-1, keepdims=True) + 1e-12
    correlations[2] = np.abs(correlations[2])  # a region may darken or lighten with the sound
    strong, liveliness = np.maximum(correlations, 0), seen.var(axis=-1)
    weights = liveliness / (liveliness.sum(axis=1, keepdims=True) + 1e-12)
    total = np.einsum("cr,crbt->t", weights, strong * strong * strong)
    return gaussian_filter1d(total - total.mean(), _PEAK_S * RATE_HZ, mode="wrap")


def match(seen: np.ndarray, heard: np.ndarray) -> Match:
    """Return the agreement within `MAX_OFFSET_S`, and its peaks over as many lags with the sound shuffled."""
    length = seen.shape[-1]
    reach = min(round(MAX_OFFSET_S * RATE_HZ), (length - 1) // 2)
    lags = np.arange(-reach, reach + 1)
    random = np.random.default_rng(0)
    null: list[float] = []
    while len(null) < _NULL_PEAKS:
        order = np.roll(np.arange(length), random.integers(length))
        pieces = np.array_split(order, max(4, round(length / RATE_HZ / _PIECE_S)))
        shuffled = heard[:, np.concatenate([pieces[index] for index in random.permutation(len(pieces))])]
        chance = agreement(seen, shuffled)[: length - length % len(lags)]
        null += chance.reshape(-1, len(lags)).max(axis=1).tolist()
    return Match(lags / RATE_HZ, agreement(seen, heard)[lags], np.array(null))
