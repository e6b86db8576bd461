"""Writing results in the official evaluator's public formats, if they are complete and under its protocol."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any

import av
import pandas as pd

from streamav_utils.cases import Case
from streamav_utils.errors import InputError, MediaError, Status
from streamav_utils.files import digest, read_json, write_json
from streamav_utils.inputs import load_cases
from streamav_utils.media import open_media
from streamav_utils.messages import some
from streamav_utils.metrics import case_scores, system_scores
from streamav_utils.metrics.aggregate import leaderboard
from streamav_utils.metrics.table import OFFICIAL
from streamav_utils.observations import SIMULATED
from streamav_utils.own_files import OwnFiles
from streamav_utils.store.records import as_rows
from streamav_utils.store.results import load_results
from streamav_utils.timeline import PAPER_DURATION_S, TOLERANCE_S

_CASES_PER_TRACK = 160
# A system may lack these altogether, but not for only some of its cases.
_ALL_OR_NONE = ("NBC", "FPS", "TTFC")
# These apply only where a case has a criterion, an update of that kind, an achieved one or a dependency.
_WHERE_APPLICABLE = ("VIF", "AIF", "VID", "AID", "VUF", "AUF", "PVUAR", "PAUAR", "PVRL", "PARL", "HDF")
_NULLABLE = (*_ALL_OR_NONE, "PVRL", "PARL", "HDF")

_DEVIATIONS = (
    {
        "metrics": [name for name, metric in OFFICIAL.items() if metric.judged],
        "deviation": "The judge's rubrics state the official criteria and scales in other words. "
        "The effect on scores is unmeasured.",
    },
    {
        "metrics": ["SC", "BC", "AVAlign", "AVAlign-D", "AVSync", "AVSync-D"],
        "deviation": "The encoders see frames of the video itself, where the official evaluator "
        "first re-encodes them to H.264.",
    },
    {
        "metrics": ["AVSync", "AVSync-D"],
        "deviation": "Synchformer's sound goes through a later ffmpeg's AAC encoder than the official 7.1, "
        "and so has other coding noise.",
    },
    {
        "metrics": ["VA", "VA-D", "SC"],
        "deviation": "Frames for CLIP ViT-L/14 and DINO are resized with torch's 8-bit kernel, "
        "whose rounding differs from upstream's.",
    },
)


def export_results(
    folder: Path, out: Path, systems: Sequence[str] | None = None, dataset: str | None = None
) -> tuple[list[str], list[str]]:
    """Write a results folder's official files into `out`, and return the systems in them and any warnings.

    `dataset` is the official dataset's folder. If a system cannot be exported, nothing is written.
    """
    results = load_results(folder)
    known = sorted(set(results.cases["model_id"]))
    chosen = sorted(set(systems or known))
    if not chosen:
        raise InputError(f"{folder} holds no scored system")
    if unknown := [name for name in chosen if name not in known]:
        raise InputError(f"{folder} has no system {unknown[0]!r}; it has {', '.join(known)}")
    cases = results.cases.query("model_id in @chosen")
    observations = results.observations.query("model_id in @chosen and flag != 'off_track'")
    by_system = {name: cases[cases["model_id"] == name] for name in chosen}
    _refuse({name: list(_refusals(own, observations)) for name, own in by_system.items()})
    # The dataset is read only now, since it may need the network.
    dataset = dataset or os.environ.get("STREAMAV_DATASET_ROOT") or "official"
    official = load_cases(dataset).cases
    _refuse({name: list(_other_cases(own, official)) for name, own in by_system.items()})
    warnings = [f"{name}: {text}" for name, own in by_system.items() for text in _manifest_warnings(own)]
    settings = read_json(folder / "run.json")["systems"]
    source = "the published dataset" if dataset == "official" else "a local copy of the dataset"
    provenance = {
        "cases_checked_against": source,
        "libraries": {name: settings.get(name, {}).get("libraries") for name in chosen},
        "manifest_warnings": warnings,
    }
    _write_export(out, cases, observations, provenance)
    return chosen, warnings


def _refuse(reasons: dict[str, list[str]]) -> None:
    """Raise `InputError` with each system's reasons not to export it, if there are any."""
    problems = [f"{name} cannot be exported: {reason}" for name, found in reasons.items() for reason in found]
    if problems and (ready := [name for name, found in reasons.items() if not found]):
        problems.append(f"nothing was written; to export the others, add --systems {','.join(ready)}")
    if problems:
        raise InputError(*problems)


