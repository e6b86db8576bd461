"""One question put to one back end, and what a back end must provide."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from streamav_utils._disk import Value
from streamav_utils._engine import Job
from streamav_utils.judge.questions import Question
from streamav_utils.media import Tap

FORMAT = 1


class Caveat(NamedTuple):
    """A `Score.flag`, and the words that explain it."""

    flag: str
    text: str


@dataclass(frozen=True)
class Call:
    """A verdict feature's `compute`. It keeps its question, so that a dry plan can be priced.

    `key` is where the verdict is cached, and `earlier_key` where the first release cached it, if that
    differs. A text call has neither, and no job.
    """

    job: Job | None
    question: Question
    judge: "Backend"
    repeat: int = 0
    key: str = ""
    earlier_key: str = ""

    def __call__(self, *tapped: Any) -> Value:
        return self.judge.answer(self, tapped)

    @property
    def about(self) -> Value:
        """The fields that every back end's record of a verdict has."""
        question = self.question
        return {
            "format": FORMAT,
            "question": question.name,
            "rubric_version": question.version,
            "repeat": self.repeat,
        }


class Backend(Protocol):
    name: str

    def taps(self, job: Job, question: Question) -> tuple[Tap, ...]:
        """What to take from the decode."""

    def identities(self, job: Job | None, question: Question) -> list[dict[str, Any]]:
        """All that can change the verdict, the taps aside; then the same for the first release, if it differs."""

    def receive(self, call: Call) -> None:
        """Cache the verdict, if it has arrived since an earlier run asked for it."""

    def ready(self, call: Call) -> None:
        """Raise `Unscored` if the call cannot be made: no key, no model, or the run has stopped."""

    def answer(self, call: Call, tapped: Sequence[Any]) -> Value:
        """The verdict, with the request and the raw reply."""

    def caveat(self, call: Call, value: Value) -> Caveat | None:
        """Why a score from this verdict must be marked."""
