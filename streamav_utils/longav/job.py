"""What the LongAV-Compass evaluators plan from: a rollout's events on its own clock, and its reference."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import PIL.Image

from streamav_utils.errors import Unavailable, Unscored
from streamav_utils.features import Job
from streamav_utils.files import digest
from streamav_utils.judge.attachments import open_image
from streamav_utils.judge.questions import Image
from streamav_utils.longav.cases import Event, Script, script_of
from streamav_utils.longav.formulas import boundary_window
from streamav_utils.media import Frames, MediaInfo, Tap, probe, read
from streamav_utils.timeline import Span


class Boundary(NamedTuple):
    boundary_id: str
    span: Span
    left: Event
    right: Event


@dataclass(frozen=True)
class EventJob(Job):
    """`timeline.windows` holds each event's span, scaled to the video."""

    mode: str = "official"

    @property
    def official(self) -> bool:
        return self.mode == "official"

    @property
    def script(self) -> Script:
        return script_of(self.rollout)

    @property
    def events(self) -> list[tuple[Event, Span]]:
        return [(event, self.timeline.windows[event.event_id]) for event in self.script.events]

    @property
    def boundaries(self) -> list[Boundary]:
        return [
            Boundary(
                f"{a.event_id}_to_{b.event_id}", boundary_window(left, right, self.media.duration_s), a, b
            )
            for (a, left), (b, right) in pairwise(self.events)
        ]

    @property
    def event_lines(self) -> list[str]:
        """The events as officially listed, at the script's own times."""
        return [
            f"- {event.event_id}: {float(event.span.start_s)}-{float(event.span.end_s)}s | {event.text}"
            for event in self.script.events
        ]

    def each_second(self, span: Span, width: int, most: int | None = None) -> Frames:
        return _frames(self.media, self.media.resampled(span, 1)[:most], width)

    def reference_image(self) -> Image:
        with self._reference() as path:
            image = Image(path.read_bytes())
            open_image(image)
        return image

    def reference_video(self) -> MediaInfo:
        with self._reference() as path:
            return probe(path, cache=self.tools.cache)

    def read_reference(self, tap: Tap) -> np.ndarray:
        media = self.reference_video()
        with self._reference():
            return read(media, tap)[0]

    def reference_ending(self) -> list[Image]:
        """The reference video's last frame, and the one a second before it."""
        media = self.reference_video()
        key = digest(["longav reference ending", 1, media.reading_hash])
        if (files := self.tools.cache.get(key)) is None:
            indices = media.nearest(media.frame_times[-1] - np.array([1, 0]))
            early, last = self.read_reference(_frames(media, indices, 512))
            files = {"early": _png(early), "last": _png(last)}
            self.tools.cache.put(key, files)
        return [Image(files[name].tobytes()) for name in ("early", "last")]

    @contextmanager
    def _reference(self) -> Iterator[Path]:
        """A reference that is missing or broken is no failure of the system's."""
        if self.script.reference is None:
            raise Unavailable("the case's reference was not found; give the dataset as --cases")
        path = Path(self.script.reference)
        try:
            yield path
        except (Unscored, OSError):
            raise Unavailable(f"the case's reference, {path.name}, cannot be read; copy it again") from None


def _frames(media: MediaInfo, indices: np.ndarray, most_width: int) -> Frames:
    return Frames(tuple(indices), media.scaled(width=min(most_width, media.width)))


def _png(frame: np.ndarray) -> np.ndarray:
    file = io.BytesIO()
    PIL.Image.fromarray(frame).save(file, "PNG")
    return np.frombuffer(file.getvalue(), np.uint8)
