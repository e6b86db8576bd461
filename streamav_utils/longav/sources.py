"""Every form of SOURCE for LongAV-Compass, joined with its cases into rollouts."""

import os
import re
from dataclasses import replace
from pathlib import Path

from streamav_utils.cases import TASKS, Script
from streamav_utils.errors import InputError, gathering
from streamav_utils.inputs import Source, duplicates, load_rollouts, with_missing
from streamav_utils.longav.cases import (
    dataset_files,
    load_prepared,
    load_scripts,
    named_apart,
    parse_script,
    script_of,
    with_questions_of,
)
from streamav_utils.messages import some
from streamav_utils.rollouts import Rollout

_VIDEO_NAMES = ("full_video.mp4", "full.mp4")
# The authors' folders put the way of prompting before the task, and the run's time at the end.
_PROMPTING = "(?:_cfg_distilled_no_sr_shot|_event|_shot|_unify)(?=_.2av_)"
_MODEL_FOLDER = re.compile(rf"(.+?)(?:{_PROMPTING})?_({'|'.join(TASKS)}).*", re.IGNORECASE)
_RUN_TIME = re.compile(r"_(20\d{6}_\d{6})$")


class NoCases(InputError):
    """The videos come with no LongAV-Compass cases."""


def load_source(source: str | Path, cases: str | Path | None = None) -> Source:
    """Return the rollouts of prepared samples, the official video folders, or whatever `streamav score` reads.

    `cases` defaults to a dataset inside the source. Generated rollouts carry their own.
    """
    path = Path(os.path.abspath(Path(source).expanduser()))  # noqa: PTH100 - links keep their names
    if not path.exists():
        raise InputError(f"there is no file or folder {path}")
    scripts = load_scripts(cases or path) if cases or dataset_files(path) else {}
    warnings: list[str] = []
    if samples := [file.parent for file in _at_or_below(path, "canonical_events.json")]:
        rollouts = _prepared(samples, scripts)
    elif folders := _model_folders(path):
        rollouts = _raw(folders, scripts, warnings)
    else:
        rollouts = _general(path, scripts, warnings)
    if problems := duplicates(rollouts):
        raise InputError(*problems)
    if not any(rollout.video_path for rollout in rollouts):
        raise InputError(f"{path} holds no video of a LongAV-Compass case", *warnings)
    rollouts = sorted(
        with_missing(rollouts, by_track=True), key=lambda r: (r.model_id, r.case.case_id, r.seed)
    )
    bare = {s.case_id for s in map(script_of, rollouts) if s.task != "T2AV" and not s.reference}
    if bare:
        warnings.append(f"no reference was found for {some(sorted(bare))}; give the dataset as --cases")
    if overlapping := sorted({s.case_id for s in map(script_of, rollouts) if s.overlap()}):
        warnings.append(f"events overlap in {some(overlapping)}; each is scored over its own times")
    return Source(rollouts, warnings)


def _at_or_below(folder: Path, name: str) -> list[Path]:
    return [folder / name] if (folder / name).is_file() else sorted(folder.glob(f"[!.]*/{name}"))


def _subfolders(folder: Path) -> list[Path]:
    return [path for path in sorted(folder.glob("[!.]*")) if path.is_dir() and path.name != "__MACOSX"]


def _video_in(folder: Path) -> Path | None:
    """Return a folder's video, or None.

    A dangling link counts, and later fails as its case.
    """
    return next((folder / name for name in _VIDEO_NAMES if os.path.lexists(folder / name)), None)


def _find(scripts: dict[str, Script], source_id: str, task: str, category: str) -> Script | None:
    """Return the case that a name stands for.

    A bare number, such as `7`, also stands for `<task>_007`.
    """
    names = (source_id, f"{task}_{source_id:0>3}")
    alike = [s for s in scripts.values() if s.source_id in names and s.task == task]
    return alike[0] if len(alike) == 1 else next((s for s in alike if s.category == category), None)


def _prepared(samples: list[Path], dataset: dict[str, Script]) -> list[Rollout]:
    scripts: list[Script] = []
    problems: list[str] = []
    for folder in samples:
        with gathering(problems):
            script = load_prepared(folder)
            # A prepared folder names its reference by a path on the machine that made it.
            if original := _find(dataset, script.source_id, script.task, script.category):
                script = replace(script, reference=script.reference or original.reference)
                script = with_questions_of(original, script, folder)
            scripts.append(script)
    if problems:
        raise InputError(*problems)
    return [
        Rollout(model.name, script, _video_in(model))
        for folder, script in zip(samples, named_apart(scripts), strict=True)
        for model in _subfolders(folder)
        if _video_in(model) or (model / "events_manifest.json").exists()
    ]


def _model_folders(path: Path) -> list[Path]:
    """Return the folders `<Model>_<task>*` that hold `<category>/<id>/full_video.mp4`."""
    named = [folder for folder in (path, *_subfolders(path)) if _MODEL_FOLDER.fullmatch(folder.name)]
    return [f for f in named if any(any(f.glob(f"*/*/{name}")) for name in _VIDEO_NAMES)]


def _raw(folders: list[Path], scripts: dict[str, Script], warnings: list[str]) -> list[Rollout]:
    if not scripts:
        raise InputError(f"{folders[0]} needs its cases: give the dataset's folder as --cases")
    unknown, superseded = [], []
    latest: dict[tuple[str, str], tuple[Rollout, Path]] = {}
    for folder in sorted(folders, key=lambda folder: _RUN_TIME.findall(folder.name)):
        ((model, task),) = _MODEL_FOLDER.findall(folder.name)
        for sample in (sample for category in _subfolders(folder) for sample in _subfolders(category)):
            place = sample.relative_to(folder.parent)
            if (script := _find(scripts, sample.name, task.upper(), sample.parent.name)) is None:
                unknown.append(place)
                continue
            rollout, earlier = Rollout(model, script, _video_in(sample)), latest.get((model, script.case_id))
            if earlier and earlier[0].video_path and rollout.video_path:
                superseded.append(earlier[1])
            if rollout.video_path or not earlier:
                latest[model, script.case_id] = rollout, place
    if unknown:
        warnings.append(f"skipped, as no case matches: {some(unknown)}")
    if superseded:
        warnings.append(f"skipped, as the same system has a later run: {some(superseded)}")
    return [rollout for rollout, _ in latest.values()]


def _general(path: Path, scripts: dict[str, Script], warnings: list[str]) -> list[Rollout]:
    source = load_rollouts(path)
    warnings += source.warnings
    carried: dict[str, Script] = {}
    rollouts, unknown = [], []
    references = {script.reference for script in scripts.values()}
    for rollout in (r for r in source.rollouts if r.video_path and str(r.video_path) not in references):
        case = rollout.case
        if not scripts and "events" in case.taxonomy and case.case_id not in carried:
            carried[case.case_id] = replace(parse_script(case.taxonomy, path), case_id=case.case_id)
        if script := (scripts or carried).get(case.case_id):
            rollouts.append(replace(rollout, case=script))
        else:
            unknown.append(case.case_id)
    if not scripts and not carried:
        raise NoCases(f"{path} comes with no LongAV-Compass cases: give the dataset's folder as --cases")
    if unknown:
        warnings.append(f"skipped, as no case matches: {some(unknown)}")
    return rollouts
