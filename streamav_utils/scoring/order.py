"""The order in which cases are scored, so that wherever a run stops it has a fair sample."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from streamav_utils.cases import Case
from streamav_utils.rollouts import Rollout

_SEED = 0


def case_order(rollouts: Iterable[Rollout]) -> list[str]:
    """Return case ids in a seeded random order, of which every beginning holds each track and label in proportion.

    The balance is closest for tracks, and next for the labels with the fewest values.
    """
    cases = dict(sorted({rollout.case.case_id: rollout.case for rollout in rollouts}.items()))
    values: dict[str, set[str]] = defaultdict(set)
    for case in cases.values():
        for name, value in case.taxonomy.items():
            values[name].add(str(value))
    labels = sorted(values, key=lambda name: (len(values[name]), name))
    return _spread(list(cases.values()), [None, *labels], np.random.default_rng(_SEED))


def _spread(cases: list[Case], labels: list[str | None], rng: np.random.Generator) -> list[str]:
    """Order each group of the first label (None is the track), and deal the groups out at even spacing."""
    if not labels or len(cases) < 2:
        return [cases[place].case_id for place in rng.permutation(len(cases))]
    groups = defaultdict(list)
    for case in cases:
        groups[case.track if labels[0] is None else str(case.taxonomy.get(labels[0]))].append(case)
    places = {}
    for group in groups.values():
        offset = rng.random()
        for number, case_id in enumerate(_spread(group, labels[1:], rng)):
            places[case_id] = (number + offset) / len(group)
    return sorted(places, key=places.__getitem__)
