"""SpeechWER: Whisper's transcript against the lines that the prompts quote."""

import re

from streamav_utils._evaluators.own import Clip, Result, metric
from streamav_utils.metrics.wording import spoken_lines
from streamav_utils.models import WHISPER
from streamav_utils.timeline import Span

_RATE = 16_000
# Chinese, Japanese and Thai put no spaces between words, so each character counts as one.
_WORD = re.compile(r"[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]|[^\s\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]+")


def _script(clip: Clip) -> tuple[list[str], list[Span]]:
    """The lines in order, and the stretches whose prompts quote some. A line carried over is said once."""
    lines: list[str] = []
    spans: list[Span] = []
    previous: list[str] = []
    for window in clip.windows.values():
        quoted = spoken_lines(clip.prompt_at(window.start_s) or "")
        lines += [line for line in quoted if line not in previous]
        if quoted:
            spans.append(Span(spans.pop().start_s if previous else window.start_s, window.end_s))
        previous = quoted
    return lines, spans


def _no_lines(clip: Clip) -> str | None:
    return None if _script(clip)[0] else "the prompt quotes no speech"


@metric(per="whole", sample_rate=_RATE, model=WHISPER, needs=["prompt", "sound"], skip=_no_lines)
def SpeechWER(clip: Clip) -> Result:
    import jiwer

    (lines, spans), whisper = _script(clip), clip.model.network
    heard = (
        whisper.transcribe(clip.sound[round(start * _RATE) : round(end * _RATE)]) for start, end in spans
    )
    script, transcript = " ".join(lines), " ".join(filter(None, heard))
    asked, said = (" ".join(_WORD.findall(whisper.normalize(text))) for text in (script, transcript))
    if not asked:
        return Result(None, reason="the quoted speech holds no words")
    errors = jiwer.process_words(asked, said)
    counts = {name: getattr(errors, name) for name in ("hits", "substitutions", "deletions", "insertions")}
    detail = {"transcript": transcript, "script": script, **counts}
    return Result(errors.wer, reason="" if said else "no speech was heard", detail=detail)
