"""When each failure of a rollout starts and ends, from its stored observations and curves."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from streamav_utils.metrics._diagnostics.events import grade, runs
from streamav_utils.metrics.table import DIAGNOSTICS, family
from streamav_utils.timeline import PAPER_INTERVAL_S

LASTING_S = 2.0

FAILURE_MODES = (
    "instruction drift",
    "quality degradation",
    "visual inconsistency",
    "audio-video drift",
    "update failure",
    "state loss",
    "history reuse failure",
    "boundary discontinuity",
)
"""The eight of the StreamAV-Bench paper's section 4.3, under short names of ours."""

_INSTRUCTION, _QUALITY, _INCONSISTENCY, _SYNC, _UPDATE, _STATE, _HISTORY, _BOUNDARY = FAILURE_MODES
_SUDDEN = {
    **dict.fromkeys(["freeze", "black", "flash", "dropout", "click", "loudness_jump"], _QUALITY),
    "cut": _INCONSISTENCY,
    **dict.fromkeys(["seam", "audio_seam", "rough_transition"], _BOUNDARY),
}
KINDS = _SUDDEN | {
    **dict.fromkeys(["colour_drift", "detail_loss", "loop", "low_quality"], _QUALITY),
    **dict.fromkeys(["silence", "crackle", "clipping"], _QUALITY),
    "identity_drift": _INCONSISTENCY,
    "desync": _SYNC,
    "instruction_drift": _INSTRUCTION,
    "missed_update": _UPDATE,
    "late_update": _UPDATE,
    "lost_state": _STATE,
    "forgotten_history": _HISTORY,
}
"""Each kind's failure mode. A sudden fault within 1 s of a prompt update is a boundary discontinuity."""

_TYPES = {
    "kind": "str",
    **dict.fromkeys(["start_s", "end_s", "severity"], "float64"),
    **dict.fromkeys(["failure_mode", "metric"], "str"),
    "lasting": "bool",
    "note": "str",
}
_DESYNC_S, _AGREEMENT_S = 0.3, 0.5
_LATE_S = 5.0
_MAJOR_FAULTS, _FALL = 2.0, 1.0
# Only the in-process judge has its precision in its name.
_SMALL_JUDGE = re.compile(r" (fp32|bf16|fp16)\b")
_DENSE_OFFSET = "AVSync-Dense offset"
_LOW_SCORES = {
    **dict.fromkeys(["VQ", "AQ"], "low_quality"),
    **dict.fromkeys(["VUF", "AUF"], "missed_update"),
    **dict.fromkeys(["VSR", "ASR"], "lost_state"),
    **dict.fromkeys(["PVC", "PAC"], "rough_transition"),
    "HDF": "forgotten_history",
}

_Record = dict[str, Any]


def find_events(observations: pd.DataFrame, series: pd.DataFrame) -> pd.DataFrame:
    """One rollout's events in time order.

    `severity` runs from 0 to 1 and orders the events of one kind. `metric` is where an event came
    from. It is `lasting` if it goes on for `LASTING_S`; a rough transition, judged on 4 s, never is.
    """
    rows = [
        row | {"detail": json.loads(row.get("detail") or "{}")}
        for row in observations[observations["status"] == "computed"].to_dict("records")
    ]
    diagnostics = family(DIAGNOSTICS)
    found = [
        event for row in rows if row["metric"] in diagnostics for event in row["detail"].get("events", ())
    ]
    found += [*_desyncs(rows, series), *_joined(_judged(rows))]
    unique = {(event["start_s"], event["kind"], event["metric"]): event for event in found}
    return pd.DataFrame([_classified(unique[key]) for key in sorted(unique)], columns=list(_TYPES)).astype(
        _TYPES
    )


def _classified(event: _Record) -> _Record:
    kind = event["kind"]
    return event | {
        "failure_mode": _BOUNDARY if event.get("at_update") and kind in _SUDDEN else KINDS[kind],
        "lasting": event["end_s"] - event["start_s"] >= LASTING_S - 1e-6 and kind != "rough_transition",
    }


def _event(kind: str, row: _Record, severity: float, note: str, **changes: float) -> _Record:
    where = {name: row[name] for name in ("start_s", "end_s", "metric")}
    return {"kind": kind, "severity": round(severity, 3), "note": note} | where | changes


