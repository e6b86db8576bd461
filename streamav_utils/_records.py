"""A rollout's stored record: its row of `cases`, its observations by column, and its events."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from typing import Any

import pandas as pd

from streamav_utils.errors import Status
from streamav_utils.metrics.table import DIAGNOSTICS, METRICS, family
from streamav_utils.observations import OBSERVATION_TYPES, Evaluation, typed_table

CASE_TYPES = {
    **dict.fromkeys(["model_id", "track", "case_id", "seed"], "str"),
    "step": "Int64",
    **dict.fromkeys(["prompt", "updates", "checklists", "taxonomy", "runtime"], "str"),
    **dict.fromkeys(["video_path", "audio_path"], "str"),
    **dict.fromkeys(["duration_s", "scored_s", "fps"], "float64"),
    "has_audio": "bool",
    **dict.fromkeys(["boundaries", "media_note", "profile", "protocol"], "str"),
    "interval_s": "float64",
    "paper_protocol": "bool",
    "content_hash": "str",
}
EVENT_COLUMNS = ["model_id", "case_id", "seed", "kind", "start_s", "end_s", "severity"]


def as_columns(table: pd.DataFrame) -> dict[str, list[Any]]:
    return table.astype(object).where(table.notna(), None).to_dict("list")


def merge_observations(records: Iterable[dict[str, Any]]) -> pd.DataFrame:
    columns: dict[str, list[Any]] = {name: [] for name in OBSERVATION_TYPES}
    for record in records:
        for name, values in record.get("observations", {}).items():
            columns[name] += values
    return typed_table(columns, OBSERVATION_TYPES)


def replace_metrics(stored: dict[str, list[Any]] | None, new: pd.DataFrame) -> pd.DataFrame:
    """New rows replace stored ones, but a machine that lacks a model or key does not erase what another scored."""

    def metrics(rows: pd.DataFrame, *statuses: Status) -> set[str]:
        return set(rows.loc[rows["status"].isin(statuses), "metric"])

    old = typed_table(stored, OBSERVATION_TYPES)
    settled = set(old["metric"]) - metrics(old, Status.UNAVAILABLE, Status.EVALUATOR_FAILURE)
    new = new[~new["metric"].isin(settled & metrics(new, Status.UNAVAILABLE))]
    order = {name: place for place, name in enumerate(METRICS)}
    merged = pd.concat([old[~old["metric"].isin(new["metric"])], new], ignore_index=True)
    return merged.sort_values("metric", key=lambda names: names.map(order), kind="stable", ignore_index=True)


def rollout_events(observations: pd.DataFrame, series: pd.DataFrame) -> list[dict[str, Any]] | None:
    from streamav_utils.analysis.events import find_events

    computed = observations.loc[observations["status"] == "computed", "metric"]
    if not computed.isin(family(DIAGNOSTICS)).any():
        return None
    return json.loads(find_events(observations, series).to_json(orient="records"))


def named_events(records: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    for record in records:
        whose = {name: record["case"][name] for name in EVENT_COLUMNS[:3]}
        yield from (whose | event for event in record["events"] or ())


def case_row(evaluation: Evaluation, parameters: dict[str, Any], paper_protocol: bool) -> dict[str, Any]:
    rollout, case, media, timeline = (
        evaluation.rollout,
        evaluation.rollout.case,
        evaluation.media,
        evaluation.timeline,
    )
    boundaries = rollout.boundaries(media.fps, media.duration_s) if media else None
    return {
        "model_id": rollout.model_id,
        "track": case.track,
        "case_id": case.case_id,
        "seed": rollout.seed,
        "step": rollout.step,
        "prompt": case.prompt,
        "updates": json.dumps([asdict(update) for update in case.updates], ensure_ascii=False),
        "checklists": json.dumps(case.checklists, ensure_ascii=False),
        "taxonomy": json.dumps(case.taxonomy, ensure_ascii=False),
        "runtime": json.dumps(rollout.runtime and asdict(rollout.runtime)),
        "video_path": rollout.video_path and str(rollout.video_path.absolute()),
        "audio_path": rollout.audio_path and str(rollout.audio_path.absolute()),
        "duration_s": media and media.duration_s,
        "scored_s": timeline and timeline.whole.end_s,
        "fps": media and media.fps,
        "has_audio": bool(media and media.audio),
        "boundaries": json.dumps([] if boundaries is None else boundaries.round(4).tolist()),
        "media_note": "; ".join(media.notes(timeline.whole)) if media and timeline else "",
        "profile": parameters["profile"]["name"],
        "protocol": parameters["protocol"],
        "interval_s": parameters["interval"],
        "paper_protocol": paper_protocol,
        "content_hash": media and media.content_hash,
    }
