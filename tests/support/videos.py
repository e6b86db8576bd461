"""Small synthetic videos with known content."""

from fractions import Fraction

import av
import numpy as np

from streamav_utils.media.writer import AAC_OPTIONS


def moving_frames(seconds, fps=16, size=(160, 96), speed=40, seed=0):
    """A smooth coloured texture that pans at `speed` pixels a second, the same at any frame rate."""
    width, height = size
    rng = np.random.default_rng(seed)
    y, x = np.mgrid[:height, :width] * (160 / width)
    waves = rng.uniform(0.05, 0.3, (3, 4))
    frames = np.empty((round(seconds * fps), height, width, 3), np.uint8)
    for index in range(len(frames)):
        shifted = x + speed * index / fps
        for channel, (a, b, c, d) in enumerate(waves):
            frames[index, ..., channel] = (
                128 + 50 * np.sin(a * shifted + b * y) + 40 * np.sin(c * shifted - d * y)
            )
    return frames


def tone(seconds, rate=16000, hz=440, level=0.3):
    return (level * np.sin(2 * np.pi * hz * np.arange(round(seconds * rate)) / rate)).astype(np.float32)


def write_video(
    path, frames, fps=16, sound=None, rate=16000, *, audio_codec="aac", codec="libx264", crf=16, times=None
):
    """Write RGB frames and optional (samples,) or (channels, samples) sound. `times` makes the rate variable."""
    path.parent.mkdir(parents=True, exist_ok=True)
    height, width = frames[0].shape[:2]
    with av.open(f"file:{path}", "w") as container:
        video = container.add_stream(codec, rate=Fraction(fps).limit_denominator(1001))
        encoder = video.codec_context
        encoder.width, encoder.height = width, height
        encoder.pix_fmt = "yuv444p" if width % 2 or height % 2 else "yuv420p"
        encoder.options = {"crf": str(crf), "preset": "ultrafast", "threads": "1"}
        if times is not None:
            encoder.time_base = video.time_base = Fraction(1, 1000)
        if sound is not None:
            sound = np.atleast_2d(sound).astype(np.float32)
            layout = {1: "mono", 2: "stereo", 6: "5.1"}[len(sound)]
            options = AAC_OPTIONS if audio_codec == "aac" else {}
            audio = container.add_stream(audio_codec, rate, options, layout=layout)
        for index, picture in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), format="rgb24")
            frame.pts = index if times is None else round(times[index] * 1000)
            container.mux(video.encode(frame))
        container.mux(video.encode())
        if sound is not None:
            block = av.AudioFrame.from_ndarray(np.ascontiguousarray(sound), format="fltp", layout=layout)
            block.rate, block.pts = rate, 0
            container.mux(audio.encode(block))
            container.mux(audio.encode())
    return path


def ffmpeg(*arguments):
    """Run the ffmpeg that comes with moviepy."""
    import subprocess

    from imageio_ffmpeg import get_ffmpeg_exe

    return subprocess.run(
        [get_ffmpeg_exe(), "-v", "error", "-y", *map(str, arguments)], check=True, capture_output=True
    )


def first_seconds(source, seconds, path):
    """The start of a video, with its frames and sound as they are."""
    path.parent.mkdir(parents=True, exist_ok=True)
    ffmpeg("-i", source, "-t", seconds, "-c", "copy", path)
    return path
