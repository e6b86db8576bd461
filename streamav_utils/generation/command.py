"""The recipe for an open system: its own inference script, run once for each rollout."""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

import yaml
from PIL import Image
from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from streamav_utils.cases import Case
from streamav_utils.errors import InputError
from streamav_utils.generation.job import GenerationJob, RecipeSettings, trim
from streamav_utils.generation.process import Command, Program, Timing, csv_text, one_line
from streamav_utils.generation.recipe import Recipe
from streamav_utils.generation.streaming import REFERENCES, Recording, references
from streamav_utils.inputs import read_yaml, sound_beside
from streamav_utils.media import pictures_at, probe
from streamav_utils.rollouts import ChunkLayout, Runtime
from streamav_utils.timeline import TOLERANCE_S, Span

_PromptFormat = Literal["lines", "jsonl", "infinity-rope", "helios-csv"]
_SUFFIXES = {"lines": "txt", "jsonl": "jsonl", "infinity-rope": "txt", "helios-csv": "csv"}

_PLACEHOLDER = re.compile(r"\{(\w+)\}")
_BUILT_IN = {
    *("prompt", "prompt_file", "config", "output_folder", "work_folder", "seed"),
    *("seconds", "frames", "latents", "switch_latents", "chunks_per_row"),
    *("reference_image", "reference_video", "reference_last_frame"),
}


@dataclass(frozen=True)
class _ChunkSchedule:
    """A case's length in whole chunks, and how many of them precede each switch.

    Its field names are hashed into videos' file names, through `CommandRecipe.identity`.
    """

    grid: ChunkLayout
    fps: float
    chunks: int
    switches: tuple[int, ...]

    def frames(self, chunks: int) -> int:
        return self.grid.first + (chunks - 1) * self.grid.next

    @property
    def switches_s(self) -> tuple[float, ...]:
        return tuple(self.frames(chunks) / self.fps for chunks in self.switches)

    @property
    def lengths(self) -> list[int]:
        """The number of chunks under each prompt."""
        return [end - start for start, end in pairwise((0, *self.switches, self.chunks))]

    @property
    def chunks_per_row(self) -> int:
        """The chunks that one row of Helios's prompt table covers, which is the same for every row."""
        return math.gcd(*self.switches, self.chunks)


def _chunk_schedule(case: Case, grid: ChunkLayout, style: _PromptFormat | None) -> _ChunkSchedule:
    """Return a case's schedule, with each switch at the chunk boundary nearest to its time."""
    assert case.duration_s is not None and grid.fps is not None
    fps = grid.fps

    def chunks_until(time_s: float) -> float:
        return 1 + (time_s * fps - grid.first) / grid.next

    chunks = max(1, math.ceil(chunks_until(case.duration_s) - 1e-9))
    exact = [chunks_until(update.start_s) for update in case.updates]
    switches = [round(place) for place in exact]
    if style == "helios-csv" and switches:
        # One row a prompt is the documented use, and is kept while no switch is a whole chunk off.
        even = [switches[0] * number for number in range(1, len(switches) + 1)]
        if even[-1] < chunks and all(abs(a - b) < 1 for a, b in zip(even, exact, strict=True)):
            switches = even
        if (spare := -chunks % (math.gcd(*switches) or 1)) <= 2:
            chunks += spare
    return _ChunkSchedule(grid, fps, chunks, tuple(switches))


