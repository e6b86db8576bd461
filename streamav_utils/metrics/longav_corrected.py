"""The metrics that LongAV-Compass's `corrected` mode puts in place of the released evaluator's."""

import re
from functools import partial
from typing import Any

import numpy as np

from streamav_utils.cache import Value
from streamav_utils.features import Feature
from streamav_utils.files import digest
from streamav_utils.judge.questions import TEXT, Question, Still, choice, each_once, one_each
from streamav_utils.metrics import longav_reference as reference, longav_video as official
from streamav_utils.metrics.asking import Asked
from streamav_utils.metrics.clip import Clip, Result
from streamav_utils.metrics.definition import metric
from streamav_utils.metrics.extractors import embed_pictures, in_batches
from streamav_utils.metrics.longav_parts import (
    ENCODED,
    JUDGED,
    VIDEO,
    around_transitions,
    cosines,
    encoded,
    frame_embeddings,
    question,
    ratings_of,
    reference_embedding,
    reference_image,
    script_of,
    uniform_frames,
    weighted_rating,
)
from streamav_utils.models.handles import Handle

HOL_WEIGHTS = {item.removeprefix("commercial_"): weight for item, weight in official.HOL_WEIGHTS.items()}
SOURCE_SAMPLES = official.transition_samples(fps=None)
TRIM = 0.125


def ask_fulfilment(clip: Clip) -> Asked:
    """Ask an event's questions without their expected answers. A reply must answer each of them once."""
    questions, source = official.event_questions(clip)
    ids, listed = (
        [one.id for one in questions],
        [{"id": one.id, "question": one.question} for one in questions],
    )
    answers = one_each("id", ids, reason=TEXT, answer=choice(official.ANSWERS))
    return official.questions_to_answer(clip, listed, answers, source, each_once("answers", "id", ids))


@metric(
    family=VIDEO,
    direction="higher",
    range=(0, 1),
    by_duration=True,
    ask=ask_fulfilment,
    reads=[*JUDGED, "questions"],
)
def VQA(clip: Clip) -> Result:
    """Event fulfilment.

    As officially, but a question that expects no gives its credit for no.
    """
    return official.VQA(clip, expecting=lambda asked: asked.expected_answer)


@metric(**official.RATED, per=around_transitions, features=SOURCE_SAMPLES, ask=official.ask_transition)
def Trans(clip: Clip) -> Result:
    """Transition stability.

    As officially, but the detector samples the video itself.
    """
    return official.Trans(clip)


@metric(
    **official.OF_SIGNALS,
    name="Trans-Detector",
    range=(0, 100),
    per=around_transitions,
    features=SOURCE_SAMPLES,
    skip=official.without_a_boundary,
    comes_with="Trans",
)
def Trans_Detector(clip: Clip) -> Result:
    """Transition stability, without the judge.

    As officially, but the detector samples the video itself.
    """
    return official.Trans_Detector(clip)


def ask_presentation(clip: Clip) -> Question:
    return official.ask_of_the_story("Hol", list(HOL_WEIGHTS), clip, kind=script_of(clip.job).category)


@metric(**official.RATED | {"reads": [*JUDGED, "category"]}, per="whole", ask=ask_presentation)
def Hol(clip: Clip) -> Result:
    """Holistic presentation.

    As officially, but completeness is judged for the case's own kind of video, and not for an advert.
    """
    return weighted_rating(clip.verdict, HOL_WEIGHTS)


def sentences(*texts: str) -> list[str]:
    """Return every sentence and clause of each text. A point before a digit ends nothing."""
    pieces = [piece for text in texts for piece in re.split(r"[。;；]|\.(?!\d)", " ".join(text.split()))]
    return official.short_pieces(pieces) or list(texts)


def all_frames_and_text(clip: Clip, pictures: Handle, words: Handle) -> dict[str, Any]:
    texts = sentences(str(clip.case.prompt), *(event.text for event in script_of(clip.job).events))

    def embed(run: Any) -> Value:
        return embed_pictures(run, np.concatenate([run.network.tokens(text) for text in texts]))

    shown = [frame_embeddings(pictures, some) for some in in_batches(clip.job.media.resampled(clip.span, 1))]
    return {
        "texts": texts,
        "said": words.feature(f"longav whole text {digest(texts)}", [], embed),
        "shown": shown,
    }


@metric(
    family=VIDEO,
    direction="higher",
    range=(0, 1),
    per="whole",
    features=partial(encoded, "clip", all_frames_and_text, with_text=True),
    reads=ENCODED,
)
def TVAlign(clip: Clip) -> Result:
    """Text-video alignment.

    As officially, but over the whole video and every sentence of the script.
    """
    return official.TVAlign(clip)


def ask_anchoring(clip: Clip) -> Question:
    still, schema = Still(clip.span.start_s, max_width=768), ratings_of("first_frame_anchoring")
    return question(clip.job.tools, "IV1", schema, reference_image(clip.job), still)


@metric(
    **reference.TO_THE_IMAGE,
    range=(1, 5),
    per=reference.opening,
    ask=ask_anchoring,
    reads=[*JUDGED, "reference"],
)
def IV1(clip: Clip) -> Result:
    """First-frame anchoring.

    The judge's rating of how closely the first frame keeps to the reference image.
    """
    return Result(clip.verdict.first_frame_anchoring, reason=clip.verdict.reason)


def image_and_event(clip: Clip, encoder: Handle) -> list[Feature]:
    frames = uniform_frames(clip.job.media, clip.span, reference.FRAMES_AN_EVENT)
    return [reference_embedding(clip.job, encoder), frame_embeddings(encoder, frames)]


@metric(
    **reference.TO_THE_IMAGE,
    range=(0, 1),
    per=partial(reference.events_with, reference_image),
    by_duration=True,
    features=partial(encoded, "image_clip", image_and_event),
    reads=[*ENCODED, "reference"],
)
def ImgAlign(clip: Clip) -> float:
    """Image alignment.

    The mean CLIP cosine between the reference image and 8 frames of an event, without the highest and lowest.
    """
    from scipy.stats import trim_mean  # slow to import, and reading results does not need it

    image, event = clip.features
    return float(trim_mean(cosines(event["embeddings"], image["embeddings"]), TRIM, axis=None))
