"""What a metric's function is given, and what it may give back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from streamav_utils.cases import Case, Update
from streamav_utils.errors import Unscored
from streamav_utils.messages import suggestion
from streamav_utils.timeline import Span

PROMPT_NAMES = frozenset({"prompt", "previous_prompt", "prompt_at", "update", "windows", "case"})
"""The attributes of `Clip` that come from the case."""


@dataclass(frozen=True)
class Result:
    """A metric's value with its evidence. A `value` of None abstains, and `reason` says why.

    `curve` is a value for each of `clip.times`, or a pair (times in seconds, values), or a dict of either
    by name. `events` are (kind, start_s, end_s, severity from 0 to 1), and show in the explorer.
    `detail` is any JSON. `flag` is a short code that marks a doubtful value wherever it is shown.

    >>> Result(0.4, curve=[0.5, 0.3], reason="it darkens").value
    0.4
    """

    value: float | None
    curve: Any = None
    reason: str = ""
    events: Sequence[Sequence[Any]] = ()
    detail: dict[str, Any] = field(default_factory=dict)
    flag: str = ""


class Clip:
    """One interval, one update's window, or the whole of a video. Times are seconds from its first frame.

    | Attribute | Content |
    |---|---|
    | `frames` | (time, height, width, 3) uint8 RGB |
    | `features` | (time, size) float32 embeddings, given `features=` |
    | `embed_text` | given `features="siglip2"`, a function from texts to their (texts, size) embeddings |
    | `times` | (time,) when each frame or embedding is shown |
    | `sound` | (samples,) float32 in -1 to 1, or (channels, samples) given `mono=False`; None if there is none |
    | `sample_rate` | of `sound`, in Hz |
    | `span` | this clip's `start_s` and `end_s`. Frames, features and sound begin `lead_in` seconds earlier. |
    | `prompt` | in force at the clip's middle, or the opening one for a whole video; None if there is none |
    | `previous_prompt`, `update` | for an update: the prompt that it replaces, and its `cases.Update` |
    | `windows` | the span of each prompt, or of each LongAV-Compass event, by its id |
    | `intervals` | the spans of all the video's intervals |
    | `boundaries` | (chunks,) when the generator's chunks begin in this clip; None if that is not known |
    | `case` | the `cases.Case` |
    | `model` | what `model=` loaded |
    """

    frames: np.ndarray
    features: np.ndarray
    embed_text: Callable[[Sequence[str]], np.ndarray]
    times: np.ndarray
    sound: np.ndarray
    sample_rate: int
    prompt: str
    previous_prompt: str | None
    prompt_at: Callable[[float], str | None]
    update: Update
    windows: dict[str, Span]
    intervals: tuple[Span, ...]
    boundaries: np.ndarray
    case: Case
    model: Any

    def __init__(self, span: Span, inputs: Mapping[str, Callable[[], Any]]) -> None:
        self.span = span
        self._inputs = inputs

    def __getattr__(self, name: str) -> Any:
        """Inputs are made at their first use, so a model that is never touched is never loaded."""
        if name not in Clip.__annotations__:
            hint = suggestion(name, ["span", *Clip.__annotations__], "it has")
            raise AttributeError(f"a clip has no {name!r}; {hint}")
        if name not in self._inputs:
            raise Unscored(f"clip.{name} was not supplied: {_HOW_TO_ASK.get(name, _FROM_THE_CASE)}")
        setattr(self, name, self._inputs[name]())
        return getattr(self, name)


_FROM_THE_CASE = 'give @metric needs=["prompt"]'
_HOW_TO_ASK = {
    "frames": 'give @metric needs=["frames"], and no features=',
    "times": "give @metric an fps= or features=",
    "sound": 'give @metric needs=["sound"], and no features=',
    "features": "name a model as features= in @metric",
    "intervals": "write `clip.intervals` in the function itself",
    "embed_text": 'give @metric features="siglip2"',
    "boundaries": "write `clip.boundaries` in the function itself",
    "model": "give @metric a function that loads it, as model=",
}
