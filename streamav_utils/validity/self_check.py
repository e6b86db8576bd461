"""The self-check: examples on which CLIP, ImageBind and Synchformer must give the published answers."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy.io import wavfile
from scipy.special import softmax

from streamav_utils.features import Tools
from streamav_utils.media import Frame, Sound, View, Views, frames_at, probe, read
from streamav_utils.metrics import alignment, synchrony
from streamav_utils.metrics.extractors import CLIP_VIEW
from streamav_utils.metrics.quality import aesthetics
from streamav_utils.models.catalogue import AESTHETIC_HEADS, CLIP, GITHUB, IMAGEBIND, SYNCHFORMER
from streamav_utils.models.handles import Model, handle
from streamav_utils.models.weights import Library, Weights
from streamav_utils.timeline import Span

_IMAGEBIND_ASSETS = f"{GITHUB}/facebookresearch/ImageBind/53680b02d7e37b19b124fa37bae4b6c98c38f5be/.assets"
_SYNCHFORMER_CLIPS = (
    f"{GITHUB}/v-iashin/Synchformer/b66668a1521d7567cc760e5544b2b5b53179b687/data/vggsound/"
    "h264_video_25fps_256side_16000hz_aac"
)
_HELIOS_CLIPS = (
    f"{GITHUB}/PKU-YuanGroup/Helios/2276f8fec633d86e4c52a0a88a17fc981298c959/eval/playground/toy-video"
)
_CLIP_L = "clip-vit-l-14"


def _examples(folder: str, licence: str, *files: tuple[str, str, float]) -> tuple[Weights, ...]:
    return tuple(Weights(name, f"{folder}/{name}", f"sha256:{sha}", mb, licence) for name, sha, mb in files)


EXAMPLES = {
    CLIP[_CLIP_L]: _examples(
        _HELIOS_CLIPS,
        "Apache-2.0",
        ("2_240_ori81.mp4", "d71d2a293637499f031ec39490f21bec3f2756979fb4b9f8074c79a5a483f964", 0.65),
        ("239_120_ori129.mp4", "4914360c0bf7bea2727ea5e31936de7b439f43a7285df883ee103e0577f898cf", 0.51),
    ),
    IMAGEBIND: _examples(
        _IMAGEBIND_ASSETS,
        IMAGEBIND.weights[0].licence,
        ("dog_image.jpg", "c11d7d454d9db85a6ebd765ddb8eff30c6d0088c3cd14e7fdc74548a474d36d1", 0.086),
        ("car_image.jpg", "45d920dfe748a66d513796600564f691240c2b00c8da4316c45d29e11ce067b2", 0.059),
        ("bird_image.jpg", "1d9d891f7785a0a7b85556f5c8e7bedd82edce78b46b7f55a569f4b2f3e9e5d1", 0.115),
        ("dog_audio.wav", "2b4dca689971840c140e4d206ad43dc35ecf7c2c1b661f478268bc6de9ad50b3", 0.461),
        ("car_audio.wav", "79e2335cf1fa4b0a6be7d2a93007f630acd89e178405ae2fabf45ee3af801fda", 0.441),
        ("bird_audio.wav", "c8b0c17e3b8b3e5b1324d83a8f598ac9129998877b697d32c194b2a1fe11681a", 0.882),
    ),
    SYNCHFORMER: _examples(
        _SYNCHFORMER_CLIPS,
        "a VGGSound clip, with no licence stated",
        (
            "3qesirWAGt4_20000_30000.mp4",
            "f6c2a07c9202d151b701de9865a71abf8bed6065b4fa68fc595579be8505815c",
            2.3,
        ),
        ("ZYc410CE4Rg_0_10000.mp4", "10518460948dc56ffa03b09aefcb0991f78b82fb139b1caddca205837b85f980", 1.3),
    ),
}

_PUBLISHED_AESTHETICS = (0.6803, 0.6326)
_AESTHETICS_TOLERANCE = 0.007
# Each picture's softmax over the three sounds: dog, car, bird.
_PUBLISHED_MATCHES = np.array([[0.8070, 0.1088, 0.0842], [0.1036, 0.7884, 0.1079], [0.0018, 0.0022, 0.9960]])
_MATCH_TOLERANCE = 0.02
# Where each clip's picture starts, and how much later its sound is cut: the offset to find.
_PUBLISHED_SHIFTS_S = ((0.0, 1.6), (4.0, -2.0))


class Outcome(NamedTuple):
    passed: bool
    found: str


def self_check(tools: Tools, model: Model) -> Outcome:
    """Run one of `EXAMPLES`' models on its examples. Raises `Unavailable` if either cannot be had."""
    library = Library(tools.profile.weights, tools.cache)
    return _CHECKS[model](tools, [library.fetch(example) for example in EXAMPLES[model]])


