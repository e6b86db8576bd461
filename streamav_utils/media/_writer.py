"""Writing a rollout chunk by chunk, to the same bytes on any processor."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace, Interpolation, VideoReformatter

_EXACT = Interpolation.BILINEAR | Interpolation.ACCURATE_RND | Interpolation.BITEXACT
_X264 = {"crf": "18", "preset": "veryfast", "x264-params": "cpu-independent=1"}
_BT709 = 1


class VideoWriter:
    """An MP4 of H.264 (CRF 18, BT.709) and 16-bit FLAC, which keeps every sample where it was put.

    `size` is an even (width, height). `channels` is 1 or 2, or 0 for no sound.
    """

    def __init__(self, path: Path, size: tuple[int, int], fps: float, rate: int = 0, channels: int = 0):
        self.frames = self.samples = 0
        self._scaler = VideoReformatter()
        self._file = av.open(
            f"file:{path}", "w", "mp4", container_options={"fflags": "+bitexact", "movflags": "+faststart"}
        )
        self._video = self._file.add_stream("libx264", Fraction(fps).limit_denominator(1001), _X264)
        self._video.width, self._video.height = size
        codec = self._video.codec_context
        codec.thread_count = 1
        codec.colorspace = codec.color_primaries = codec.color_trc = _BT709
        codec.color_range = ColorRange.MPEG
        self._audio = None
        if channels:
            layout = "mono" if channels == 1 else "stereo"
            self._audio = self._file.add_stream("flac", rate, layout=layout, format="s16")
            assert isinstance(self._audio, av.AudioStream)

    def add_frames(self, frames: np.ndarray) -> None:
        """Append (frames, height, width, 3) uint8 RGB."""
        for picture in frames:
            frame = self._scaler.reformat(
                av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), "rgb24"),
                format="yuv420p",
                dst_colorspace=Colorspace.ITU709,
                dst_color_range=ColorRange.MPEG,
                interpolation=_EXACT,
            )
            frame.pts, self.frames = self.frames, self.frames + 1
            self._file.mux(self._video.encode(frame))

    def add_sound(self, sound: np.ndarray) -> None:
        """Append (channels, samples) floats, clipped to [-1, 1]."""
        assert isinstance(self._audio, av.AudioStream)
        if not sound.size:
            return
        pcm = np.clip(np.rint(sound.T * 32768.0), -32768, 32767).astype(np.int16).reshape(1, -1)
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(pcm), "s16", self._audio.layout.name)
        frame.rate, frame.pts = self._audio.rate, self.samples
        self.samples += sound.shape[1]
        self._file.mux(self._audio.encode(frame))

    def close(self) -> None:
        with self._file:
            self._file.mux(self._video.encode(None))
            if isinstance(self._audio, av.AudioStream):
                self._file.mux(self._audio.encode(None))
