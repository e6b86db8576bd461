"""A system's YAML file: the `system` parameter that every notebook takes."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, PositiveFloat

from streamav_utils._files import bundled, safe_name
from streamav_utils._inputs.params import read_yaml, validate
from streamav_utils.errors import InputError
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

    @property
    def rollouts_folder(self) -> Path:
        """Where generation writes unless told otherwise, and where scoring looks without a `source`."""
        return Path("outputs/rollouts") / safe_name(self.name)


def load_system(system: System | dict[str, Any] | str | Path) -> System:
    """A system from its fields, its YAML file, or the name of a file in `params/systems`."""
    if isinstance(system, System):
        return system
    if isinstance(system, dict):
        return validate(System, system, "system")
    places = [
        Path(system).expanduser(),
        Path(f"params/systems/{system}.yaml"),
        bundled(f"params/systems/{system}.yaml"),
    ]
    path = next((place for place in places if place.is_file()), None)
    if path is None:
        raise InputError(f"no system {str(system)!r}: name a YAML file, or one in params/systems")
    fields = read_yaml(path)
    if set(fields) != {"system"}:
        raise InputError(
            f"{path}: every field must be nested under `system:` (found {', '.join(map(str, fields))})"
        )
    return validate(System, fields["system"], str(path))
