"""Reading VBench's and VBench-Long's `*_eval_results.json`: for each dimension, a total and a list of videos."""

import math
import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from statistics import fmean
from typing import Any

from streamav_utils.errors import InputError, Status
from streamav_utils.grouping import grouped
from streamav_utils.inputs import Matcher, name_list, seed_with_sample, step_of, video_entry
from streamav_utils.metrics.definition import Metric
from streamav_utils.store.importers.values import Gathered, ImportedValue, ImportOptions

_CLIP_FOLDERS = ("split_clip", "filtered_clips")
_CLIP_NUMBER = re.compile(r"(-Scene-\d+)?_(\d{3,}|full)$")
_SAMPLE = re.compile(r"(.+)-(0|[1-9]\d?)", re.DOTALL)
_SEED_FOLDER = re.compile(r"seed\W?_?\d+", re.IGNORECASE)
_NOT_A_SYSTEM = re.compile(
    r"\.*|vbench.*|(\w+_)?videos?|out(put)?s?|samples?|(filter_)?results?|generated|\w+_cilps", re.IGNORECASE
)
# VBench keeps a model's videos in a folder for each prompt suite, and several dimensions share one.
_SUITE = re.compile(
    "(subject|background|overall)_consistency|(aesthetic|imaging)_quality|(appearance|temporal)_style|color|scene|"
    "object_class|multiple_objects|spatial_relationship|human_action|temporal_flickering|motion_smoothness|"
    "dynamic_degree|animal|architecture|food|human|lifestyle|plant|scenery|vehicles|(all|per)_(dimension|category)",
    re.IGNORECASE,
)
_UNSCORED = -1
_TOLERANCE = 1e-5

_SystemCaseSeed = tuple[str, str, str]


def is_eval_results(document: object) -> bool:
    """Return whether a JSON document holds VBench's per-video results."""
    return isinstance(document, dict) and any(
        isinstance(result, list)
        and len(result) > 1
        and isinstance(result[1], list)
        and "video_path" in str(result[1][:1])
        for result in document.values()
    )


def read_dimensions(path: Path, document: dict[str, Any], options: ImportOptions, found: Gathered) -> None:
    """Add to `found` one value for each video and dimension."""
    for dimension, result in document.items():
        where = f"{path} ({dimension})"
        try:
            total, entries = float(result[0]), result[1]
            videos: dict[PureWindowsPath, list[float]] = defaultdict(list)
            for entry in entries:
                videos[_long_video(entry["video_path"])].append(float(entry["video_results"]))
        except (KeyError, IndexError, TypeError, ValueError):
            found.warnings.append(f"{where}: passed over, since it has no number for each video")
            continue
        long = len(result) > 2 or any("inclip_score" in entry for entry in entries)
        try:
            _add_dimension(where, dimension, long, total, videos, options, found)
        except InputError as error:
            found.problems += [f"{path}: {problem}" for problem in error.problems]


def _long_video(text: str) -> PureWindowsPath:
    """Return the video that a path names, or that VBench-Long cut this clip from. Either slash is read."""
    path = PureWindowsPath(text)
    for place, folder in enumerate(path.parts[:-1]):
        if folder in _CLIP_FOLDERS:
            name = path.parts[place + 1]
            if name.endswith(".mp4"):
                stem = _CLIP_NUMBER.sub("", name.removesuffix(".mp4"))
            else:
                stem = re.sub(r"-Scene-\d+$", "", name)
            return PureWindowsPath(*path.parts[:place], f"{stem}.mp4")
    return path


