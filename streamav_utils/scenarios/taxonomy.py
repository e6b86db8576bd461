"""The paper's taxonomy and its counts (Table A1, section A.3), and the labels of any case set."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from streamav_utils.cases import Case, Update
from streamav_utils.errors import InputError

DURATION_S = 180.0
UPDATE_TIMES_S = (30.0, 60.0, 90.0, 120.0, 150.0)

VIDEO_ONLY, AUDIO_ONLY, JOINT = "Video-only", "Audio-only", "Joint Audio-Video"
AUDIO_CHANGE = "Audio Change"

SCENARIO_COUNTS = {
    "scene_domain": {
        "Daily Life": 48,
        "Work & Creation": 44,
        "Social": 44,
        "Performance": 40,
        "Sports": 40,
        "Transportation": 36,
        "Nature": 36,
        "Fictional": 32,
    },
    "audio_domain": {
        "Speech & Vocalization": 80,
        "Foley & Object Sound": 64,
        "Mechanical Sound": 48,
        "Environmental Ambience": 64,
        "Music": 64,
    },
    "subject_category": {"Human": 173, "Animal/Creature": 48, "Object": 35, "Vehicle": 24, "Robot": 40},
    "visual_style": {"Photorealistic": 192, "Anime/Cartoon": 48, "3D/CG": 48, "Painting/Illustration": 32},
    "entity_complexity": {"Single": 112, "Multi": 144, "Dense": 64},
    "activity_complexity": {"Atomic": 80, "Relational": 160, "Concurrent": 80},
    "audio_complexity": {"Single-Source": 96, "Multi-Source": 128, "Overlapping": 96},
}
UPDATE_COUNTS = {
    "interaction_type": {
        "Agent Action": 440,
        "Entity-State Change": 160,
        "Environment Change": 80,
        AUDIO_CHANGE: 120,
    },
    "update_modality": {VIDEO_ONLY: 360, AUDIO_ONLY: 160, JOINT: 280},
    "temporal_dependency": {"Independent": 440, "Adjacent": 240, "Long-Range": 120},
}
PAPER_COUNTS = SCENARIO_COUNTS | UPDATE_COUNTS
UNLABELLED = "(no label)"

_KEYS = (*SCENARIO_COUNTS, "interaction_type")


def label(dimension: str, labelled: Case | Update) -> str | None:
    """Return a case's or an update's label, or None. Case and punctuation are mended to the paper's."""
    value: Any = labelled.taxonomy.get(dimension)
    if isinstance(labelled, Update):
        own = {"update_modality": labelled.modality, "temporal_dependency": labelled.dependency}
        value = own.get(dimension, value)
    if value is None or not str(value).strip():
        return None
    known = {_letters(name): name for name in PAPER_COUNTS[dimension]}
    return known.get(_letters(str(value)), str(value).strip())


def labels_of(labelled: Case | Update) -> dict[str, str | None]:
    """Return a scenario's or an update's `label` on each of its dimensions."""
    dimensions = UPDATE_COUNTS if isinstance(labelled, Update) else SCENARIO_COUNTS
    return {name: label(name, labelled) for name in dimensions}


def _letters(text: str) -> str:
    return re.sub(r"\band\b|[\W_]", "", text.lower().replace("_", " "))


def rename_keys(cases: Iterable[Case], keys: Mapping[str, str] | None) -> list[Case]:
    """Return the cases with their labels read from other keys, as in `{"scene_domain": "taxonomy.scene"}`."""
    cases, keys = list(cases), keys or {}
    if not isinstance(keys, Mapping):
        raise InputError(
            f"keys maps our names to the set's, as in {{scene_domain: taxonomy.scene}}, not {keys!r}"
        )
    problems = []
    for dimension, key in keys.items():
        if dimension not in _KEYS:
            problems.append(f"keys: {dimension!r} is not one of {', '.join(_KEYS)}")
        elif key not in (found := _keys_found(cases, dimension)):
            problems.append(f"keys: nothing has the key {key!r}; found {', '.join(found) or 'none'}")
    if problems:
        raise InputError(*problems)

    def renamed(taxonomy: dict[str, Any], dimensions: Iterable[str]) -> dict[str, Any]:
        return taxonomy | {name: taxonomy.get(keys[name]) for name in dimensions if name in keys}

    return [
        replace(
            case,
            taxonomy=renamed(case.taxonomy, SCENARIO_COUNTS),
            updates=tuple(replace(u, taxonomy=renamed(u.taxonomy, UPDATE_COUNTS)) for u in case.updates),
        )
        for case in cases
    ]


def missing_keys(cases: Iterable[Case]) -> list[str]:
    """Return a line each for the scenarios and the updates if they lack a label, with the keys found."""
    cases, lines = list(cases), []
    for owners, dimensions in (("scenario", _KEYS[:-1]), ("update", _KEYS[-1:])):
        found = _keys_found(cases, dimensions[0])
        absent = [name for name in dimensions if name not in found]
        if absent and _labelled_items(cases, dimensions[0]):
            advice = f" If one of their fields ({', '.join(found)}) holds such a label, name it in `keys`."
            lines.append(f"No {owners} is labelled with {', '.join(absent)}.{advice if found else ''}")
    return lines


def _labelled_items(cases: list[Case], dimension: str) -> list[Case | Update]:
    if dimension in UPDATE_COUNTS:
        return [update for case in cases for update in case.updates]
    return list(cases)


def _keys_found(cases: list[Case], dimension: str) -> list[str]:
    return sorted({key for owner in _labelled_items(cases, dimension) for key in owner.taxonomy})


def statistics(cases: Iterable[Case]) -> pd.DataFrame:
    """Return Figure 3's numbers: the `count` and `share` of each dimension's values, beside `paper_share`.

    Update dimensions count updates, and the rest count scenarios. A dimension that nothing is
    labelled on is left out.
    """
    cases, rows = list(cases), []
    for dimension, paper in PAPER_COUNTS.items():
        counts = Counter(label(dimension, owner) or UNLABELLED for owner in _labelled_items(cases, dimension))
        if counts.keys() - {UNLABELLED}:
            total, paper_total = counts.total(), sum(paper.values())
            rows += [
                (dimension, value, counts[value], counts[value] / total, paper.get(value, 0) / paper_total)
                for value in [*paper, *sorted(counts.keys() - paper.keys())]
            ]
    return pd.DataFrame(rows, columns=["dimension", "value", "count", "share", "paper_share"])


def overview(cases: Iterable[Case]) -> pd.DataFrame:
    """Return a row for each scenario, with its track and labels."""
    rows = [{"case_id": case.case_id, "track": case.track} | labels_of(case) for case in cases]
    return pd.DataFrame(rows).set_index("case_id").dropna(axis="columns", how="all")


def schedule(case: Case) -> pd.DataFrame:
    """Return a row for each of a scenario's prompts, with an update's labels and split."""
    rows: list[dict[str, Any]] = [{"prompt_id": "P0", "start_s": 0.0, "prompt": case.prompt}]
    rows += [
        {"prompt_id": update.prompt_id, "start_s": update.start_s, "prompt": update.prompt or None}
        | labels_of(update)
        | {name: getattr(update, name) for name in ("depends_on", "visual_prompt", "audio_prompt")}
        for update in case.updates
    ]
    return pd.DataFrame(rows).set_index("prompt_id").dropna(axis="columns", how="all").fillna("")
