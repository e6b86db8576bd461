import numpy as np
import pytest

from streamav_utils.timeline import Span
from streamav_utils.validity import FAULTS, faults
from streamav_utils.validity.catalogue import HARMLESS, Scene
from streamav_utils.validity.faults import RawClip

FPS, RATE = 8, 8000
SECOND = Span(4, 8)


def textured(seed):
    random = np.random.default_rng(seed)
    frames = random.integers(40, 200, (8 * FPS, 100, 200, 3), np.uint8)
    return RawClip(list(frames), FPS, random.normal(0, 0.02, (1, 8 * RATE)).astype(np.float32), RATE)


@pytest.fixture(scope="module")
def scene():
    return Scene(textured(0), SECOND, textured(1))


@pytest.fixture
def counter():
    """Frame n is all n, and sample n is n."""
    frames = [np.full((4, 4, 3), number, np.uint8) for number in range(8 * FPS)]
    return RawClip(frames, FPS, np.arange(8.0 * RATE, dtype=np.float32)[None], RATE)


def shown(clip):
    return [int(frame[0, 0, 0]) for frame in clip.frames]


def made(name, strength, clip):
    return FAULTS[name].apply(Scene(clip, SECOND, clip), strength)


@pytest.mark.parametrize("name", [name for name in FAULTS if name not in HARMLESS])
def test_a_fault_touches_only_its_sense_in_the_second_interval_and_grows(scene, name):
    fault, clean, sizes = FAULTS[name], textured(0), []
    for strength in fault.strengths:
        spoilt = fault.apply(scene, strength)
        picture = np.abs(np.array(spoilt.frames, np.int16) - clean.frames).mean(axis=(1, 2, 3))
        sound = np.abs(spoilt.sound - clean.sound)[0]
        assert not picture[: 4 * FPS].any() and not sound[: 4 * RATE].any()
        assert (picture.any(), sound.any()) == (fault.sense != "sound", fault.sense != "picture")
        sizes.append(picture.mean() + sound.mean())
    # A shift of any size leaves noise equally unlike itself.
    assert name in ("seam", "audio_shift", "late_update") or (np.diff(sizes) > 0).all()
    assert np.array_equal(scene.clip.frames, clean.frames) and np.array_equal(scene.clip.sound, clean.sound)


def test_timed_picture_faults(counter):
    assert shown(made("freeze", 0.5, counter))[30:38] == [30, 31, 32, 32, 32, 32, 36, 37]
    assert shown(made("black", 0.25, counter))[30:36] == [30, 31, 0, 0, 34, 35]
    assert np.flatnonzero(np.array(shown(made("flash", 2, counter))) == 255).tolist() == [32, 33, 40, 41]
    assert shown(made("loop", 0.5, counter))[32:49] == [*range(24, 32), *range(24, 32), 48]


def test_a_seam_moves_every_other_chunk(scene):
    clean, spoilt = scene.clip.frames, FAULTS["seam"].apply(scene, 0.02).frames
    moved = [np.array_equal(one[:, 4:], other[:, :-4]) for one, other in zip(spoilt, clean, strict=True)]
    assert np.flatnonzero(moved).tolist() == [*range(32, 40), *range(48, 56)]


def test_shifted_sound_comes_late(counter):
    heard_s = made("audio_shift", 0.5, counter).sound[0] / RATE
    assert heard_s[[3 * RATE, 4 * RATE, 7 * RATE]].tolist() == [3, 3.5, 6.5]


def test_a_late_update_shows_only_the_past_until_it_comes(counter):
    late, ignored = made("late_update", 0.25, counter), made("ignored_update", 1, counter)
    assert shown(late)[32:] == [*range(30, 22, -1), *range(32, 56)]
    assert late.sound[0, 5 * RATE] == 4 * RATE
    assert max(shown(ignored)) == 31 and ignored.sound.max() == 4 * RATE - 1


def test_levels_are_as_stated(scene):
    def decibels(samples):
        return 20 * np.log10(samples[:, 4 * RATE :].std() / 0.02)

    clean = scene.clip.sound
    assert decibels(made("loudness_jump", 12, scene.clip).sound) == pytest.approx(-12, abs=0.2)
    assert decibels(made("hiss", -15, scene.clip).sound - clean) == pytest.approx(-15, abs=0.2)
    assert decibels(FAULTS["wrong_soundtrack"].apply(scene, 0.7).sound) == pytest.approx(0, abs=0.2)
    clipped = np.abs(made("clipping", 0.1, scene.clip).sound[:, 4 * RATE :]) == 1
    assert clipped.mean() == pytest.approx(0.1, abs=0.002)
    added = faults.click(scene.clip, Span(5, 5.002), 20).sound - clean
    assert np.abs(added).max() == pytest.approx(0.2, rel=0.05)


def test_harmless_changes_keep_the_length(counter, scene):
    faster = made("frame_rate", 1.5, counter)
    assert (faster.fps, faster.duration_s, shown(faster)[:6]) == (12, 8, [0, 0, 1, 2, 2, 3])
    assert made("resolution", 0.75, scene.clip).frames[0].shape == (76, 150, 3)
