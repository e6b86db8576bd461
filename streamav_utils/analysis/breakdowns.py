"""Scores joined to the labels of their cases and updates, for notebook 11 to break down.

A *factor* is a label's key, such as `scene_domain`, and a *level* is one of its values.
"""

import json
from collections.abc import Iterable, Sequence

import pandas as pd

from streamav_utils.analysis.scoreboard import sorted_as
from streamav_utils.analysis.wording import listed
from streamav_utils.errors import InputError, Status

_UPDATE_FIELDS = ["start_s", "prompt", "depends_on", "modality", "dependency"]
_NOT_LABELS = ["case_id", "part", "start_s", "window_end_s", "prompt", "depends_on"]
# The paper's levels, from simple to complex. Others follow in alphabetical order.
_LEVELS = (
    *("single", "multi", "dense", "atomic", "relational", "concurrent"),
    *("single-source", "multi-source", "overlapping", "independent", "adjacent", "long-range"),
    *("video-only", "audio-only", "joint audio-video"),
)


def _labels(taxonomy: dict[str, object], reserved: Iterable[str]) -> dict[str, str]:
    """Return a taxonomy's values as text. A key that would hide one of our columns gains the prefix `taxonomy.`."""
    taken = {"model_id", "track", "seed", "metric", "value", "part", *reserved}
    texts = {
        key: ", ".join(map(str, value)) if isinstance(value, list) else value
        for key, value in taxonomy.items()
    }
    return {
        f"taxonomy.{key}" if key in taken else key: str(text).strip()
        for key, text in texts.items()
        if text is not None and str(text).strip()
    }


def case_table(cases: pd.DataFrame) -> pd.DataFrame:
    """Return `case_id` and one column for each taxonomy key."""
    rows = [
        {"case_id": case_id} | _labels(json.loads(taxonomy) or {}, ["case_id"])
        for case_id, taxonomy in cases[["case_id", "taxonomy"]].drop_duplicates().to_numpy()
    ]
    return pd.DataFrame(rows).groupby("case_id").first().reset_index()


def update_table(cases: pd.DataFrame, *, per_rollout: bool = False) -> pd.DataFrame:
    """Return each scored update's window, text, `position`, `modality`, `dependency` and taxonomy keys.

    `part` is its prompt id, as in the observations.
    """
    schedule = ["case_id", "updates", "scored_s"]
    usable = cases.dropna(subset="scored_s")
    rows = []
    for number, (case_id, text, scored_s) in enumerate(usable[schedule].drop_duplicates().to_numpy()):
        updates = [update for update in json.loads(text) if update["start_s"] < scored_s]
        ends = [*(later["start_s"] for later in updates[1:]), scored_s]
        for index, update in enumerate(updates):
            row = {"schedule": number, "case_id": case_id, "part": update["prompt_id"]}
            row |= {"window_end_s": ends[index], "position": str(index + 1)}
            row |= {name: update.get(name) for name in _UPDATE_FIELDS}
            rows.append(row | _labels(update.get("taxonomy") or {}, row))
    fixed = ["schedule", "case_id", "part", "window_end_s", "position", *_UPDATE_FIELDS]
    table = pd.DataFrame(rows, columns=None if rows else fixed)
    if per_rollout:
        numbers = usable.groupby(schedule, sort=False).ngroup()
        return usable[["model_id", "seed"]].assign(schedule=numbers).merge(table).drop(columns="schedule")
    return table.drop(columns="schedule").drop_duplicates(["case_id", "part"], ignore_index=True)


def check_track(track: str) -> None:
    if track not in ("progressive", "interactive", "both"):
        raise InputError(f"track is progressive, interactive or both, not {track!r}")


def labelled_scores(scores: pd.DataFrame, labels: pd.DataFrame, track: str = "progressive") -> pd.DataFrame:
    """Return case scores with their labels. A metric on both tracks keeps the cases of `track`, or `both`."""
    check_track(track)
    scores = scores.dropna(subset="value")
    chosen = scores["track"] == track
    kept = scores[chosen | ~chosen.groupby(scores["metric"]).transform("any").astype(bool)]
    return kept[["model_id", "case_id", "metric", "value"]].merge(labels, on="case_id")


