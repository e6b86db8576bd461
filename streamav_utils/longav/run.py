"""Systems being scored on LongAV-Compass into a results folder: what notebook 15 works on."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from streamav_utils.cases import TASKS
from streamav_utils.errors import InputError, MediaError
from streamav_utils.inputs import Source, check_out
from streamav_utils.longav.cases import dataset_files, script_of
from streamav_utils.longav.human import read_ratings
from streamav_utils.longav.results import load_results
from streamav_utils.longav.scorer import LongAVScorer
from streamav_utils.longav.sources import NoCases, load_source
from streamav_utils.longav.toy import TOY_SYSTEMS, toy_videos
from streamav_utils.rollouts import Rollout
from streamav_utils.scoring.run import Run, open_store, own_share
from streamav_utils.store import Results
from streamav_utils.systems import System, load_system

_TOY_FOLDER = Path("outputs/longav-toy")


class LongAVRun(Run):
    """A run of LongAV-Compass. Making one checks the input and the results folder, and scores nothing."""

    scorer: LongAVScorer

    def __init__(
        self, source: Source, origin: Path, scorer: LongAVScorer, out: Path, toy: bool = False
    ) -> None:
        check_out(origin, out)
        store = open_store(scorer, out, origin, source.by_system())
        super().__init__(System(name="", source=origin), source.rollouts, scorer, out, store)
        self.warnings, self.toy = source.warnings, toy

    def score(self) -> Results:  # type: ignore[override]
        """Score every rollout, and return all that the folder then holds."""
        super().score()
        return load_results(self.out)

    def check_choices(self, baseline: str | None, ratings: str | Path | None) -> pd.DataFrame | None:
        """Return the ratings in a file, if one is named. Raises `InputError` for an unknown baseline or a bad rating.

        Both may refer to whatever the folder will hold once this run is scored.
        """
        videos = pd.DataFrame([{"model_id": r.model_id, "case_id": r.case.case_id} for r in self.rollouts])
        if (baseline or ratings) and (self.out / "cases.parquet").exists():
            videos = pd.concat([videos, load_results(self.out).cases[videos.columns]])
        if baseline not in (None, *videos["model_id"]):
            raise InputError(f"no system {baseline!r}: choose from {', '.join(videos['model_id'].unique())}")
        return read_ratings(ratings, videos) if ratings else None

    def example(self) -> tuple[Rollout, pd.DataFrame] | None:
        """Return the usable rollout of the earliest task, with its events' times in the script and in the video."""
        for rollout in sorted(self.rollouts, key=lambda rollout: TASKS.index(rollout.case.track)):
            with suppress(MediaError):
                windows = self.scorer.job(rollout).timeline.windows
                rows = [
                    (e.event_id, *e.span, *windows[e.event_id], e.text) for e in script_of(rollout).events
                ]
                columns = ["event", "script_start_s", "script_end_s", "start_s", "end_s", "text"]
                return rollout, pd.DataFrame(rows, columns=columns)
        return None

    @property
    def label(self) -> str:
        """What every figure and table says of how it was scored."""
        remarks = [f"LongAV-Compass, {self.scorer.mode} mode."]
        if not self.scorer.benchmark.is_paper:
            remarks.append("Not the paper's protocol, so not comparable with its values.")
        return " ".join([*remarks, *["Procedural toy systems on model-written cases."] * self.toy])


def start(
    system: dict[str, Any] | str | None = None,
    *,
    source: str | Path | None = None,
    cases: str | Path | None = None,
    profile: str | dict[str, Any] | None = None,
    mode: str = "official",
    metrics: Sequence[Any] | str | None = None,
    out: str | Path | None = None,
    cache: str | None = None,
) -> LongAVRun:
    """Load a `source` of any number of systems, else one `system`'s videos, else the toy systems'."""
    chosen = None if system is None else load_system(system)
    origin, found, toys, warnings = None, None, [], []
    if source:
        origin = Path(source).expanduser()
        found = load_source(origin, cases)
    elif chosen and chosen.source is None and chosen.is_toy:
        toys = [chosen]
    elif chosen:
        chosen.require_videos()
        origin = chosen.origin
        try:
            found = _own_rollouts(chosen, origin, cases)
        except NoCases:
            warnings = [f"{chosen.name}'s `cases` is no LongAV-Compass dataset, so the toy systems are shown"]
            chosen = out = None
    usual = (chosen and chosen.profile) or (None if found else "laptop")
    settings = profile or os.environ.get("STREAMAV_PROFILE") or usual
    scorer = LongAVScorer(settings, metrics, mode, cache)
    if found and origin:
        return LongAVRun(found, origin, scorer, Path(out or f"outputs/longav/{mode}").expanduser())
    origin = toy_videos(_TOY_FOLDER, toys or TOY_SYSTEMS)
    origin = origin / toys[0].rollouts_folder.name if toys else origin
    found = replace(load_source(origin), warnings=warnings)
    return LongAVRun(found, origin, scorer, Path(out or _TOY_FOLDER / mode).expanduser(), toy=True)


def _own_rollouts(system: System, origin: Path, cases: str | Path | None) -> Source:
    """Return a system's share of a source, with its own `cases` unless others are given."""
    if system.source and system.cases and not cases:
        if not dataset_files(Path(system.cases).expanduser()):
            raise NoCases
        cases = system.cases
    return own_share(system, load_source(origin, cases), origin)
