"""The embedding metrics: by hand, with an encoder whose embedding is a picture's colour; and their real loaders."""

import json
import re
from types import SimpleNamespace

import numpy as np
import PIL.Image
import pytest
from pytest import approx
from support.longav import event, script
from support.videos import write_video

from streamav_utils.errors import InputError
from streamav_utils.longav import LongAVScorer, results
from streamav_utils.longav.table import definitions
from streamav_utils.models.handles import Handle
from streamav_utils.notebook.showing import source_text
from streamav_utils.rollouts import Rollout

RED, YELLOW, BLUE = (250, 0, 0), (250, 250, 0), (0, 0, 250)
HALF_WAY = 0.5**0.5
MODELS = {"clip": "clip-vit-b-32", "image_clip": "clip-vit-l-14", "identity": "dinov2-small"}


def colour_video(path, *colours):
    """A second of each colour."""
    return write_video(
        path, np.tile(np.uint8(colours).repeat(4, axis=0)[:, None, None], (1, 32, 32, 1)), 4, crf=0
    )


def values(video, case, metrics, mode="official", **profile):
    observations = LongAVScorer({"longav": MODELS} | profile, metrics, mode).score(video, case)
    return results.case_scores(observations).set_index("metric")["value"].to_dict()


@pytest.fixture
def texts(monkeypatch):
    """Makes every encoder read colours, and collects the texts. Each has a cosine of 0.28 with red, 0 with blue."""
    seen = []

    def tokenize(said):
        seen.extend(said)
        return np.array([[0.28, 0.96, 0]] * len(said))

    class Colours:
        network = SimpleNamespace(tokenize=tokenize, tokens=lambda text: tokenize([text]))

        def __call__(self, inputs):
            return inputs.mean(axis=(1, 2)) if inputs.ndim == 4 else inputs

    monkeypatch.setattr(Handle, "load", lambda _: Colours())
    return seen


def test_official_text_alignment_stops_at_24_seconds_and_splits_numbers(texts, tmp_path):
    video = colour_video(tmp_path / "v.mp4", *[RED] * 24, *[BLUE] * 40)
    case = script(tmp_path, event("0-64s", visual_description="It rolls 2.5 m"), description="A ball")
    assert values(video, case, "TVAlign")["TVAlign"] == approx(0.7, abs=0.02)
    assert texts == ["A ball - e1: 0", "0-64", "0s | It rolls 2", "5 m"]
    texts.clear()
    assert values(video, case, "TVAlign", "corrected")["TVAlign"] == approx(0.8 * 0.7 * 24 / 64, abs=0.02)
    assert texts == ["A ball", "It rolls 2.5 m"]


def test_image_alignment_in_both_modes_and_after_the_image_changes(texts, tmp_path):
    video = colour_video(tmp_path / "v.mp4", *[YELLOW] * 2, *[RED] * 7, BLUE)
    (tmp_path / "I2AV/images").mkdir(parents=True)
    PIL.Image.new("RGB", (40, 30), RED).save(image := tmp_path / "I2AV/images/I2AV_001.png")
    case = script(tmp_path, event("0-2s"), event("2-10s"), name="I2AV_001")
    # Two yellow frames and the next event's first three, in one pool.
    pooled = 0.8 * (2 * HALF_WAY + 3) / 5 + 0.2 * HALF_WAY
    assert values(video, case, "IV1,ImgAlign") == approx({"IV1": HALF_WAY, "ImgAlign": pooled}, abs=0.005)
    # The second event's one blue frame in eight is trimmed, and the events weigh 2 s and 8 s.
    assert values(video, case, "ImgAlign", "corrected")["ImgAlign"] == approx(0.2 * HALF_WAY + 0.8, abs=0.005)
    PIL.Image.new("RGB", (40, 30), YELLOW).save(image)
    assert values(video, case, "IV1")["IV1"] == approx(1, abs=0.005)


def test_identity_and_style(texts, tmp_path):
    video = colour_video(tmp_path / "v.mp4", *[BLUE] * 2, *[RED] * 2, *[YELLOW] * 2, *[RED] * 3, *[BLUE] * 3)
    colour_video(tmp_path / "V2AV/videos/V2AV_001.mp4", YELLOW, YELLOW)
    case = script(tmp_path, event("2-4s"), event("4-6s"), event("6-12s"), name="V2AV_001")
    expected = {"Identity": (2 * HALF_WAY + 6 * 0.5) / 8, "Style": (2 * HALF_WAY + 2 + 6 * HALF_WAY / 2) / 10}
    assert values(video, case, "Identity,Style") == approx(expected, abs=0.005)


def copied(definition, folder):
    """The `file.py:Name` of a metric's source as notebook 15 shows it, under another name."""
    name = f"My{definition.function.__name__}"
    source = re.sub(r"(?m)^def \w+", f"def {name}", source_text(definition))
    (folder / f"{name}.py").write_text(re.sub(r'name="[\w-]+",', "", source))
    return f"{folder}/{name}.py:{name}"


