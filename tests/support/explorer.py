"""Results folders with known scores, events and videos, for the explorer's tests."""

import json

import numpy as np
import pandas as pd

from streamav_utils.files import write_json
from streamav_utils.observations import (
    OBSERVATION_TYPES,
    UNMARKED,
    series_table,
    typed_table,
)
from streamav_utils.store.folder import write_tables
from streamav_utils.store.records import CASE_TYPES, rollout_file as _rollout_file


def numbered_frames(count, size=(96, 64)):
    """Each frame shows its index in twelve black or white bars."""
    bits = (np.arange(count)[:, None] >> np.arange(12)) & 1
    row = bits[:, np.arange(size[0]) * 12 // size[0]].astype(np.uint8) * 255
    return np.broadcast_to(row[:, None, :, None], (count, size[1], size[0], 3))


def number_of(picture):
    height, width = picture.shape[:2]
    bars = picture[height // 2, ((np.arange(12) + 0.5) * width / 12).astype(int), 1] > 127
    return int(bars @ (1 << np.arange(12)))


def rollout(model_id, case_id, seed="0", *, video=None, scores=None, events=(), seconds=20.0, **case):
    """`scores` maps a metric to its equal intervals' values, where None failed and (value, reason) is judged.

    An event is (kind, start_s, end_s, failure_mode).
    """
    whose = {"model_id": model_id, "case_id": case_id, "seed": seed}
    observations = []
    for metric, values in ({"Freeze": [0.0]} if scores is None else scores).items():
        for index, item in enumerate(values):
            value, reason = item if isinstance(item, tuple) else (item, "")
            observations.append(
                whose
                | UNMARKED
                | {
                    "track": "progressive",
                    "metric": metric,
                    "part": str(index),
                    "start_s": index * seconds / len(values),
                    "end_s": (index + 1) * seconds / len(values),
                    "value": value,
                    "status": "generation_failure" if value is None else "computed",
                    "reason": "corrupt_media: unreadable" if value is None else reason,
                    "evaluator": "made up for a test",
                    "detail": json.dumps({"verdicts": ["key"]} if reason else {}),
                    "asked": bool(reason),
                }
            )
    row = whose | {
        "track": "progressive",
        "prompt": "A test card.",
        "video_path": video and str(video),
        "duration_s": seconds,
        "scored_s": seconds,
        "has_audio": True,
        "profile": "made-up",
        "protocol": "one",
        "interval_s": 10.0,
        "paper_protocol": False,
        **{name: json.dumps(case.pop(name, [])) for name in ("updates", "boundaries")},
        "taxonomy": json.dumps(case.pop("taxonomy", {})),
    }
    found = [
        whose
        | {"kind": kind, "start_s": float(start), "end_s": float(end), "severity": 0.5, "failure_mode": mode}
        | {"metric": "Freeze", "lasting": end - start >= 2, "note": ""}
        for kind, start, end, mode in events
    ]
    return row | case, observations, found


def write_results(folder, *rollouts):
    cases, observations, events = zip(*rollouts, strict=True)
    write_tables(
        folder,
        typed_table(list(cases), CASE_TYPES),
        typed_table(sum(observations, []), OBSERVATION_TYPES),
        pd.DataFrame(sum(events, [])) if any(events) else None,
    )
    for case in cases[:20]:
        key, times = (case["model_id"], case["case_id"], case["seed"]), np.arange(0, case["scored_s"], 0.5)
        path = _rollout_file(folder, "series", *key)
        path.parent.mkdir(parents=True, exist_ok=True)
        curves = {
            name: [(times, np.sin(times / period))] for name, period in (("motion", 2), ("loudness", 5))
        }
        series_table(curves).to_parquet(path)
        write_json(_rollout_file(folder, "verdicts", *key), {"key": {"verdict": {"seen": "<i>bars</i>"}}})
    return folder
