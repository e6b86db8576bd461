"""TextAlign, UpdateSeen, UpdateDelay and QualityLoss. All four read the same SigLIP 2 embeddings."""

import numpy as np

from streamav_utils._evaluators.own.clip import Clip, Result
from streamav_utils._evaluators.own.definition import metric
from streamav_utils.errors import NotApplicable
from streamav_utils.metrics.following import (
    BEFORE_S,
    OPPOSITES,
    SEEN_GAIN,
    UNSEEN,
    Sighting,
    cosines,
    quality,
    sighting,
)
from streamav_utils.metrics.wording import (
    asks_only_for_sound,
    is_about_an_ending,
    picture_prompt,
    sentences,
    update_sentences,
)
from streamav_utils.models.catalogue import SIGLIP_TEXT

_END_S = 5.0


def _nothing_to_show(clip: Clip) -> str | None:
    return (
        None if sentences(picture_prompt(clip.case, clip.span.start_s)) else "the prompt describes no picture"
    )


@metric(features="siglip2", model=SIGLIP_TEXT, needs=["prompt"], skip=_nothing_to_show, version=2)
def TextAlign(clip: Clip) -> Result:
    prompts = [picture_prompt(clip.case, time_s) for time_s in clip.times]
    curve = np.empty(len(prompts))
    for prompt in set(prompts):
        under = [one == prompt for one in prompts]
        curve[under] = cosines(clip.features[under], clip.embed_text(sentences(prompt))).mean(axis=1)
    return Result(curve.mean(), curve)


def _no_visible_change(clip: Clip) -> str | None:
    old, new = update_sentences(clip.case, clip.update)
    if asks_only_for_sound(clip.update):
        return "the update asks only for sound"
    if not new:
        return "the update asks nothing new of the picture"
    return None if old else "no earlier prompt describes the picture"


def _look(clip: Clip) -> tuple[Sighting, str]:
    """The sighting of an update, and its sentence. Most that go unseen did happen, so those are unscored."""
    after = int(np.sum(clip.times >= clip.span.start_s))
    if after < 2 or after == len(clip.times):
        raise NotApplicable("too short: at one frame a second, an update needs two frames, and one before it")
    old, new = update_sentences(clip.case, clip.update)
    to_new, to_old = (cosines(clip.features, clip.embed_text(texts)) for texts in (new, old))
    endings = np.array(list(map(is_about_an_ending, new)))
    found = sighting(clip.times, clip.span.start_s, to_new, to_old, endings)
    if found is None:
        raise NotApplicable(UNSEEN)
    return found, new[found.sentence]


_each_update = metric(
    per="update", features="siglip2", model=SIGLIP_TEXT, lead_in=BEFORE_S, skip=_no_visible_change, version=2
)


@_each_update
def UpdateSeen(clip: Clip) -> Result:
    found, sentence = _look(clip)
    after = clip.times >= clip.span.start_s
    detail = {"sentence": sentence, "gain": round(found.held_gain, 4), "threshold": SEEN_GAIN}
    return Result(1, (clip.times[after], found.gains[after]), detail=detail)


@_each_update
def UpdateDelay(clip: Clip) -> Result:
    """The response may have begun earlier, unseen, so a long delay makes no event."""
    found, sentence = _look(clip)
    return Result(found.seen_s - clip.span.start_s, detail={"sentence": sentence})


@metric(per="whole", features="siglip2", model=SIGLIP_TEXT)
def QualityLoss(clip: Clip) -> Result:
    """First interval against last. As with ColourDrift, a single interval's two ends stand in for them."""
    end_s = clip.intervals[0].duration_s if len(clip.intervals) > 1 else min(_END_S, clip.span.end_s / 2)
    first, last = clip.times < end_s - 1e-6, clip.times >= clip.span.end_s - end_s - 1e-6
    if not last.any():
        raise NotApplicable("too short: at one frame a second, each end of the video needs a frame")
    scores = quality(clip.features, *map(clip.embed_text, zip(*OPPOSITES, strict=True)))
    losses = scores[first].mean(axis=0) - scores[last].mean(axis=0)
    towards = {bad: round(float(loss), 3) for (_, bad), loss in zip(OPPOSITES, losses, strict=True)}
    return Result(losses.mean(), scores[first].mean() - scores.mean(axis=1), detail={"towards": towards})