def _refusals(cases: pd.DataFrame, observations: pd.DataFrame) -> Iterator[str]:
    """Yield each reason why the one system in `cases` cannot be exported."""
    name = cases["model_id"].iloc[0]
    if name.startswith(("=", "+", "-", "@")) or not name.isprintable():
        yield "an official model_id may not start with = + - @, or hold control characters"
    if (cases["profile"] == SIMULATED).any():
        yield "these results are simulated"
    if len(repeated := cases[cases.duplicated("case_id")]):
        yield f"the protocol has one video for each case, and there are more seeds for {some(repeated['case_id'])}"
    tracks = cases.drop_duplicates("case_id")["track"].value_counts()
    counts = [tracks.get(track, 0) for track in ("progressive", "interactive")]
    if counts != [_CASES_PER_TRACK] * 2:
        yield "it has {} progressive and {} interactive cases, not {} of each".format(
            *counts, _CASES_PER_TRACK
        )
    rows = observations[(observations["model_id"] == name) & observations["metric"].isin(list(OFFICIAL))]
    if len(imported := rows[rows["imported_from"] != ""]):
        yield f"{some(imported['metric'])} came from {some(imported['imported_from'])}, and are not ours to export"
        return
    if len(sampled := rows[rows["sample"]]):
        yield f"{some(sampled['metric'])} were judged on a sample; score again without --until-settled to complete them"
        return
    yield from _off_protocol(rows[(rows["status"] == Status.COMPUTED) & ~rows["paper_protocol"]], cases)
    yield from _gaps(rows, cases)


def _off_protocol(rows: pd.DataFrame, cases: pd.DataFrame) -> Iterator[str]:
    """Yield why these values are outside the paper's protocol."""
    unofficial = rows["stand_in"]
    for evaluator, found in rows[unofficial].groupby("evaluator"):
        yield f"{some(found['metric'])} came from {evaluator}, which is not the official model"
    if len(others := rows[~unofficial]):
        case = cases[cases["case_id"] == others["case_id"].iloc[0]].iloc[0]
        yield (
            "the paper's protocol is the unmodified paper profile on 180 s of picture and sound in 30 s intervals, "
            f"which does not hold for {some(others['case_id'])} (the first: profile {case['profile']}, "
            f"{case['scored_s']:g} s in {case['interval_s']:g} s intervals)"
        )


def _gaps(rows: pd.DataFrame, cases: pd.DataFrame) -> Iterator[str]:
    """Yield a reason for each way in which a system's official metrics are incomplete."""
    computed = rows["status"] == Status.COMPUTED
    scored = set(rows.loc[computed, "metric"])
    excused = [*_WHERE_APPLICABLE, *(set(_ALL_OR_NONE) - scored)]
    faults = rows[~computed & ~((rows["status"] == Status.NOT_APPLICABLE) & rows["metric"].isin(excused))]
    for status, found in faults.groupby("status"):
        yield f"{some(found['metric'])}: {status} for {some(found['case_id'])} ({found['reason'].iloc[0]})"
    present = rows.groupby("metric")["case_id"].agg(set)
    absent = {
        name: lacking
        for name, metric in OFFICIAL.items()
        if (
            lacking := set(cases.loc[(cases["track"] == metric.track) | (metric.track == "both"), "case_id"])
            - present.get(name, set())
        )
    }
    if absent:
        yield f"{some(absent)}: not scored for {some(sorted(set().union(*absent.values())))}"
    excused_throughout = set(present.index) - scored - set(faults["metric"]) - set(_NULLABLE)
    if excused_throughout:
        yield f"{some(sorted(excused_throughout))}: no case has a value"


def _other_cases(cases: pd.DataFrame, official: Mapping[str, Case]) -> Iterator[str]:
    """Yield a reason if a system was not scored against the dataset's own prompts, updates and checklists."""

    def asked(prompt: str | None, updates: list[dict[str, Any]], checklists: object) -> object:
        return prompt, [update | {"taxonomy": None} for update in updates], checklists

    expected = {
        case_id: asked(case.prompt, list(map(asdict, case.updates)), case.checklists)
        for case_id, case in official.items()
    }
    differing = [
        row.case_id
        for row in cases.itertuples()
        if asked(row.prompt, json.loads(row.updates), json.loads(row.checklists)) != expected.get(row.case_id)
    ]
    if differing:
        yield f"the id, prompt, updates or checklists of {some(differing)} are not the dataset's; score with its cases"