@pytest.mark.parametrize(
    "mode, task", [("official", "V2AV"), pytest.param("corrected", "I2AV", marks=pytest.mark.reference)]
)
def test_a_copy_of_each_metric_gives_its_values_and_asks_the_judge_nothing_new(
    texts, server, video, tmp_path, mode, task
):
    colour_video(tmp_path / "V2AV/videos/V2AV_001.mp4", YELLOW)
    (tmp_path / "I2AV/images").mkdir(parents=True)
    PIL.Image.new("RGB", (40, 30), RED).save(tmp_path / "I2AV/images/I2AV_001.png")
    case, profile = script(tmp_path, name=f"{task}_001"), server.profile() | {"longav": MODELS}
    metrics = {name: one for name, one in definitions(mode).items() if not one.options.total_of}
    built_in = LongAVScorer(profile, list(metrics), mode).score(video, case)
    calls = len(server.requests)
    own = LongAVScorer(profile, [copied(one, tmp_path) for one in metrics.values()], mode).score(video, case)
    own["metric"] = own["metric"].str.removeprefix("My").str.replace("_", "-")
    columns = ["metric", "part", "value", "status"]
    assert own[columns].equals(built_in[columns]) and len(server.requests) == calls
    assert set(own.loc[own["status"] != "computed", "metric"]) == {"EventAV"}  # the profile has no ImageBind


def test_a_copy_of_a_total_is_refused(tmp_path):
    with pytest.raises(InputError, match="MyBalanced is a total of other metrics"):
        LongAVScorer({}, copied(definitions()["Balanced"], tmp_path))


def test_event_agreement_is_a_cosine_for_each_event_long_enough(monkeypatch, video, tmp_path):
    class ImageBind:
        network = SimpleNamespace(audio="audio")

        def __call__(self, inputs, forward=None):
            return np.tile([12.0, 16.0] if forward else [1.0, 0.0], (len(inputs), 1))

    monkeypatch.setattr(Handle, "load", lambda _: ImageBind())
    scorer = LongAVScorer({"longav": {"agreement": "imagebind-huge"}}, "EventAV")
    rows = scorer.score(video, script(tmp_path, event("0-1s"), event("1-8s")))
    assert rows["status"].tolist() == ["not_applicable", "computed"]
    assert results.case_scores(rows)["value"].item() == 0.6


def test_a_profile_without_a_model_says_which_to_name(video, tmp_path):
    row = LongAVScorer({}, "TVAlign").score(video, script(tmp_path)).iloc[0]
    assert row["status"] == "unavailable" and "longav.clip" in row["reason"]


@pytest.mark.reference
@pytest.mark.parametrize("name", ["clip-vit-b-32", "xlm-roberta-clip-vit-b-32"])
def test_the_loaders_agree_with_open_clip_on_synthetic_weights(name, video, tmp_path):
    """The multilingual model takes XLM-RoBERTa's real configuration and tokenizer from the model hub."""
    import open_clip
    import safetensors.torch
    import torch
    from support.weights import fill
    from transformers import AutoConfig

    from streamav_utils.media import Frames, probe, read
    from streamav_utils.metrics.extractors import CLIP_VIEW

    vision = {"image_size": 224, "layers": 2, "width": 128, "patch_size": 32}
    if name == "clip-vit-b-32":
        model = open_clip.CLIP(32, vision, {"width": 128, "heads": 2, "layers": 2}, quick_gelu=True)
        tokenizer, file, save = (
            open_clip.SimpleTokenizer(),
            f"{name}.safetensors",
            safetensors.torch.save_file,
        )
    else:
        small = {
            "hidden_size": 128,
            "intermediate_size": 512,
            "num_attention_heads": 2,
            "num_hidden_layers": 2,
        }
        AutoConfig.from_pretrained("FacebookAI/xlm-roberta-base", **small).save_pretrained(tmp_path / "text")
        text = open_clip.get_model_config("xlm-roberta-base-ViT-B-32")["text_cfg"]
        text |= {"hf_model_name": str(tmp_path / "text"), "hf_model_pretrained": False}
        model = open_clip.CustomTextCLIP(32, vision, text)
        tokenizer = open_clip.tokenizer.HFTokenizer("FacebookAI/xlm-roberta-base", 77)
        file, save = f"{name}.bin", torch.save
    state = fill({key: tuple(tensor.shape) for key, tensor in model.state_dict().items()})
    model.eval().load_state_dict(state)
    save(state, tmp_path / file)

    case = script(tmp_path, description="A Ball &amp; a café。" + "一只猫在跑，" * 36)
    scorer = LongAVScorer({"longav": {"clip": name}, "weights": tmp_path, "device": "cpu"}, "TVAlign")
    row = scorer.score(video, case).iloc[0]
    assert row["status"] == "computed" and "unofficial" in row["evaluator"] and not row["paper_protocol"]

    job, (planned,) = scorer.plan(Rollout("A", case, video))
    said, shown = (job.tools.cache.get(feature.key(job.media))["embeddings"] for feature in planned.features)
    media = probe(video)
    (frames,) = read(media, Frames(tuple(range(7, 128, 16))))
    prepare = open_clip.image_transform(224, is_train=False)
    with torch.no_grad():
        assert said == approx(
            model.encode_text(tokenizer(json.loads(row["detail"])["texts"])).numpy(), abs=1e-4
        )
        pictures = torch.stack([prepare(PIL.Image.fromarray(CLIP_VIEW(frame))) for frame in frames])
        assert shown == approx(model.encode_image(pictures).numpy(), abs=2e-3)
