"""When each failure of a rollout starts and ends, from its stored observations and curves."""

import json
from collections.abc import Callable, Iterable, Iterator
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd

from streamav_utils.metrics.detectors.events import grade, runs
from streamav_utils.observations import ROLLOUT, series_table
from streamav_utils.timeline import PAPER_INTERVAL_S, split

LASTING_S = 2.0
_TOUCHING_S = 0.1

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
_MODES_AND_CLAUSES = {
    "freeze": (_QUALITY, "the picture freezes"),
    "black": (_QUALITY, "the picture goes black"),
    "flash": (_QUALITY, "the picture flashes white"),
    "dropout": (_QUALITY, "the sound drops out"),
    "click": (_QUALITY, "the sound clicks"),
    "loudness_jump": (_QUALITY, "the loudness jumps"),
    "cut": (_INCONSISTENCY, "the picture cuts abruptly"),
    "seam": (_BOUNDARY, "the picture jumps between chunks"),
    "audio_seam": (_BOUNDARY, "the sound jumps between segments"),
    "rough_transition": (_BOUNDARY, "a prompt switch is rough"),
    "decay": (_QUALITY, "the picture decays"),
    "noise": (_QUALITY, "the picture is only noise"),
    "loop": (_QUALITY, "the video repeats itself"),
    "low_quality": (_QUALITY, "the judge sees major faults"),
    "silence": (_QUALITY, "the sound is silent"),
    "crackle": (_QUALITY, "the sound crackles"),
    "clipping": (_QUALITY, "the sound clips"),
    "desync": (_SYNC, "sound and picture are out of step"),
    "instruction_drift": (_INSTRUCTION, "the video strays from its prompt"),
    "missed_update": (_UPDATE, "a new prompt is not seen to take effect"),
    "late_update": (_UPDATE, "a new prompt is followed late"),
    "lost_state": (_STATE, "earlier changes are lost"),
    "forgotten_history": (_HISTORY, "an earlier moment is forgotten"),
}
KINDS = {kind: mode for kind, (mode, _) in _MODES_AND_CLAUSES.items()}
"""Each kind's failure mode. A sudden fault within 1 s of a prompt update is a boundary discontinuity."""

CHANGE = "change"
"""The `failure_mode` of a drift from the opening. A moving camera or a new subject drifts too, so it is no failure."""

DRIFT_KINDS = ("colour_drift", "identity_drift", "detail_loss")
_SUDDEN = ("freeze", "black", "flash", "dropout", "click", "loudness_jump", "cut")
_OF_ONE_UPDATE = ("missed_update", "late_update", "lost_state", "forgotten_history", "rough_transition")
EVENT_TYPES = {
    "kind": "str",
    **dict.fromkeys(["start_s", "end_s", "severity"], "float64"),
    **dict.fromkeys(["failure_mode", "metric"], "str"),
    "lasting": "bool",
    "note": "str",
}
DESYNC_S, _AGREEMENT_S = 0.3, 0.5
_LATE_S = 5.0
MAJOR_FAULTS, _FALL = 2.0, 1.0
# A value with one of these flags is a guess, and gives no event. So is an offset with any flag.
_GUESSES = ("weak_judge", "ambiguous", "few_frames")
_OFFSETS = ("AVSync", "AVSync-Dense")
UNSURE_OFFSETS = ("region-bands", "onset-motion")
"""The evaluators of AVSync that use no model. They are too often wrong to make an event."""
DENSE_OFFSET = "AVSync-Dense offset"
LOW_SCORES = {
    **dict.fromkeys(["VQ", "AQ"], "low_quality"),
    **dict.fromkeys(["VUF", "AUF"], "missed_update"),
    **dict.fromkeys(["VSR", "ASR"], "lost_state"),
    **dict.fromkeys(["PVC", "PAC"], "rough_transition"),
    "HDF": "forgotten_history",
}

_SOUGHT = {
    "decay": ["Decay"],
    "noise": ["Noise"],
    "black": ["Black"],
    "freezes": ["Freeze"],
    "loops": ["PictureLoop", "SoundLoop"],
    "flashes": ["Flashes"],
    "cuts": ["Cuts"],
    "seams": ["Seam", "AudioSeam"],
    "dropouts": ["Dropouts"],
    "clicks": ["Clicks"],
    "clipping": ["Clipping"],
    "loudness jumps": ["LoudnessJumps"],
    "sound out of step": [*_OFFSETS],
    "low ratings by the judge": [*LOW_SCORES, "PVRL", "PARL", "VID", "AID"],
}

_Record = dict[str, Any]


def describe(kind: str) -> str:
    """Return a kind of event as a clause, such as "the picture freezes". A user's own kind keeps its name."""
    return _MODES_AND_CLAUSES[kind][1] if kind in KINDS else kind.replace("_", " ")


