import numpy as np
import pytest
from hypothesis import given, strategies as st
from pytest import approx

from streamav_utils.longav import formulas, sound
from streamav_utils.timeline import Span

RATE = 16_000


def square(*levels, half_period=40):
    """A second of square wave for each level, which is then that second's rms."""
    return np.concatenate([level * np.resize(np.repeat([1.0, -1.0], half_period), RATE) for level in levels])


def sine(hz, level=0.2):
    return level * np.sin(2 * np.pi * hz * np.arange(RATE) / RATE)


@pytest.mark.parametrize(
    ("script_s", "video_s", "expected"),
    [
        (60, 62, [(0, 20), (20, 60)]),
        (60, 58, [(0, 20), (20, 58)]),
        (60, 63, [(0, 21), (21, 63)]),
        (60, 30, [(0, 10), (10, 30)]),
        (120, 123.5, [(0, 20), (20, 120)]),
        (120, 126, [(0, 21), (21, 126)]),
    ],
)
def test_times_scale_only_beyond_two_seconds_and_three_percent(script_s, video_s, expected):
    assert formulas.scale_events([Span(0, 20), Span(20, script_s)], video_s) == expected


@given(st.lists(st.floats(0.01, 30), min_size=1, max_size=18), st.floats(0.1, 200))
def test_every_event_stays_inside_the_video_and_has_a_length(lengths, video_s):
    edges = np.cumsum([0, *lengths]).tolist()
    for span in formulas.scale_events(list(map(Span, edges, edges[1:])), video_s):
        assert span.start_s >= 0 and span.end_s <= video_s + 1e-6 and span.duration_s >= 0.05 - 2e-6


def test_a_boundary_lies_midway_in_a_gap_and_inside_the_video():
    assert formulas.boundary_window(Span(0, 8), Span(10, 20), 20) == (7, 11)
    assert formulas.boundary_window(Span(0, 1), Span(1, 2.5), 2.5) == (0, 2.5)


def test_fulfilment_weighs_its_questions():
    credits = [formulas.answer_credit(answer) for answer in (" YES", "no", "partial", "perhaps")]
    assert credits == [1, 0, 0.5, 0.5]
    assert formulas.fulfilment([1, 0, 0.5], [2, 1, 1]) == 0.625
    assert formulas.fulfilment([1, 0], [0, 0]) == 0.5


def test_totals():
    video = {"VQA": 0.9, "VQ": 3.5, "Cont": 4, "Trans": 4.25, "Hol": 3, "TVAlign": 0.61}
    assert formulas.balanced_score(video) == 74.333333  # (90 + 70 + 80 + 85 + 60 + 61) / 6
    assert formulas.audio_score({"AVS": 5, "AudQ": 3, "AudL": 2}) == 58.75  # 35 + 15 + 8.75


@pytest.mark.parametrize(
    ("text", "pieces"),
    [
        (
            "A  cat.\n- e1: 0.0-8.5s | It naps; it purrs",
            ["A cat", "- e1: 0", "0-8", "5s | It naps; it purrs"],
        ),
        ("一只猫。It is 2.5 kg. Yes", ["一只猫", "It is 2.5 kg. Yes"]),
        ("one; two；three", ["one", "two；three"]),
        ("x" * 500, ["x" * 220, "x" * 220, "x" * 60]),
        ("a." * 20, ["a"] * 16),
    ],
)
def test_official_text_pieces(text, pieces):
    assert formulas.official_chunks(text) == pieces


def test_corrected_text_pieces_keep_numbers_and_have_no_limit():
    assert formulas.sentences("It is 2.5 kg. 一只猫。Yes; no", "Last") == [
        "It is 2.5 kg",
        "一只猫",
        "Yes",
        "no",
        "Last",
    ]
    assert len(formulas.sentences("a. " * 20)) == 20


def test_text_alignment_pools_each_frames_best_cosine():
    best = np.array([0.1, 0.2, 0.3, 0.6, -0.2])
    frames = np.column_stack([best, np.full(5, -0.3), np.sqrt(1 - 0.09 - best**2)])
    # 2.5 times the cosines, clipped: 0.25, 0.5, 0.75, 1, 0. Their mean is 0.5 and lower quartile 0.25.
    assert formulas.text_alignment(3 * frames, [[2, 0, 0], [0, 1, 0]]) == approx(0.45)
    assert formulas.pool([0, 1]) == approx(0.45)


