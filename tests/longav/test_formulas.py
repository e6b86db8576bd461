from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, strategies as st
from pytest import approx
from support.metrics import clip_with

from streamav_utils.cases import EventQuestion, Script, ScriptEvent
from streamav_utils.longav.scorer import scale_events
from streamav_utils.metrics import longav_audio as sound, longav_corrected as corrected, longav_video as video
from streamav_utils.metrics.longav_parts import around_transitions, pool
from streamav_utils.metrics.longav_reference import likeness
from streamav_utils.timeline import Span, Timeline

RATE = 16_000


def job_with(*spans, questions=()):
    events = tuple(
        ScriptEvent(f"e{n}", span, "", questions=questions) for n, span in enumerate(spans, start=1)
    )
    whole = Span(0, spans[-1].end_s)
    return SimpleNamespace(
        rollout=SimpleNamespace(case=Script("a", events=events)),
        timeline=Timeline((whole,), {event.event_id: event.span for event in events}),
        media=SimpleNamespace(duration_s=whole.end_s),
    )


def fulfilment(answers, weights):
    questions = tuple(EventQuestion(str(n), "?", weight=weight) for n, weight in enumerate(weights))
    verdict = {
        "answers": [{"id": str(n), "answer": answer, "reason": "."} for n, answer in enumerate(answers)]
    }
    return video.VQA(
        clip_with(verdict=verdict, part="e1", job=job_with(Span(0, 1), questions=questions))
    ).value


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
    assert scale_events([Span(0, 20), Span(20, script_s)], video_s) == expected


@given(st.lists(st.floats(0.01, 30), min_size=1, max_size=18), st.floats(0.1, 200))
def test_every_event_stays_inside_the_video_and_has_a_length(lengths, video_s):
    edges = np.cumsum([0, *lengths]).tolist()
    for span in scale_events(list(map(Span, edges, edges[1:])), video_s):
        assert span.start_s >= 0 and span.end_s <= video_s + 1e-6 and span.duration_s >= 0.05 - 2e-6


def test_a_boundary_lies_midway_in_a_gap_and_inside_the_video():
    assert around_transitions(job_with(Span(0, 8), Span(10, 20))) == {"e1_to_e2": (7, 11)}
    assert around_transitions(job_with(Span(0, 1), Span(1, 2.5))) == {"e1_to_e2": (0, 2.5)}


def test_fulfilment_weighs_its_questions():
    credits = [video.credit(answer, "yes") for answer in (" YES", "no", "partial", "perhaps")]
    assert credits == [1, 0, 0.5, 0.5]
    assert fulfilment(["yes", "no", "partial"], [2, 1, 1]) == 0.625
    assert fulfilment(["yes", "no"], [0, 0]) == 0.5


def test_totals():
    scores = {"VQA": 0.9, "VQ": 3.5, "Cont": 4, "Trans": 4.25, "Hol": 3, "TVAlign": 0.61}
    assert video.Balanced(scores) == 74.333333  # (90 + 70 + 80 + 85 + 60 + 61) / 6
    assert sound.Audio({"AVS": 5, "AudQ": 3, "AudL": 2}) == 58.75  # 35 + 15 + 8.75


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
    assert video.official_pieces(text) == pieces


def test_corrected_text_pieces_keep_numbers_and_have_no_limit():
    assert corrected.sentences("It is 2.5 kg. 一只猫。Yes; no", "Last") == [
        "It is 2.5 kg",
        "一只猫",
        "Yes",
        "no",
        "Last",
    ]
    assert len(corrected.sentences("a. " * 20)) == 20


def test_text_alignment_pools_each_frames_best_cosine():
    best = np.array([0.1, 0.2, 0.3, 0.6, -0.2])
    frames = np.column_stack([best, np.full(5, -0.3), np.sqrt(1 - 0.09 - best**2)])
    # 2.5 times the cosines, clipped: 0.25, 0.5, 0.75, 1, 0. Their mean is 0.5 and lower quartile 0.25.
    features = {
        "shown": [{"embeddings": 3 * frames}],
        "said": {"embeddings": [[2, 0, 0], [0, 1, 0]]},
        "texts": [],
    }
    assert video.TVAlign(clip_with(features)).value == approx(0.45)
    assert pool([0, 1]) == approx(0.45)


def test_the_trimmed_mean_of_eight_drops_one_at_each_end():
    cosines = np.array([0.9, -1, 0.5, 0.5, 0.6, 0.7, 1, 0.4])
    frames = np.column_stack([cosines, np.sqrt(1 - cosines**2)])
    assert corrected.ImgAlign(clip_with([{"embeddings": [[1, 0]]}, {"embeddings": frames}])) == approx(0.6)


def test_likeness_is_to_the_centre_of_the_anchors_directions():
    assert likeness([[1, 1], [5, 0]], [[9, 0], [0, 1]]) == approx((1 + 0.5**0.5) / 2)


def test_objective_quality():
    # Red: grey 0.299, so exposure 0.598; full colour, and no contrast or detail.
    red = np.broadcast_to(np.uint8([255, 0, 0]), (1, 4, 5, 3))
    assert video.objective_quality(red) == approx({"technical": 0.1495, "look": 0.5093, "score": 0.29342})
    # Rows of 0.4 and 0.6: exposure 1 and contrast 0.4. Steps of 0.2, -0.2, 0.2 have variance 0.32 / 9.
    stripes = np.broadcast_to(np.uint8([102, 153, 102, 153])[:, None, None], (1, 4, 5, 3))
    assert video.objective_quality(stripes) == approx({"technical": 0.562, "look": 0.49, "score": 0.5332})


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
    verdict = dict.fromkeys([*sound.AUDQ_WEIGHTS, *sound.AUDL_WEIGHTS], 4) | {"av_sync": 2, "reason": "."}
    assert sound.AVS(clip_with({"correlation": 0.5}, verdict)).value == 3
    assert sound.AudQ(clip_with({"quality": 25}, verdict)).value == approx(3.5)
    signal = {"quality": 100, "coherence": 60, "temporal": 40}
    assert sound.AudL(clip_with(signal, verdict)).value == approx(3.95)  # 35 + 27 + 8 is 3.8 on the scale
