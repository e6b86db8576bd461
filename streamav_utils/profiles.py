"""A profile names the evaluator behind each metric."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, PositiveInt

from streamav_utils._files import bundled
from streamav_utils._inputs.params import read_yaml, validate
from streamav_utils.errors import InputError
from streamav_utils.judge.settings import JudgeSettings


class Evaluators(BaseModel):
    """The model behind each expert metric and its drift. None leaves the metric unavailable."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    VA: Literal["clip-vit-l-14", "clip-vit-b-32"] | None = None
    PQ: Literal["audiobox-aesthetics"] | None = None
    AVAlign: Literal["imagebind-huge"] | None = None
    AVSync: Literal["synchformer", "onset-motion"] | None = None
    SC: Literal["vbench-long", "dinov2-small"] | None = None
    BC: Literal["vbench-long", "dinov2-small"] | None = None


class LongAVEvaluators(BaseModel):
    """LongAV-Compass's models. `image_clip` serves the corrected ImgAlign, and `clip` the other CLIP scores."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    clip: Literal["xlm-roberta-clip-vit-b-32", "clip-vit-b-32"] | None = None
    image_clip: Literal["clip-vit-l-14", "clip-vit-b-32"] | None = None
    identity: Literal["dinov2-small"] | None = None
    agreement: Literal["imagebind-huge"] | None = None
    rubrics: Path | None = None


class Profile(BaseModel):
    """`precision` is `official` (upstream's), `fast` (bf16 where that is quicker, PQ aside) or a type."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    name: str
    evaluators: Evaluators = Evaluators()
    longav: LongAVEvaluators = LongAVEvaluators()
    judge: JudgeSettings | None = None
    precision: Literal["official", "fast", "fp32", "bf16", "fp16"] = "official"
    device: str = "auto"
    batch_size: PositiveInt = 8
    weights: Path | None = None

    def identity(self) -> dict[str, Any]:
        """The settings that can change a StreamAV-Bench score; device, batch size, prices and limits cannot."""
        return {
            "evaluators": self.evaluators.model_dump(),
            "precision": self.precision,
            "judge": self.judge and self.judge.identity(),
        }


def load_profile(profile: str | Path | dict[str, Any] | Profile) -> Profile:
    """A shipped profile by name, a YAML file, or its fields. `extends` names a shipped one to start from."""
    if isinstance(profile, Profile):
        return profile
    shipped = {path.stem: path for path in bundled("params/profiles").glob("*.yaml")}
    if isinstance(profile, dict):
        where, fields = "profile", {"name": "custom"} | profile
    else:
        path = shipped.get(str(profile).lower(), Path(profile).expanduser())
        if not path.is_file():
            raise InputError(
                f"no profile {str(profile)!r}: name a YAML file, or one of {', '.join(sorted(shipped))}"
            )
        where, fields = str(path), {"name": path.stem} | read_yaml(path)
    if (base := fields.pop("extends", None)) is not None:
        if str(base) not in shipped:
            raise InputError(f"{where}: extends must be one of {', '.join(sorted(shipped))}")
        fields = _overlay(read_yaml(shipped[base]), fields)
    return validate(Profile, fields, where)


def _overlay(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    # Another back end's model and prices would be wrong here, so none of them carry over.
    if changes.get("backend", base.get("backend")) != base.get("backend"):
        return changes
    nested = {
        name for name in changes if isinstance(changes[name], dict) and isinstance(base.get(name), dict)
    }
    return base | changes | {name: _overlay(base[name], changes[name]) for name in nested}
