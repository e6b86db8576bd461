"""Reading every form of SOURCE, and joining its videos with their cases into rollouts."""

import difflib
import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from streamav_utils.cases import Case
from streamav_utils.errors import InputError, gathering
from streamav_utils.grouping import grouped
from streamav_utils.inputs.case_files import CaseSet, load_cases
from streamav_utils.inputs.case_records import VIDEO_SUFFIXES, loose_id, respellings
from streamav_utils.inputs.folders import (
    is_results_folder,
    is_video,
    name_list,
    read_folder,
    step_of,
    video_entry,
)
from streamav_utils.inputs.manifest import Entry, read_manifest, seed_with_sample
from streamav_utils.inputs.matching import Matcher
from streamav_utils.rollouts import ChunkLayout, Rollout, name_at_step, split_step

_MANIFEST = "manifest.jsonl"
_MANIFEST_SUFFIXES = (".jsonl", ".json", ".csv", ".tsv", ".txt")

_Entries = list[tuple[str, Entry]]


@dataclass(frozen=True)
class Source:
    """A source's rollouts, and the warnings from reading it."""

    rollouts: list[Rollout]
    warnings: list[str]

    def by_system(self) -> dict[str, list[Rollout]]:
        return grouped(self.rollouts, lambda rollout: rollout.model_id)


def load_rollouts(
    source: str | Path,
    cases: str | Path | None = None,
    switch_at: Sequence[float] | None = None,
    chunks: ChunkLayout | None = None,
) -> Source:
    """Read and validate a source, raising one `InputError` with every problem in it and in its cases.

    Media is not opened here: a missing or corrupt video fails only its own case, when it is scored.
    """
    path = Path(os.path.abspath(Path(source).expanduser()))  # noqa: PTH100 - links keep their names
    problems: list[str] = []
    warnings: list[str] = []
    manifests = _manifests(path, warnings)
    if switch_at and not cases:
        problems.append('--switch-at needs --cases, a file with {"prompts": [...]} on each line')
    rollouts = []
    given = _load_cases(cases, switch_at, problems)
    for manifest in manifests:
        default = manifest.parent / "cases" if (manifest.parent / "cases/data").is_dir() else None
        case_set = (
            given
            if cases
            else _load_cases(default or os.environ.get("STREAMAV_DATASET_ROOT"), None, problems)
        )
        with gathering(problems):
            entries = read_manifest(manifest, problems, warnings)
            warnings += _misspelt_columns(entries)
            found = _join_with_cases(entries, case_set, problems, warnings)
            step = step_of(manifest.parent.name)
            rollouts += [r if step is None or r.step is not None else _at_step(r, step) for r in found]
    if not manifests:
        entries = _videos(path, given, problems, warnings)
        rollouts = with_missing(
            _join_with_cases(entries, given, problems, warnings, skip_hidden=path.is_dir())
        )
    warnings += _respelt_cases(with_missing(rollouts))
    rollouts = _with_steps(rollouts)
    problems += duplicates(rollouts)
    for pair in respellings(rollout.model_id for rollout in rollouts):
        problems.append(f"the systems {pair}; spell one system one way, or rename one")
    if problems or not rollouts:
        raise InputError(*dict.fromkeys(problems or [f"{name_list([path])} holds no videos", *warnings]))
    if chunks:
        rollouts = [r if r.chunks or r.boundaries_s else replace(r, chunks=chunks) for r in rollouts]
    rollouts.sort(key=lambda rollout: (split_step(rollout.model_id)[0], rollout.step or 0))
    return Source(rollouts, list(dict.fromkeys(warnings)))


def _at_step(rollout: Rollout, step: int) -> Rollout:
    return replace(rollout, model_id=name_at_step(rollout.model_id, step), step=step)


def _with_steps(rollouts: list[Rollout]) -> list[Rollout]:
    """Return the rollouts with steps from names like `mine@500`. Each step of one model becomes a system."""
    rollouts = [r if r.step is not None else replace(r, step=split_step(r.model_id)[1]) for r in rollouts]
    steps = defaultdict(set)
    for rollout in (rollout for rollout in rollouts if rollout.step is not None):
        steps[split_step(rollout.model_id)[0]].add(rollout.step)
    several = {model for model, found in steps.items() if len(found) > 1}
    return [
        _at_step(r, r.step) if r.step is not None and split_step(r.model_id)[0] in several else r
        for r in rollouts
    ]


def _manifests(path: Path, warnings: list[str]) -> list[Path]:
    """Return the manifest that `path` names, or those that generation left in it or in each of its subfolders."""
    if not path.is_dir():
        return [path] if path.suffix.lower() in _MANIFEST_SUFFIXES else []
    if not os.access(path, os.R_OK | os.X_OK):
        raise InputError(f"{path} cannot be read")
    if (path / _MANIFEST).is_file():
        return [path / _MANIFEST]
    folders = [
        folder for folder in sorted(path.glob("[!.]*")) if folder.is_dir() and not is_results_folder(folder)
    ]
    closed = [folder for folder in folders if not os.access(folder, os.R_OK | os.X_OK)]
    inside = [folder / _MANIFEST for folder in folders if folder not in closed]
    if not all(manifest.is_file() for manifest in inside):
        return []
    if inside and closed:
        warnings.append(f"skipped, as it cannot be read: {name_list(f'{folder.name}/' for folder in closed)}")
    return inside


