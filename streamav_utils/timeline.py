"""How a rollout divides into intervals and update windows."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from streamav_utils.cases import Case
from streamav_utils.errors import MediaError

PAPER_DURATION_S = 180.0
PAPER_INTERVAL_S = 30.0
TOLERANCE_S = 0.5


class Span(NamedTuple):
    """[start_s, end_s), in seconds from the first video frame."""

    start_s: float
    end_s: float

    @property
    def duration_s(self) -> float:
        return self.end_s - self.start_s


@dataclass(frozen=True)
class Timeline:
    """How one video divides. `windows` maps each prompt id, P0 included, to the time during which it is active.

    An update that starts after the video ends has no window. The last interval and window end within
    0.5 s of the video. A LongAV-Compass case has a window for each of its `events`, whose texts those are.
    """

    intervals: tuple[Span, ...]
    windows: dict[str, Span]
    events: dict[str, str] = field(default_factory=dict)

    @property
    def whole(self) -> Span:
        return Span(0.0, self.intervals[-1].end_s)

    @property
    def parts(self) -> dict[str, Span]:
        """The intervals by their numbers from 1, or the events by their ids."""
        return (
            self.windows if self.events else {str(n): span for n, span in enumerate(self.intervals, start=1)}
        )

    @property
    def updates(self) -> dict[str, Span]:
        """The windows after the first."""
        return dict(list(self.windows.items())[1:])


def split(length_s: float, interval_s: float) -> tuple[Span, ...]:
    """Return the intervals of a video. A tail of half an interval or more is one, and a shorter tail joins the last.

    A length within 0.5 s of a whole number of intervals counts as that number, as in the paper's protocol.
    """
    count = max(1, math.floor(length_s / interval_s + 0.5 + 1e-9))
    edges = [round(float(number * interval_s), 6) for number in range(count + 1)]
    if abs(length_s - edges[-1]) > TOLERANCE_S + 1e-6:
        edges[-1] = length_s
    return tuple(map(Span, edges, edges[1:]))


def build_timeline(case: Case, video_s: float, interval_s: float = PAPER_INTERVAL_S) -> Timeline:
    """Return a video's timeline. Raises `MediaError` if it does not last as long as its case states."""
    if case.duration_s is not None and abs(video_s - case.duration_s) > TOLERANCE_S + 1e-6:
        raise MediaError(
            f"duration_mismatch: the video lasts {video_s:.2f} s, and its case states {case.duration_s:g} s"
        )
    intervals = split(float(case.duration_s or video_s), interval_s)
    end_s = intervals[-1].end_s
    starts = {"P0": 0.0} | {
        update.prompt_id: float(update.start_s)
        for update in case.updates
        if update.start_s < min(end_s, video_s)
    }
    ends = [*list(starts.values())[1:], end_s]
    return Timeline(
        intervals=intervals,
        windows={name: Span(start, end) for (name, start), end in zip(starts.items(), ends, strict=True)},
    )


def late_switches(case: Case, timeline: Timeline) -> str:
    """Return a warning that names the switches which come after the video ends, or "" if there are none."""
    late = [f"{u.prompt_id} at {u.start_s:g} s" for u in case.updates if u.prompt_id not in timeline.windows]
    if not late:
        return ""
    return (
        f"the video ends at {timeline.whole.end_s:g} s, so these switches are not scored: {', '.join(late)} "
        "(switch times are in seconds, not frames)"
    )
