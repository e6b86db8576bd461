"""One rollout as the explorer shows it: its stored findings, and its video if that can still be read."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from streamav_utils._cache import Cache
from streamav_utils.errors import InputError, MediaError, Status
from streamav_utils.timeline import Span

if TYPE_CHECKING:
    from streamav_utils.media import MediaInfo


class Prompt(NamedTuple):
    name: str
    span: Span
    text: str


@dataclass(frozen=True, eq=False)
class View:
    """`case` is the rollout's row of the cases table. Without `media`, `warning` says why there is none."""

    case: dict[str, Any]
    observations: pd.DataFrame
    events: pd.DataFrame
    series: pd.DataFrame
    verdicts: dict[str, Any]
    media: "MediaInfo | None"
    warning: str
    _cache: Cache

    @property
    def name(self) -> str:
        seed = "" if self.case["seed"] == "0" else f", seed {self.case['seed']}"
        return f"{self.case['model_id']}, {self.case['case_id']}{seed}"

    @cached_property
    def duration_s(self) -> float:
        ends = [self.media and self.media.duration_s, self.case.get("duration_s")]
        return float(next((end for end in [*ends, self.observations["end_s"].max()] if end and end > 0), 1))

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
        order = events.assign(length=lengths).sort_values(
            ["length", "severity"], ascending=False, kind="stable"
        )
        return events.loc[order.index[0]] if len(events) else None

    def export(self, start_s: float, end_s: float, path: str | Path) -> Path:
        """Write a stretch of the video, with its sound, as a full-size MP4."""
        from streamav_utils.explorer import _footage

        if self.media is None:
            raise InputError(f"cannot export {self.name}: {self.warning}")
        path, span = Path(path).expanduser(), Span(max(start_s, 0), min(end_s, self.duration_s))
        if not span.duration_s >= 1 / self.media.fps:
            raise InputError(
                f"{start_s:g} to {end_s:g} s holds no frame of {self.name}, which lasts {self.duration_s:g} s"
            )
        if path.suffix.lower() != ".mp4":
            raise InputError(f"a clip's name must end in .mp4, unlike {path.name}")
        if path.resolve() in (self.media.video_path, self.media.audio_path):
            raise InputError(f"{path} is the rollout itself; choose another name for the clip")
        try:
            _footage.export(self.media, span, path)
        except (MediaError, OSError) as error:
            raise InputError(f"cannot export {self.name} to {path}: {error}") from None
        return path


def find_media(case: dict[str, Any], videos: Path | None, cache: Cache) -> tuple["MediaInfo | None", str]:
    """A rollout's media as it is now, and what a reader should be warned of."""
    from streamav_utils.explorer import _footage

    if not case.get("video_path"):
        return None, "these results name no video"
    video = _located(Path(case["video_path"]), videos)
    audio = _located(Path(case["audio_path"]), videos) if case.get("audio_path") else None
    if not video.is_file():
        hint = "; if it has moved, set `videos` to its new folder" if case.get("duration_s") else ""
        return None, f"{video.name} is not at its recorded path{hint}"
    try:
        if audio and not audio.is_file():
            return _footage.load(
                video, None, cache
            ), f"its sound file {audio.name} is not at its recorded path"
        media = _footage.load(video, audio, cache)
    except MediaError as error:
        return None, str(error)
    if case.get("content_hash") not in (None, media.content_hash):
        return media, f"{video.name} has changed since it was scored; score it again"
    return media, ""


def _located(path: Path, videos: Path | None) -> Path:
    """The file under `videos` that shares the longest ending with the recorded path, else that path."""
    moved = (videos.joinpath(*path.parts[first:]) for first in range(1, len(path.parts))) if videos else ()
    return next((candidate for candidate in moved if candidate.is_file()), path)
