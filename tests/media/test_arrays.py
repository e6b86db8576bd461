"""Arrays and tensors are read like a lossless file of the same frames."""

import av
import numpy as np
import pytest
import torch
from PIL import Image
from scipy.io import wavfile
from support.videos import ffmpeg, moving_frames, tone

from streamav_utils.errors import InputError, MediaError
from streamav_utils.media import (
    BoundaryStream,
    Frames,
    Picture,
    Sound,
    Soundtrack,
    View,
    Views,
    from_arrays,
    probe,
    read,
)
from streamav_utils.metrics.detectors.signals import PictureSignals, SoundSignals
from streamav_utils.timeline import Span

FRAMES = moving_frames(2, size=(96, 64))
SOUND = np.stack([tone(2), tone(2, hz=300)])
TENSOR = torch.from_numpy(FRAMES)
WHOLE = Span(0, 2)


@pytest.mark.parametrize("codec", ["ffv1", "png"])
def test_every_tap_gives_what_it_gives_for_a_lossless_file(tmp_path, codec):
    (tmp_path / "a.rgb").write_bytes(FRAMES.tobytes())
    wavfile.write(tmp_path / "a.wav", 16000, SOUND.T)
    source = ["-f", "rawvideo", "-pix_fmt", "rgb24", "-s", "96x64", "-r", 16, "-i", tmp_path / "a.rgb"]
    ffmpeg(*source, "-c:v", *codec.split(), tmp_path / "a.mkv")
    taps = [Frames(range(32)), Frames((3,), (48, 32)), Views((0, 9), None), Views((4,), View(224, "bicubic"))]
    taps += [tap(WHOLE) for tap in (BoundaryStream, PictureSignals, SoundSignals, Picture)]
    taps += [Sound(Span(0.3, 1.7)), Soundtrack(WHOLE, "wav")]
    in_memory = read(from_arrays(FRAMES, 16, SOUND, 16000), *taps)
    for tap, got, expected in zip(
        taps, in_memory, read(probe(tmp_path / "a.mkv", tmp_path / "a.wav"), *taps), strict=True
    ):
        got, expected = (getattr(value, "__dict__", value) for value in (got, expected))
        if isinstance(tap, PictureSignals):  # the encoder's choice, and no part of the picture
            got["keyframes"] = expected["keyframes"]
        np.testing.assert_equal(got, expected, err_msg=repr(tap))


@pytest.mark.parametrize(
    ("frames", "options"),
    [
        (TENSOR, {}),
        (TENSOR.permute(0, 3, 1, 2), {}),
        (TENSOR.permute(3, 0, 1, 2)[None] / 127.5 - 1, {"value_range": (-1, 1)}),
        ((TENSOR / 255).requires_grad_(), {"value_range": [0, 1]}),
        (TENSOR.bfloat16(), {"value_range": (0, 255)}),
        (FRAMES.astype(np.int64), {"value_range": (0, 255)}),
        ((FRAMES / 255).astype(np.float16), {"value_range": (0, 1)}),
        (FRAMES.transpose(1, 2, 3, 0), {"layout": "hwct"}),
        ([Image.fromarray(frame) for frame in FRAMES], {}),
        (list(TENSOR.permute(0, 3, 1, 2)), {}),
    ],
)
def test_every_layout_and_range_is_the_same_media(frames, options):
    assert from_arrays(frames, 16, **options).content_hash == from_arrays(FRAMES, 16.0).content_hash


def test_the_hash_follows_content_and_rates():
    other = FRAMES.copy()
    other[-1, -1, -1, -1] += 1
    variants = [(FRAMES, 16), (other, 16), (FRAMES, 8), (FRAMES.reshape(32, 96, 64, 3), 16)]
    variants += [(FRAMES, 16, SOUND, 16000), (FRAMES, 16, SOUND, 24000), (FRAMES, 16, SOUND[::-1], 16000)]
    assert len({from_arrays(*arguments).reading_hash for arguments in variants}) == len(variants)


