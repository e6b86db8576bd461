"""One rollout as the explorer shows it: its stored findings, and its video if that can still be read."""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from streamav_utils.cache import Cache
from streamav_utils.errors import InputError, MediaError, Status
from streamav_utils.files import atomic
from streamav_utils.timeline import Span

if TYPE_CHECKING:
    from streamav_utils.media import MediaInfo


LEAD_IN_S, LEAD_OUT_S = 1.5, 1.0
"""How much is played before an event, and after it."""


class Prompt(NamedTuple):
    name: str
    span: Span
    text: str


@dataclass(frozen=True, eq=False)
class RolloutView:
    """`case` is the rollout's row of the cases table. Without `media`, `warning` says why there is none."""

    case: dict[str, Any]
    observations: pd.DataFrame
    events: pd.DataFrame
    series: pd.DataFrame
    verdicts: dict[str, Any]
    media: "MediaInfo | None"
    warning: str
    cache: Cache | None = None
    failure: str = ""

    @property
    def name(self) -> str:
        seed = "" if self.case["seed"] == "0" else f", seed {self.case['seed']}"
        return f"{self.case['model_id']}, {self.case['case_id']}{seed}"

    @cached_property
    def duration_s(self) -> float:
        """The video's length; without it, the stored length, or the end of the last observation."""
        if self.media:
            return self.media.duration_s
        known = self.case.get("duration_s", 0), self.observations["end_s"].max()
        return next((float(end_s) for end_s in known if end_s > 0), 1.0)

    @cached_property
    def prompts(self) -> list[Prompt]:
        """Each prompt with the time during which it applies."""
        updates = json.loads(self.case.get("updates") or "[]")
        if self.case.get("prompt") and not (updates and updates[0]["start_s"] <= 0):
            updates = [{"prompt_id": "P0", "start_s": 0.0, "prompt": self.case["prompt"]}, *updates]
        ends = [*(update["start_s"] for update in updates[1:]), self.duration_s]
        return [
            Prompt(update["prompt_id"], Span(update["start_s"], update.get("end_s", end)), update["prompt"])
            for update, end in zip(updates, ends, strict=False)
        ]

    @cached_property
    def curves(self) -> dict[str, pd.DataFrame]:
        """All that varies in time: signals as `time_s, value`, and metrics as `start_s, end_s, value`."""
        computed = self.observations[self.observations["status"] == Status.COMPUTED]
        timed = computed.dropna(subset=["start_s", "end_s"])
        parts = {str(name): rows for name, rows in timed.groupby("metric", sort=False)}
        steps = {name: rows for name, rows in parts.items() if len(rows) > 1 or rows["start_s"].iloc[0] > 0}
        return steps | {str(name): rows.sort_values("time_s") for name, rows in self.series.groupby("signal")}

    @cached_property
    def details(self) -> dict[tuple[str, str], dict[str, Any]]:
        """Each observation's `detail`, by metric and part."""
        rows = self.observations.reindex(columns=["metric", "part", "detail"]).astype(object).fillna("")
        return {(metric, part): json.loads(detail or "{}") for metric, part, detail in rows.to_numpy()}

    @cached_property
    def reasons(self) -> pd.DataFrame:
        """The judge's scores in time order, each with its reason."""
        rows = self.observations
        judged = rows[(rows["status"] == Status.COMPUTED) & rows["judged"] & (rows["reason"] != "")]
        columns = ["metric", "part", "start_s", "end_s", "value", "reason"]
        return judged.sort_values(["start_s", "end_s"], kind="stable", ignore_index=True)[columns]

    def worst_event(self, metric: str | None = None, failure_mode: str | None = None) -> pd.Series | None:
        """The longest event, among those of a failure mode and a metric if there are such."""
        events = self.events
        for column, wanted in (("failure_mode", failure_mode), ("metric", metric)):
            if (matches := events[column] == wanted).any():
                events = events[matches]
        lengths = (events["end_s"] - events["start_s"]).round(2)
        ranked = events.assign(length=lengths).sort_values(["length", "severity"], ascending=False)
        return events.loc[ranked.index[0]] if len(events) else None

    def export(
        self,
        start_s: float,
        end_s: float,
        path: str | Path,
        *,
        beside: Sequence["RolloutView"] = (),
        heard: int = 0,
    ) -> Path:
        """Write a stretch of the video, in seconds, as a full-size MP4 with its sound.

        With other rollouts `beside` it, the clip shows them all in step, each under its system's name.
        `heard` is the place of the one whose sound it has, counted from this rollout's 0.
        """
        from streamav_utils.media import excerpt

        views, videos = [self, *beside], []
        for view in views:
            if view.media is None:
                raise InputError(f"cannot export {view.name}: {view.warning}")
            videos.append(view.media)
        length_s = whole_span(views).end_s
        path, span = Path(path).expanduser(), Span(max(start_s, 0), min(end_s, length_s))
        if not span.duration_s >= 1 / videos[0].fps:
            raise InputError(
                f"{start_s:g} to {end_s:g} s holds no frame of {self.name}, which lasts {length_s:g} s"
            )
        if path.suffix.lower() != ".mp4":
            raise InputError(f"a clip's name must end in .mp4, unlike {path.name}")
        if any(path.resolve() in (one.video_path, one.audio_path) for one in videos):
            raise InputError(f"{path} is the rollout itself; choose another name for the clip")
        labels = [view.case["model_id"] for view in views] if beside else []
        if beside and videos[heard].audio:
            labels[heard] += " (sound)"
        try:
            clip = excerpt(videos, span, labels=labels, sound=heard, crf=18)
            with atomic(path.absolute()) as scratch:
                scratch.write_bytes(clip)
        except (MediaError, OSError) as error:
            raise InputError(f"cannot export {self.name} to {path}: {error}") from None
        return path


