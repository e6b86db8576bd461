"""Reading back what the judge was asked and what it said."""

import json
from collections.abc import Mapping
from typing import Any

import pandas as pd


def records(observations: pd.DataFrame, verdicts: Mapping[str, Any], metric: str) -> list[dict[str, Any]]:
    """Return the requests and replies behind one rollout's rows of a metric, each with its row's `part`.

    With repeats, only the first is given.
    """
    rows = observations[observations["metric"] == metric]
    return [
        verdicts[key] | {"part": part}
        for part, detail in zip(rows["part"], rows["detail"], strict=True)
        for key in json.loads(detail).get("verdicts", ())
        if key in verdicts and verdicts[key]["repeat"] == 0
    ]


def request_text(record: Mapping[str, Any]) -> str:
    """Return a record's request as text to read: the media, then the instruction."""
    request, lines = record["request"], []
    for item in request["media"]:
        if "span" in item:
            lines.append("{kind} clip, {0:g} to {1:g} s".format(*item["span"], kind=item["kind"]))
            lines[-1] += "" if item["kind"] == "A" else f": {item['fps']:g} frames a second"
    return "\n".join([*lines, "", request.get("system", "")])


def judge_variance(observations: pd.DataFrame) -> pd.DataFrame:
    """Return how far repeats of a call differ, by metric: the mean `variance` over `parts`, and its root `sd`.

    Empty unless the profile sets `judge.repeats` to 2 or more.
    """
    variances = [json.loads(detail).get("judge_variance") for detail in observations["detail"]]
    repeated = observations.assign(variance=pd.array(variances, dtype="float64")).dropna(subset="variance")
    table = repeated.groupby("metric", sort=False)["variance"].agg(parts="count", variance="mean")
    return table.assign(sd=table["variance"] ** 0.5)
