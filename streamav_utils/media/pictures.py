"""Frames in order, from a file or from memory; and chosen frames of a long file, from its keyframes."""

import math
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from itertools import chain, repeat
from typing import Any

import av
import numpy as np

from streamav_utils.errors import MediaError
from streamav_utils.media.frame import Frame, Size
from streamav_utils.media.info import MediaInfo
from streamav_utils.media.opening import decoded_frames, is_webp, open_media, unchanged, webp_pictures
from streamav_utils.timeline import TOLERANCE_S


def all_frames(media: MediaInfo) -> Generator[Frame]:
    """One frame for each of `frame_times`. A neighbour stands in for up to 0.5 s that do not decode."""
    scalers: dict[Any, Any] = {}
    count = len(media.frame_times)
    # Where each stored picture begins among the frames.
    starts = np.arange(count + 1) if media.repeats is None else np.append(0, np.cumsum(media.repeats))
    times = media.frame_times[starts[:-1]]
    index, damaged, frame = 0, 0, None
    with closing(_stored_pictures(media)) as pictures:
        for decoded in chain(pictures, [None]):
            if decoded is None:
                position = len(times)
            else:
                frame = _frame(decoded, media, scalers)
                untimed = media.in_order or decoded.time is None
                stamped_s = -math.inf if untimed else decoded.time - media.origin_s
                position = max(index, int(np.searchsorted(times, stamped_s - 0.5 / media.fps)))
                damaged += decoded.is_corrupt
            damaged += position - index
            if frame is None or damaged / media.fps > TOLERANCE_S:
                raise MediaError(
                    f"corrupt_media: {media.video_path.name} has frames that cannot be decoded, "
                    f"at {times[min(index, len(times) - 1)]:.1f} s"
                )
            first, last = starts.take([index, position + 1], mode="clip")
            yield from repeat(frame, last - first)
            index = position + 1


def _frame(picture: av.VideoFrame, media: MediaInfo, scalers: dict[Any, Any]) -> Frame:
    return Frame(picture, (media.width, media.height), scalers, media.hdr, media.mirrored)


def _stored_pictures(media: MediaInfo) -> Generator[av.VideoFrame]:
    if media.pixels is not None:
        yield from (av.VideoFrame.from_ndarray(picture, format="rgb24") for picture in media.pixels)
    elif is_webp(media.video_path):
        yield from map(av.VideoFrame.from_image, webp_pictures(media.video_path))
    else:
        with open_media(media.video_path) as container:
            yield from decoded_frames(container, media.stream)


def pictures_at(
    media: MediaInfo, times: Sequence[float] | np.ndarray, size: Size | None = None
) -> np.ndarray:
    """What is on the screen at each time in seconds, in any order, as (times, height, width, 3) uint8 RGB.

    >>> first, later = pictures_at(media, [0, 42.5], media.fitted(320))  # doctest: +SKIP
    """
    indices, order = np.unique(media.shown_at(times), return_inverse=True)
    return np.stack([frame.rgb(size, "AREA") for frame in frames_at(media, indices)])[order]


def frames_at(media: MediaInfo, indices: Sequence[int] | np.ndarray) -> Generator[Frame]:
    """The frames at ascending indices, repeats allowed: the same pictures that scoring sees.

    Decoding starts at the keyframe before each one. Where that cannot be relied on, it starts at the beginning.
    """
    pending = deque(map(int, indices))
    with unchanged(media):
        if not (media.in_memory or media.in_order or media.repeats is not None or is_webp(media.video_path)):
            with suppress(MediaError):
                yield from _from_keyframes(media, pending)
        if not pending:
            return
        with closing(all_frames(media)) as everything:
            for index, frame in enumerate(everything):
                yield from _take(pending, index, frame)
                if not pending:
                    return


def _take(pending: deque[int], index: int, frame: Frame) -> Iterator[Frame]:
    while pending and pending[0] == index:
        pending.popleft()
        yield frame


def _from_keyframes(media: MediaInfo, pending: deque[int]) -> Iterator[Frame]:
    """Read every packet, since seek indexes can be wrong, but decode only from the keyframes needed.

    The first packet is always decoded: some encoders leave settings there that later keyframes need.
    """
    wanted, scalers = set(pending), dict[Any, Any]()
    limits = media.origin_s + media.frame_times - 0.5 / media.fps
    group_ends = np.append(media.keyframes, len(limits))
    group_end, decoding, restarted = group_ends[0], True, False
    with open_media(media.video_path) as container, ExitStack() as on_exit:
        stream = container.streams[media.stream]
        assert isinstance(stream, av.VideoStream)
        codec, tick = stream.codec_context, float(stream.time_base or 0)
        codec.thread_type = "AUTO"
        # Freeing a decoder waits for its threads with the GIL held, and one that logs needs the GIL.
        # Flushing waits without it.
        on_exit.callback(codec.flush_buffers)

        def index_of(pts: int) -> int:
            return int(np.searchsorted(limits, pts * tick)) - 1

        for packet in container.demux(stream):
            if not pending or (packet.size and packet.pts is None):
                return
            if packet.pts is not None:
                index = index_of(packet.pts)
                if packet.is_keyframe:
                    group_end = group_ends[np.searchsorted(media.keyframes, index, side="right")]
                    if not decoding and pending[0] < group_end:
                        codec.flush_buffers()
                        decoding = restarted = True
                if not decoding:
                    continue
                codec.skip_frame = "DEFAULT" if index in wanted else "NONREF"
            for picture in packet.decode():
                if picture.pts is None or picture.is_corrupt or (restarted and not picture.key_frame):
                    return
                restarted, index = False, index_of(picture.pts)
                if pending and index > pending[0]:
                    return
                yield from _take(pending, index, _frame(picture, media, scalers))
                decoding = bool(pending) and pending[0] < group_end
