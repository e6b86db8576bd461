"""The expert metrics' formulas and sampling, on values worked out by hand."""

import numpy as np
import pytest
from support.metrics import clip_with
from support.videos import moving_frames, write_video

from streamav_utils.media import probe
from streamav_utils.metrics import quality, stability
from streamav_utils.metrics.alignment import alignment, end_frames, spread
from streamav_utils.metrics.synchrony import likeliest_offsets, window_frames
from streamav_utils.models.checkpoints import read_aesthetic_head, read_vbench_mapping
from streamav_utils.timeline import Span

EAST, NORTH, WEST, BETWEEN = [1, 0], [0, 2], [-3, 0], [3, 4]


def test_aesthetics_normalises_divides_by_ten_and_does_not_clamp():
    scores = quality.aesthetics(np.array([BETWEEN, WEST]), np.array([10, 5]), 2)
    assert scores == pytest.approx([(6 + 4 + 2) / 10, (-10 + 2) / 10])


def test_production_quality_weights_windows_by_length():
    windows = {"scores": np.array([6, 3]), "lengths": np.array([160_000, 80_000]), "silent": False}
    assert quality.PQ(clip_with([windows])).value == 5


def test_alignment_normalises_each_view_before_averaging():
    # The picture's mean points along (1, 1), however long its second view is.
    assert alignment(np.array([EAST, NORTH]), np.array([BETWEEN])) == pytest.approx(1.4 / 2**0.5)
    assert alignment(np.array([EAST]), np.array([WEST])) == -1


def test_offsets_are_the_top_classes_with_their_probabilities():
    logits = np.zeros((2, 21))
    logits[0, 18], logits[1, 0] = np.log(20), np.log(60)
    offsets, confidences = likeliest_offsets(logits)
    assert offsets.tolist() == [1.6, -2.0]
    assert confidences == pytest.approx([0.5, 0.75])


def test_similarity_is_to_the_previous_and_the_first_frame_and_never_negative():
    found = stability.similarities(np.array([EAST, BETWEEN, NORTH, WEST]))
    assert found == pytest.approx([(0.6 + 0.6) / 2, (0.8 + 0) / 2, 0])


@pytest.mark.parametrize(("frames", "starts"), [(8, [0, 4]), (10, [0, 4, 6]), (5, [0, 1])])
def test_a_remainder_adds_a_clip_of_the_last_four_frames(frames, starts):
    assert stability.clip_starts(frames).tolist() == starts


def test_slow_fast_averages_the_fast_half_and_the_mapped_slow_half():
    frames = np.array([EAST, BETWEEN, NORTH, WEST, *[BETWEEN] * 4])
    fast = (1 / 3 + 1) / 2
    assert stability.slow_fast(frames).score == pytest.approx((fast + 0.6) / 2)
    table = np.array([[0, 0], [0.5, 0.9], [1, 1]])
    mapped = stability.slow_fast(frames, np.array([NORTH, BETWEEN]), table)
    assert mapped[:4] == pytest.approx(((fast + 0.96) / 2, fast, 0.8, 0.96))
    assert stability.slow_fast(frames, np.array([EAST, WEST]), table).score == pytest.approx(fast)


def test_imagebind_takes_the_ends_of_five_clips():
    clips = spread(Span(30, 60), 2, 5)
    assert [clip.start_s for clip in clips] == [30, 37, 44, 51, 58]
    assert end_frames(np.arange(960) / 16, clips).tolist()[:4] == [480, 511, 592, 623]


def test_synchformer_windows_are_at_25_fps_and_hold_their_last_frame(tmp_path):
    media = probe(write_video(tmp_path / "a.mp4", moving_frames(6, 10, (32, 32)), 10))
    frames = window_frames(media, Span(0, 4.8)).tolist()
    assert frames[:10] == [0, 0, 0, 1, 1, 2, 2, 2, 3, 3]
    assert frames[117:] == [46] + [47] * 7


@pytest.mark.reference
def test_the_published_tables_and_heads_load(shared):
    published = {"subject": [0.655812, 0.932675, 0.979501], "background": [0.873692, 0.946058, 0.964158]}
    for name, values in published.items():
        table = read_vbench_mapping(shared / f"assets/{name}_mapping_table.yaml")["table"]
        assert np.interp([0, 0.01, 0.5, 0.8, 1], *table.T) == pytest.approx([0, *values, 1], abs=1e-6)
    for name, size in (("l_14", 768), ("b_32", 512)):
        assert read_aesthetic_head(shared / f"assets/sa_0_4_vit_{name}_linear.pth")["weight"].shape == (size,)