def labelled_updates(observations: pd.DataFrame, updates: pd.DataFrame) -> pd.DataFrame:
    """Return each update's scores, seeds averaged, with its labels."""
    rows = observations[
        (observations["status"] == Status.COMPUTED) & observations["part"].isin(updates["part"])
    ]
    means = rows.groupby(["model_id", "case_id", "metric", "part"], sort=False)["value"].mean()
    return means.reset_index().merge(updates.astype({"case_id": str, "part": str}), on=["case_id", "part"])


def find_factors(table: pd.DataFrame, keys: Sequence[str] | str, parameter: str) -> tuple[list[str], str]:
    """Return the columns of a case or update table that `keys` name, and a note on any key that is missing.

    A key also matches the end of one nested key, as `scene` does `labels.scene`. `parameter` is the
    notebook's name for `keys`.
    """
    noun, ours = ("update", _NOT_LABELS) if "part" in table else ("case", ["case_id"])
    present = [column for column in table if column not in ours and table[column].notna().any()]
    found, missing = [], []
    for key in (key.strip() for key in (keys.split(",") if isinstance(keys, str) else keys)):
        matches = [key] if key in present else [column for column in present if column.endswith(f".{key}")]
        found += matches if len(matches) == 1 else []
        missing += [] if len(matches) == 1 else [key]
    note = f"The {noun}s are not labelled with {listed(missing)}." if missing else ""
    if missing and (others := [column for column in present if column not in found]):
        if noun == "update":
            others = [
                f"{key} (first update, second and so on)" if key == "position" else key for key in others
            ]
        note += f" Their scores can be broken down by {listed(others, 40)}: set {parameter} in notebook 11."
    return list(dict.fromkeys(found)), note


def ordered_levels(levels: Iterable[object]) -> list[str]:
    """Return the distinct levels: the paper's from simple to complex, then others by number or alphabet."""

    def place(level: str) -> tuple[int, str]:
        plain = level.lower().replace("_", "-")
        rank = _LEVELS.index(plain) if plain in _LEVELS else len(_LEVELS)
        return rank, level.zfill(12) if level.isdigit() else level

    return sorted(set(map(str, levels)), key=place)


def by_level(scores: pd.DataFrame, factors: Sequence[str]) -> pd.DataFrame:
    """Return each labelled score once for each factor, with its `factor` and `level`."""
    plain = scores[["model_id", "metric", "case_id", "value"]]
    pieces = [plain.assign(factor=factor, level=scores[factor]).dropna() for factor in factors]
    return pd.concat(pieces, ignore_index=True) if pieces else plain[:0].assign(factor="", level="")


def in_level_order(table: pd.DataFrame, metrics: Iterable[str], factors: Sequence[str]) -> pd.DataFrame:
    """Return the rows in the order of `metrics`, then of `factors`, then of `ordered_levels`."""
    orders = {"metric": list(metrics), "factor": list(factors), "level": ordered_levels(table["level"])}
    return sorted_as(table, orders)


def figure_lines(table: pd.DataFrame) -> tuple[pd.DataFrame, list[tuple[str, bool]]]:
    """Return the rows to draw with their `line` number, and each line's label and whether it is a heading.

    Each factor has a heading, and under it a line for each of its commonest levels, up to twelve.
    """
    from streamav_utils.analysis.panels import short  # this module's other users need no matplotlib

    labels: list[tuple[str, bool]] = []
    pieces = []
    for factor, rows in table.groupby("factor", sort=False):
        heading = short(factor.replace("_", " "))
        if "reference" in rows:
            # A rare metric can lack the usual reference level, and would be read against the wrong one.
            reference = rows["reference"].mode()[0]
            rows, heading = rows[rows["reference"] == reference], f"{heading} (vs {short(reference)})"
        commonest = rows.groupby("level")["cases"].max().nlargest(12).index
        levels = ordered_levels(commonest)
        lines = {level: len(labels) + 1 + place for place, level in enumerate(levels)}
        labels += [(heading, True), *((short(level), False) for level in levels)]
        pieces.append(rows.assign(line=rows["level"].map(lines)).dropna(subset="line"))
    return pd.concat(pieces).sort_index(), labels