@pytest.mark.parametrize("kind", [torch.float64, torch.float16, torch.bfloat16])
def test_a_tensor_leaves_its_device_as_bytes_in_a_few_pieces(kind, monkeypatch):
    frames = (torch.rand(3, 10, 8, 12, generator=torch.Generator().manual_seed(0)) * 2.2 - 1.1).to(kind)
    moved, to_cpu = [], torch.Tensor.cpu
    monkeypatch.setattr("streamav_utils.media.arrays._VALUES_AT_ONCE", 4 * 8 * 12 * 3)
    monkeypatch.setattr(torch.Tensor, "cpu", lambda one: moved.append((len(one), one.dtype)) or to_cpu(one))
    pixels = from_arrays(frames, 8, value_range=(-1, 1)).pixels
    assert moved == [(4, torch.uint8), (4, torch.uint8), (2, torch.uint8)]
    expected = np.rint(((frames.float().numpy() + 1) * 127.5).clip(0, 255))
    assert np.array_equal(pixels, expected.transpose(1, 2, 3, 0))


def test_grey_and_overshoot():
    media = from_arrays(
        np.array([-1.1, 0, 1.2]).reshape(3, 1, 1, 1).repeat(4, 1).repeat(4, 2),
        3,
        value_range=(-1, 1),
        layout="THWC",
    )
    assert read(media, Frames((0, 1, 2)))[0][:, 0, 0].tolist() == [[0] * 3, [128] * 3, [255] * 3]


@pytest.mark.parametrize(
    "sound", [SOUND.T, torch.from_numpy(SOUND)[None], np.rint(SOUND * 32768).astype(np.int16)]
)
def test_sound_in_any_layout(sound):
    media = from_arrays(FRAMES, 16, sound, 16000)
    assert np.abs(read(media, Sound(WHOLE))[0] - SOUND).max() < 2e-5


@pytest.mark.parametrize(
    ("changes", "advice"),
    [
        ({"fps": None}, "pass fps="),
        ({"frames": FRAMES / 255}, r"float64 from 0.149 to 0.85\d: .* value_range=\(0, 1\)"),
        ({"frames": FRAMES / 127.5 - 1, "value_range": (0, 1)}, "far outside value_range"),
        ({"frames": FRAMES / 255, "value_range": (0, 255)}, "all black"),
        ({"frames": FRAMES, "value_range": (0, 1)}, "far outside value_range"),
        ({"frames": np.zeros((3, 3, 8, 8), np.uint8)}, 'pass layout="TCHW" or layout="CTHW"'),
        ({"frames": np.stack([FRAMES] * 2)}, r"batch of 2 videos; score each: frames\[i\]"),
        ({"frames": np.zeros((21, 16, 8, 8))}, "decode latents first"),
        ({"frames": FRAMES[0]}, "four axes"),
        ({"frames": []}, "pictures of one shape"),
        ({"layout": "TCHW"}, "no axis of 3"),
        ({"layout": "channels first"}, "order the letters"),
        ({"sound": SOUND}, "pass sample_rate="),
        ({"sound": SOUND, "sample_rate": 4000}, "8.00 s of sound came with 2.00 s"),
        ({"sound": SOUND * 32768, "sample_rate": 16000}, "divide it by 32768"),
        ({"sound": np.zeros((80, 200)), "sample_rate": 16000}, "up to 8 channels"),
    ],
)
def test_what_is_unclear_is_refused_with_advice(changes, advice):
    with pytest.raises(InputError, match=advice):
        from_arrays(**{"frames": FRAMES, "fps": 16} | changes)


def test_nan_is_a_failure_of_the_generator():
    with pytest.raises(MediaError, match="frames hold NaN"):
        from_arrays(torch.where(TENSOR > 200, torch.nan, 0.5), 16, value_range=(0, 1))
    with pytest.raises(MediaError, match="sound holds NaN"):
        read(from_arrays(FRAMES, 16, SOUND * np.nan, 16000), Sound(WHOLE))


def test_nothing_is_encoded_or_opened_unless_a_clip_is_asked_for(monkeypatch):
    media = from_arrays(FRAMES, 16, SOUND, 16000)
    assert all(b"ftyp" in clip for clip in read(media, Picture(WHOLE), Soundtrack(WHOLE)))
    monkeypatch.setattr(av, "open", lambda *_, **__: pytest.fail("a container was opened"))
    assert np.array_equal(read(media, Frames(range(32)), Sound(WHOLE))[0], FRAMES)
