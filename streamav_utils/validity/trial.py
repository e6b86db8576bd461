"""Excerpts of clean videos, their spoilt variants on disk, and the scores of all of them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import zip_longest
from pathlib import Path

import numpy as np
import pandas as pd

from streamav_utils.cases import Case
from streamav_utils.errors import InputError, MediaError
from streamav_utils.files import atomic, digest, safe_name
from streamav_utils.media import Encoding, MediaInfo, Sound, probe, read
from streamav_utils.messages import Progress
from streamav_utils.metrics import rollout_scores
from streamav_utils.rollouts import Rollout
from streamav_utils.scoring.scorer import Scorer
from streamav_utils.timeline import Span
from streamav_utils.validity.catalogue import CHUNKS_PER_INTERVAL, CLEAN, FAULTS, Scene, select_faults
from streamav_utils.validity.faults import RawClip, encode_clip, read_clip, write_clip

# Part of each variant's file name: raise it whenever a fault changes what it makes.
_REVISION = 1
_SHORTEST_INTERVAL_S, _SLACK_S = 3.0, 0.1
_SILENT = 1e-3
_NOT_OF_THE_VIDEO = ("FPS", "TTFC")


@dataclass(frozen=True, eq=False)
class _Excerpt:
    name: str
    media: MediaInfo
    span: Span
    case: Case

    @cached_property
    def audible(self) -> bool:
        """Whether the second interval has sound to spoil."""
        second = Span(sum(self.span) / 2, self.span.end_s)
        audio = self.media.audio
        if audio is None or audio.end_s <= second.start_s or audio.start_s >= second.end_s:
            return False
        return bool(np.abs(read(self.media, Sound(second))[0]).max(initial=0) > _SILENT)

    @property
    def identity(self) -> list[object]:
        return [self.media.reading_hash, *self.span]


class Trial:
    """Spoils up to `clips` of the rollouts with `faults`, and scores each variant. Its videos go in `folder`.

    An excerpt is two of the scorer's intervals: a video's opening, or those around its first update.
    Faults are put in the second. `variants` lists them, and `skipped` says what could not be tried.
    """

    def __init__(
        self,
        rollouts: Iterable[Rollout],
        scorer: Scorer,
        folder: str | Path,
        *,
        faults: Iterable[str] | str | None = None,
        clips: int = 2,
    ) -> None:
        names = select_faults(faults)
        if isinstance(clips, bool) or not isinstance(clips, int) or clips < 1:
            raise InputError(f"`clips` must be a whole number from 1, not {clips!r}")
        if scorer.interval < _SHORTEST_INTERVAL_S:
            raise InputError(
                f"a trial needs an interval of {_SHORTEST_INTERVAL_S:g} s or more to hold its faults"
            )
        self.scorer, self.folder = scorer, Path(folder).expanduser()
        self.skipped: list[str] = []
        self._read = lru_cache(maxsize=2)(_load)

        # One more than is spoilt, so that a lone clip has a donor.
        found = self._find(rollouts, clips + 1)
        if not found:
            raise InputError(*(self.skipped[:5] or ["there is no video to put faults into"]))
        self._excerpts = {excerpt.name: excerpt for excerpt in found[:clips]}
        self._donors: dict[tuple[str, str], _Excerpt] = {}
        rows: list[tuple[str, str, int, float]] = []
        for place, excerpt in enumerate(found[:clips]):
            following = found[place + 1 :] + found[:place]
            others = [one for one in following if one.case.case_id != excerpt.case.case_id]
            rows.append((excerpt.name, CLEAN, 0, 0.0))
            for name in filter(lambda name: self._admit(excerpt, name, others), names):
                rows += [(excerpt.name, name, *step) for step in enumerate(FAULTS[name].strengths, 1)]
        self.variants = pd.DataFrame(rows, columns=["clip", "fault", "level", "strength"])
        for name in names:
            if name not in set(self.variants["fault"]):
                self.skipped.append(f"{name} was not tried: it needs {_needs(name)}")

    def _find(self, rollouts: Iterable[Rollout], count: int) -> list[_Excerpt]:
        found: dict[str, _Excerpt] = {}
        for rollout in _in_turn(list(rollouts)):
            seed = "" if rollout.seed == "0" else f", seed {rollout.seed}"
            name = f"{rollout.model_id}, {rollout.case.case_id}{seed}"
            try:
                found[name] = self._excerpt(name, rollout)
            except MediaError as why:
                self.skipped.append(f"{name} was passed over: {why}")
            if len(found) == count:
                break
        return list(found.values())

    def _excerpt(self, name: str, rollout: Rollout) -> _Excerpt:
        if rollout.video_path is None:
            raise MediaError("it has no video")
        media = probe(rollout.video_path, rollout.audio_path, self.scorer.tools.cache)
        case, interval_s = replace(rollout.case, duration_s=None), self.scorer.interval
        # The first two switches. The video's end stands in for one that is missing.
        switches_s = [min(update.start_s, media.duration_s) for update in case.updates]
        first_s, second_s = [*switches_s, media.duration_s, media.duration_s][:2]
        around_s = min(first_s, second_s - first_s)
        if around_s >= interval_s - _SLACK_S:
            start_s = max(0.0, first_s - interval_s)
            case = replace(case, updates=(replace(case.updates[0], start_s=first_s - start_s),))
        elif first_s >= 2 * interval_s - _SLACK_S:
            start_s, case = 0.0, replace(case, updates=())
        else:
            fitting_s = int(max(around_s, first_s / 2) + _SLACK_S / 2)
            hint = f"; try an `interval` of {fitting_s}" if fitting_s >= _SHORTEST_INTERVAL_S else ""
            where = "before or around its first update" if case.updates else f"in {media.duration_s:.1f} s"
            raise MediaError(f"two intervals of {interval_s:g} s do not fit {where}{hint}")
        span = Span(start_s, start_s + 2 * interval_s)
        if media.audio:
            media.usable_audio(span)  # raises if it holds NaN
        return _Excerpt(name, media, span, case)

    def _admit(self, excerpt: _Excerpt, name: str, others: list[_Excerpt]) -> bool:
        """Return whether a fault can be put into an excerpt, and choose its donor if it needs one."""
        fault = FAULTS[name]
        if fault.sense == "sound" and not excerpt.audible:
            return False
        if fault.needs == "donor":
            donor = next((one for one in others if fault.sense != "sound" or one.audible), None)
            if donor:
                self._donors[excerpt.name, name] = donor
            return donor is not None
        return fault.needs is None or bool(excerpt.case.updates)

    def video(self, clip: str, fault: str = CLEAN, level: int = 0) -> Path:
        """Return the file of one row of `variants`, made if it is missing."""
        rows = self.variants[(self.variants[["clip", "fault", "level"]] == [clip, fault, level]).all(axis=1)]
        if rows.empty:
            raise InputError(
                f"this trial has no {fault!r} at level {level!r} in {clip!r}; see its `variants`"
            )
        excerpt, strength = self._excerpts[clip], float(rows["strength"].iloc[0])
        donor = self._donors.get((clip, fault), excerpt)
        key = digest([_REVISION, excerpt.identity, donor.identity, strength])
        path = self.folder / "videos" / safe_name(clip) / f"{fault}_{level}_{key[:10]}.mp4"
        if not path.exists():
            made = clean = self._read(excerpt)
            if fault != CLEAN:
                second = Span(self.scorer.interval, 2 * self.scorer.interval)
                made = FAULTS[fault].apply(Scene(clean, second, self._read(donor)), strength)
            if made.crf != clean.crf:  # the change is the re-encoding itself
                write_clip(made, path)
            else:  # with lossless sound, so that the fault is all that differs
                with atomic(path) as scratch:
                    encode_clip(made, scratch, Encoding())
        return path

    def score(self) -> pd.DataFrame:
        """Return each variant's `value`, `status`, `reason` and `evaluator` on each metric. Scores are cached."""
        names = [name for name in self.scorer.metrics if name not in _NOT_OF_THE_VIDEO]
        if not names:
            raise InputError("FPS and TTFC time the generator, so no fault in a video can move them")
        spoilt = Progress(self._rollouts(), "making variants", len(self.variants), unit="video")
        evaluations = self.scorer.evaluate(spoilt, names)
        progress = Progress(evaluations, "variants", len(self.variants), unit="video")
        observations = pd.concat([evaluation.observations for evaluation in progress], ignore_index=True)
        self._read.cache_clear()
        scores = rollout_scores(observations)
        named = observations[observations["evaluator"] != "none"].groupby("metric")["evaluator"].first()
        whose = self.variants.iloc[scores["seed"].astype(int)].reset_index(drop=True)
        scores = whose.join(scores[["metric", "value", "status", "reason"]])
        return scores.assign(evaluator=scores["metric"].map(named).fillna("none"))

    def _rollouts(self) -> Iterator[Rollout]:
        """Yield each variant, numbered in its `seed`. All get the same nominal chunks, for NBC and the seams."""
        ticks = np.arange(1, 2 * CHUNKS_PER_INTERVAL) * self.scorer.interval / CHUNKS_PER_INTERVAL
        for number, row in enumerate(self.variants.itertuples()):
            excerpt = self._excerpts[row.clip]
            fps = excerpt.media.fps
            boundaries_s = tuple(round(tick * fps) / fps for tick in ticks.tolist())
            path = self.video(row.clip, row.fault, row.level)
            yield Rollout(row.clip, excerpt.case, path, seed=str(number), boundaries_s=boundaries_s)

    @property
    def out(self) -> Path:
        """The folder for this profile's tables and figures, which lies beside those of other profiles."""
        return self.folder / safe_name(self.scorer.profile.name)

    @property
    def label(self) -> str:
        """The caveat that the trial's tables and figures carry."""
        count = len(self._excerpts)
        return (
            f"Injected faults, not the paper's protocol ({self.scorer.profile.name} profile, "
            f"{count} clip{'s' * (count > 1)} of two {self.scorer.interval:g} s intervals)."
        )


def _in_turn(rollouts: list[Rollout]) -> list[Rollout]:
    """Order rollouts so that the tracks take turns, and every case is used once before any is used again."""
    case_ids = pd.Series([rollout.case.case_id for rollout in rollouts])
    turns = case_ids.groupby(case_ids).cumcount()
    ordered = [rollouts[index] for index in turns.sort_values(kind="stable").index]
    progressive = [one for one in ordered if not one.case.updates]
    interactive = [one for one in ordered if one.case.updates]
    return [one for pair in zip_longest(progressive, interactive) for one in pair if one]


def _needs(name: str) -> str:
    fault = FAULTS[name]
    if fault.needs == "update":
        return "a clip with a prompt update"
    sound = " with sound" * (fault.sense == "sound")
    return f"videos of two cases{sound}" if fault.needs == "donor" else f"a clip{sound}"


def _load(excerpt: _Excerpt) -> RawClip:
    try:
        return read_clip(excerpt.media, seconds=excerpt.span.duration_s, start_s=excerpt.span.start_s)
    except MediaError as error:
        raise InputError(f"{excerpt.name} is not a clean video: {error}") from None
