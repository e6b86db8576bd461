"""Profiles: YAML files that name the model behind each metric, the judge and the device."""

import re
import sys
from functools import cache
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, PositiveInt, ValidationInfo, field_validator

from streamav_utils.errors import InputError
from streamav_utils.files import bundled, digest
from streamav_utils.inputs import read_yaml, validate
from streamav_utils.judge.earlier import NO_JUDGE
from streamav_utils.judge.settings import JudgeSettings

_USERS_FOLDER = Path("params/profiles")
_BUILT_IN = {
    "VA": ("clip-vit-l-14", "clip-vit-b-32"),
    "SC": ("vbench-long", "dinov2-small"),
    "BC": ("vbench-long", "dinov2-small"),
}
# A constant, since the shipped profile and rubrics can be edited like any other file.
_PAPER_IDENTITY = "6bc275bc5e62"


class Evaluators(BaseModel):
    """The model behind each expert metric and its drift. None leaves the metric unavailable.

    VA, SC and BC also take a hub id, open_clip's `ARCHITECTURE:TAG`, or `file.py:Name`.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    VA: str | None = None
    PQ: Literal["audiobox-aesthetics"] | None = None
    AVAlign: Literal["imagebind-huge"] | None = None
    AVSync: Literal["synchformer", "onset-motion"] | None = None
    SC: str | None = None
    BC: str | None = None

    @field_validator(*_BUILT_IN)
    @classmethod
    def _names_an_encoder(cls, name: str | None, field: ValidationInfo) -> str | None:
        known = _BUILT_IN[str(field.field_name)]
        if name is not None and name not in known and not re.search("[/:]", name):
            raise ValueError(
                f"must be {' or '.join(known)}, a hub id like facebook/dinov2-base, "
                "an open_clip name like ViT-B-32:openai, or file.py:Name"
            )
        return name


class LongAVEvaluators(BaseModel):
    """LongAV-Compass's models. `image_clip` serves the corrected ImgAlign, and `clip` the other CLIP scores."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    clip: Literal["xlm-roberta-clip-vit-b-32", "clip-vit-b-32"] | None = None
    image_clip: Literal["clip-vit-l-14", "clip-vit-b-32"] | None = None
    identity: Literal["dinov2-small"] | None = None
    agreement: Literal["imagebind-huge"] | None = None
    rubrics: Path | None = None


