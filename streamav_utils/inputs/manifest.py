"""Reading the official JSONL manifest, and the same columns as CSV."""

import json
import math
import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    FiniteFloat,
    PositiveInt,
    model_validator,
)

from streamav_utils.errors import InputError, gathering
from streamav_utils.inputs.case_records import OpenRecord, Seconds, Text, TypedTrack
from streamav_utils.inputs.text_files import (
    NO_VALUE,
    column_name,
    parse_number,
    parse_seconds,
    read_json_rows,
    read_table,
    validate,
)
from streamav_utils.rollouts import ChunkLayout, Runtime

_REQUIRED = ("model_id", "case_id", "video_path")
_NEEDED_TIMING = {"generated_video_frames", "generation_time_seconds"}

_NUMBER = BeforeValidator(lambda value: parse_number(value) if isinstance(value, str) else value)
_TIME = BeforeValidator(lambda value: parse_seconds(value) if isinstance(value, str) else value)
_Time = Annotated[FiniteFloat, Field(ge=0), _TIME]


def _whole_number(value: Any) -> Any:
    if isinstance(value, str) and re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", value.strip()):
        raise ValueError("ambiguous; write a whole number with no separator, like 12000")
    return parse_number(value) if isinstance(value, str) else value


_WHOLE = BeforeValidator(_whole_number)
_Count = Annotated[PositiveInt, _WHOLE]


def plain_seed(seed: str) -> str:
    """Return a seed without the `.0` that it gains when a column with a gap in it is saved."""
    return re.sub(r"^(\d+)[.,]0+$", r"\1", seed)


def seed_with_sample(seed: str | None, sample: str | None) -> str:
    """Return a rollout's seed from the one that was given and the sample number in its file's name."""
    return "-".join(filter(None, [seed, sample if sample != "0" else None])) or "0"


def _split_list(value: Any) -> Any:
    """Return the numbers in a cell like `[1.5, 3]`, `1.5,3` or, with decimal commas, `1,5; 3`."""
    if not isinstance(value, str):
        return value
    text = value.strip("[] ")
    return re.findall(r"[^;|\s]+" if re.search(r"[;|]|\d\s+\d", text) else r"[^,\s]+", text)


class _Runtime(BaseModel):
    generated_video_frames: _Count
    generation_time_seconds: Annotated[Seconds, _TIME]
    time_to_first_chunk_seconds: _Time | None = None
    time_to_first_chunk_is_proxy: bool = False

    @model_validator(mode="after")
    def _ordered(self) -> "_Runtime":
        if (self.time_to_first_chunk_seconds or 0) > self.generation_time_seconds:
            raise ValueError("the time to first chunk is longer than the generation time")
        return self


class Entry(OpenRecord):
    """One video of a manifest or folder, before it is matched with its case."""

    model_id: Text
    case_id: Text
    video_path: Path
    audio_path: Path | None = None
    seed: Annotated[Text, AfterValidator(plain_seed)] | None = None
    step: Annotated[int, _WHOLE] | None = None
    prompt: str | None = None
    track: TypedTrack = None
    duration_seconds: Annotated[Seconds, _TIME] | None = None
    runtime: _Runtime | None = None
    boundaries_seconds: Annotated[list[_Time] | None, BeforeValidator(_split_list)] = None
    output_fps: Annotated[Seconds, _NUMBER] | None = None
    first_chunk_frames: _Count | None = None
    subsequent_chunk_frames: _Count | None = None

    @model_validator(mode="after")
    def _whole_layout(self) -> "Entry":
        if (self.first_chunk_frames is None) != (self.subsequent_chunk_frames is None):
            raise ValueError("give both first_chunk_frames and subsequent_chunk_frames, or neither")
        return self

    def layout(self) -> ChunkLayout | None:
        if self.first_chunk_frames and self.subsequent_chunk_frames:
            return ChunkLayout(self.first_chunk_frames, self.subsequent_chunk_frames, self.output_fps)
        return None

    def timing(self) -> Runtime | None:
        return Runtime(**self.runtime.model_dump()) if self.runtime else None


def read_manifest(path: Path, problems: list[str], warnings: list[str]) -> list[tuple[str, Entry]]:
    """Return each valid row's place and entry. Relative media paths start at the manifest's folder."""
    rows: list[tuple[str, dict[str, Any]]]
    if path.suffix.lower() in (".jsonl", ".json"):
        rows = read_json_rows(path, problems)
    else:
        rows = [(f"{path} line {line}", row) for line, row in read_table(path, _REQUIRED)]
    entries, untimed = [], []
    for where, row in rows:
        with gathering(problems):
            fields = _fields(row, path.absolute().parent, where)
            if missing := _drop_partial_timing(fields):
                untimed.append(f"{where} has no {missing}")
            entry = validate(Entry, fields, where)
            if re.search(r"^[=+@-]|[\x00-\x1f\x7f-\x9f]", entry.model_id):
                problems.append(f"{where}: model_id may not start with = + - @, or hold control characters")
            entries.append((where, entry))
    if untimed:
        more = f"; likewise {len(untimed) - 1} more rows" if len(untimed) > 1 else ""
        warnings.append(f"{untimed[0]}, so it gets no FPS or TTFC{more}")
    return entries


def _drop_partial_timing(fields: dict[str, Any]) -> str | None:
    """Remove a timing that lacks a needed number. Returns that number's name, unless the row gave none at all."""
    timing = fields.get("runtime")
    if not isinstance(timing, dict) or not (missing := _NEEDED_TIMING - set(timing)):
        return None
    del fields["runtime"]
    return min(missing) if set(timing) - {"time_to_first_chunk_is_proxy"} else None


def _given(name: str, value: Any) -> bool:
    if isinstance(value, str):
        is_text = name in (*_REQUIRED, "prompt")
        return value != "" if is_text else value.strip().lower() not in NO_VALUE
    return value is not None and not (isinstance(value, float) and math.isnan(value))


def _fields(row: dict[str, Any], folder: Path, where: str) -> dict[str, Any]:
    """Return a row's non-empty fields as `Entry` takes them, with its timing nested and its paths absolute."""
    fields = {re.sub(r"^runtime[._]", "", column_name(name)): value for name, value in row.items()}
    fields = {name: value for name, value in fields.items() if _given(name, value)}
    if isinstance(fields.get("runtime"), str):
        try:
            fields["runtime"] = json.loads(fields["runtime"])
        except ValueError:
            raise InputError(
                f"{where}: runtime must be a JSON object, or one column for each field"
            ) from None
    if timing := {name: fields.pop(name) for name in _Runtime.model_fields if name in fields}:
        fields["runtime"] = timing
    elif isinstance(fields.get("runtime"), dict):
        fields["runtime"] = {name: value for name, value in fields["runtime"].items() if _given(name, value)}
    for name in ("video_path", "audio_path"):
        if isinstance(typed := fields.get(name), str):
            fields[name] = folder / Path(typed.strip().replace("\\", "/")).expanduser()
    return fields