def find_events(observations: pd.DataFrame, series: pd.DataFrame) -> pd.DataFrame:
    """Return one rollout's events in time order, from its observations and curves.

    Any metric may list events in its `detail`, each with `kind`, `start_s` and `end_s`. Others follow from
    low judged scores and from offsets. A value that is flagged as a guess gives none.

    `severity` runs from 0 to 1 and orders the events of one kind. `metric` is where an event came
    from. One metric's events of one kind are joined where they touch, also across intervals, but each failed
    update is an event of its own. An event is `lasting`, and so a break, if it goes on for `LASTING_S`.
    A mere change never is, nor is a rough transition, which is judged on 4 s.
    """
    return pd.DataFrame(_found(_rows(observations), series), columns=list(EVENT_TYPES)).astype(EVENT_TYPES)


def all_events(observations: pd.DataFrame, series: Callable[[str, str, str], pd.DataFrame]) -> pd.DataFrame:
    """Return `find_events` for many rollouts, each named by `model_id, case_id, seed`. `series` loads one's curves."""
    rollouts: dict[tuple[str, ...], list[_Record]] = {}
    for row in _rows(observations):
        rollouts.setdefault(tuple(row[name] for name in ROLLOUT), []).append(row)
    found, no_series = [], series_table({})
    for key, rows in sorted(rollouts.items()):
        curves = series(*key) if any(row["metric"] == "AVSync-Dense" for row in rows) else no_series
        found += [dict(zip(ROLLOUT, key, strict=True)) | event for event in _found(rows, curves)]
    types = dict.fromkeys(ROLLOUT, "str") | EVENT_TYPES
    return pd.DataFrame(found, columns=list(types)).astype(types)


def searching_metrics(events: pd.DataFrame) -> set[str]:
    """Return the metrics that look for events. A user's own is known to look once it has found one of `events`."""
    return set(events.get("metric", ())).union(*_SOUGHT.values())


def sought(observations: pd.DataFrame, events: pd.DataFrame) -> list[str]:
    """Return in words what the metrics of some computed observations look for."""
    used = set(observations.loc[~_guessed(observations), "metric"]) & searching_metrics(events)
    known = [words for words, metrics in _SOUGHT.items() if used.intersection(metrics)]
    return known + [f"the events of {name}" for name in sorted(used.difference(*_SOUGHT.values()))]


def searched(observations: pd.DataFrame, events: pd.DataFrame) -> pd.DataFrame:
    """Return the `model_id, case_id, seed` of the rollouts in which events were looked for.

    Only these may count as free of failures.
    """
    rows = observations[observations["metric"].isin(searching_metrics(events))]
    rows = rows[rows["status"] == "computed"]
    tables = [rows.loc[~_guessed(rows), ROLLOUT], *([events[ROLLOUT]] if len(events) else [])]
    return pd.concat(tables).drop_duplicates(ignore_index=True)


def _guessed(rows: pd.DataFrame) -> pd.Series:
    flags = rows["flag"].fillna("")
    unsure = (flags != "") | rows["evaluator"].isin(UNSURE_OFFSETS)
    return flags.isin(_GUESSES) | (rows["metric"].isin(_OFFSETS) & unsure)


def _rows(observations: pd.DataFrame) -> list[_Record]:
    computed = observations[observations["status"] == "computed"]
    records = computed.assign(guessed=_guessed(computed)).to_dict("records")
    return [row | {"detail": json.loads(row.get("detail") or "{}")} for row in records]


def _found(rows: list[_Record], series: pd.DataFrame) -> list[_Record]:
    believed = [row for row in rows if not row["guessed"]]
    found = _joined([*_listed(believed), *_desyncs(rows, series), *_judged(believed)])
    return list(map(_classified, sorted(found, key=itemgetter("start_s", "kind", "metric"))))


def _listed(rows: list[_Record]) -> Iterator[_Record]:
    """Yield the events that the rows list in their `detail`.

    A stored diagnostic may carry the events of others. A metric's own row outranks those.
    """
    scored = {row["metric"] for row in rows}
    for row in rows:
        for listed in row["detail"].get("events", ()):
            event = {"metric": row["metric"], "severity": 1.0, "note": ""} | listed
            if event["metric"] == row["metric"] or event["metric"] not in scored:
                yield event


def _classified(event: _Record) -> _Record:
    kind = event["kind"]
    if kind in DRIFT_KINDS:
        return event | {"failure_mode": CHANGE, "lasting": False}
    mode = _BOUNDARY if event.get("at_update") and kind in _SUDDEN else KINDS.get(kind, "other")
    return event | {
        "failure_mode": event.get("failure_mode") or mode,
        "lasting": event["end_s"] - event["start_s"] >= LASTING_S - 1e-6 and kind != "rough_transition",
    }


def _event(kind: str, row: _Record, severity: float, note: str, **changes: float) -> _Record:
    where = {name: row[name] for name in ("start_s", "end_s", "metric")}
    return {"kind": kind, "severity": round(severity, 3), "note": note} | where | changes


