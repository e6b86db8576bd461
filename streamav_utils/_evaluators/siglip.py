"""SigLIP 2's embeddings of frames and texts, which every measure of following a prompt shares."""

import math
from collections.abc import Sequence

import numpy as np

from streamav_utils.features import Feature, Job, Tools
from streamav_utils.files import digest
from streamav_utils.media import View, Views
from streamav_utils.models.catalogue import SIGLIP, SIGLIP_TEXT
from streamav_utils.models.handles import handle
from streamav_utils.timeline import Span

_SQUASHED = View(None, "bilinear-antialiased", rounded=True)


def siglip_embeddings(job: Job, span: Span) -> Feature:
    """The frames nearest to each whole second. The value has `times` and `embeddings`."""
    times = np.arange(math.ceil(span.start_s - 1e-6), max(span.end_s - 1e-6, 1), dtype=float)
    indices = job.media.nearest(times)
    return handle(job.tools, SIGLIP).feature(
        f"embeddings from {times[0]:g} s",
        [Views(tuple(indices), _SQUASHED)],
        lambda run, pictures: {"times": times, "embeddings": run(pictures)},
    )


def text_embeddings(tools: Tools, texts: Sequence[str]) -> np.ndarray:
    """(texts, 768). A text too long for the model is the mean of its pieces. Each is cached."""
    encoder, embeddings = handle(tools, SIGLIP_TEXT), []
    for text in texts:
        key = digest(["whole text", text, encoder.identity])
        if (value := tools.cache.get(key)) is None:
            run = encoder.load()
            value = {"embedding": run(run.network.tokens(text)).mean(axis=0)}
            tools.cache.put(key, value)
        embeddings.append(value["embedding"])
    return np.stack(embeddings)
