"""Opening media files safely, and noticing when one changes while it is read."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer
from PIL import Image, ImageSequence

from streamav_utils.errors import MediaError
from streamav_utils.files import digest, file_digest
from streamav_utils.media.info import MediaInfo

# Playlists and scripts are left out: they could make ffmpeg open other files or URLs.
_FORMATS = "mov,matroska,avi,mpegts,mpeg,flv,ogg,asf,gif,apng,nut,yuv4mpegpipe,wav,w64,flac,mp3,aac,aiff"
# PyAV 18 refuses tags that are not UTF-8 unless it is told. Later versions read them, and lack the argument.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}


class PassingError(MediaError):
    """A failure of the disk, the memory or the moment, which need not come again when the video is next read."""


class MediaChanged(PassingError):
    """A file changed after it was hashed. Nothing that was read from it may be cached."""


@contextmanager
def open_media(path: Path, code: str = "corrupt_media") -> Iterator[InputContainer]:
    """Open a local media file; whatever ffmpeg then fails on is a `MediaError`."""
    options = {"protocol_whitelist": "file", "format_whitelist": _FORMATS}
    try:
        with av.open(f"file:{path}", container_options=options, **_ANY_TAGS) as container:
            yield container
    except av.FFmpegError as error:
        kind = PassingError if isinstance(error, OSError | MemoryError) else MediaError
        raise kind(f"{code}: {path.name} cannot be decoded ({error.strerror})") from error


def decoded_frames(container: InputContainer, stream: int) -> Iterator[Any]:
    """Yield a stream's frames in order. Damaged packets are passed over, and leave a gap."""
    for packet in container.demux(container.streams[stream]):
        with suppress(av.InvalidDataError):
            yield from packet.decode()


def is_webp(path: Path) -> bool:
    """Return whether a file is a WebP, by its first bytes."""
    # Not by its name: a link can lead to a file with no suffix, as in Hugging Face's cache.
    with path.open("rb") as file:
        start = file.read(12)
    return start.startswith(b"RIFF") and start.endswith(b"WEBP")


def webp_pictures(path: Path) -> Iterator[Image.Image]:
    """Yield the pictures of an animated WebP, which ffmpeg cannot decode.

    Each has its duration in milliseconds in `info["duration"]`.
    """
    try:
        with Image.open(path, formats=["WEBP"]) as animation:
            for picture in ImageSequence.Iterator(animation):
                yield picture.convert("RGB")
    except (OSError, Image.DecompressionBombError) as error:
        raise PassingError(f"corrupt_media: {path.name} cannot be decoded as an animated WebP") from error


def content_hash(video: Path, audio: Path | None) -> str:
    """Return one hash of a video file and any separate sound file. Raises if either is missing or empty."""
    return digest([_hash(video, "video"), audio and _hash(audio, "audio")])


def _hash(path: Path, kind: str) -> str:
    try:
        if not path.is_file():
            raise MediaError(f"missing_{kind}: there is no file {path}")
        if path.stat().st_size == 0:
            raise MediaError(f"corrupt_{'media' if kind == 'video' else kind}: {path.name} is empty")
        return file_digest(path)
    except OSError as error:
        raise MediaError(f"missing_{kind}: {path} cannot be read ({error.strerror})") from None


def file_states(*paths: Path | None) -> tuple[tuple[int, ...], ...]:
    """Return each file's inode, size and times, which any write alters; nothing if one cannot be read."""
    try:
        stats = [path.stat() for path in paths if path]
    except OSError:
        return ()
    # Unlike the modification time, the change time cannot be set back.
    return tuple((stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in stats)


@contextmanager
def watched(video: Path, audio: Path | None) -> Iterator[Callable[[], None]]:
    """Raise `MediaChanged` if the files are written to during the block. Yields a function that checks at once.

    `MediaChanged` replaces any error that the change may have caused, which would be blamed on the old content.
    """
    before = file_states(video, audio)

    def check() -> None:
        if file_states(video, audio) != before:
            raise _changed_error(video)

    try:
        yield check
    except Exception:
        check()
        raise
    check()


@contextmanager
def unchanged(media: MediaInfo) -> Iterator[Callable[[], None]]:
    """Raise `MediaChanged` unless the files hold what `probe` hashed, then watch them as `watched` does."""
    if media.in_memory:
        yield lambda: None
        return
    paths = media.video_path, media.audio_path
    with watched(*paths) as check:
        # A file that was only touched, or copied over with the same bytes, is still good.
        if media.file_states not in ((), file_states(*paths)) and not _has_same_content(media):
            raise _changed_error(media.video_path)
        yield check


def _has_same_content(media: MediaInfo) -> bool:
    with suppress(MediaError):
        return content_hash(media.video_path, media.audio_path) == media.content_hash
    return False


def _changed_error(video: Path) -> MediaChanged:
    return MediaChanged(
        f"changed_media: {video.name} or its sound changed while it was read; score it again once it is complete"
    )
