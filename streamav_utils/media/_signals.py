"""Taps that boil a whole rollout down to a few numbers a frame, or a few milliseconds of sound."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from streamav_utils.errors import NotApplicable
from streamav_utils.media._decode import Sink, Tap
from streamav_utils.media._frame import Frame
from streamav_utils.media._probe import MediaInfo
from streamav_utils.media._taps import NO_SOUND
from streamav_utils.metrics._diagnostics.drift import fine_detail, palette
from streamav_utils.metrics._diagnostics.picture import GREY_SIZE, Picture, frame_signals
from streamav_utils.metrics._diagnostics.sound import TREBLE_ORDER, Audio, hop_signals, spectra
from streamav_utils.timeline import Span

SAMPLE_S = 0.5

_DETAIL_SIZE = (320, 180)
_BLOCK_FRAMES = 32
_HOP_S = 0.002
_HOPS_PER_SPECTRUM = 10
_WINDOW_S = 0.064


class _Collector(Sink):
    def __init__(self) -> None:
        self._parts: dict[str, list[np.ndarray]] = defaultdict(list)

    def _keep(self, **signals: np.ndarray) -> None:
        for name, values in signals.items():
            self._parts[name].append(values)

    def _joined(self) -> dict[str, np.ndarray]:
        return {name: np.concatenate(self._parts.pop(name)) for name in list(self._parts)}


@dataclass(frozen=True)
class PictureSignals(Tap):
    """A span's `Picture`: one small grey conversion of each frame, and a closer look twice a second."""

    span: Span

    def open(self, media: MediaInfo) -> Sink:
        return _PictureSink(media, self.span)


class _PictureSink(_Collector):
    def __init__(self, media: MediaInfo, span: Span) -> None:
        super().__init__()
        self.frames = media.within(span)
        end_s = min(span.end_s, media.duration_s)
        self._edges = np.append(media.frame_times[self.frames], end_s)
        self._keyframes = np.isin(self.frames, media.keyframes)
        self._sample_times = np.arange(span.start_s, end_s, SAMPLE_S)
        # The frame on show at each sample: a long one serves several.
        shown = np.searchsorted(self._edges[:-1], self._sample_times + 1e-6) - 1
        self._samples_due = iter(np.bincount(shown, minlength=len(self.frames)))
        self._block: list[np.ndarray] = []
        self._sampled: np.ndarray | None = None

    def add_frame(self, frame: Frame) -> None:
        grey = frame.grey(GREY_SIZE, "AREA")
        self._block += [grey] if self._block else [grey, grey]
        if len(self._block) > _BLOCK_FRAMES:
            self._reduce()
        for _ in range(next(self._samples_due)):
            before, self._sampled = self._sampled, grey.astype(np.int16)
            self._keep(
                motion=np.array([np.nan if before is None else np.abs(grey - before).mean() / 255]),
                palettes=palette(frame.rgb(GREY_SIZE, "AREA"))[None],
                detail=fine_detail(frame.grey(_DETAIL_SIZE, "AREA"))[None],
            )

    def _reduce(self) -> None:
        self._keep(**frame_signals(np.stack(self._block)))
        self._block = self._block[-1:]

    def finish(self) -> Picture:
        if len(self._block) > 1:
            self._reduce()
        return Picture(self._edges, self._keyframes, sample_times=self._sample_times, **self._joined())


@dataclass(frozen=True)
class SoundSignals(Tap):
    """A span's `Audio`. Where the stream ends early, the rest counts as silence."""

    span: Span

    def open(self, media: MediaInfo) -> Sink:
        if media.audio is None:
            raise NotApplicable(NO_SOUND)
        span = Span(self.span.start_s, min(self.span.end_s, media.duration_s))
        return _SoundSink(span, media.audio.rate, media.audio.channels)


class _SoundSink(_Collector):
    def __init__(self, span: Span, rate: int, channels: int) -> None:
        super().__init__()
        self.sound, self._rate = span, rate
        self._hop = max(1, round(rate * _HOP_S))
        self._stride = self._hop * _HOPS_PER_SPECTRUM
        # Each spectrum's window is centred on its stride, so it reaches this far to either side.
        self._reach = max(TREBLE_ORDER, round((_WINDOW_S * rate - self._stride) / 2))
        self._held = np.zeros((channels, self._reach), np.float32)
        self._missing = -(-round(span.duration_s * rate) // self._stride) * self._stride + self._reach

    def add_sound(self, samples: np.ndarray) -> None:
        self._missing -= samples.shape[1]
        held = np.concatenate([self._held, np.nan_to_num(samples, posinf=1, neginf=-1)], axis=1)
        ready = max(0, held.shape[1] - 2 * self._reach) // self._stride * self._stride
        if ready:
            mono = held[:, : ready + 2 * self._reach].mean(axis=0)
            self._keep(
                **hop_signals(held[:, self._reach - TREBLE_ORDER : self._reach + ready], self._hop),
                spectra=spectra(mono, self._rate, self._stride + 2 * self._reach, self._stride),
            )
        self._held = held[:, ready:]

    def finish(self) -> Audio:
        while self._missing > 0:
            self.add_sound(np.zeros((len(self._held), min(self._missing, self._rate)), np.float32))
        return Audio(self._hop / self._rate, self._stride / self._rate, **self._joined())
