from collections import Counter

import pandas as pd
import pytest
from hypothesis import example, given, settings, strategies as st

from streamav_utils.errors import InputError
from streamav_utils.scenarios import allocate, overview

# Typed from the paper, apart from the package's own table: Table A1 over 320 scenarios, ...
SEMANTIC = {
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
}
# ... section A.3 for each track, and for the 800 updates.
CONTENT = {
    "entity_complexity": {"Single": 56, "Multi": 72, "Dense": 32},
    "activity_complexity": {"Atomic": 40, "Relational": 80, "Concurrent": 40},
    "audio_complexity": {"Single-Source": 48, "Multi-Source": 64, "Overlapping": 48},
}
TYPES = {"Agent Action": 440, "Entity-State Change": 160, "Environment Change": 80, "Audio Change": 120}
MODALITIES = {"Video-only": 360, "Audio-only": 160, "Joint Audio-Video": 280}
DEPENDENCIES = {"Independent": 440, "Adjacent": 240, "Long-Range": 120}


def margins(cases):
    """Each margin's name, counts, and the paper's counts."""
    for name, paper in SEMANTIC.items():
        yield name, Counter(case.taxonomy[name] for case in cases), paper
    for name, paper in CONTENT.items():
        for track in ("progressive", "interactive"):
            yield name, Counter(case.taxonomy[name] for case in cases if case.track == track), paper
    updates = [update for case in cases for update in case.updates]
    yield "type", Counter(update.taxonomy["interaction_type"] for update in updates), TYPES
    yield "modality", Counter(update.modality for update in updates), MODALITIES
    yield "dependency", Counter(update.dependency for update in updates), DEPENDENCIES


@pytest.mark.parametrize("seed", range(3))
def test_160_themes_meet_the_papers_counts_exactly(seed):
    for name, counts, paper in margins(allocate(160, seed)):
        assert counts == paper, name


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(themes=st.integers(1, 24) | st.integers(25, 330), seed=st.integers(0, 2**64))
@example(themes=1, seed=0)
@example(themes=2, seed=0)
def test_any_allocation_keeps_its_margins_and_constraints(themes, seed):
    cases = allocate(themes, seed)
    assert len({case.case_id for case in cases}) == 2 * themes

    for name, counts, paper in margins(cases):
        step = (
            2 if name in ("scene_domain", "audio_domain", "visual_style") else 1
        )  # a theme is two scenarios
        assert counts.keys() <= paper.keys()
        assert counts.total() * 160 == sum(paper.values()) * themes
        assert all(abs(counts[value] - count * themes / 160) < step for value, count in paper.items()), name

    pairs = list(zip(cases[:themes], cases[themes:], strict=True))
    assert sum(a.taxonomy["subject_category"] != b.taxonomy["subject_category"] for a, b in pairs) <= 2
    for progressive, interactive in pairs:
        assert not progressive.updates
        for name in ("theme_id", "scene_domain", "audio_domain", "visual_style"):
            assert progressive.taxonomy[name] == interactive.taxonomy[name]
        assert [update.start_s for update in interactive.updates] == [30, 60, 90, 120, 150]
        assert {update.modality for update in interactive.updates} == MODALITIES.keys()
        assert {update.dependency for update in interactive.updates} != {"Independent"}
        for k, update in enumerate(interactive.updates, start=1):
            earlier = [f"P{number}" for number in range(1, k)]
            allowed = {"Independent": [None], "Adjacent": earlier[-1:], "Long-Range": earlier[:-1]}
            assert update.depends_on in allowed[update.dependency]
            assert (update.taxonomy["interaction_type"], update.modality) != ("Audio Change", "Video-only")


def test_the_seed_decides_the_allocation():
    assert allocate(12, 5) == allocate(12, 5) != allocate(12, 6)


def test_labels_are_not_confounded():
    table = overview(allocate(160, 0))
    crossed = pd.crosstab(table["scene_domain"], table["entity_complexity"])
    assert crossed.shape == (8, 3)
    assert crossed.min().min() >= 3


@pytest.mark.parametrize("themes", [0, -1, 2.5, "8", True, None, 10**9])
def test_a_bad_size_and_a_bad_seed_are_both_named(themes):
    with pytest.raises(InputError, match=r"themes must be .*\nseed must be"):
        allocate(themes, -1)