class Profile(BaseModel):
    """The models, the judge and the hardware settings of a run.

    `precision` is `official` (upstream's), `fast` (bf16 where that is quicker, PQ aside) or a type.
    Without a `batch_size`, batches are sized to the device.
    `metrics` are scored by default beside the benchmark's: built-in names, or `file.py:Name`.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    name: str
    metrics: tuple[str, ...] = ()
    evaluators: Evaluators = Evaluators()
    longav: LongAVEvaluators = LongAVEvaluators()
    judge: JudgeSettings | None = None
    precision: Literal["official", "fast", "fp32", "bf16", "fp16"] = "official"
    device: str = "auto"
    batch_size: PositiveInt | None = None
    weights: Path | None = None

    def identity(self) -> dict[str, Any]:
        """Return the settings that can change a StreamAV-Bench score. Device, prices and limits cannot."""
        # A file's folder is left out, so that moving a project changes nothing.
        names = self.evaluators.model_dump().items()
        return {
            "evaluators": {
                key: Path(name).name if split_reference(name or "") else name for key, name in names
            },
            "precision": self.precision,
            "judge": self.judge.identity() if self.judge else NO_JUDGE,
        }

    def is_paper(self) -> bool:
        """Return whether its evaluators, judge and rubrics are those of `paper` as it was released."""
        return digest(self.identity()).startswith(_PAPER_IDENTITY)


def split_reference(text: str) -> tuple[Path, str] | None:
    """Split `file.py:Name` into an absolute path and a name, or return None for other text.

    The name is empty for a bare `file.py`.
    """
    match = re.fullmatch(r"(.+\.py)(?:\s*::?\s*([^:/\\]*))?", text.strip())
    return (Path(match[1]).expanduser().resolve(), match[2] or "") if match else None


def load_profile(profile: str | Path | dict[str, Any] | Profile) -> Profile:
    """Load a profile by name, from a YAML file, or from its fields. `extends` names another to start from.

    A name is sought in `./params/profiles` first, as `streamav init` makes it, and then among the shipped ones.

    >>> load_profile({"extends": "laptop", "device": "cpu"}).evaluators.SC
    'dinov2-small'
    """
    if isinstance(profile, Profile):
        return profile
    if isinstance(profile, dict):
        return validate(Profile, _with_base_profile({"name": "custom"} | profile, "profile"), "profile")
    known = _named_profiles()
    path = known.get(str(profile).lower(), Path(profile).expanduser())
    if not path.is_file():
        raise InputError(
            f"no profile {str(profile)!r}: name a YAML file, or one of {', '.join(sorted(known))}"
        )
    loaded = validate(Profile, {"name": path.stem} | _read(path), str(path))
    if loaded.name == "paper" and not loaded.is_paper():
        _print_once(
            f"{path} or one of the judge's rubrics was edited, so scores are not the paper's protocol."
        )
        return loaded.model_copy(update={"name": "paper (edited)"})
    return loaded


def _shipped_profiles() -> dict[str, Path]:
    return {path.stem: path for path in bundled("params/profiles").glob("*.yaml")}


def _named_profiles() -> dict[str, Path]:
    return _shipped_profiles() | {
        path.stem.lower(): path.absolute() for path in _USERS_FOLDER.glob("[!.]*.y*ml")
    }


def _read(path: Path, inside: tuple[Path, ...] = ()) -> dict[str, Any]:
    """Return a file's fields over those of the profile that it extends. `inside` are the files that extend it."""
    if path.parent == _USERS_FOLDER.absolute() and not path.parent.samefile(bundled("params/profiles")):
        _print_once(f"Using your own profile, {path}.", path.stat().st_mtime_ns)
    return _with_base_profile(read_yaml(path), str(path), (*inside, path.resolve()))


def _with_base_profile(fields: dict[str, Any], where: str, inside: tuple[Path, ...] = ()) -> dict[str, Any]:
    fields = _with_absolute_files(fields, inside[-1].parent if inside else Path())
    if (base := fields.pop("extends", None)) is None:
        return fields
    # A user's laptop.yaml may extend the shipped one of that name.
    known = _shipped_profiles() | {
        name: path for name, path in _named_profiles().items() if path.resolve() not in inside
    }
    if str(base).lower() not in known:
        raise InputError(f"{where}: extends must be one of {', '.join(sorted(known))}")
    start = _read(known[str(base).lower()], inside)
    return _overlay(start, fields) | {"metrics": list(dict.fromkeys([*start["metrics"], *fields["metrics"]]))}


def _with_absolute_files(fields: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Make each `file.py:Name` absolute, looking beside the profile and then in the working folder."""

    def found(text: Any) -> Any:
        if not (isinstance(text, str) and (here := split_reference(text))):
            return text
        beside = split_reference(str(folder / text.strip()))
        path, name = beside if beside and beside[0].is_file() else here
        return f"{path}:{name}"

    listed, evaluators = fields.get("metrics") or [], fields.get("evaluators")
    listed = listed if isinstance(listed, list | tuple) else str(listed).split(",")
    fields = fields | {"metrics": [found(str(one).strip()) for one in listed]}
    if isinstance(evaluators, dict):
        fields["evaluators"] = {metric: found(name) for metric, name in evaluators.items()}
    return fields


@cache
def _print_once(message: str, edition: int = 0) -> None:
    print(message, file=sys.stderr)


def _overlay(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Return `base` with `changes` merged in, section by section."""
    # Another back end's model and prices would be wrong here, so none of them carry over.
    if changes.get("backend", base.get("backend")) != base.get("backend"):
        return changes
    nested = {
        name for name in changes if isinstance(changes[name], dict) and isinstance(base.get(name), dict)
    }
    return base | changes | {name: _overlay(base[name], changes[name]) for name in nested}
