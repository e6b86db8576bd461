"""Chosen frames of a long video, without decoding all that precedes them and without its seek index."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from typing import Any

import av
import numpy as np

from streamav_utils.errors import MediaError
from streamav_utils.media import Frame, MediaInfo
from streamav_utils.media._decode import _frames
from streamav_utils.media._probe import open_media


def frames_at(media: MediaInfo, indices: Sequence[int] | np.ndarray) -> Iterator[Frame]:
    """The frames at ascending indices: the same pictures that scoring saw.

    Whatever the short cut cannot vouch for is decoded from the start of the file, as in scoring.
    """
    pending = deque(map(int, indices))
    with suppress(MediaError):
        yield from _from_keyframes(media, pending)
    if pending:
        with closing(_frames(media)) as everything:
            for index, frame in enumerate(everything):
                yield from _take(pending, index, frame)
                if not pending:
                    return


def _take(pending: deque[int], index: int, frame: Frame) -> Iterator[Frame]:
    while pending and pending[0] == index:
        pending.popleft()
        yield frame


def _from_keyframes(media: MediaInfo, pending: deque[int]) -> Iterator[Frame]:
    """Read every packet in order, and decode only from the keyframe before each wanted frame.

    The first packet is always decoded: some encoders leave settings there that later keyframes need.
    """
    wanted, scalers = set(pending), dict[Any, Any]()
    limits = media.origin_s + media.frame_times - 0.5 / media.fps
    group_ends = np.append(media.keyframes, len(limits))
    group_end, decoding, restarted = group_ends[0], True, False
    with open_media(media.video_path) as container:
        stream = container.streams[media.stream]
        assert isinstance(stream, av.VideoStream)
        codec, tick = stream.codec_context, float(stream.time_base or 0)
        codec.thread_type = "AUTO"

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
                yield from _take(pending, index, Frame(picture, (media.width, media.height), scalers))
                decoding = bool(pending) and pending[0] < group_end
