"""Which part of a rollout is scored, and how it divides into intervals and update windows."""

import math
from dataclasses import dataclass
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
    """`windows` maps each prompt id, P0 included, to the time during which it is active.

    An update that starts after the scored part has no window. The last interval and window may
    end up to 0.5 s after the video does.
    """

    intervals: tuple[Span, ...]
    windows: dict[str, Span]

    @property
    def whole(self) -> Span:
        return Span(0.0, self.intervals[-1].end_s)


def build_timeline(case: Case, video_s: float, interval_s: float = PAPER_INTERVAL_S) -> Timeline:
    """Keep the whole intervals that fit (±0.5 s); a shorter video is one interval."""
    if case.duration_s is not None and abs(video_s - case.duration_s) > TOLERANCE_S + 1e-6:
        raise MediaError(
            f"duration_mismatch: the video lasts {video_s:.2f} s, and its case states {case.duration_s:g} s"
        )
    length_s = float(case.duration_s or video_s)
    count = math.floor((length_s + min(TOLERANCE_S, interval_s / 2)) / interval_s + 1e-9)
    edges = [round(float(i * interval_s), 6) for i in range(count + 1)] if count else [0.0, length_s]
    starts = {"P0": 0.0} | {
        update.prompt_id: float(update.start_s)
        for update in case.updates
        if update.start_s < min(edges[-1], video_s)
    }
    ends = [*list(starts.values())[1:], edges[-1]]
    return Timeline(
        intervals=tuple(map(Span, edges, edges[1:])),
        windows={name: Span(start, end) for (name, start), end in zip(starts.items(), ends, strict=True)},
    )


def late_switches(case: Case, timeline: Timeline) -> str:
    """A warning that names the switches which come after the scored part, or "" if there are none."""
    late = [f"{u.prompt_id} at {u.start_s:g} s" for u in case.updates if u.prompt_id not in timeline.windows]
    if not late:
        return ""
    return (
        f"the scored part ends at {timeline.whole.end_s:g} s, so these switches are not scored: {', '.join(late)} "
        "(switch times are in seconds, not frames)"
    )
