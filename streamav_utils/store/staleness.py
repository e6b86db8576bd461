"""What a score depends on, and which stored scores a new run keeps."""

import json
from dataclasses import dataclass, field, replace
from typing import Any

from streamav_utils.cases import Case, Update
from streamav_utils.errors import FAULTS, Status
from streamav_utils.files import digest
from streamav_utils.grouping import grouped
from streamav_utils.observations import OBSERVATION_TYPES, Evaluation
from streamav_utils.rollouts import ChunkLayout, Rollout, Runtime
from streamav_utils.store.records import Record, Row, as_rows, case_row


def new_record(evaluation: Evaluation, parameters: dict[str, Any]) -> Record:
    """Return an evaluation as a record, in which each row says what it depends on.

    `parameters` gives the run's `settings` by name, and for each metric the inputs that it `reads`.
    """
    rollout = evaluation.rollout
    case = case_row(rollout, parameters, evaluation.media, evaluation.timeline)
    inputs = setting_digests(parameters)
    if evaluation.media:
        inputs |= case_digests(case) | {name: digest(value)[:8] for name, value in evaluation.inputs.items()}
    rows = [
        row | {"depends_on": depends_on(row["metric"], inputs, parameters, _dependencies([row]))}
        for row in as_rows(evaluation.observations[list(OBSERVATION_TYPES)])
    ]
    given = {
        "duration_s": rollout.case.duration_s,
        "chunks": rollout.chunks and vars(rollout.chunks),
        "boundaries_s": rollout.boundaries_s and list(rollout.boundaries_s),
    }
    return Record(case, rows, parameters["source"], inputs, evaluation.signals, given)


def setting_digests(parameters: dict[str, Any]) -> dict[str, str]:
    """Return a digest of each of a run's settings, by name."""
    settings = parameters.get("settings", {"settings": parameters["protocol"]})
    return {name: digest(value)[:8] for name, value in settings.items()}


def case_digests(case: Row) -> dict[str, str]:
    """Return a digest of each fact about a rollout that a score can depend on, by name."""
    updates = [update | {"taxonomy": None} for update in json.loads(case["updates"])]
    values = {
        "video": case["content_hash"],
        "scored length": case["scored_s"],
        "track": case["track"],
        "prompts": [case["prompt"], updates, json.loads(case["checklists"])],
        "switch times": [float(update["start_s"]) for update in updates],
        "chunk boundaries": case["boundaries"],
        "timing": case["runtime"],
    }
    return {name: digest(value)[:8] for name, value in values.items()}


def depends_on(
    metric: str, inputs: dict[str, str], parameters: dict[str, Any], read: dict[str, str] | None = None
) -> str:
    """Return the `depends_on` JSON of a metric's row. `read` is what a user's code read to make it."""
    names = parameters.get("reads", {}).get(metric, inputs)
    return json.dumps(
        {name: inputs[name] for name in names if name in inputs} | (read or {}), separators=(",", ":")
    )


def _dependencies(rows: list[Row]) -> dict[str, str]:
    """Return the digests of all that these rows depend on, by name."""
    return {name: value for row in rows for name, value in json.loads(row["depends_on"] or "{}").items()}


def with_stored_inputs(rollout: Rollout, record: Record) -> Rollout:
    """Return the rollout with its stored prompts, chunk layout and timing wherever it is given none."""
    stored, case = record.case, rollout.case
    if case.prompt is None and not case.updates and not case.checklists:
        updates = tuple(Update(**update) for update in json.loads(stored["updates"]))
        checklists, taxonomy = json.loads(stored["checklists"]), json.loads(stored["taxonomy"])
        duration_s = case.duration_s or record.given.get("duration_s")
        case = Case(case.case_id, stored["prompt"], updates, duration_s, checklists, taxonomy | case.taxonomy)
    if rollout.runtime is None and (timing := json.loads(stored["runtime"])):
        rollout = replace(rollout, runtime=Runtime(**timing))
    if rollout.chunks is None and rollout.boundaries_s is None:
        layout, listed = record.given.get("chunks"), record.given.get("boundaries_s")
        boundaries_s = None if listed is None else tuple(listed)
        rollout = replace(rollout, chunks=layout and ChunkLayout(**layout), boundaries_s=boundaries_s)
    return replace(rollout, case=case, step=stored["step"] if rollout.step is None else rollout.step)


