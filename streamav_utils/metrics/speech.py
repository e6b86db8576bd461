"""SpeechWER: Whisper's transcript against the lines that the prompts quote."""

import re
import unicodedata
from collections.abc import Callable

from streamav_utils.errors import NotApplicable
from streamav_utils.metrics.clip import Clip, Result
from streamav_utils.metrics.definition import FOLLOWING, PROMPTED, metric
from streamav_utils.metrics.wording import Quotation, quotations
from streamav_utils.models.catalogue import WHISPER
from streamav_utils.timeline import Span

_RATE = 16_000
_LANGUAGES = "English, German, Spanish, French, Italian or Portuguese"


def _script(clip: Clip) -> tuple[list[Quotation], list[Span]]:
    """Return the quotations in order, and the stretches whose prompts hold some. One carried over is said once."""
    lines: list[Quotation] = []
    spans: list[Span] = []
    previous: list[str] = []
    for window in clip.windows.values():
        quoted = quotations(clip.prompt_at(window.start_s) or "")
        quoted = quoted if any(line.spoken != "unlikely" for line in quoted) else []
        lines += [line for line in quoted if line.text not in previous]
        if quoted:
            spans.append(Span(spans.pop().start_s if previous else window.start_s, window.end_s))
        previous = [line.text for line in quoted]
    return lines, spans


def _no_lines(clip: Clip) -> str | None:
    text = unicodedata.normalize(
        "NFKC", "".join(line.text for line in _script(clip)[0] if line.spoken != "unlikely")
    )
    if any(letter.isalpha() and "LATIN" not in unicodedata.name(letter) for letter in text):
        return f"the quoted speech is not in {_LANGUAGES}"
    return None if text else "the prompt quotes no speech"


def _plain(text: str) -> str:
    return " ".join(re.findall(r"\w+", unicodedata.normalize("NFKC", text).casefold()))


def _spoken(lines: list[Quotation], said: str, normalize: Callable[[str], str]) -> list[Quotation]:
    """Return the lines to be said. One that may not be speech counts if half of its words are heard."""
    import jiwer

    def hits(kept: list[Quotation]) -> int:
        return jiwer.process_words(normalize(" ".join(line.text for line in kept)), said).hits

    for line in [line for line in reversed(lines) if line.spoken != "yes"]:
        others = [other for other in lines if other is not line]
        if hits(lines) - hits(others) < len(normalize(line.text).split()) / 2:
            if line.spoken == "maybe":
                raise NotApplicable(
                    f"cannot tell whether {line.text!r}, which was not heard, is meant to be spoken; "
                    'write speech as: She says, "Hello."'
                )
            lines = others
    return lines


@metric(
    family=FOLLOWING,
    by_default=False,
    direction="lower",
    range=(0, None),
    senses="sound",
    per="whole",
    sample_rate=_RATE,
    model=WHISPER,
    needs=["prompt", "sound"],
    skip=_no_lines,
    reads=[*PROMPTED, "precision"],
    version=2,
)
def SpeechWER(clip: Clip) -> Result:
    """Word error rate of speech.

    The word error rate of Whisper's transcript, against the lines that the prompts quote.
    """
    import jiwer

    (lines, spans), whisper = _script(clip), clip.model.network
    sounds = (clip.sound[round(start * _RATE) : round(end * _RATE)] for start, end in spans)
    pieces = [piece for sound in sounds for piece in whisper.transcribe(sound)]
    transcript = " ".join(piece.words for piece in pieces if piece.words)
    if not transcript and any(piece.words is None for piece in pieces):
        raise NotApplicable(
            f"cannot tell what is said: the sound may be speech, but is not clearly {_LANGUAGES}"
        )
    english = not transcript or max(pieces, key=lambda piece: len(piece.words or "")).english
    normalize = whisper.normalize_english if english else _plain
    said = normalize(transcript)
    script = " ".join(line.text for line in _spoken(lines, said, normalize))
    if not normalize(script):
        raise NotApplicable("the quoted speech holds no words")
    if not english and re.search(r"\d", script):
        raise NotApplicable("outside English, digits cannot be matched to spoken numbers; spell them out")
    errors = jiwer.process_words(normalize(script), said)
    counts = {name: getattr(errors, name) for name in ("hits", "substitutions", "deletions", "insertions")}
    detail = {"transcript": transcript, "script": script, **counts}
    return Result(errors.wer, reason="" if said else "no speech was heard", detail=detail)
