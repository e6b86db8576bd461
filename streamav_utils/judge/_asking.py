"""From a question to a cached verdict, on whichever back end the profile names."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

from filelock import FileLock

from streamav_utils._cache import Value
from streamav_utils._evaluators._intervals import require_sound
from streamav_utils._files import digest
from streamav_utils._planning import Feature, Job, Tools
from streamav_utils.errors import Unavailable
from streamav_utils.judge._local import LocalJudge
from streamav_utils.judge._remote import RemoteJudge
from streamav_utils.judge.questions import Clip, Question, Verdict
from streamav_utils.judge.settings import JudgeSettings
from streamav_utils.media import Tap

FORMAT = 1


class Backend(Protocol):
    name: str

    def ready(self) -> None:
        """Raise `Unscored` if no call can succeed: no key, no model, or the run has stopped."""

    def taps(self, job: Job, question: Question) -> tuple[Tap, ...]:
        """What to take from the decode."""

    def identity(self, job: Job | None, question: Question) -> dict[str, Any]:
        """All that can change the verdict, the taps aside."""

    def answer(self, job: Job | None, question: Question, tapped: Sequence[Any]) -> Value:
        """The verdict, with the request and the raw reply."""


def settings_of(tools: Tools) -> JudgeSettings:
    if tools.profile.judge is None:
        raise Unavailable(f"the profile {tools.profile.name} has no judge")
    return tools.profile.judge


def backend(tools: Tools) -> Backend:
    """The profile's judge. Making it loads no model and opens no connection."""
    return tools.once("judge", lambda: RemoteJudge(tools) if settings_of(tools).remote else LocalJudge(tools))


def evaluator(tools: Tools) -> str:
    """The judge's name, for `Planned.evaluator`."""
    return backend(tools).name if tools.profile.judge else "no judge"


@dataclass(frozen=True)
class Call:
    """A verdict feature's `compute`. It keeps its question, so that a dry plan can be priced."""

    job: Job | None
    question: Question
    judge: Backend
    repeat: int = 0

    def __call__(self, *tapped: Any) -> Value:
        about = {"format": FORMAT, "question": self.question.name, "rubric_version": self.question.version}
        return about | {"repeat": self.repeat} | self.judge.answer(self.job, self.question, tapped)


def ask(job: Job, question: Question, repeat: int = 0) -> Feature:
    """A feature whose value holds `verdict`, with `request`, `reply`, `model_version` and `usage`.

    Raises `NotApplicable` if the rollout lacks the sound, and `Unavailable` if the judge lacks the sense.
    """
    heard = [item for item in question.media if isinstance(item, Clip) and item.kind != "V"]
    for clip in heard:
        require_sound(job, clip.span)
    settings, judge = settings_of(job.tools), backend(job.tools)
    if heard and not settings.can("hears"):
        hint = "set judge.hears if it does" if settings.backend == "openai" else "use a judge that does"
        raise Unavailable(f"the judge {settings.model} does not hear; {hint}")
    if not settings.can("sees") and not all(isinstance(m, Clip) and m.kind == "A" for m in question.media):
        raise Unavailable(f"the judge {settings.model} does not see; use a judge that does")
    question = _tempered(question, settings)
    return Feature(
        {"judge": FORMAT, "repeat": repeat} | judge.identity(job, question),
        judge.taps(job, question),
        Call(job, question, judge, repeat),
        prepare=judge.ready,
        remote=settings.remote,
        verdict=True,
    )


def text_key(tools: Tools, question: Question, repeat: int = 0) -> str:
    identity = backend(tools).identity(None, _tempered(question, settings_of(tools)))
    return digest(["judge text", FORMAT, repeat, identity])


def write(tools: Tools, question: Question, repeat: int = 0) -> Verdict:
    """The validated reply to a question with no media, from the cache or one call. May raise `Unscored`."""
    settings = settings_of(tools)
    if not settings.can("writes"):
        raise Unavailable(f"the judge {settings.model} cannot write text; use Gemini or a server")
    key = text_key(tools, question, repeat)
    if (value := tools.cache.get(key)) is None:
        # Shards that want the same checklist must not each get their own.
        with FileLock(tools.cache.folder / "judge" / "locks" / f"{key}.lock"):
            if (value := tools.cache.get(key)) is None:
                value = Call(None, _tempered(question, settings), backend(tools), repeat)()
                tools.cache.put(key, value)
    return value["verdict"]


def _tempered(question: Question, settings: JudgeSettings) -> Question:
    if settings.temperature is None:
        return question
    return replace(question, temperature=settings.temperature)