def middle_of(event: pd.Series | None) -> float | None:
    """Return the time halfway through an event, if there is one."""
    return None if event is None else (event["start_s"] + event["end_s"]) / 2


def whole_span(views: Sequence[RolloutView]) -> Span:
    """From 0 to the end of the longest rollout."""
    return Span(0.0, max(view.duration_s for view in views))


def find_media(case: dict[str, Any], videos: Path | None, cache: Cache) -> tuple["MediaInfo | None", str]:
    """A rollout's media as it is now, and what a reader should be warned of."""
    from streamav_utils.explorer import footage

    if not case.get("video_path"):
        return None, "these results name no video"
    name, foreign = Path(case["video_path"]).name, False
    for video, audio, trusted in _places(case, videos):
        try:
            media = footage.load(video, audio if audio and audio.is_file() else None, cache)
        except MediaError as error:
            if trusted:
                return None, str(error)
            continue
        if case.get("content_hash") == media.content_hash:
            return media, ""
        if not trusted:
            foreign = True
        elif audio and not audio.is_file():
            return media, f"its sound file {audio.name} is not at its recorded path"
        elif "content_hash" in case:
            return media, f"{name} has changed since it was scored; score it again"
        else:
            return media, ""
    if foreign:
        return None, f"the {name} in `videos` is not the one that was scored for {case['model_id']}"
    hint = "; if it has moved, set `videos` to its new folder" if case.get("duration_s") else ""
    return None, f"{name} is not at its recorded path{hint}"


def _places(case: dict[str, Any], videos: Path | None) -> Iterator[tuple[Path, Path | None, bool]]:
    """Each (video, sound, trusted) that may be a rollout's: first under `videos`, then at the recorded path.

    Under `videos`, ever shorter endings of the recorded path are tried. Systems share their files' names,
    so only the recorded path, and an ending that names the system, are trusted to be this system's.
    """
    recorded = Path(case["video_path"])
    sound = os.path.relpath(case["audio_path"], recorded.parent) if case.get("audio_path") else None
    places = []
    if videos:
        for first in range(1, len(recorded.parts)):
            ending = recorded.parts[first:]
            places.append((videos.joinpath(*ending), case["model_id"] in (videos.name, *ending[:-1])))
    for video, trusted in [*places, (recorded, True)]:
        if video.is_file():
            yield video, Path(os.path.normpath(video.parent / sound)) if sound else None, trusted