def _joined(events: Iterable[_Record]) -> list[_Record]:
    """Return the events with each run of touching ones made into one, as bad as the worst of them."""
    joined: list[_Record] = []
    for event in sorted(events, key=itemgetter("metric", "kind", "start_s")):
        if joined and _continues(last := joined[-1], event):
            worse = max(last, event, key=itemgetter("severity"))
            beginning = {"start_s": last["start_s"], "at_update": last.get("at_update")}
            joined[-1] = worse | beginning | {"end_s": max(last["end_s"], event["end_s"])}
        else:
            joined.append(event)
    return joined


def _continues(earlier: _Record, later: _Record) -> bool:
    """Return whether an event has the metric and kind of an earlier one, and touches it."""
    if (earlier["metric"], earlier["kind"]) != (later["metric"], later["kind"]):
        return False
    if later["kind"] in _OF_ONE_UPDATE:
        return later["start_s"] == earlier["start_s"]
    # Sampled frames fall on the video's own, so events of one sample each can miss each other by a frame.
    # Brief events, such as a strobe's flashes, get less slack. Times are rounded to the millisecond.
    shorter_s = min(event["end_s"] - event["start_s"] for event in (earlier, later))
    return later["start_s"] - earlier["end_s"] <= min(_TOUCHING_S, shorter_s / 4) + 1.5e-3


def _desyncs(rows: list[_Record], series: pd.DataFrame) -> list[_Record]:
    """Return the desync events: from the dense offsets if there are any, which place them better than intervals do."""
    dense = series[series["signal"] == DENSE_OFFSET].sort_values("time_s")
    if len(dense) > 1:
        flagged = [row for row in rows if row["metric"] == "AVSync-Dense" and row["guessed"]]
        for row in flagged:
            dense.loc[dense["time_s"].between(row["start_s"], row["end_s"]), "value"] = 0
        return list(_dense_desyncs(dense["time_s"].to_numpy(), dense["value"].to_numpy()))
    return [
        _event("desync", row, grade(row["value"], 2), f"{row['value']:.2f} s out")
        for row in rows
        if row["metric"] == "AVSync"
        and not row["guessed"]
        and _out_together(np.array(row["detail"].get("offsets_s", [row["value"]])))
    ]


def _out_together(offsets_s: np.ndarray) -> bool:
    """Return whether some offsets are all large, and agree.

    Where sound has nothing to mark time by, Synchformer guesses, and its guesses disagree.
    """
    return bool(np.abs(offsets_s).min() >= DESYNC_S and np.ptp(offsets_s) <= _AGREEMENT_S)


def _dense_desyncs(times: np.ndarray, offsets_s: np.ndarray) -> Iterator[_Record]:
    """Yield a desync event for each run of windows that are out together.

    Each time is the middle of a window. One window alone is not believed.
    """
    half_s = float(np.median(np.diff(times))) / 2
    pairs = [_out_together(offsets_s[index : index + 2]) for index in range(len(times) - 1)]
    for first, last in runs(np.array(pairs)):
        offset_s = float(np.median(np.abs(offsets_s[first : last + 1])))
        start_s, end_s = round(max(0, times[first] - half_s), 3), round(times[last] + half_s, 3)
        where = {"start_s": start_s, "end_s": end_s, "metric": "AVSync-Dense"}
        yield _event("desync", where, grade(offset_s, 2), f"{offset_s:.2f} s out")


def _judged(rows: list[_Record]) -> Iterator[_Record]:
    """Yield the events that judged scores show. A score of 2 or less means major faults."""
    for row in rows:
        metric, value, detail = row["metric"], row["value"], row["detail"]
        score, length_s = detail.get("judge_score", value), row["end_s"] - row["start_s"]
        if metric in LOW_SCORES and score <= MAJOR_FAULTS:
            yield _event(LOW_SCORES[metric], row, grade(5 - score, 4), row["reason"])
        elif metric in ("PVRL", "PARL") and value >= min(_LATE_S, length_s / 2):
            note, end_s = f"achieved after {value:g} s", row["start_s"] + value
            yield _event("late_update", row, grade(value, length_s), note, end_s=end_s)
        elif metric in ("VID", "AID") and detail.get("signed", 0) <= -_FALL:
            # Only the last interval is compared with the first, so the drift began by then.
            start_s = split(length_s, _interval_s(rows, length_s))[-1].start_s
            yield _event(
                "instruction_drift", row, grade(-detail["signed"], 4), row["reason"], start_s=start_s
            )


def _interval_s(rows: list[_Record], whole_s: float) -> float:
    stated = (row["detail"]["interval_s"] for row in rows if "interval_s" in row["detail"])
    return next(stated, PAPER_INTERVAL_S if whole_s >= 1.5 * PAPER_INTERVAL_S else whole_s / 2)
