"""Every network of the catalogue, with inputs for each way in which the metrics call it."""

import numpy as np
from support.videos import moving_frames

from streamav_utils.models import catalogue
from streamav_utils.models.handles import Model


def _models_in(value):
    if isinstance(value, Model):
        yield value
    elif isinstance(value, dict | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _models_in(item)


NETWORKS = {
    f"{model.name} {model.build.rpartition(':')[2]} {model.cuda_precision}": model
    for model in _models_in(vars(catalogue))
    if model.network
}


def _pictures(*shape, size=(224, 224)):
    return moving_frames(np.prod(shape), fps=1, size=size, speed=2).reshape(*shape, *size[::-1], 3)


def _noise(*shape):
    return np.random.default_rng(0).normal(0, 0.3, shape).astype(np.float32)


def calls(network):
    """Return a (forward, inputs) for each entry to a loaded network."""
    kind, wide = type(network).__name__, _pictures(4, size=(208, 128))
    if hasattr(network, "tokens"):
        return [(network, [np.concatenate([network.tokens(text) for text in ("a good photo", "blurry")])])]
    if kind == "ImageBind":
        return [(network, [_pictures(2, 2)]), (network.audio, [_noise(2, 1, 128, 204)])]
    if kind == "Synchformer":
        width = network.fusion.vproj.in_features
        return [
            (network, [_pictures(2, 16)]),
            (network.audio, [_noise(2, 1, 128, 66)]),
            (network.fusion, [_noise(1, 14, 8, width), _noise(1, 14, 6, width)]),
        ]
    if kind == "Whisper":

        def first_logits(mels, start):
            return network.whisper(input_features=mels, decoder_input_ids=start).logits

        return [(first_logits, [_noise(1, 80, 3000), np.array([[50258]])])]
    inputs = {
        "ClipPictures": [_pictures(2)],
        "SiglipPictures": [_pictures(2)],
        "DreamSim": [_pictures(2).astype(np.float32)],
        "Dino": [_pictures(2, size=(392, 224))],
        "ProductionQuality": [_noise(2, 160_000), np.array([160_000, 50_000])],
        "FastestFlow": [wide[:2], wide[1:3]],
        "InterpolationError": [wide[:2], wide[1:3], wide[2:]],
        "ImageQuality": [wide[:2]],
    }
    return [(network, inputs[kind])]
