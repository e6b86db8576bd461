import json

import numpy as np
import pytest
from support.videos import moving_frames, write_video

from streamav_utils import Scorer
from streamav_utils.media import RegionChange, Sound, probe, read
from streamav_utils.metrics.detectors.region_sync import match, picture_cues, sound_cues
from streamav_utils.timeline import Span

IMPACTS_S = np.array([1.0, 1.7, 3.1, 3.6, 4.9])


def test_silence_has_no_offset(tmp_path):
    video = write_video(tmp_path / "a.mp4", moving_frames(3), sound=np.zeros(48000))
    row = Scorer("laptop", ["AVSync"]).score(video).iloc[0]
    assert (row["status"], "silent" in row["reason"]) == ("not_applicable", True)


def knocking(heard_s, seen_s=IMPACTS_S, fps=16):
    """A block that slides and stops at each of `seen_s`, in one corner of a busy picture, and the knocks."""
    frames, times = moving_frames(6, fps=fps).copy(), np.arange(6 * fps) / fps
    slides = np.clip((times[:, None] - seen_s + 0.25) / 0.25, 0, 1) @ (-1.0) ** np.arange(len(seen_s))
    height, width = frames.shape[1:3]
    frames[:, : height // 2, : width // 2] = 0
    for frame, left in zip(frames, (slides * width / 3).round().astype(int), strict=True):
        frame[: height // 2, left : left + width // 8] = 255
    since = np.arange(6 * 16000)[:, None] / 16000 - heard_s
    level = 0.003 + 0.2 * np.exp(-np.where(since < 0, np.inf, since) / 0.08).sum(axis=1)
    return frames, fps, level * np.random.default_rng(0).standard_normal(len(level)), 16000


def scored(path):
    return Scorer("laptop", ["AVSync"]).score(path).iloc[0]


@pytest.mark.parametrize("early_s", [-0.7, 0, 0.4])
def test_knocks_in_one_region_give_their_offset(tmp_path, early_s):
    row = scored(write_video(tmp_path / "a.mp4", *knocking(IMPACTS_S - early_s)))
    assert json.loads(row["detail"])["offset_s"] == pytest.approx(early_s, abs=0.1)
    assert (row["value"], row["evaluator"]) == (pytest.approx(abs(early_s), abs=0.1), "region-bands")


def test_a_steady_beat_and_a_still_picture_are_unscored(tmp_path):
    beat = np.arange(0.5, 6, 0.5)
    frames, *rest = knocking(beat, beat)
    rows = [
        scored(write_video(tmp_path / f"{len(shown)}.mp4", shown, *rest))
        for shown in (frames, np.zeros_like(frames[1:]))
    ]
    assert [row["status"] for row in rows] == ["not_applicable"] * 2
    assert ("cannot tell" in rows[0]["reason"], "still" in rows[1]["reason"]) == (True, True)


def test_unrelated_picture_and_sound_are_seldom_answered():
    random, answered = np.random.default_rng(0), 0
    for _ in range(20):
        heard = sound_cues(random.standard_normal(64000) * random.random(40).repeat(1600) ** 3, 16000)
        seen = picture_cues(np.arange(64) / 16, *random.random((2, 64, 24)), heard.shape[1])
        answered += not match(seen, heard).doubt
    assert answered <= 3


@pytest.mark.reference
def test_real_recordings_and_their_shifts(shared, tmp_path):
    """Run with `-s` for the figures of docs/validity.md."""
    clips, errors, mistaken = sorted((shared / "media/in-sync").glob("*.mp4")), [], 0
    for clip, other in zip(clips, clips[7:] + clips[:7], strict=True):
        media = probe(clip)
        whole = Span(0, media.duration_s)
        regions, sound = read(media, RegionChange(whole), Sound(whole))
        mono, rate = sound.mean(axis=0), media.audio.rate
        padded = np.pad(mono, 2 * rate)
        cues = {
            early_s: sound_cues(padded[round((2 + early_s) * rate) :][: len(mono)], rate)
            for early_s in (0, -0.6, 0.5, 1)
        }
        length, donor = cues[0].shape[1], probe(other)
        seen = picture_cues(media.frame_times, regions["levels"], regions["changes"], length)
        found = {early_s: match(seen, heard) for early_s, heard in cues.items()}
        errors += [(early_s, abs(one.offset_s - early_s)) for early_s, one in found.items() if not one.doubt]
        wrong = sound_cues(read(donor, Sound(Span(0, donor.duration_s)))[0].mean(axis=0), donor.audio.rate)
        mistaken += not match(seen, wrong[:, np.arange(length) % wrong.shape[1]]).doubt
    print(f"\nanswered with another clip's sound: {mistaken} of {len(clips)}")
    assert mistaken < len(clips) / 4
    for shifted, tried in ((False, len(clips)), (True, 3 * len(clips))):
        close = [error_s <= 0.25 for early_s, error_s in errors if bool(early_s) == shifted]
        print(f"{shifted=}: answered {len(close)} of {tried}, within 0.25 s on {sum(close)}")
        assert len(close) >= tried / 4
        assert np.mean(close) >= 0.8