def _manifest_warnings(cases: pd.DataFrame) -> Iterator[str]:
    """Yield what the official evaluator would reject in a system's media files."""
    faults: dict[str, list[str]] = {}
    fault_of = cache(_media_fault)  # cases may share a file
    for row in cases.itertuples():
        if fault := fault_of(row.video_path, None if pd.isna(row.audio_path) else row.audio_path):
            faults.setdefault(fault, []).append(row.case_id)
    for fault, case_ids in faults.items():
        yield f"the official evaluator would reject {some(case_ids)}: {fault}"


def _media_fault(video: str, audio: str | None) -> str | None:
    """Return what is wrong with a rollout's files, or None. The official evaluator trusts their headers."""
    lengths = []
    try:
        for path, kind in ((video, "video"), (audio or video, "audio")):
            with open_media(Path(path)) as container:
                whole_s = (container.duration or 0) / av.time_base
                stream = getattr(container.streams, kind)[0]
                lengths += [
                    whole_s,
                    float(stream.duration * stream.time_base) if stream.duration else whole_s,
                ]
    except (MediaError, IndexError):
        return "the file has moved or changed since it was scored"
    if any(abs(length_s - PAPER_DURATION_S) > TOLERANCE_S for length_s in lengths):
        return "a header states a length outside 180 ± 0.5 s"
    return None


def _write_export(
    folder: Path, cases: pd.DataFrame, observations: pd.DataFrame, provenance: dict[str, Any]
) -> None:
    """Write the four exported files. `provenance` is added to deviations.json."""
    board = leaderboard(system_scores(case_scores(observations))).sort_values("model_id")
    models = as_rows(board)
    run_id = f"streamav-utils-{digest(models)[:12]}"
    public = {
        "schema_version": "streamavbench-public-results-1.0.0",
        "run_id": run_id,
        "dimensions": list(OFFICIAL),
        "directions": {name: metric.direction for name, metric in OFFICIAL.items()},
        "units": {name: metric.unit for name, metric in OFFICIAL.items() if metric.unit != "score"},
        "overall_score": None,
        "overall_score_note": "The benchmark defines no overall score.",
        "models": models,
    }
    computed = observations[observations["metric"].isin(list(OFFICIAL)) & observations["value"].notna()]
    flagged = computed[computed["flag"] != ""]
    deviations = {
        "format_version": 1,
        "run_id": run_id,
        "deviations": _DEVIATIONS,
        "evaluators": {name: sorted(set(found)) for name, found in computed.groupby("metric")["evaluator"]},
        "flagged": flagged[["model_id", "case_id", "metric", "part", "flag", "reason"]].to_dict("records"),
    }
    lines = [json.dumps(entry, ensure_ascii=False) + "\n" for entry in _manifest(cases)]
    own_files = OwnFiles(folder.parent if folder.name == "export" else folder)
    for name, value in (("deviations", deviations | provenance), ("public_results", public)):
        with own_files.writing(folder / f"{name}.json") as scratch:
            write_json(scratch, value)
    own_files.write(folder / "manifest.jsonl", "".join(lines))
    own_files.write(folder / "public_results.csv", board.to_csv(index=False, lineterminator="\r\n"))


def _manifest(cases: pd.DataFrame) -> Iterator[dict[str, Any]]:
    """Yield each rollout's line of the official manifest."""
    fields = ("generated_video_frames", "generation_time_seconds", "time_to_first_chunk_seconds")
    for _, rows in cases.sort_values(["model_id", "case_id"]).groupby("model_id"):
        timings = [{name: (json.loads(text) or {}).get(name) for name in fields} for text in rows["runtime"]]
        # Official timing has all three fields, on all of a system's cases or on none.
        timed = all(None not in timing.values() for timing in timings)
        for row, timing in zip(rows.to_dict("records"), timings, strict=True):
            entry = {name: row[name] for name in ("model_id", "case_id", "track", "video_path", "audio_path")}
            entry |= {"duration_seconds": round(PAPER_DURATION_S), "runtime": timing if timed else None}
            yield {name: value for name, value in entry.items() if not pd.isna(value)}