@dataclass
class Merged:
    """A merged record, and what the merge changed.

    `lost` says why each metric's stored score went, `setbacks` holds the new failures that a stored score
    outlived, and `fresh` names the metrics that have new rows.
    """

    record: Record
    lost: dict[str, str] = field(default_factory=dict)
    setbacks: list[Row] = field(default_factory=list)
    fresh: set[str] = field(default_factory=set)


def merge(old: Record | None, new: Record) -> Merged:
    """Merge a rollout's new scores with its stored ones.

    New rows replace stored ones, unless they are failures. Other stored rows stay while their inputs do.
    """
    stored = grouped(old.rows if old else [], lambda row: row["metric"])
    scored = old.scored() if old else []
    merged, rows = Merged(new), {}
    for metric, own in stored.items():
        before = _dependencies(own)
        now = new.inputs | _dependencies([row for row in new.rows if row["metric"] == metric])
        if changed := [name for name, value in before.items() if now.get(name, value) != value]:
            merged.lost |= {metric: f"its {' and '.join(changed)} changed"} if metric in scored else {}
        else:
            rows[metric] = own
    survivors = bool(set(rows) & set(scored))
    for metric, own in grouped(new.rows, lambda row: row["metric"]).items():
        kept = rows.get(metric, [])
        rows[metric] = _rows_to_keep(kept, own)
        if rows[metric] is not kept:
            merged.fresh.add(metric)
        merged.setbacks += [row for row in own if row["status"] in FAULTS and row not in rows[metric]]
        if not _values(kept) <= _values(rows[metric]):
            merged.lost[metric] = "scored again, with another result"
    record = replace(new, rows=[row for own in rows.values() for row in own])
    if old and survivors and not new.case["content_hash"] and not new.imported_from:
        # The video is unusable now, so what it was scored with stands.
        settings = {name: new.case[name] for name in ("profile", "protocol", "interval_s")}
        record = replace(record, case=old.case | settings, inputs=old.inputs | new.inputs, given=old.given)
    signals = (old.signals if old else {}) | {metric: new.signals.get(metric, []) for metric in merged.fresh}
    record.signals = {metric: names for metric, names in signals.items() if metric in rows and names}
    same_protocol = old and old.case["protocol"] == new.case["protocol"]
    record.rows = [
        row
        | {"track": record.case["track"]}
        | ({} if same_protocol or row["metric"] in merged.fresh else {"paper_protocol": False})
        for row in record.rows
    ]
    record.case = record.case | {"paper_protocol": any(row["paper_protocol"] for row in record.rows)}
    merged.record = record
    return merged


def _values(rows: list[Row]) -> set[tuple[str, float]]:
    return {(row["part"], row["value"]) for row in rows if row["status"] == Status.COMPUTED}


def _rows_to_keep(stored: list[Row], new: list[Row]) -> list[Row]:
    """Return the rows to keep of one metric. If some parts failed each time, those that succeeded add up."""

    def failed(rows: list[Row]) -> bool:
        return any(row["status"] in FAULTS for row in rows)

    if stored and not failed(stored):
        # Judging a case again in a sample's round does not turn a whole study into a sample.
        return stored if failed(new) or (new[0]["sample"] and not stored[0]["sample"]) else new
    scored = {row["part"]: row for row in stored if row["status"] == Status.COMPUTED}
    if failed(new) and not scored.keys() <= {row["part"] for row in new}:
        return stored
    return [scored.get(row["part"], row) if row["status"] in FAULTS else row for row in new]