def _as_helios_reads(frame: Frame) -> np.ndarray:
    """Return a frame as Helios' evaluation reads it: shrunk first, and only then converted from BT.601."""
    # A smoother resize lowers VA by 0.01.
    planes = frame.yuv((640, 368), "FAST_BILINEAR").astype(np.float32)
    blue, red = planes[368:].reshape(2, 184, 320).repeat(2, axis=1).repeat(2, axis=2) - 128
    colour = np.dstack([1.596 * red, -0.392 * blue - 0.813 * red, 2.017 * blue])
    return (1.164 * (planes[:368, :, None] - 16) + colour).round().clip(0, 255)


def _check_aesthetics(tools: Tools, paths: list[Path]) -> Outcome:
    # Helios' evaluation scores every frame. Every fourth stands for the rest.
    head, run = (handle(tools, kind[_CLIP_L]).load() for kind in (AESTHETIC_HEADS, CLIP))
    view, found = View(224, "bicubic"), []
    for media in map(probe, paths):
        frames = map(_as_helios_reads, frames_at(media, range(2, len(media.frame_times), 4)))
        scores = aesthetics(run(np.stack([view(frame) for frame in frames])), head["weight"], head["bias"])
        found.append(round(float(scores.mean()), 4))
    return Outcome(
        np.allclose(found, _PUBLISHED_AESTHETICS, rtol=0, atol=_AESTHETICS_TOLERANCE),
        f"VA {found}, and the published values are {list(_PUBLISHED_AESTHETICS)} "
        f"({_AESTHETICS_TOLERANCE:g} is allowed)",
    )


def _check_imagebind(tools: Tools, paths: list[Path]) -> Outcome:
    from streamav_utils.models import imagebind as models

    run = handle(tools, IMAGEBIND).load()
    # A still picture is its own second frame.
    seen = run(np.array([[CLIP_VIEW(np.asarray(Image.open(path).convert("RGB")))] * 2 for path in paths[:3]]))
    heard = []
    for path in paths[3:]:
        rate, samples = wavfile.read(path)
        sound = np.atleast_2d(samples.T) / np.float32(32768)
        clips = alignment.spread(Span(0, sound.shape[1] / rate), alignment.WINDOW_S, 3)
        mels = [
            models.filterbank(sound[:, round(start * rate) : round(end * rate)], rate) for start, end in clips
        ]
        heard.append(run(np.stack(mels), forward=run.network.audio).mean(axis=0))
    gap = np.abs(softmax(seen @ np.transpose(heard), axis=1) - _PUBLISHED_MATCHES).max()
    return Outcome(
        bool(gap <= _MATCH_TOLERANCE),
        f"probabilities differ from the published ones by up to {gap:.4f} ({_MATCH_TOLERANCE:g} is allowed)",
    )


def _check_synchformer(tools: Tools, paths: list[Path]) -> Outcome:
    run, logits = handle(tools, SYNCHFORMER).load(), []
    for path, (start_s, shift_s) in zip(paths, _PUBLISHED_SHIFTS_S, strict=True):
        media = probe(path)
        indices = synchrony.window_frames(media, Span(start_s, start_s + 5))
        sound_span = Span(start_s + shift_s, start_s + shift_s + 5)
        frames, sound = read(media, Views(tuple(indices), None), Sound(sound_span))
        logits.append(synchrony.window_logits(run, *synchrony.window_segments(frames, sound)))
    found, published = (
        synchrony.likeliest_offsets(np.stack(logits))[0].tolist(),
        [s for _, s in _PUBLISHED_SHIFTS_S],
    )
    return Outcome(found == published, f"offsets {found} s, and the published ones are {published} s")


_CHECKS: dict[Model, Callable[[Tools, list[Path]], Outcome]] = {
    CLIP[_CLIP_L]: _check_aesthetics,
    IMAGEBIND: _check_imagebind,
    SYNCHFORMER: _check_synchformer,
}
