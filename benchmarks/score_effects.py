"""What bf16, and skipping the official H.264 re-encodes, do to the scores of the models that run on a laptop.

python -m benchmarks.score_effects VIDEO...
"""

import argparse
import io
import tempfile
from collections.abc import Sequence
from pathlib import Path

import av
import numpy as np

from benchmarks._measure import ffmpeg
from streamav_utils import Scorer
from streamav_utils.cache import Cache
from streamav_utils.features import Tools
from streamav_utils.media import Frames, probe, read
from streamav_utils.metrics.continuity import FPS
from streamav_utils.metrics.extractors import DINOV2_VIEW
from streamav_utils.metrics.stability import CLIP_FRAMES, slow_fast
from streamav_utils.models.catalogue import DINOV2_SMALL
from streamav_utils.models.handles import handle
from streamav_utils.profiles import load_profile
from streamav_utils.timeline import Span

_SECONDS = 20


def _profile(precision: str) -> dict[str, str]:
    return {"extends": "test", "precision": precision}


def _through_h264(frames: Sequence[np.ndarray]) -> list[np.ndarray]:
    file = io.BytesIO()
    with av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("libx264", rate=FPS)
        stream.height, stream.width = frames[0].shape[:2]
        for picture in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
        container.mux(stream.encode())
    file.seek(0)
    with av.open(file, "r") as container:
        return [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]


def _consistency(
    precision: str, frames: Sequence[np.ndarray], firsts: Sequence[np.ndarray] = ()
) -> np.ndarray:
    """SC and BC, from DINOv2-small's class token and mean patch token."""
    run = handle(Tools(load_profile(_profile(precision)), Cache()), DINOV2_SMALL).load()
    tokens = run(np.stack([DINOV2_VIEW(picture) for picture in (*frames, *firsts)]))
    within, across = tokens[: len(frames)], tokens[len(frames) :] if firsts else tokens[::CLIP_FRAMES]
    return np.array([slow_fast(within[:, kind], across[:, kind]).score for kind in (0, 1)])


def picture_effects(video: Path, scratch: Path) -> dict[str, np.ndarray]:
    media, sampled = probe(video), scratch / "sampled.mp4"
    (frames,) = read(media, Frames(tuple(media.resampled(Span(0, _SECONDS), FPS))))
    encoding = "-c:v", "libx264", "-preset", "veryfast", "-crf", 18, "-pix_fmt", "yuv420p"
    ffmpeg("-i", video, "-vf", f"fps={FPS}", "-frames:v", len(frames), *encoding, "-an", sampled)
    (once,) = read(probe(sampled), Frames(tuple(range(len(frames)))))
    clips = [_through_h264(once[i : i + CLIP_FRAMES]) for i in range(0, len(once), CLIP_FRAMES)]
    official = [picture for clip in clips for picture in clip], _through_h264([clip[0] for clip in clips])
    ours = _consistency("fp32", frames)
    return {
        "SC, BC": ours,
        "change with the re-encodes": _consistency("fp32", *official) - ours,
        "change in bf16": _consistency("bf16", frames) - ours,
    }


def sound_effects(video: Path, scratch: Path) -> dict[str, np.ndarray]:
    exact, narrow = (
        Scorer(_profile(precision), ["PQ"], 5, scratch).score(video)["value"].to_numpy()
        for precision in ("fp32", "bf16")
    )
    return {"PQ of each 5 s": exact, "change in bf16": narrow - exact}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", nargs="+", type=Path, help=f"each of at least {_SECONDS} s")
    parser.add_argument("--sound", action="store_true", help="measure PQ instead of SC and BC")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for video in args.videos:
            print(video)
            for label, values in (sound_effects if args.sound else picture_effects)(
                video, Path(folder)
            ).items():
                print(f"  {label}:", *(f"{value:.5f}" for value in values), flush=True)
