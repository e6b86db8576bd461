"""The released evaluator's CSV files, under its names and columns. Our own columns follow them."""

import json
import math
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from streamav_utils.errors import Status
from streamav_utils.files import safe_name
from streamav_utils.grouping import grouped
from streamav_utils.longav.means import case_scores, shared_scores, task_scores
from streamav_utils.longav.table import metric_table
from streamav_utils.metrics.longav_parts import as_rating
from streamav_utils.metrics.longav_video import TO_100
from streamav_utils.own_files import OwnFiles
from streamav_utils.store import Store
from streamav_utils.store.tables import write_files, write_own_csv

_AUDIO = {"av_sync": "AVS", "audq": "AudQ", "audlong": "AudL"}
_VIDEO = {
    "event_fulfillment": "VQA",
    "event_realization": "VQ",
    "long_form_structure": "Cont",
    "transition_stability": "Trans",
    "holistic_presentation": "Hol",
    "objective_video_quality": "ObjVQ",
    "text_video_alignment": "TVAlign",
    "text_video_alignment_clip": "TVAlign",
}
_BACKENDS = {
    "objective_backend": "ObjVQ",
    "alignment_backend": "TVAlign",
    "image_alignment_backend": "ImgAlign",
}
_MODEL_COLUMNS = [
    *("sample_id", "model", "audio_available", "audio_score"),
    *(f"{name}_{scale}" for scale in ("mos", "norm") for name in _AUDIO),
    *_VIDEO,
    *(
        "iv1_clip",
        "imgalign_clip",
        "event_count",
        "boundary_count",
        "qa_included",
        "qa_source",
        "metric_sources",
    ),
    *_BACKENDS,
]
_OWN_COLUMNS = ["task", "category", "mode", "iv1_mos"]
_FLAGS = ("generation_break", "deformation", "object_disappear")
_TRANSITION_COLUMNS = [
    *("model", "boundary_id", "algorithm_transition_stability", "llm_transition_stability"),
    *("transition_stability", "technical_boundary_score_0_100", "black_frame_ratio", "flash_count"),
    *("duplicate_frame_ratio", "freeze_max_sec", *_FLAGS, "reason", "mode", "seed"),
]
_SAMPLE_FILES = ("model_scores.csv", "transition_scores.csv")
_CASE = ["model_id", "case_id"]


def _write_official_files(
    folder: Path, cases: pd.DataFrame, observations: pd.DataFrame, scores: pd.DataFrame
) -> None:
    """Write the released evaluator's CSV files.

    As officially, a missing or unusable video has no row. Seeds are averaged, except for transitions.
    """
    usable = cases.dropna(subset="duration_s").drop_duplicates(_CASE)
    values = scores.set_index([*_CASE, "metric"])["value"].to_dict()
    parts = observations[observations["status"] == Status.COMPUTED].itertuples()
    computed = grouped(parts, lambda part: (part.model_id, part.case_id))
    rows, transitions = [], []
    for case in usable.to_dict("records"):
        own = computed.get((case["model_id"], case["case_id"]), [])
        rows.append(_model_row(case, own, values))
        transitions += [{"sample_id": rows[-1]["sample_id"]} | row for row in _transition_rows(own)]
    table = pd.DataFrame(rows, columns=[*_MODEL_COLUMNS, *_OWN_COLUMNS, "balanced_score"])
    table.insert(0, "sample_output_dir", [f"samples/{safe_name(name)}" for name in table["sample_id"]])
    table = table.sort_values(["sample_id", "model"], ignore_index=True)
    _write_samples(folder, table, pd.DataFrame(transitions, columns=["sample_id", *_TRANSITION_COLUMNS]))
    write_own_csv(table.drop(columns="balanced_score"), folder / "all_model_scores.csv", folder)
    write_own_csv(_balanced(table), folder / "balanced_sample_model_scores.csv", folder)
    groups = table.dropna(subset="balanced_score").groupby(["task", "category", "model", "mode"])[
        "balanced_score"
    ]
    by_scenario = groups.agg(score="mean", n="count").round(6).reset_index()
    write_own_csv(
        by_scenario[["task", "category", "model", "score", "n", "mode"]],
        folder / "scenario_balanced_scores.csv",
        folder,
    )


def _write_samples(folder: Path, table: pd.DataFrame, transitions: pd.DataFrame) -> None:
    current = {folder / place for place in table["sample_output_dir"]}
    for stale in {file.parent for file in folder.glob(f"samples/*/{_SAMPLE_FILES[0]}")} - current:
        for name in _SAMPLE_FILES:
            OwnFiles(folder).remove(stale / name)
        with suppress(OSError):  # it holds files of the user's
            stale.rmdir()
    for (place, sample_id), rows in table.groupby(["sample_output_dir", "sample_id"]):
        write_own_csv(rows[[*_MODEL_COLUMNS, *_OWN_COLUMNS]], folder / place / _SAMPLE_FILES[0], folder)
        own = transitions[transitions["sample_id"] == sample_id]
        write_own_csv(own[_TRANSITION_COLUMNS], folder / place / _SAMPLE_FILES[1], folder)


