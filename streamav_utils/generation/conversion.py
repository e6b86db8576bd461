"""A system's raw output, trimmed to its case and brought to one form."""

import math
from collections.abc import Sequence
from pathlib import Path

from streamav_utils.generation.job import CaseFailed
from streamav_utils.media import MediaInfo, convert
from streamav_utils.timeline import TOLERANCE_S, Span


def trim(media: MediaInfo, target: Path, span: Span, fps: float, crop: Sequence[int] | None = None) -> None:
    """Write a span as constant-rate H.264 with 48 kHz FLAC. A video that is too short is never padded."""
    if media.duration_s < span.end_s - TOLERANCE_S:
        needed = f"{span.duration_s:g} s" + (f" from {span.start_s:g} s on" if span.start_s else "")
        raise CaseFailed(
            f"{media.video_path.name} lasts {media.duration_s:.2f} s, and the case needs {needed}"
        )
    if crop and (crop[0] + crop[2] > media.width or crop[1] + crop[3] > media.height):
        raise CaseFailed(f"crop {list(crop)} reaches outside the {media.width}x{media.height} picture")
    frames = math.floor((media.duration_s - span.start_s) * fps + 0.5)
    convert([(media, Span(span.start_s, min(span.end_s, span.start_s + frames / fps)))], target, fps, crop)
