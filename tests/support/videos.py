"""Small synthetic videos with known content."""

from fractions import Fraction

import av
import numpy as np

from streamav_utils.media.writer import AAC_OPTIONS


def moving_frames(seconds, fps=16, size=(160, 96), speed=40, seed=0):
    """A smooth coloured texture that pans at `speed` pixels a second, the same at any frame rate."""
    width, height = size
    rng = np.random.default_rng(seed)
    y = np.arange(height)[:, None] * (160 / width)
    x = np.arange(width) * (160 / width) + speed * np.arange(round(seconds * fps))[:, None, None] / fps

    frames = np.empty((len(x), height, width, 3), np.uint8)
    for channel, (a, b, c, d) in enumerate(rng.uniform(0.05, 0.3, (3, 4))):
        # 50 sin(ax + by) + 40 sin(cx - dy), from the sines of one column and one row.
        down = np.hstack([50 * np.cos(b * y), 50 * np.sin(b * y), 40 * np.cos(d * y), -40 * np.sin(d * y)])
        across = np.hstack([np.sin(a * x), np.cos(a * x), np.sin(c * x), np.cos(c * x)])
        for frame, rows in zip(frames, across, strict=True):
            frame[..., channel] = 128 + down @ rows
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