def _joined(events: Iterable[_Record]) -> list[_Record]:
    """Neighbouring intervals with the same fault are one event, as bad as the worse. Updates stay apart."""
    joined: list[_Record] = []
    for event in sorted(events, key=lambda event: (event["metric"], event["start_s"])):
        last = joined[-1] if joined else {}
        if event["kind"] in ("desync", "low_quality") and (last.get("metric"), last.get("end_s")) == (
            event["metric"],
            event["start_s"],
        ):
            worse = max(last, event, key=lambda one: one["severity"])
            joined[-1] = worse | {"start_s": last["start_s"], "end_s": event["end_s"]}
        else:
            joined.append(event)
    return joined


def _desyncs(rows: list[_Record], series: pd.DataFrame) -> list[_Record]:
    """From the dense offsets where they exist, which place it better than an interval does."""
    dense = series[series["signal"] == _DENSE_OFFSET].sort_values("time_s")
    if len(dense) > 1:
        flagged = [row for row in rows if row["metric"] == "AVSync-Dense" and row["detail"].get("flag")]
        for row in flagged:
            dense.loc[dense["time_s"].between(row["start_s"], row["end_s"]), "value"] = 0
        return list(_dense_desyncs(dense["time_s"].to_numpy(), dense["value"].to_numpy()))
    return _joined(
        _event("desync", row, grade(row["value"], 2), f"{row['value']:.2f} s out")
        for row in rows
        if row["metric"] == "AVSync"
        and not row["detail"].get("flag")
        and _out_together(np.array(row["detail"].get("offsets_s", [row["value"]])))
    )


def _out_together(offsets_s: np.ndarray) -> bool:
    """Where sound has nothing to mark time by, Synchformer guesses, and its guesses disagree."""
    return bool(np.abs(offsets_s).min() >= _DESYNC_S and np.ptp(offsets_s) <= _AGREEMENT_S)


def _dense_desyncs(times: np.ndarray, offsets_s: np.ndarray) -> Iterator[_Record]:
    """Each time is the middle of a window. One window alone is not believed."""
    half_s = float(np.median(np.diff(times))) / 2
    pairs = [_out_together(offsets_s[index : index + 2]) for index in range(len(times) - 1)]
    for first, last in runs(np.array(pairs)):
        offset_s = float(np.median(np.abs(offsets_s[first : last + 1])))
        start_s, end_s = round(max(0, times[first] - half_s), 3), round(times[last] + half_s, 3)
        where = {"start_s": start_s, "end_s": end_s, "metric": "AVSync-Dense"}
        yield _event("desync", where, grade(offset_s, 2), f"{offset_s:.2f} s out")


def _judged(rows: list[_Record]) -> Iterator[_Record]:
    """A score of 2 or less means major faults.

    The small in-process judge gives those to sound videos too, so only its falls are believed, and
    only where it is asked the same question each time.
    """
    opening: dict[str, float] = {}
    for row in sorted(rows, key=lambda row: row["start_s"]):
        metric, value, detail = row["metric"], row["value"], row["detail"]
        score, length_s = detail.get("judge_score", value), row["end_s"] - row["start_s"]
        fall, small = opening.setdefault(metric, score) - score, bool(_SMALL_JUDGE.search(row["evaluator"]))
        believed = not small or (fall >= _FALL and metric not in ("VUF", "HDF"))
        if metric in _LOW_SCORES and score <= _MAJOR_FAULTS and believed:
            yield _event(_LOW_SCORES[metric], row, grade(5 - score, 4), row["reason"])
        elif metric in ("PVRL", "PARL") and value >= min(_LATE_S, length_s / 2) and not small:
            note, end_s = f"achieved after {value:g} s", row["start_s"] + value
            yield _event("late_update", row, grade(value, length_s), note, end_s=end_s)
        elif metric in ("VID", "AID") and detail.get("signed", 0) <= -_FALL:
            # Only the last interval is compared with the first, so the drift began by then.
            start_s = row["end_s"] - _interval_s(rows, length_s)
            yield _event(
                "instruction_drift", row, grade(-detail["signed"], 4), row["reason"], start_s=start_s
            )


def _interval_s(rows: list[_Record], whole_s: float) -> float:
    stated = (row["detail"]["interval_s"] for row in rows if "interval_s" in row["detail"])
    return next(stated, min(PAPER_INTERVAL_S, whole_s / 2))
