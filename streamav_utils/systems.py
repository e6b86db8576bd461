"""A system's YAML file: the `system` parameter that every notebook takes."""

import difflib
import re
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, PositiveFloat, field_validator

from streamav_utils.errors import InputError
from streamav_utils.files import bundled, safe_name
from streamav_utils.inputs import parse_seconds, read_yaml, validate
from streamav_utils.rollouts import ChunkLayout


class System(BaseModel):
    """Where a system's rollouts are, how to score them and, in `recipe`, how to make them.

    Relative paths start at the working directory. `profile`, `interval` and `out` are defaults that
    the notebook parameters of those names override.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    name: str
    source: Path | None = None
    cases: str | None = None
    switch_at: tuple[PositiveFloat, ...] | None = None
    chunks: ChunkLayout | None = None
    step: int | None = None
    paradigm: str | None = None
    recipe: dict[str, Any] | None = None
    profile: str | None = None
    interval: PositiveFloat | None = None
    out: Path | None = None

    @field_validator("chunks", mode="before")
    @classmethod
    def _chunks_as_typed(cls, chunks: Any) -> Any:
        """Accept `"9,12"` and `[9, 12]`, with the meaning of `--chunks 9,12`."""
        if not isinstance(chunks, str | list | tuple):
            return chunks
        counts = chunks.split(",") if isinstance(chunks, str) else chunks
        if len(counts) not in (2, 3):
            raise ValueError("expected two positive frame counts, like 9,12")
        return dict(zip(("first", "next", "fps"), counts, strict=False))

    @field_validator("switch_at", mode="before")
    @classmethod
    def _switches_as_typed(cls, times: Any) -> Any:
        if isinstance(times, str):
            return [parse_seconds(time.strip()) for time in times.split(",") if time.strip()]
        return [times] if isinstance(times, int | float) else times

    @field_validator("cases", mode="before")
    @classmethod
    def _cases_as_text(cls, cases: Any) -> Any:
        return str(cases) if isinstance(cases, Path) else cases

    @property
    def rollouts_folder(self) -> Path:
        """The folder that generation writes by default, and that scoring reads if there is no `source`."""
        return Path("outputs/rollouts") / safe_name(self.name)

    @property
    def origin(self) -> Path:
        """The file or folder that holds its videos."""
        return (self.source or self.rollouts_folder).expanduser()

    @property
    def is_toy(self) -> bool:
        return (self.recipe or {}).get("kind") == "toy"

    def require_videos(self) -> None:
        """Raise `InputError` if the system has no `source` and nothing has been generated for it."""
        if self.source is None and not self.origin.is_dir():
            raise InputError(
                f"{self.name} has no videos yet: set `source` to their folder, or run 02_generate"
            )


def system_key(name: object) -> str:
    """Return a name without letter case or punctuation, so that `Self-Forcing` and `self_forcing` match."""
    return re.sub(r"[\W_]", "", str(name)).casefold()


def _system_files() -> dict[str, Path]:
    """Return the files in `params/systems` by name. The user's replace the bundled ones."""
    folders = bundled("params/systems"), Path("params/systems")
    return {path.stem: path for folder in folders for path in sorted(folder.glob("*.yaml"))}


def system_file(system: str | Path) -> Path | None:
    """Return the YAML file that a path or a name stands for, or None. An exact spelling wins."""
    path, files = Path(system).expanduser(), _system_files()
    if path.is_file():
        return path
    alike = (file for name, file in files.items() if system_key(name) == system_key(system))
    return files.get(str(system)) or next(alike, None)


def load_system(system: System | dict[str, Any] | str | Path) -> System:
    """Return a system from its fields, its YAML file, or the name of a file in `params/systems`."""
    if isinstance(system, System):
        return system
    if isinstance(system, dict):
        return validate(System, system, "system")
    if (path := system_file(system)) is None:
        close = difflib.get_close_matches(str(system).lower(), _system_files(), n=1)
        hint = f"; did you mean {close[0]}?" if close else ""
        raise InputError(f"no system {str(system)!r}: name a YAML file, or one in params/systems{hint}")
    fields = read_yaml(path)
    if set(fields) != {"system"}:
        raise InputError(
            f"{path}: every field must be nested under `system:` (found {', '.join(map(str, fields))})"
        )
    return validate(System, fields["system"], str(path))