def test_the_trimmed_mean_of_eight_drops_one_at_each_end():
    assert formulas.trimmed_mean([0.9, -1, 0.5, 0.5, 0.6, 0.7, 1, 0.4]) == approx(0.6)


def test_likeness_is_to_the_centre_of_the_anchors_directions():
    assert formulas.likeness([[1, 1], [5, 0]], [[9, 0], [0, 1]]) == approx((1 + 0.5**0.5) / 2)


def test_objective_quality():
    # Red: grey 0.299, so exposure 0.598; full colour, and no contrast or detail.
    red = np.broadcast_to(np.uint8([255, 0, 0]), (1, 4, 5, 3))
    assert formulas.objective_quality(red) == approx({"technical": 0.1495, "look": 0.5093, "score": 0.29342})
    # Rows of 0.4 and 0.6: exposure 1 and contrast 0.4. Steps of 0.2, -0.2, 0.2 have variance 0.32 / 9.
    stripes = np.broadcast_to(np.uint8([102, 153, 102, 153])[:, None, None], (1, 4, 5, 3))
    assert formulas.objective_quality(stripes) == approx({"technical": 0.562, "look": 0.49, "score": 0.5332})


@pytest.mark.parametrize(
    ("samples", "quality"),
    [
        (square(0, 0), 29.75),  # 20 + 15 × 0.65
        (square(0.09), 52.5),  # 35 × 0.5 + 20 + 15
        (square(0.07, 0.21), 35 * 0.0245**0.5 / 0.18 + 30 * 0.4 + 35),
        (square(*[0.5] * 15, 0.99), 35 + 30 + 20 * 0.5 + 15),
        (square(*[0] * 3, 0.4), 35 + 30 + 20 + 15 * 0.9),
    ],
)
def test_signal_quality(samples, quality):
    assert sound.signal_quality(samples) == approx(quality)


def test_coherence():
    assert sound.coherence(square(0.1, 0.16)) == approx(55 * 0.75 + 45)
    assert sound.coherence(np.concatenate([sine(400), sine(2600), np.ones(100)])) == approx(55 + 45 * 0.5)
    assert sound.coherence(square(0.1)[:-1]) == 50


def test_temporal_score():
    assert sound.temporal_score(np.concatenate([sine(400), sine(500), sine(600)])) == 100
    assert sound.temporal_score(square(0, 0)) == 50
    # One silent second in five, one jump in four pairs, and one repeat among the three audible pairs.
    samples = np.concatenate([np.zeros(RATE), sine(400), sine(400), sine(500), sine(600)])
    assert sound.temporal_score(samples) == approx(100 - 10 - 7.5 - 20 / 3)
    assert sound.temporal_score(square(0.004, 0.02)) == 75  # five times as loud, but by under 0.02


def test_sync_pairs_each_change_with_the_second_that_follows():
    grey = np.array([0, 10, 30, 60.0]).reshape(4, 1, 1)
    assert sound.sync_correlation(grey, square(0.9, 0.1, 0.2, 0.3)) == approx(1)
    assert sound.sync_correlation(grey, square(0.9, 0.1, 0.3, 0.2)) == approx(0.5)
    # With a partial fifth second, the first is no longer dropped.
    assert sound.sync_correlation(grey, square(0.3, 0.2, 0.1, 0.9, 0.9)[:-100]) == approx(-1)
    assert sound.sync_correlation(grey, square(0.1, 0.1, 0.1, 0.1)) == 0
    assert sound.sync_correlation(grey[:2], square(0.1, 0.2)) == 0


def test_audio_blends():
    assert sound.av_sync(2, 0.5) == 3
    assert sound.audio_quality(4, 25) == 3.5
    assert sound.audio_long_range(4, 100, 60, 40) == approx(3.95)  # 35 + 27 + 8 is 3.8 on the scale
