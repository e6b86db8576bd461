"""YAML parameter files, and validation errors that name the field."""

import difflib
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from streamav_utils.errors import InputError
from streamav_utils.inputs.tables import read_text

MAX_YAML_DEPTH = 32
MAX_YAML_VALUES = 100_000

Model = TypeVar("Model", bound=BaseModel)


def read_yaml(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        depth = 0
        for event in yaml.parse(text, yaml.SafeLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_YAML_DEPTH:
                raise InputError(f"{path}: nested more than {MAX_YAML_DEPTH} levels deep")
        fields = yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise InputError(f"{path}: not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(fields, dict):
        raise InputError(f"{path}: expected `name: value` lines")
    # Aliases can make a small file expand without bound.
    values: list[Any] = [fields]
    for value in values:
        values.extend(value.values() if isinstance(value, dict) else value if isinstance(value, list) else ())
        if len(values) > MAX_YAML_VALUES:
            raise InputError(f"{path}: holds more than {MAX_YAML_VALUES:,} values")
    return fields


def validate(model: type[Model], fields: Any, where: str) -> Model:
    """Build a model, or raise `InputError` with a line for each field that is wrong."""
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        problems = []
        for problem in error.errors():
            name = ".".join(map(str, problem["loc"]))
            if problem["type"] == "extra_forbidden":
                close = difflib.get_close_matches(name, model.model_fields, n=1)
                problems.append(
                    f"{where}: unknown field {name!r}" + (f"; did you mean {close[0]}?" if close else "")
                )
            else:
                message = problem["msg"].removeprefix("Value error, ")
                given = problem["input"]
                shown = f" (got {given!r})" if isinstance(given, str | int | float) else ""
                problems.append(f"{where}: {name + ': ' if name else ''}{message}{shown}")
        raise InputError(*problems) from None
