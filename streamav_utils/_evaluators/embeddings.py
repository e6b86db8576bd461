"""The built-in encoders that a metric may ask for, as `@metric(features=NAME)`."""

from collections.abc import Callable, Sequence
from functools import partial
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from streamav_utils._evaluators.aesthetics import clip_embeddings
from streamav_utils._evaluators.consistency import small_embeddings
from streamav_utils._evaluators.continuity import stream_feature
from streamav_utils._evaluators.siglip import siglip_embeddings, text_embeddings
from streamav_utils.cache import Value
from streamav_utils.features import Feature, Job, Tools
from streamav_utils.models.catalogue import CLIP, DINOV2_SMALL, SIGLIP
from streamav_utils.models.handles import Model
from streamav_utils.timeline import Span


class Encoder(NamedTuple):
    """`feature` encodes one interval. Its value holds `times`, and `rows` gives a row for each."""

    model: Model | None
    feature: Callable[[Job, Span], Feature]
    rows: Callable[[Value], np.ndarray] = itemgetter("embeddings")
    text: Callable[[Tools, Sequence[str]], np.ndarray] | None = None


def _luma_and_change(samples: Value) -> np.ndarray:
    """The first sample has none before it to differ from."""
    return np.stack([samples["luma"], np.insert(samples["change"], 0, np.nan)], axis=1)


ENCODERS = {
    "siglip2": Encoder(SIGLIP, siglip_embeddings, text=text_embeddings),
    "dinov2-small": Encoder(DINOV2_SMALL, small_embeddings, itemgetter("class_token")),
    **{name: Encoder(model, partial(clip_embeddings, name=name)) for name, model in CLIP.items()},
    "boundary-detector": Encoder(None, lambda job, _: stream_feature(job), _luma_and_change),
}
