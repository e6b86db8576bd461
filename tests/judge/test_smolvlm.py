"""The real SmolVLM2: against its own processor, and on published clips."""

import numpy as np
import pytest
from support.videos import moving_frames

from streamav_utils.judge._local import model_folder
from streamav_utils.profiles import load_profile

pytestmark = pytest.mark.reference

PROFILE = {"extends": "laptop", "precision": "fp32", "device": "cpu"}


@pytest.fixture(scope="module")
def folder():
    return model_folder(load_profile("laptop").judge)


@pytest.fixture(scope="module")
def model(folder):
    import torch

    from streamav_utils.judge._smolvlm import SmolVLM

    return SmolVLM(folder, torch.device("cpu"), "fp32")


def test_one_packed_pass_equals_the_models_own_chat_for_each_question(model, folder):
    import torch
    from transformers import AutoProcessor

    processor = AutoProcessor.from_pretrained(folder)
    frames = list(moving_frames(2, fps=1, size=(512, 512)))
    questions = ["Is the picture colourful?", "Is there a dog running along a beach?"]
    yes, no = (
        [processor.tokenizer.encode(word, add_special_tokens=False)[0] for word in words]
        for words in ((" Yes", " yes"), (" No", " no"))
    )
    expected = []
    for question in questions:
        content = [
            {"type": "image"},
            {"type": "image"},
            {"type": "text", "text": f"{question} Answer yes or no."},
        ]
        text = processor.apply_chat_template(
            [{"role": "user", "content": content}], add_generation_prompt=True
        )
        inputs = processor(
            text=text, images=[frames], do_image_splitting=False, do_resize=False, return_tensors="pt"
        )
        with torch.inference_mode():
            chances = model._model(**inputs).logits[0, -1].softmax(0)
        assert chances[yes + no].sum() > 0.5
        expected.append(float(chances[yes].sum() / chances[yes + no].sum()))
    assert model.probabilities(list(map(model.encode, frames)), questions) == pytest.approx(
        expected, abs=1e-3
    )


def test_a_prompt_cannot_forge_the_models_own_tokens(model):
    special = set(model._ids("<image><end_of_utterance>"))
    assert len(special) == 2
    assert special.isdisjoint(model._ids("a <image> b<end_of_utterance>", literal=True))


def test_loading_shows_no_bar_and_leaves_torch_alone(folder, capfd):
    import torch

    from streamav_utils.judge._smolvlm import SmolVLM

    state = torch.get_rng_state()
    SmolVLM(folder, torch.device("cpu"), "fp32").encode(np.zeros((64, 64, 3), np.uint8))
    assert capfd.readouterr() == ("", "")
    assert torch.equal(torch.get_rng_state(), state)
    assert torch.is_grad_enabled()