def _model_row(case: dict[str, Any], computed: list[Any], values: dict[Any, float]) -> dict[str, Any]:
    def value(metric: str, places: int = 4) -> float:
        return round(values.get((case["model_id"], case["case_id"], metric), math.nan), places)

    taxonomy, events = json.loads(case["taxonomy"]), len(json.loads(case["updates"]))
    evaluators = {part.metric: part.evaluator for part in computed}
    asked = [part.detail for part in computed if part.metric == "VQA"]
    return {
        "sample_id": taxonomy["sample_id"],
        "model": case["model_id"],
        "audio_available": case["has_audio"],
        "audio_score": value("Audio"),
        **{f"{name}_mos": value(metric) for name, metric in _AUDIO.items()},
        **{f"{name}_norm": round((value(metric) - 1) / 4, 4) for name, metric in _AUDIO.items()},
        **{name: value(metric) for name, metric in _VIDEO.items()},
        "iv1_clip" if case["mode"] == "official" else "iv1_mos": value("IV1"),
        "imgalign_clip": value("ImgAlign"),
        "event_count": events,
        "boundary_count": events - 1,
        "qa_included": not math.isnan(value("VQA")),
        "qa_source": "; ".join(dict.fromkeys(json.loads(detail)["questions_from"] for detail in asked)),
        "metric_sources": json.dumps(evaluators, ensure_ascii=False, sort_keys=True),
        **{name: evaluators.get(metric) for name, metric in _BACKENDS.items()},
        "task": case["track"].lower(),
        "category": taxonomy["scenario"],
        "mode": case["mode"],
        "balanced_score": value("Balanced", 6),
    }


def _transition_rows(computed: list[Any]) -> list[dict[str, Any]]:
    """Return a row for each boundary between events.

    A boundary that the judge did not rate keeps the detector's columns.
    """
    judged = {(row.seed, row.part): row for row in computed if row.metric == "Trans"}
    rows = []
    for detector in (row for row in computed if row.metric == "Trans-Detector"):
        found, verdict = json.loads(detector.detail), judged.get((detector.seed, detector.part))
        row = {
            "model": detector.model_id,
            "boundary_id": detector.part,
            "algorithm_transition_stability": round(as_rating(detector.value), 4),
            "technical_boundary_score_0_100": detector.value,
            "black_frame_ratio": found["black_ratio"],
            "flash_count": found["flashes"],
            "duplicate_frame_ratio": found["duplicate_ratio"],
            "freeze_max_sec": found["freeze_s"],
            "mode": detector.mode,
            "seed": detector.seed,
        }
        if verdict:
            detail = json.loads(verdict.detail)
            row |= {"llm_transition_stability": detail["rating"], "transition_stability": verdict.value}
            row |= {name: detail[name] >= 0.5 for name in _FLAGS} | {"reason": verdict.reason}
        rows.append(row)
    return rows


def _balanced(table: pd.DataFrame) -> pd.DataFrame:
    columns = {metric: column for column, metric in _VIDEO.items() if metric in TO_100}
    sources = table[list(columns.values())].astype(float)
    parts = (sources * [TO_100[metric] for metric in columns]).round(6)
    parts.columns = [f"{metric.lower()}_100" for metric in columns]
    missing = ["|".join(sources.columns[row]) for row in sources.isna().to_numpy()]
    totals = {
        "balanced_score": table["balanced_score"],
        "balanced_missing_metrics": missing,
        "balanced_metric_count": parts.count(axis=1),
    }
    return table.drop(columns="balanced_score").join(parts).assign(**totals)


def write_tables(
    folder: str | Path, cases: pd.DataFrame, observations: pd.DataFrame, events: pd.DataFrame | None = None
) -> None:
    """Write a results folder's tables, and the files of the released evaluator beside them."""
    cases = cases.assign(mode=[protocol.partition("-")[0] for protocol in cases["protocol"]])
    modes = dict(zip(cases["model_id"], cases["mode"], strict=True))
    scores = case_scores(observations)
    means = task_scores(shared_scores(cases, observations))
    wide = means[means["compared"]].pivot(index=["model_id", "track"], columns="metric", values="value")
    board = means[["model_id", "track"]].drop_duplicates()
    board = board.join(wide.reindex(columns=list(metric_table())), on=["model_id", "track"])
    observations, scores, means, board = (
        table.assign(mode=table["model_id"].map(modes)) for table in (observations, scores, means, board)
    )
    shown = {"case_scores": scores, "coverage": means, "leaderboard": board}
    write_files(Path(folder), {"cases": cases, "observations": observations}, shown)
    _write_official_files(Path(folder), cases, observations, scores)


class LongAVStore(Store):
    """The shared store, writing this benchmark's tables."""

    benchmark = "LongAV-Compass"
    writer = staticmethod(write_tables)
