"""SigLIP 2's embeddings of frames and texts, which every measure of following a prompt shares."""

import math
from collections.abc import Sequence

import numpy as np

from streamav_utils._disk import digest
from streamav_utils._engine import Feature, Job, Tools
from streamav_utils.media import View, Views
from streamav_utils.models import SIGLIP, SIGLIP_TEXT, handle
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
    """(texts, 768). Each text is cached, since every interval and system shares the prompts."""
    encoder = handle(tools, SIGLIP_TEXT)
    keys = {text: digest(["text", text, encoder.identity]) for text in texts}
    known = {text: value["embedding"] for text, key in keys.items() if (value := tools.cache.get(key))}
    if new := [text for text in keys if text not in known]:
        run = encoder.load()
        for text, embedding in zip(new, run(run.network.tokens(new)), strict=True):
            tools.cache.put(keys[text], {"embedding": embedding})
            known[text] = embedding
    return np.stack([known[text] for text in texts])