def _prompt_file(style: _PromptFormat, prompts: Sequence[str], schedule: _ChunkSchedule) -> str:
    """Return the text of a prompt file in a script's own format."""
    texts = [one_line(prompt) for prompt in prompts]
    if style == "lines":
        return texts[0] + "\n"
    if style == "jsonl":
        return json.dumps({"prompts": texts}, ensure_ascii=False) + "\n"
    if style == "infinity-rope":
        # It counts every chunk, the first too, as a whole one.
        seconds = [count * schedule.grid.next / schedule.fps for count in schedule.lengths]
        return " | ".join(f"{_untagged(t)}[{s:.10g}s]" for t, s in zip(texts, seconds, strict=True)) + "\n"
    rows = [
        t
        for t, count in zip(texts, schedule.lengths, strict=True)
        for _ in range(count // schedule.chunks_per_row)
    ]
    return csv_text([("id", "prompt_index", "prompt"), *((0, n, text) for n, text in enumerate(rows))])


def _untagged(text: str) -> str:
    """Return a prompt without the characters that Infinity-RoPE reads as syntax.

    There, `;` starts subtitles, `|` a prompt, `#` asks for a cut and `[5s]` is a length.
    """
    return one_line(text.translate(str.maketrans(";|#[]", ",/ ()")))


class Launch(RecipeSettings):
    """How one track is run. `{config}` is a copy of the checkout's `config` with `config_keys` set."""

    arguments: tuple[str, ...] = Field(min_length=1)
    output: str = Field(pattern=r"^[^/\\]+$")
    prompt_file: _PromptFormat | None = None
    config: Path | None = None
    config_keys: dict[str, Any] = {}
    timing: Timing | None = None


class CommandRecipe(Recipe, Program):
    """Runs a system's own script as `launch` says. `interactive` lists what differs for a case with switches.

    A length is rounded up to `frame_grid`, which is the system's `chunks` unless given.
    `reference_image` and `reference_video` are the arguments that a case with one adds.
    """

    launch: Launch
    interactive: Launch | None = None
    frame_grid: ChunkLayout | None = None
    latents_per_chunk: PositiveInt | None = None
    max_duration_s: PositiveFloat | None = None
    reference_image: tuple[str, ...] | None = None
    reference_video: tuple[str, ...] | None = None

    @model_validator(mode="before")
    @classmethod
    def _inherit(cls, fields: dict[str, Any]) -> dict[str, Any]:
        launch, own = fields.get("launch"), fields.get("interactive")
        if not isinstance(launch, dict) or not isinstance(own, dict):
            return fields
        merged = launch | own
        if isinstance(launch.get("config_keys"), dict) and isinstance(own.get("config_keys"), dict):
            merged["config_keys"] = launch["config_keys"] | own["config_keys"]
        return fields | {"interactive": merged}

    @model_validator(mode="after")
    def _placeholders_exist(self) -> "CommandRecipe":
        for launch in filter(None, (self.launch, self.interactive)):
            texts = [launch.arguments, launch.output, launch.config_keys, self.env]
            used = set(_PLACEHOLDER.findall(repr([texts, self.reference_image, self.reference_video])))
            if unknown := used - _BUILT_IN - set(self.paths):
                raise ValueError(f"{{{min(unknown)}}} is neither a built-in placeholder nor one of `paths`")
            needs = {
                "prompt_file": ("prompt_file", launch.prompt_file),
                "config": ("config", launch.config),
                "latents": ("latents_per_chunk", self.latents_per_chunk),
                "switch_latents": ("latents_per_chunk", self.latents_per_chunk),
            }
            for placeholder, (setting, value) in needs.items():
                if placeholder in used and not value:
                    raise ValueError(f"{{{placeholder}}} needs the setting `{setting}`")
            if not used & {"prompt", "prompt_file"}:
                raise ValueError("the command never gets {prompt} or {prompt_file}")
        return self

    def _launch(self, job: GenerationJob) -> Launch:
        return self.interactive if job.case.updates and self.interactive else self.launch

    def _schedule(self, job: GenerationJob) -> _ChunkSchedule:
        grid = self.frame_grid or job.system.chunks
        if grid is None or min(grid.first, grid.next, grid.fps or 0) <= 0:
            raise InputError(
                f"{job.system.name}: give `chunks` (or recipe.frame_grid) with a positive first, next and fps"
            )
        return _chunk_schedule(job.case, grid, self._launch(job).prompt_file)

    def to_fill_in(self) -> list[str]:
        problems = self.unfilled("recipe")
        for launch in filter(None, (self.launch, self.interactive) if self.folder.is_dir() else ()):
            scripts = [Path(argument) for argument in launch.arguments[:1] if argument.endswith(".py")]
            problems += [
                f"recipe.checkout: {self.folder} has no {path}; is it the right repository and branch?"
                for path in filter(None, (*scripts, launch.config))
                if not (self.folder / path).is_file()
            ]
        return list(dict.fromkeys(problems))

    def cannot(self, job: GenerationJob) -> str | None:
        if job.case.updates and self._launch(job).prompt_file in (None, "lines"):
            return "its public code cannot switch prompts, and joining separate clips would not be a stream"
        if self.max_duration_s and job.duration_s > self.max_duration_s:
            return f"its public code cannot go beyond {self.max_duration_s:g} s"
        for name in references(job.case):
            if getattr(self, name) is None:
                return f"its recipe has no way to pass a {name.replace('_', ' ')}"
        if min(self._schedule(job).lengths) < 1:
            return "a prompt would be active for less than one chunk"
        return None

    def notes(self, job: GenerationJob) -> list[str]:
        notes = []
        actual = zip(self._schedule(job).switches_s, job.case.updates, strict=True)
        offset_s = max((abs(time_s - update.start_s) for time_s, update in actual), default=0)
        if offset_s > TOLERANCE_S:
            notes.append(f"switches fall on chunk boundaries, up to {offset_s:.2f} s from their schedule")
        from_last_frame = "{reference_last_frame}" in str(self.reference_video)
        if from_last_frame and "reference_video" in references(job.case):
            notes.append("it continues a reference video from the last frame alone")
        return notes

    def identity(self, job: GenerationJob) -> object:
        launch = self._launch(job).model_dump(mode="json", exclude={"timing"})
        added = [getattr(self, name) for name in references(job.case)]
        places = self.model_dump(mode="json", include={"checkout", "paths", "latents_per_chunk"})
        return [launch, added, places, asdict(self._schedule(job))]

    def _command(self, job: GenerationJob) -> Command:
        launch, schedule = self._launch(job), self._schedule(job)
        prompts = job.work / f"prompts.{_SUFFIXES[launch.prompt_file or 'lines']}"
        per_chunk = self.latents_per_chunk or 0
        values: dict[str, Any] = dict.fromkeys(REFERENCES, "") | self.full_paths()
        values |= {name: str(path) for name, path in references(job.case).items()}
        values |= {
            "prompt": one_line(job.prompts[0]),
            "prompt_file": str(prompts),
            "config": str(job.work / "config.yaml"),
            "output_folder": str(job.work / "output"),
            "work_folder": str(job.work),
            "reference_last_frame": str(job.work / "last_frame.png"),
            "seed": job.seed,
            "seconds": f"{job.duration_s:g}",
            "frames": schedule.frames(schedule.chunks),
            "latents": schedule.chunks * per_chunk,
            "switch_latents": ", ".join(str(chunks * per_chunk) for chunks in schedule.switches),
            "chunks_per_row": schedule.chunks_per_row,
        }
        files = (
            {prompts: _prompt_file(launch.prompt_file, job.prompts, schedule)} if launch.prompt_file else {}
        )
        if launch.config:
            keys = _filled(launch.config_keys, values)
            files[job.work / "config.yaml"] = _edited(self.folder / launch.config, keys)
        added = [argument for name in references(job.case) for argument in getattr(self, name)]
        return Command(
            [str(_filled(argument, values)) for argument in (*launch.arguments, *added)],
            files,
            f"output/{_filled(launch.output, values)}",
            {name: str(_filled(value, values)) for name, value in self.env.items()},
        )

    def describe(self, job: GenerationJob) -> str:
        return f"{self.show(self._command(job), job)}\ntrim it to {job.duration_s:g} s as {job.video}"

    def make(self, job: GenerationJob, before: Recording) -> Recording:
        (job.work / "output").mkdir()
        if reference := references(job.case).get("reference_video"):
            lead = probe(reference)
            Image.fromarray(pictures_at(lead, [lead.duration_s])[0]).save(job.work / "last_frame.png")
        output, trace = self.run(self._command(job), job)
        # OmniForcing leaves its sound beside the video when it cannot mux them.
        media = probe(output, sound_beside(output))
        trim(media, job.video, Span(0, job.duration_s), media.fps)
        timing = self._launch(job).timing
        total_s, first_s = timing.read(trace) if timing else (None, None)
        runtime = Runtime(len(media.frame_times), total_s, first_s, first_s is not None) if total_s else None
        return Recording(runtime, switches_s=self._schedule(job).switches_s)


def _filled(template: Any, values: dict[str, Any]) -> Any:
    """Fill placeholders in one pass, so that braces in a prompt stay. A lone one keeps its value's type."""
    if isinstance(template, dict):
        return {key: _filled(item, values) for key, item in template.items()}
    if isinstance(template, list):
        return [_filled(item, values) for item in template]
    if not isinstance(template, str):
        return template
    if lone := _PLACEHOLDER.fullmatch(template):
        return values[lone[1]]
    return _PLACEHOLDER.sub(lambda match: str(values[match[1]]), template)


def _edited(stock: Path, keys: dict[str, Any]) -> str:
    """Return the text of a YAML file with these keys set."""
    if not stock.is_file():  # only in a dry run
        return f"# {stock}, with these keys set:\n{_dump(keys)}"
    return _dump(_merged(read_yaml(stock), keys))


def _merged(stock: Any, keys: Any) -> Any:
    if not isinstance(stock, dict) or not isinstance(keys, dict):
        return keys
    return stock | {key: _merged(stock.get(key), value) for key, value in keys.items()}


def _dump(fields: dict[str, Any]) -> str:
    return yaml.safe_dump(fields, sort_keys=False, allow_unicode=True, width=10_000)