def _load_cases(
    cases: str | Path | None, switch_at: Sequence[float] | None, problems: list[str]
) -> CaseSet | None:
    with gathering(problems):
        return load_cases(cases, switch_at) if cases else None
    return None


def _videos(path: Path, case_set: CaseSet | None, problems: list[str], warnings: list[str]) -> _Entries:
    if path.is_dir():
        return read_folder(path, case_set.cases if case_set else (), warnings)
    if not path.exists():
        problems.append(f"there is no file or folder {path}")
    elif not is_video(path):
        problems.append(
            f"{path} is neither a manifest (.jsonl, .csv) nor a video ({' '.join(sorted(VIDEO_SUFFIXES))})"
        )
    else:
        return [video_entry(path, path.parent)]
    return []


def _join_with_cases(
    entries: _Entries,
    case_set: CaseSet | None,
    problems: list[str],
    warnings: list[str],
    skip_hidden: bool = False,
) -> list[Rollout]:
    """Return a rollout for each entry, with the case that it matches or else a case of its own."""
    by_line = case_set and case_set.by_line
    names = [e.video_path.stem if by_line and not e.case_id.isdigit() else e.case_id for _, e in entries]
    matcher = case_set and Matcher(case_set, names, warnings)
    unreadable_cases = not case_set and bool(problems)
    rollouts, unmatched, hidden = [], [], []
    for (where, entry), name in zip(entries, names, strict=True):
        # A dot marks scratch files, but a prompt can start with one too.
        is_hidden = skip_hidden and name.startswith(".")
        try:
            case, sample = matcher.match(name) if matcher else (None, None)
        except InputError as error:
            case = sample = None
            if not is_hidden:
                problems.append(f"{where}: {error}")
                continue
        if case is None and is_hidden:
            hidden.append(entry.video_path.name)
            continue
        if case is None:
            case = Case(entry.case_id, entry.prompt)
            unmatched += [] if entry.prompt else [entry.case_id]
        if entry.track not in (None, case.track) and not unreadable_cases:
            hint = "" if case.prompt else "; give its prompts with --cases"
            problems.append(
                f"{where}: its track is {entry.track}, but the case {case.case_id} is {case.track}{hint}"
            )
        if entry.duration_seconds and case.duration_s not in (None, entry.duration_seconds):
            problems.append(
                f"{where}: it lasts {entry.duration_seconds:g} s, but its case {case.duration_s:g} s"
            )
        boundaries = None if entry.boundaries_seconds is None else tuple(entry.boundaries_seconds)
        rollouts.append(
            Rollout(
                entry.model_id,
                replace(case, duration_s=case.duration_s or entry.duration_seconds),
                entry.video_path,
                entry.audio_path,
                seed_with_sample(entry.seed, sample),
                entry.timing(),
                entry.layout(),
                boundaries,
                entry.step,
            )
        )
    if hidden:
        warnings.append(f"skipped, as the name starts with a dot and matches no case: {name_list(hidden)}")
    if case_set and unmatched:
        warnings.append(
            f"no case matches {name_list(dict.fromkeys(unmatched))}: scored as progressive, with no prompt"
        )
    return rollouts


def with_missing(rollouts: list[Rollout], by_track: bool = False) -> list[Rollout]:
    """Return the rollouts, and one with no video for each case that a system lacks and another has.

    With `by_track`, a system is only expected to have the cases of the tracks that it attempts.
    """
    cases = {rollout.case.case_id: rollout.case for rollout in rollouts}
    present = {(rollout.model_id, rollout.case.case_id) for rollout in rollouts}
    attempted = dict.fromkeys((rollout.model_id, by_track and rollout.case.track) for rollout in rollouts)
    return rollouts + [
        Rollout(system, case, None)
        for system, track in attempted
        for name, case in cases.items()
        if track in (False, case.track) and (system, name) not in present
    ]


def duplicates(rollouts: list[Rollout]) -> list[str]:
    """Return a problem for each rollout that repeats the system, case and seed of another."""
    seen: dict[tuple[str, str, str], Rollout] = {}
    return [
        f"{rollout.model_id} has the case {rollout.case.case_id} twice with seed {rollout.seed}, which is ambiguous: "
        f"{first.video_path} and {rollout.video_path}"
        for rollout in rollouts
        if (first := seen.setdefault((rollout.model_id, rollout.case.case_id, rollout.seed), rollout))
        is not rollout
    ]


def _respelt_cases(rollouts: list[Rollout]) -> list[str]:
    """Return a warning for each video that seems missing because its system spells the case another way."""
    present = {(r.model_id, loose_id(r.case.case_id)): r.case.case_id for r in rollouts if r.video_path}
    return [
        f"{r.model_id} has {other!r} where another system has {r.case.case_id!r}; rename it if they are one case"
        for r in rollouts
        if not r.video_path and (other := present.get((r.model_id, loose_id(r.case.case_id))))
    ]


def _misspelt_columns(entries: _Entries) -> list[str]:
    extras = sorted({name for _, entry in entries for name in entry.model_extra or ()})
    return [
        f"the manifest's column {name!r} is not read; did you mean {close[0]}?"
        for name in extras
        if (close := difflib.get_close_matches(name, Entry.model_fields, n=1, cutoff=0.7))
    ]
