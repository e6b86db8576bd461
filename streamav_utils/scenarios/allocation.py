"""Stage 1: labels for every scenario and update, in the paper's proportions, before any text exists.

The paper gives no joint counts, so these are our choices. A theme's two scenarios share their scene domain, audio
domain and style. Each label takes the least confounded of 50 random orders. Every interactive scenario has all
three modalities and a dependent update. One audio change in six is joint, and the rest are audio-only.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import cast

import numpy as np

from streamav_utils.cases import Case, Dependency, Modality, Update
from streamav_utils.errors import InputError
from streamav_utils.scenarios.taxonomy import (
    AUDIO_CHANGE,
    AUDIO_ONLY,
    DURATION_S,
    JOINT,
    SCENARIO_COUNTS,
    UPDATE_COUNTS,
    UPDATE_TIMES_S,
)

MAX_THEMES = 9999
THEME_DIMENSIONS = ("scene_domain", "audio_domain", "visual_style")

_COMPLEXITIES = ("entity_complexity", "activity_complexity", "audio_complexity")
_SHUFFLES = 50
# The paper gives no joint counts. One audio change in six has a visible side, by our choice.
_AUDIO_CHANGES_PER_JOINT = 6
# Indices from 0: an update builds on an earlier update, never on the opening prompt.
_FIRST_POSITION = {"Long-Range": 2, "Adjacent": 1}


def allocate(themes: int = 160, seed: int = 0) -> list[Case]:
    """Return two labelled cases without text for each theme: all the progressive ones, then the interactive.

    Counts equal the paper's at 160 themes, and are its proportions by largest remainder otherwise.
    """
    problems = []
    if type(themes) is not int or not 1 <= themes <= MAX_THEMES:
        problems.append(f"themes must be a whole number from 1 to {MAX_THEMES}, not {themes!r}")
    if type(seed) is not int or seed < 0:
        problems.append(f"seed must be a whole number from 0 up, not {seed!r}")
    if problems:
        raise InputError(*problems)
    rng = np.random.default_rng(seed)
    shared: dict[str, list[str]] = {}
    for name in THEME_DIMENSIONS:
        pool = apportion(SCENARIO_COUNTS[name], themes)
        shared[name] = [pool[index] for index in _least_confounded_order(pool, shared, rng)]
    pairs = _subject_pairs(themes)
    pairs = [pairs[index] for index in _least_confounded_order([pair[0] for pair in pairs], shared, rng)]
    updates = _updates(themes, rng)
    cases = []
    for side, letter in enumerate("PI"):
        columns = shared | {"subject_category": [pair[side] for pair in pairs]}
        for name in _COMPLEXITIES:
            pool = apportion(SCENARIO_COUNTS[name], themes)
            columns[name] = [pool[index] for index in _least_confounded_order(pool, columns, rng)]
        cases += [
            Case(
                f"{letter}-{theme + 1:04d}",
                updates=updates[theme] if letter == "I" else (),
                duration_s=DURATION_S,
                taxonomy={"theme_id": f"T-{theme + 1:04d}"}
                | {name: columns[name][theme] for name in SCENARIO_COUNTS},
            )
            for theme in range(themes)
        ]
    return cases


def apportion(weights: Mapping[str, int], total: int) -> list[str]:
    """Return `total` values in proportion to the weights, by largest remainder, with equal values together."""
    whole = sum(weights.values())
    counts = Counter({value: weight * total // whole for value, weight in weights.items()})
    # A tie goes to the earlier value.
    by_remainder = sorted(weights, key=lambda value: -(weights[value] * total % whole))
    counts.update(by_remainder[: total - counts.total()])
    return list(counts.elements())


def _least_confounded_order(
    pool: Sequence[str], columns: Mapping[str, Sequence[str]], rng: np.random.Generator
) -> np.ndarray:
    """Return the order of `pool`, among a few random ones, that is least confounded with the columns."""

    def indicators(values: Sequence[str]) -> np.ndarray:
        return (np.array(values)[:, None] == np.unique(values)).astype(np.int64)

    if not columns:
        return rng.permutation(len(pool))
    own, others = indicators(pool), np.hstack([indicators(column) for column in columns.values()])
    # Whole numbers, so that every machine picks the same order.
    independent = np.outer(own.sum(axis=0), others.sum(axis=0))
    orders = [rng.permutation(len(pool)) for _ in range(_SHUFFLES)]
    return min(orders, key=lambda order: ((len(pool) * own[order].T @ others - independent) ** 2).sum())


def _subject_pairs(themes: int) -> list[tuple[str, str]]:
    """Return the subjects of each theme's two scenarios. They are the same, except where a count is odd."""
    counts = Counter(apportion(SCENARIO_COUNTS["subject_category"], 2 * themes))
    odd = [value for value, count in counts.items() if count % 2]
    alike = [(value, value) for value, count in counts.items() for _ in range(count // 2)]
    return alike + list(zip(odd[::2], odd[1::2], strict=True))


def _updates(themes: int, rng: np.random.Generator) -> list[tuple[Update, ...]]:
    """Return each interactive scenario's five labelled updates."""
    total = themes * len(UPDATE_TIMES_S)
    kinds = _update_kinds(total, rng)
    dependencies = _dependencies(themes, total, rng)
    scenarios = []
    for hand, by_position in zip(rng.permutation(themes), dependencies, strict=True):
        # Modalities are dealt out like cards, so that every scenario has an update to each sense.
        dealt, updates = kinds[hand::themes], []
        for position, card in enumerate(rng.permutation(len(dealt))):
            (modality, interaction), dependency = dealt[card], by_position[position]
            source = position if dependency == "Adjacent" else None
            if dependency == "Long-Range":
                source = int(rng.integers(1, position))
            updates.append(
                Update(
                    f"P{position + 1}",
                    UPDATE_TIMES_S[position],
                    "",
                    cast(Modality, modality),
                    dependency=cast(Dependency, dependency),
                    depends_on=f"P{source}" if source else None,
                    taxonomy={"interaction_type": interaction},
                )
            )
        scenarios.append(tuple(updates))
    return scenarios


def _update_kinds(total: int, rng: np.random.Generator) -> list[tuple[str, str]]:
    """Return (modality, interaction type) pairs, with equal modalities together."""
    modalities = Counter(apportion(UPDATE_COUNTS["update_modality"], total))
    types = apportion(UPDATE_COUNTS["interaction_type"], total)
    audio_changes = types.count(AUDIO_CHANGE)
    joint = audio_changes // _AUDIO_CHANGES_PER_JOINT
    heard = {JOINT: joint, AUDIO_ONLY: audio_changes - joint}
    pairs = [(modality, AUDIO_CHANGE) for modality in Counter(heard).elements()]
    modalities.subtract(heard)
    others = rng.permutation([name for name in types if name != AUDIO_CHANGE]).tolist()
    pairs += zip(modalities.elements(), others, strict=True)
    return sorted((pairs[index] for index in rng.permutation(total)), key=lambda pair: pair[0])


def _dependencies(themes: int, total: int, rng: np.random.Generator) -> list[list[str]]:
    """Return the dependencies of each scenario's five updates."""
    pool = apportion(UPDATE_COUNTS["temporal_dependency"], total)
    scenarios = [["Independent"] * len(UPDATE_TIMES_S) for _ in range(themes)]
    # Dealing gives a scenario at most one long-range and two adjacent updates, which always fit.
    seats = rng.permutation(themes)
    for turn, name in enumerate(name for wanted in _FIRST_POSITION for name in pool if name == wanted):
        own = scenarios[seats[turn % themes]]
        free = [place for place in range(_FIRST_POSITION[name], len(own)) if own[place] == "Independent"]
        own[rng.choice(free)] = name
    return scenarios
