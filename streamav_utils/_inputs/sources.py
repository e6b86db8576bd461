"""Every form of SOURCE, joined with its cases into rollouts."""

import difflib
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from streamav_utils._inputs.case_files import CaseSet, load_cases
from streamav_utils._inputs.folders import VIDEO_SUFFIXES, read_folder, video_entry
from streamav_utils._inputs.manifest import Entry, read_manifest
from streamav_utils._inputs.matching import Matcher
from streamav_utils.cases import Case
from streamav_utils.errors import InputError
from streamav_utils.rollouts import ChunkLayout, Rollout

_MANIFEST = "manifest.jsonl"
_MANIFEST_SUFFIXES = (".jsonl", ".json", ".csv", ".tsv", ".txt")

Entries = list[tuple[str, Entry]]


@dataclass(frozen=True)
class Source:
    rollouts: list[Rollout]
    warnings: list[str]

    def by_system(self) -> dict[str, list[Rollout]]:
        systems: dict[str, list[Rollout]] = {}
        for rollout in self.rollouts:
            systems.setdefault(rollout.model_id, []).append(rollout)
        return systems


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
    manifests = _manifests(path)
    if switch_at and not cases:
        problems.append('--switch-at needs --cases, a file with {"prompts": [...]} on each line')
    rollouts = []
    given = _load(cases, switch_at, problems)
    for manifest in manifests:
        default = manifest.parent / "cases" if (manifest.parent / "cases/data").is_dir() else None
        case_set = (
            given if cases else _load(default or os.environ.get("STREAMAV_DATASET_ROOT"), None, problems)
        )
        try:
            entries = read_manifest(manifest, problems)
        except InputError as error:
            problems += error.problems
            continue
        warnings += _misspelt_columns(entries)
        rollouts += _join(entries, case_set, problems, warnings)
    if not manifests:
        rollouts = _add_missing(_join(_videos(path, problems, warnings), given, problems, warnings))
    problems += _duplicates(rollouts) + _respelt_systems(rollouts)
    if problems or not rollouts:
        raise InputError(*dict.fromkeys(problems or [f"{path} holds no videos"]))
    if chunks:
        rollouts = [r if r.chunks or r.boundaries_s else replace(r, chunks=chunks) for r in rollouts]
    return Source(sorted(rollouts, key=lambda rollout: rollout.model_id), warnings)


def _manifests(path: Path) -> list[Path]:
    """The file itself, or the manifests that generation left in a folder or in each of its subfolders."""
    if not path.is_dir():
        return [path] if path.suffix.lower() in _MANIFEST_SUFFIXES else []
    if (path / _MANIFEST).is_file():
        return [path / _MANIFEST]
    inside = [folder / _MANIFEST for folder in sorted(path.glob("[!.]*")) if folder.is_dir()]
    return inside if all(manifest.is_file() for manifest in inside) else []


def _load(cases: str | Path | None, switch_at: Sequence[float] | None, problems: list[str]) -> CaseSet | None:
    try:
        return load_cases(cases, switch_at) if cases else None
    except InputError as error:
        problems += error.problems
        return None


def _videos(path: Path, problems: list[str], warnings: list[str]) -> Entries:
    if path.is_dir():
        return read_folder(path, warnings)
    if not path.exists():
        problems.append(f"there is no file or folder {path}")
    elif path.suffix.lower() not in VIDEO_SUFFIXES:
        problems.append(
            f"{path} is neither a manifest (.jsonl, .csv) nor a video ({' '.join(sorted(VIDEO_SUFFIXES))})"
        )
    else:
        return [video_entry(path, path.parent.name)]
    return []


def _join(
    entries: Entries, case_set: CaseSet | None, problems: list[str], warnings: list[str]
) -> list[Rollout]:
    matcher = case_set and Matcher(case_set)
    unreadable_cases = not case_set and bool(problems)
    rollouts, unmatched = [], []
    for where, entry in entries:
        by_name = bool(case_set and case_set.by_line and not entry.case_id.isdigit())
        name = entry.video_path.stem if by_name else entry.case_id
        try:
            case, sample = matcher.match(name, only_video=len(entries) == 1) if matcher else (None, None)
        except InputError as error:
            problems.append(f"{where}: {error}")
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
        seed = "-".join(filter(None, [entry.seed, sample if sample != "0" else None])) or "0"
        boundaries = None if entry.boundaries_seconds is None else tuple(entry.boundaries_seconds)
        rollouts.append(
            Rollout(
                entry.model_id,
                replace(case, duration_s=case.duration_s or entry.duration_seconds),
                entry.video_path,
                entry.audio_path,
                seed,
                entry.timing(),
                entry.layout(),
                boundaries,
                entry.step,
            )
        )
    names = list(dict.fromkeys(unmatched))
    if case_set and names:
        more = f" and {len(names) - 10} more" if len(names) > 10 else ""
        warnings.append(
            f"no case matches {', '.join(names[:10])}{more}: scored as progressive, with no prompt"
        )
    return rollouts


def _add_missing(rollouts: list[Rollout]) -> list[Rollout]:
    """In a folder, every system is expected to have each case that any has."""
    cases = {rollout.case.case_id: rollout.case for rollout in rollouts}
    present = {(rollout.model_id, rollout.case.case_id) for rollout in rollouts}
    systems = dict.fromkeys(rollout.model_id for rollout in rollouts)
    return rollouts + [
        Rollout(system, case, None)
        for system in systems
        for name, case in cases.items()
        if (system, name) not in present
    ]


def _duplicates(rollouts: list[Rollout]) -> list[str]:
    seen: dict[tuple[str, str, str], Rollout] = {}
    return [
        f"{rollout.model_id} has the case {rollout.case.case_id} twice with seed {rollout.seed}, which is ambiguous: "
        f"{first.video_path} and {rollout.video_path}"
        for rollout in rollouts
        if (first := seen.setdefault((rollout.model_id, rollout.case.case_id, rollout.seed), rollout))
        is not rollout
    ]


def _respelt_systems(rollouts: list[Rollout]) -> list[str]:
    seen: dict[str, str] = {}
    return [
        f"the systems {first!r} and {name!r} differ only in letter case; spell one system one way, or rename one"
        for name in dict.fromkeys(rollout.model_id for rollout in rollouts)
        if (first := seen.setdefault(name.casefold(), name)) != name
    ]


def _misspelt_columns(entries: Entries) -> list[str]:
    extras = sorted({name for _, entry in entries for name in entry.model_extra or ()})
    return [
        f"the manifest's column {name!r} is not read; did you mean {close[0]}?"
        for name in extras
        if (close := difflib.get_close_matches(name, Entry.model_fields, n=1, cutoff=0.7))
    ]
