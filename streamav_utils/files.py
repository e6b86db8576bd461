"""Atomic writes, content hashes, safe file names and the bundled notebooks and params."""

import base64
import hashlib
import json
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from functools import cache
from pathlib import Path
from typing import Any

_PACKAGE = Path(__file__).parent


def bundled(relative: str) -> Path:
    """Return the full path of a file under `notebooks/` or `params/`, in a checkout or an installed wheel."""
    wheel = _PACKAGE / "_bundled"
    return (wheel if wheel.is_dir() else _PACKAGE.parent) / relative


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}.part{path.suffix}")
    try:
        yield scratch
        os.replace(scratch, path)  # noqa: PTH105
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text atomically, leaving its line endings as they are."""
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")


def write_json(path: Path, value: object) -> None:
    """Write indented JSON atomically."""
    write_text(path, json.dumps(value, indent=1, ensure_ascii=False) + "\n")


def read_json(path: Path) -> dict[str, Any]:
    """Return the JSON object in a file, or an empty one if the file is missing or damaged."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError, TypeError):
        return {}


def digest(value: object) -> str:
    """Return the SHA-256 of a value's canonical JSON, in which a dataclass is the object of its fields."""
    return hashlib.sha256(_CANONICAL_JSON.encode(value).encode()).hexdigest()


def field_values(instance: Any) -> dict[str, Any]:
    """Return a dataclass's fields by name."""
    # `asdict` copies them deeply, which slows the planning of a study.
    kind: type = type(instance)
    return {name: getattr(instance, name) for name in _field_names(kind)}


@cache
def _field_names(kind: type) -> tuple[str, ...]:
    return tuple(field.name for field in fields(kind))


_CANONICAL_JSON = json.JSONEncoder(
    sort_keys=True, separators=(",", ":"), default=field_values, check_circular=False
)


def file_digest(path: Path) -> str:
    """Return the SHA-256 of a file's bytes."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def as_base64(content: bytes) -> str:
    """Return a file's bytes as text, to embed in HTML or JSON."""
    return base64.b64encode(content).decode()


def safe_name(text: str) -> str:
    """Return a user's text as one safe path component. Text that had to change gains a hash, so none collide."""
    plain = re.sub(r"[^\w.-]+", "_", text).strip(".-")[:48]
    return text if plain and plain == text else f"{plain}-{digest(text)[:8]}".lstrip("-")
