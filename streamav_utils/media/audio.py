"""Sound in order, placed on the video's clock."""

from collections.abc import Generator
from contextlib import suppress

import av
import numpy as np

from streamav_utils.errors import MediaError
from streamav_utils.media.info import MediaInfo
from streamav_utils.media.opening import decoded_frames, open_media
from streamav_utils.media.writer import AAC_OPTIONS, layout_of
from streamav_utils.timeline import TOLERANCE_S

# Containers round timestamps and recorders jitter; only a larger step is a real gap or overlap.
_JITTER_S = 0.03


def sound_blocks(media: MediaInfo) -> Generator[np.ndarray]:
    """Consecutive (channels, samples) float32 blocks of about a second, from time zero.

    A late start and gaps become silence; what precedes the first frame is dropped.
    """
    audio = media.audio
    assert audio is not None
    if media.samples is not None:
        yield from np.split(media.samples, range(audio.rate, media.samples.shape[1], audio.rate), axis=1)
        return
    path, origin_s = (media.audio_path, 0.0) if media.audio_path else (media.video_path, media.origin_s)
    with open_media(path, "corrupt_audio") as container:
        if "mp4" in container.format.name and not media.audio_path and 0 in media.keyframes[:1]:
            # The official cut seeks even to 0, which can pass over AAC's priming packet. The first
            # frame then fades in, and that alone moves a short interval's PQ by up to 0.13.
            # Without an opening keyframe, the seek would pass over real sound.
            with suppress(av.FFmpegError):
                container.seek(0)
        to_float = av.AudioResampler(format="fltp")
        held: list[np.ndarray] = []
        position = released = 0
        for decoded in decoded_frames(container, audio.stream):
            if (decoded.rate, decoded.layout.nb_channels) != (audio.rate, audio.channels):
                raise MediaError(f"corrupt_audio: the sound of {path.name} changes its rate or channels")
            gap = 0 if decoded.time is None else round((decoded.time - origin_s) * audio.rate) - position
            if position and abs(gap) < _JITTER_S * audio.rate:
                gap = 0
            samples = [frame.to_ndarray() for frame in to_float.resample(decoded)]
            if gap > 0 and held:
                yield np.concatenate(held, axis=1)
                held, released = [], position
            while gap > 0:
                count = min(gap, audio.rate)
                yield np.zeros((audio.channels, count), np.float32)
                gap, position, released = gap - count, position + count, released + count
            for block in samples:
                held.append(block[:, -gap:])
                position, gap = position + held[-1].shape[1], min(0, gap + block.shape[1])
            if position - released >= audio.rate:
                yield np.concatenate(held, axis=1)
                held, released = [], position
        if held:
            yield np.concatenate(held, axis=1)
    if position / audio.rate < audio.end_s - TOLERANCE_S:
        raise MediaError(
            f"corrupt_audio: {path.name} has sound that cannot be decoded, at {position / audio.rate:.1f} s"
        )


def through_aac(sound: np.ndarray, rate: int, new_rate: int) -> np.ndarray:
    """(channels, samples) float32, mono or stereo, after the official evaluator's AAC coder at `new_rate`."""
    frame = av.AudioFrame.from_ndarray(sound, format="fltp", layout=layout_of(len(sound)))
    frame.rate, frame.pts = rate, 0
    encoder, decoder = av.AudioCodecContext.create("aac", "w"), av.AudioCodecContext.create("aac", "r")
    encoder.sample_rate, encoder.layout, encoder.format = new_rate, frame.layout, "fltp"
    encoder.options = dict(AAC_OPTIONS)
    _priming, *packets = *encoder.encode(frame), *encoder.encode(None)
    decoder.extradata = encoder.extradata
    return np.concatenate(
        [block.to_ndarray() for packet in packets for block in decoder.decode(packet)], axis=1
    )
