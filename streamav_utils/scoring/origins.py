"""How a source relates to the ones that a results folder was scored from."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from streamav_utils.cache import Cache
from streamav_utils.errors import InputError, MediaError
from streamav_utils.grouping import grouped
from streamav_utils.inputs import is_video
from streamav_utils.media import probe
from streamav_utils.messages import warn
from streamav_utils.rollouts import Rollout
from streamav_utils.store import Store
from streamav_utils.store.folder import read_records
from streamav_utils.store.records import Record


def follow_source(store: Store, source: Path, systems: dict[str, list[Rollout]], probed: Cache) -> None:
    """Mark the stored rollouts that have left a source, and refuse other videos under a stored system's name.

    A source is known by its real path or, once it has been moved or copied, by its videos' content.
    """
    source = source.expanduser().resolve()
    with_source = (record for record in read_records(store.folder) if record.source)
    stored = grouped(with_source, lambda record: (record.source, record.case["model_id"]))

    @cache
    def folders_by_content(name: str) -> dict[str, Path]:
        found = {}
        for rollout in systems[name]:
            if path := rollout.video_path:
                with suppress(MediaError):
                    found[probe(path, rollout.audio_path, probed).content_hash] = path.parent.resolve()
        return found

    def folder_now(record: Record) -> Path | None:
        """Return the folder in which the source has a stored video, under whatever name."""
        content = record.case["content_hash"]
        return folders_by_content(record.case["model_id"]).get(content) if content else None

    same = {origin for origin, _ in stored if Path(origin).resolve() == source}
    for (origin, name), records in stored.items():
        if origin not in same and name in systems and not Path(origin).exists():
            same |= {origin for r in _filmed(records) if folder_now(r) == _moved(r, source).parent.resolve()}
    for (origin, name), records in stored.items():
        if name not in systems:
            if origin in same and not any(_moved(record, source).exists() for record in _filmed(records)):
                store.leaving += records
            elif origin in same and source.is_file():
                warn(f"{name} is not in this run, but its videos are still there, so its scores stay")
            continue
        listed = {(r.case.case_id, r.seed): r.video_path for r in systems[name]}
        folders = {path.parent.resolve() for path in listed.values() if path}
        videos = {_whose(record): _video(record).parent.resolve() for record in _filmed(records)}
        inside = {whose for whose, folder in videos.items() if folder.is_relative_to(source)}
        elsewhere = not (origin in same or inside or folders & set(videos.values()))
        copied = elsewhere and any(map(folder_now, records))
        # Further cases may come from elsewhere, unless the system is only named after the source's folder.
        namesake = elsewhere and not copied and (is_video(source) or source.name == name)
        rivals = (r for r in _filmed(records) if _has_another_file(r, listed) and not folder_now(r))
        if not (origin in same or inside) and any(map(Record.scored, records)) and (namesake or any(rivals)):
            raise InputError(
                f"{store.folder} holds a system {name!r} from {origin}, and {source} has other videos under "
                "that name; rename the system to compare the two, or choose another out folder"
            )
        covered = set(map(_whose, records)) if origin in same or (copied and not is_video(source)) else inside
        for record in (record for record in records if _whose(record) in covered):
            # A renamed video's old case is still listed, with no file, if another system has it.
            if _whose(record) not in listed or (not listed[_whose(record)] and folder_now(record)):
                store.leaving.append(record)
        if kept := len(videos.keys() - covered - listed.keys()):
            warn(f"{name} also has {kept} stored video(s) from {origin}, which the findings count")


def _whose(record: Record) -> tuple[str, str]:
    return record.case["case_id"], record.case["seed"]


def _has_another_file(record: Record, listed: dict[tuple[str, str], Path | None]) -> bool:
    path = listed.get(_whose(record))
    return path is not None and path.resolve() != _video(record).resolve()


def _filmed(records: list[Record]) -> list[Record]:
    return [record for record in records if record.case["video_path"]]


def _video(record: Record) -> Path:
    return Path(os.path.normpath(record.case["video_path"]))


def _moved(record: Record, source: Path) -> Path:
    """Return where a stored video would be, had its source been moved to `source` with it."""
    old, video = Path(os.path.normpath(record.source)), _video(record)
    old, new = (old.parent, source.parent) if source.is_file() else (old, source)
    return new / video.relative_to(old) if video.is_relative_to(old) else video