def _add_dimension(
    where: str,
    dimension: str,
    long: bool,
    total: float,
    videos: dict[PureWindowsPath, list[float]],
    options: ImportOptions,
    found: Gathered,
) -> None:
    """Add a dimension's values on the scale of VBench's total, and warn if their mean differs from it."""
    tool, name = ("VBench-Long", f"{dimension}_long") if long else ("VBench", dimension)
    means = {video: fmean(own) for video, own in videos.items()}
    scored = {video: mean for video, mean in means.items() if math.isfinite(mean) and mean != _UNSCORED}
    scale, flag, reason = 0.01 if dimension == "imaging_quality" else 1.0, "", ""
    if dimension == "subject_consistency" and max(scored.values(), default=0) > 1 + _TOLERANCE:
        # Until mid-2024 VBench gave each video's sum over frames, and no count of them.
        scale, flag = total / fmean(scored.values()), "rescaled"
        reason = "a sum over frames, scaled to VBench's total; right only if the videos are equally long"
        found.warnings.append(f"{where}: each value is {reason}")
    by_case: dict[tuple[str, str], list[float]] = defaultdict(list)
    for video, (system, case_id, seed) in _identify(list(videos), dimension, options, found).items():
        value = ImportedValue(
            system, case_id, name, None, where, tool, tool, seed=seed, flag=flag, reason=reason
        )
        if video in scored:
            by_case[system, case_id].append(scored[video] * scale)
            value = replace(value, value=scored[video] * scale)
        else:
            value = replace(value, status=Status.NOT_APPLICABLE, reason=f"{tool} gave it no score")
        found.values.append(value)
    title = dimension.replace("_", " ").capitalize()
    found.definitions[name] = Metric(name, f"{title} ({tool})", tool, "both", "higher", (0, 1))
    if by_case and abs((ours := fmean(map(fmean, by_case.values()))) - total) > _TOLERANCE:
        found.warnings.append(
            f"{where}: the mean over cases is {ours:.5f}, and {tool}'s total is {total:.5f}. {tool} weighs by "
            "frames, clips or samples, where every case counts once here"
        )


def _identify(
    videos: list[PureWindowsPath], dimension: str, options: ImportOptions, found: Gathered
) -> dict[PureWindowsPath, _SystemCaseSeed]:
    """Return each video's system, case and seed: as stored, else by `--cases`, else by its file name."""
    with_video = [row for row in options.stored if isinstance(row["video_path"], str)]
    stored = grouped(with_video, lambda row: PureWindowsPath(row["video_path"]).stem)
    stems = [video.stem for video in videos]
    matcher = options.cases and Matcher(options.cases, stems, found.warnings)
    samples = {stem: parts for stem in stems if (parts := _SAMPLE.fullmatch(stem))}
    prompts = {parts[1] for parts in samples.values()}
    # Names such as clip-1 and clip-2 are cases. Samples take several prompts, one of them repeated.
    sampled = len(samples) == len(set(stems)) and 1 < len(prompts) < len(samples)
    owners, unmatched = {}, []
    for video in videos:
        system, seed = _system_and_seed(video, dimension, options.system)
        case_id, sample = video.stem, None
        same = [row for row in stored.get(video.stem, ()) if row["model_id"] == system]
        if len(same) > 1:
            same = [
                row for row in same if PureWindowsPath(row["video_path"]).parent.name == video.parent.name
            ]
        if len(same) == 1:
            case_id, seed = same[0]["case_id"], same[0]["seed"]
        elif matcher:
            case, sample = matcher.match(video.stem)
            if case:
                case_id = case.case_id
            else:
                unmatched.append(video.name)
        elif sampled:
            case_id, sample = samples[video.stem].groups()
        owners[video] = system, case_id, seed_with_sample(seed, sample)
    if unmatched:
        found.warnings.append(f"videos with no case in --cases keep their own names: {name_list(unmatched)}")
    return owners


def _system_and_seed(video: PureWindowsPath, dimension: str, given: str | None) -> tuple[str, str | None]:
    """Return the system and seed that `streamav score` would read from a video's folders."""
    folders = [name for name in video.relative_to(video.anchor).parent.parts if name != dimension]
    folders = [name for name in folders if not (_NOT_A_SYSTEM.fullmatch(name) or _SUITE.fullmatch(name))]
    below: list[str] = []
    while folders and (step_of(folders[-1]) is not None or _SEED_FOLDER.fullmatch(folders[-1])):
        below.insert(0, folders.pop())
    if not (given or folders):
        raise InputError(f"the folder {video.parent} does not name a system; name it with --system")
    _, entry = video_entry(Path("system", *below, video.name), Path("system"))
    return given or entry.model_id.replace("system", folders[-1], 1), entry.seed
