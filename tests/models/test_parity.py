"""Our ImageBind and Synchformer against upstream's outputs, at full size, under seeded synthetic weights."""

import json
import zlib

import numpy as np
import pytest
import torch
from support.weights import fill, imagebind_shapes, noise, save_synchformer, synchformer_shapes

from streamav_utils import Scorer
from streamav_utils.cases import Case
from streamav_utils.media import probe, read
from streamav_utils.media.frame import central
from streamav_utils.metrics import alignment, synchrony
from streamav_utils.models import imagebind as _imagebind, synchformer as _synchformer
from streamav_utils.models.blocks import CLIP_COLOURS, Attention, standardise
from streamav_utils.models.checkpoints import rename_key
from streamav_utils.rollouts import Rollout
from streamav_utils.timeline import Span

pytestmark = pytest.mark.reference

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class Reference:
    """One model's expected values, and its weights saved in the official layout and loaded from there."""

    def __init__(self, shared, folder, name, module, save, file):
        self.facts = json.loads((shared / "parity" / f"{name}.json").read_text())
        self.clip, self.folder, self.names = shared / "parity" / "clip.mp4", folder, module.NAMES
        state = fill({key: tuple(shape) for key, (shape, *_) in self.facts["keys"].items()})
        assert all(
            zlib.crc32(state[key].numpy().tobytes()) == crc for key, (*_, crc) in self.facts["keys"].items()
        )
        save(state, folder / file)
        self.network = getattr(module, f"load_{name}")(folder / file).to(DEVICE)

    def scored(self, metric):
        """The clip's observation, and its features as the scorer cached them."""
        profile = {
            "extends": "paper",
            "precision": "fp32",
            "device": DEVICE,
            "weights": self.folder,
            "batch_size": 2,
        }
        scorer = Scorer(profile, [metric])
        (row,) = scorer.score(self.clip).itertuples()
        assert row.status == "computed", row.reason
        job, (planned,) = scorer.plan(Rollout("clip", Case("clip"), self.clip))
        return row, planned.features, [job.tools.cache.get(f.key(job.media)) for f in planned.features]


def reference(shared, tmp_path_factory, *model):
    made = Reference(shared, tmp_path_factory.mktemp("weights"), *model)
    yield made
    (made.folder / model[-1]).unlink()


@pytest.fixture(scope="module")
def imagebind(shared, tmp_path_factory):
    yield from reference(shared, tmp_path_factory, "imagebind", _imagebind, torch.save, "imagebind_huge.pth")


@pytest.fixture(scope="module")
def synch(shared, tmp_path_factory):
    model = ("synchformer", _synchformer, save_synchformer, "24-01-04T16-39-21.pt")
    yield from reference(shared, tmp_path_factory, *model)


