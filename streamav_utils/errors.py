"""Why something was not scored, and what is wrong with an input."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from typing import Any

from streamav_utils.messages import for_notebook


class Status(StrEnum):
    COMPUTED = "computed"
    NOT_APPLICABLE = "not_applicable"
    UNAVAILABLE = "unavailable"
    GENERATION_FAILURE = "generation_failure"
    EVALUATOR_FAILURE = "evaluator_failure"


FAILURES = (Status.GENERATION_FAILURE, Status.EVALUATOR_FAILURE)
FAULTS = (*FAILURES, Status.UNAVAILABLE)
UNSCORED = (*FAULTS, Status.NOT_APPLICABLE)
"""Every status without a value, the worst first."""


class InputError(ValueError):
    """Unusable input. Holds every problem found, each one line that names its cause."""

    def __init__(self, *problems: str) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        return "\n".join(self.problems)

    def _render_traceback_(self) -> list[str]:
        """Return the lines that Jupyter shows in place of a traceback."""
        return [f"InputError: {for_notebook(problem)}" for problem in self.problems]


@contextmanager
def gathering(problems: list[str]) -> Iterator[None]:
    """Open a block whose `InputError` adds to `problems`, so that all of them can be reported together."""
    try:
        yield
    except InputError as error:
        problems += error.problems


class Unscored(Exception):
    """Leaves the observations that needed the work without a value; the message is their reason."""

    status = Status.EVALUATOR_FAILURE


class NotApplicable(Unscored):
    """The rollout has nothing for this metric to measure."""

    status = Status.NOT_APPLICABLE


class Unavailable(Unscored):
    """A model, key or sense is missing. The message says what to do."""

    status = Status.UNAVAILABLE


class OutOfMemory(Unavailable):
    """A model found no memory to load into. It is tried again at the next video."""


class Stopped(Unavailable):
    """The judge stopped part-way, at a spending cap, a bad key or a used-up quota. The run can be resumed."""


class MediaError(Unscored):
    """The rollout's media is missing, corrupt or of the wrong length."""

    status = Status.GENERATION_FAILURE


def bare(why: Unscored) -> Unscored:
    """Return a copy of a reason without its traceback, which would keep frames and plans alive."""
    return type(why)(str(why))


def attempt(work: Callable[..., Any], *inputs: Any) -> Any:
    """Return what `work` gives, or an `Unscored` that says why it failed.

    One evaluator's fault must not cost the others their scores.
    """
    try:
        return work(*inputs)
    except Unscored as why:
        return bare(why)
    except Exception as error:
        return Unscored(f"{type(error).__name__}: {' '.join(str(error).split())[:300]}")
