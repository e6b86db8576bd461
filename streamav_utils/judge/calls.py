"""One question put to the judge."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from streamav_utils.cache import Value
from streamav_utils.features import Job
from streamav_utils.judge.questions import Question

if TYPE_CHECKING:
    from streamav_utils.judge.remote import RemoteJudge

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
    judge: "RemoteJudge"
    repeat: int = 0
    key: str = ""
    earlier_key: str = ""

    def __call__(self, *tapped: Any) -> Value:
        return self.judge.answer(self, tapped)