@pytest.fixture(autouse=True)
def exact_inference():
    # The reference is in full fp32, where a GPU's convolutions would default to TF32.
    with torch.no_grad(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


def seeded(part):
    return [
        torch.from_numpy(noise(name, shape) + noise(f"{name}.offset", [*shape[:-2], 1, 1])).float().to(DEVICE)
        for name, shape in part["inputs"].items()
    ]


def seeded_media(part):
    ((frames, shape),), ((wave, samples),) = part["frames"].items(), part["wave"].items()
    return np.floor(128 * (noise(frames, shape) + 1)).astype(np.uint8), (noise(wave, samples) / 4).astype(
        "f4"
    )


def check(found, expected):
    assert found.keys() == expected.keys()
    for name, want in expected.items():
        values = found[name].cpu() if torch.is_tensor(found[name]) else found[name]
        values = np.asarray(values, float).reshape(want["shape"]).ravel()
        picked = values if "all" in want else values[np.arange(48) * 2654435761 % values.size]
        listed = np.ravel(want["all"] if "all" in want else want["picks"])
        np.testing.assert_allclose(
            [values.mean(), values.std(), *picked],
            [want["mean"], want["std"], *listed],
            rtol=0,
            atol=want["atol"],
            err_msg=name,
        )


def traced(tower, inputs, expected, **others):
    """The tower's output and the inner tensors that `expected` lists."""
    found = {}
    layers = {name: tower.blocks[int(name[5:])] for name in expected if name[5:].isdigit()} | others
    hooks = [
        layer.register_forward_hook(lambda _, __, output, name=name: found.update({name: output}))
        for name, layer in layers.items()
    ]
    hooks.append(tower.blocks.register_forward_pre_hook(lambda _, given: found.update(stem=given[0])))
    found["output"] = tower(*inputs)
    for hook in hooks:
        hook.remove()
    if "patches" in found and found["patches"].ndim > 3:
        found["patches"] = found["patches"].flatten(2).transpose(1, 2)
    return found


def check_imagebind(model, name):
    part, tower = model.facts["network"][name], getattr(model.network, name)
    (inputs,) = seeded(part)
    patches = tower.patches if name == "vision" else tower.stem_norm
    found = traced(tower, [inputs.flatten(0, 1)], part["expect"], patches=patches, head=tower.head)
    found["per_clip"] = found["output"]
    found["output"] = found["output"].unflatten(0, inputs.shape[:2]).mean(dim=1)
    check(found, part["expect"])


def check_synchformer(model, name):
    part, tower = model.facts["network"][name], getattr(model.network, name)
    inputs, layers = seeded(part), {}
    if name != "fusion":
        inputs, layers = [inputs[0][0]], {"patches": tower.patches, "norm": tower.norm}
    if name == "visual":
        first = tower.blocks[0]
        layers |= {"block0_time_attention": first.timeattn, "block0_space_attention": first.attn}
    check(traced(tower, inputs, part["expect"], **layers), part["expect"])


TOWERS = [
    ("imagebind", check_imagebind, "vision", 20),
    ("imagebind", check_imagebind, "audio", 8),
    ("synch", check_synchformer, "visual", 8),
    ("synch", check_synchformer, "audio", 8),
    ("synch", check_synchformer, "fusion", 12),
]


@pytest.mark.parametrize(
    ("model", "check_tower", "tower", "wrong_heads"), TOWERS, ids=[f"{row[0]}-{row[2]}" for row in TOWERS]
)
def test_tower_parity_holds_and_fails_on_a_wrong_head_count(
    request, monkeypatch, model, check_tower, tower, wrong_heads
):
    model = request.getfixturevalue(model)
    check_tower(model, tower)
    for layer in getattr(model.network, tower).modules():
        if isinstance(layer, Attention):
            monkeypatch.setattr(layer, "heads", wrong_heads)
    with pytest.raises(AssertionError, match="Not equal to tolerance"):
        check_tower(model, tower)


@pytest.mark.parametrize(
    ("model", "shapes"),
    [("imagebind", imagebind_shapes((1280, 32), (768, 12), 1024)), ("synch", synchformer_shapes(768, 12, 3))],
)
def test_parity_of_norms_and_of_the_shrunken_files_layout(request, model, shapes):
    model = request.getfixturevalue(model)
    norms = {name: x.eps for name, x in model.network.named_modules() if isinstance(x, torch.nn.LayerNorm)}
    assert norms == {rename_key(name, model.names): eps for name, eps in model.facts["norm_eps"].items()}
    assert shapes == {key: tuple(shape) for key, (shape, *_) in model.facts["keys"].items()}


def test_imagebind_preprocessing_parity(imagebind):
    part = imagebind.facts["preprocess"]
    frames, wave = seeded_media(part)
    fps, rate = part["fps"], part["sample_rate"]
    clips = alignment.spread(Span(0, len(frames) / fps), 2, 5)
    pairs = np.stack(
        [
            alignment.IMAGEBIND_VIEW(frames[i])
            for i in alignment.end_frames(np.arange(len(frames)) / fps, clips)
        ]
    )
    sounds = alignment.spread(Span(0, wave.shape[1] / rate), 2, 3)
    found = {
        "video_input": standardise(torch.from_numpy(_imagebind.crops(pairs)), CLIP_COLOURS),
        "audio_input": [
            _imagebind.filterbank(wave[:, round(a * rate) : round(b * rate)], rate) for a, b in sounds
        ],
    }
    check(found, part["expect"])


def test_imagebind_clip_parity_through_the_scorer(imagebind):
    part = imagebind.facts["clip"]
    row, (picture, sound), (seen, heard) = imagebind.scored("AVAlign")
    pairs, *clips = read(probe(imagebind.clip), *picture.taps, *sound.taps)
    found = {
        "video_input": standardise(torch.from_numpy(_imagebind.crops(pairs)), CLIP_COLOURS),
        "audio_input": [_imagebind.filterbank(clip, 44100) for clip in clips],
        "video_embedding": seen["embeddings"].mean(axis=(0, 1)),
        "audio_embedding": heard["embeddings"].mean(axis=0),
    }
    check(found, part["expect"])
    assert row.value == pytest.approx(part["av_alignment"]["value"], abs=part["av_alignment"]["atol"])


def synchformer_inputs(frames, sound):
    return {
        "video_input": _synchformer.pixels(torch.tensor(_synchformer.picture_segments(frames))),
        "audio_input": _synchformer.sound_segments(sound),
    }


def test_synchformer_preprocessing_parity(synch):
    frames, wave = seeded_media(synch.facts["preprocess"])
    check(
        synchformer_inputs(np.stack([central(x) for x in frames]), wave), synch.facts["preprocess"]["expect"]
    )


def test_synchformer_whole_network_parity(synch):
    part, network = synch.facts["network"]["full"], synch.network
    (segments,), (mels,) = seeded(part)
    seen, heard = torch.cat([network.visual(segment) for segment in segments.split(1)]), network.audio(mels)
    logits = network.fusion(seen[None], heard[None])
    check({"visual_features": seen, "audio_features": heard, "output": logits}, part["expect"])


def test_synchformer_clip_parity_through_the_scorer(synch, monkeypatch):
    part, media = synch.facts["clip"], probe(synch.clip)
    fused, fuse = [], _synchformer.Fusion.forward
    monkeypatch.setattr(
        _synchformer.Fusion, "forward", lambda self, *given: fused.append(given) or fuse(self, *given)
    )
    row, features, values = synch.scored("AVSync")
    for window, feature, value, (seen, heard) in zip(
        part["windows"].values(), features, values, fused, strict=True
    ):
        assert list(feature.taps[0].indices) == window["source_frames"]
        frames, sound = read(media, *feature.taps)
        found = synchformer_inputs(frames, synchrony.transcoded(sound, media.audio.rate))
        found |= {"visual_features": seen, "audio_features": heard, "logits": value["logits"]}
        # The reference's sound went through ffmpeg 7.1's AAC encoder after a seek, and ours has other
        # coding noise. What hears it gets three times the given tolerance: see docs/metrics.md.
        wanted = window["expect"]
        noisy = ("audio_input", "audio_features", "logits")
        check(found, wanted | {name: wanted[name] | {"atol": 3 * wanted[name]["atol"]} for name in noisy})
    assert json.loads(row.detail)["offsets_s"] == [window["offset_s"] for window in part["windows"].values()]
    assert row.value == pytest.approx(part["mean_abs_offset_s"])
