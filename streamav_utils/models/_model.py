"""A model as planning sees it: named and identified at once, loaded only on a cache miss."""

import os
import pkgutil
import platform
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from importlib import metadata
from typing import Any

from streamav_utils._cache import Value
from streamav_utils._files import digest
from streamav_utils._planning import Feature, Tools
from streamav_utils.errors import Unavailable, Unscored
from streamav_utils.media import Tap
from streamav_utils.models._weights import Library, Weights


@dataclass(frozen=True)
class Model:
    """`build` names a function, as `module:function`, from the paths of `weights` to a torch module.

    `cuda_precision` is what upstream uses on a GPU. What is not a `network` is a small table, and its
    `build` returns arrays by name.
    """

    name: str
    weights: tuple[Weights, ...]
    build: str
    cuda_precision: str = "fp32"
    fast_in_bf16: bool = True
    network: bool = True


class Handle:
    """A model under one profile. Get it with `handle`, which keeps one for each run."""

    def __init__(self, tools: Tools, model: Model) -> None:
        self.model, self._tools = model, tools
        self._library = Library(tools.profile.weights, tools.cache)
        self.precision = _precision(tools, model) if model.network else ""
        substitutes = [self._library.substitute(weights) for weights in model.weights]
        self.identity = {
            "model": model.name,
            "precision": self.precision,
            "weights": [
                own or weights.checksum or weights.url
                for own, weights in zip(substitutes, model.weights, strict=True)
            ],
        }
        remark = f"(unofficial weights {digest(substitutes)[:8]})" if any(substitutes) else ""
        self.evaluator = " ".join(filter(None, (model.name, self.precision, remark)))

    def load(self) -> Any:
        """The model's `Runner`, or a table's arrays. Raises `Unavailable`."""
        return self._tools.once(("loaded", self.model), self._load)

    def feature(self, name: str, taps: Sequence[Tap], compute: Callable[..., Value]) -> Feature:
        """`compute` takes the loaded model and each tap's result. A new formula needs a new `name`."""
        identity = {"feature": name, **self.identity}
        return Feature(identity, tuple(taps), lambda *inputs: compute(self.load(), *inputs), self.load)

    def _load(self) -> Any:
        paths = [self._library.fetch(weights) for weights in self.model.weights]
        from streamav_utils.models._runner import Runner, choose_device, undisturbed

        profile = self._tools.profile
        device = choose_device(profile.device)
        try:
            with undisturbed():
                built = pkgutil.resolve_name(self.model.build)(*paths)
                return (
                    Runner(built, device, self.precision, profile.batch_size) if self.model.network else built
                )
        except Unscored:
            raise
        except Exception as error:
            cause = " ".join(str(error).split())[:160]
            raise Unavailable(
                f"{self.model.name} cannot be loaded from {', '.join(map(str, paths))} "
                f"({type(error).__name__}: {cause}); `streamav weights` checks the files"
            ) from None


def handle(tools: Tools, model: Model) -> Handle:
    return tools.once(("handle", model), lambda: Handle(tools, model))


def all_or_none(features: Sequence[Feature]) -> list[Feature]:
    """Features that are of no use apart: none is computed unless all their models load."""

    def prepare() -> None:
        for step in steps:
            step()

    steps = list(dict.fromkeys(feature.prepare for feature in features if feature.prepare))
    return [replace(feature, prepare=prepare) for feature in features]


def _precision(tools: Tools, model: Model) -> str:
    setting = tools.profile.precision
    if setting == "fast":
        return "bf16" if model.fast_in_bf16 and _bf16_is_faster(tools) else "fp32"
    if setting != "official":
        return setting
    if model.cuda_precision == "fp32" or tools.profile.device == "cpu":
        return "fp32"
    from streamav_utils.models._runner import device_type

    return model.cuda_precision if device_type(tools.profile.device) == "cuda" else "fp32"


def _bf16_is_faster(tools: Tools) -> bool:
    """Remembered, so that a cached run need not import torch. A stale answer could only cost time."""
    machine = [platform.node(), os.environ.get("CUDA_VISIBLE_DEVICES"), metadata.version("torch")]
    key = digest(["bf16", machine, tools.profile.device])
    if (known := tools.cache.get(key)) is None:
        from streamav_utils.models._runner import has_native_bf16

        known = {"faster": has_native_bf16(tools.profile.device)}
        tools.cache.put(key, known)
    return known["faster"]
