"""`@metric`, which makes a plain function a metric."""

import inspect
import pkgutil
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveInt, model_validator

from streamav_utils._evaluators.embeddings import ENCODERS
from streamav_utils._evaluators.own.clip import PROMPT_NAMES
from streamav_utils.errors import InputError
from streamav_utils.inputs import validate
from streamav_utils.metrics.table import OWN, Metric, with_drift
from streamav_utils.models.handles import Model
from streamav_utils.usercode.files import run_file
from streamav_utils.usercode.inputs import current_inputs


class Options(BaseModel):
    """The arguments of `metric`."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    direction: Literal["higher", "lower"] | None = None
    range: tuple[float | None, float | None] = (None, None)
    per: Literal["interval", "update", "whole"] = "interval"
    fps: Annotated[float, Field(gt=0, le=240)] | Literal["source"] | None = None
    size: PositiveInt | tuple[PositiveInt, PositiveInt] | None = None
    sample_rate: PositiveInt | None = None
    mono: bool = True
    features: str | None = None
    lead_in: NonNegativeFloat = 0
    model: Any = None
    needs: tuple[Literal["frames", "sound", "prompt"], ...] = ()
    skip: Callable[..., str | None] | None = None
    title: str | None = None
    unit: str = "score"
    version: str | int | None = None

    @model_validator(mode="after")
    def _agree(self) -> Self:
        low, high = self.range
        if low is not None and high is not None and not low < high:
            raise ValueError("range is (lowest, highest), with None for an open end")
        if self.features and self.features not in ENCODERS:
            raise ValueError(f"features must be one of {', '.join(ENCODERS)}")
        if not (self.model is None or callable(self.model) or isinstance(self.model, Model)):
            raise ValueError("model must be a function that loads one")
        if self.features and (self.fps or self.size or self.sample_rate or {*self.needs} - {"prompt"}):
            raise ValueError("features come at their model's own rate, and without frames or sound")
        return self


@dataclass(frozen=True, eq=False)
class Definition:
    """A decorated function. Calling it calls the function. `reference` is the `file.py:Name` that it came from."""

    function: Callable[..., Any]
    options: Options
    reference: str = ""

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return self.function(*arguments, **named)

    def __repr__(self) -> str:
        return f"<metric {self.name}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """A shard reads the file or module again. A notebook's function travels whole, by cloudpickle."""
        module = self.function.__module__
        if self.reference:
            return _from_reference, (self.reference,)
        if module != "__main__" and getattr(sys.modules.get(module), self.name, None) is self:
            return pkgutil.resolve_name, (f"{module}:{self.name}",)
        return Definition, (self.function, self.options)

    def code(self) -> tuple[object, ...]:
        """The functions and settings that can change a value."""
        options = self.options
        settings = options.model_dump(exclude={"direction", "range", "title", "unit", "model", "skip"})
        loader = None if isinstance(options.model, Model) else options.model
        return self.function, loader, options.skip, settings

    @property
    def __wrapped__(self) -> Callable[..., Any]:
        """So that a metric which calls this one is rescored when this one is edited."""
        return self.function

    @property
    def name(self) -> str:
        return self.function.__name__

    def rows(self) -> list[Metric]:
        """Its row of the metric table and, if it is scored for each interval, its drift's."""
        options = self.options
        described = (inspect.getdoc(self.function) or self.name).splitlines()[0].rstrip(".")
        track: Literal["interactive", "both"] = "interactive" if options.per == "update" else "both"
        row = Metric(
            self.name, options.title or described, OWN, track, options.direction, options.range, options.unit
        )
        code = current_inputs(*self.code())
        reads = {
            "interval": True,
            "switch times": options.per == "update" or not PROMPT_NAMES.isdisjoint(code.names),
            "prompts": "prompt" in options.needs or not PROMPT_NAMES.isdisjoint(code.names),
            "chunk boundaries": "boundaries" in code.names or options.features == "boundary-detector",
            "precision": bool(options.features),
        }
        row = replace(row, revision=code.digest[:12], reads=tuple(filter(reads.get, reads)))
        return with_drift(row) if options.per == "interval" else [row]


def definitions_in(path: Path) -> dict[str, Definition]:
    """The metrics of a Python file, by name."""
    found = [value for value in run_file(path).values() if isinstance(value, Definition)]
    return {one.name: replace(one, reference=f"{path}:{one.name}") for one in found}


def _from_reference(reference: str) -> Definition:
    path, _, name = reference.rpartition(":")
    return definitions_in(Path(path))[name]


def metric(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Make a function of a clip into a metric of the same name, for `Scorer` or `--metrics FILE.py:Name`.

    The function gets a `Clip`, and returns a number, None to abstain, or a `Result` that adds a curve or a
    reason. Results are cached until the function, or a constant, helper or file that it uses, changes.

    | Argument | Default | Meaning |
    |---|---|---|
    | `direction` | None | Which end is better: "higher" or "lower" |
    | `range` | (None, None) | The lowest and highest values. One outside them is a failure. |
    | `per` | "interval" | Or "update", or "whole". A metric of intervals also gets a drift, `Name-D`. |
    | `fps` | 2 | Frames a second, or "source" for every frame |
    | `size` | the source's | The frames' short side in pixels, or (width, height) |
    | `sample_rate`, `mono` | the source's, True | The form of `clip.sound` |
    | `features` | None | A built-in encoder, such as "dinov2-small", whose embeddings replace the frames |
    | `lead_in` | 0 | Seconds to include from before the clip, as from before a switch |
    | `model` | None | A function of the device ("cpu", "cuda:0") that loads `clip.model`, called once |
    | `needs` | () | Of "frames", "sound", "prompt": a video that lacks one is not applicable |
    | `skip` | None | A function of the clip's prompts that gives a reason not to decode it, or None |
    | `title`, `unit` | the docstring, "score" | For tables and figures |
    | `version` | None | Change it to rescore, and to keep the new scores apart from the old |

    >>> @metric(direction="higher", range=(0, 1), fps=2)
    ... def Brightness(clip):
    ...     return clip.frames.mean() / 255  # (time, height, width, 3) uint8
    """
    checked = validate(Options, options, "@metric")

    def define(function: Callable[..., Any]) -> Definition:
        if not (callable(function) and getattr(function, "__name__", "").isidentifier()):
            raise InputError("@metric goes on a function made with `def`, whose name becomes the metric's")
        return Definition(function, checked)

    return define if function is None else define(function)
