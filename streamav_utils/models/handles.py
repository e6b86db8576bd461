"""A model as planning sees it: named and identified at once, loaded only on a cache miss."""

import os
import pkgutil
import platform
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from importlib import metadata
from typing import Any

from streamav_utils.cache import Value
from streamav_utils.errors import Unavailable, Unscored
from streamav_utils.features import Arrange, Feature, Tools
from streamav_utils.files import digest
from streamav_utils.media import Tap
from streamav_utils.models.devices import device_type, gpu_advice
from streamav_utils.models.weights import Library, Weights


@dataclass(frozen=True)
class Model:
    """A model's name and files. `build` names a function, as `module:function`, from their paths to a torch module.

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
        self.stand_in = any(substitutes)
        self.evaluator = " ".join(filter(None, (model.name, self.precision, remark)))

    def load(self) -> Any:
        """Return the model's `Runner`, or a table's arrays. Raises `Unavailable`."""
        return self._tools.once(("loaded", self.model.build, self.model.weights, self.precision), self._load)

    def feature(
        self, name: str, taps: Sequence[Tap], compute: Callable[..., Value], arrange: Arrange | None = None
    ) -> Feature:
        """Return a feature of this model. `compute` takes the loaded model, and the taps' results once arranged.

        `name` is part of the cache key, so a new computation needs a new one.
        """
        identity = {"feature": name, **self.identity}
        return Feature(
            identity,
            tuple(taps),
            lambda *inputs: compute(self.load(), *inputs),
            self.load,
            earlier=tuple(identity | {"precision": other} for other in self._precisions_elsewhere()),
            stand_in=self.stand_in,
            in_turn=True,
            arrange=arrange,
        )

    def _precisions_elsewhere(self) -> set[str]:
        """Return the precisions that the same profile uses on other devices, whose cached features serve here too."""
        narrow = {
            "official": self.model.cuda_precision,
            "fast": "bf16" if self.model.fast_in_bf16 else "fp32",
        }
        setting = self._tools.profile.precision
        return {"fp32", narrow[setting]} - {self.precision} if self.precision and setting in narrow else set()

    def _load(self) -> Any:
        paths = [self._library.fetch(weights) for weights in self.model.weights]
        from streamav_utils.models.runner import Runner, choose_device, undisturbed

        profile = self._tools.profile
        device = choose_device(profile.device)
        if device.type == "cpu" and (
            advice := self._tools.once("gpu advice", lambda: gpu_advice(profile.device))
        ):
            warnings.warn(advice, stacklevel=1)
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


def with_cached_precision(evaluator: str, identities: Iterable[tuple[Feature, dict[str, Any]]]) -> str:
    """Return an evaluator's name with the precision of any features that another device left in the cache.

    `identities` pairs each feature with the identity that its value is cached under.
    """
    used: dict[tuple[str, str], set[str]] = {}
    for feature, cached in identities:
        if feature.earlier and "precision" in cached:
            used.setdefault((cached["model"], feature.identity["precision"]), set()).add(cached["precision"])
    for (model, here), precisions in used.items():
        evaluator = evaluator.replace(f"{model} {here}", f"{model} {' and '.join(sorted(precisions))}")
    return evaluator


def _precision(tools: Tools, model: Model) -> str:
    setting = tools.profile.precision
    if setting == "fast":
        return "bf16" if model.fast_in_bf16 and _bf16_is_faster(tools) else "fp32"
    if setting != "official":
        return setting
    if model.cuda_precision == "fp32":
        return "fp32"
    return model.cuda_precision if device_type(tools.profile.device) == "cuda" else "fp32"


def _bf16_is_faster(tools: Tools) -> bool:
    # Remembered, so that a cached run need not import torch. A stale answer could only cost time.
    machine = [platform.node(), os.environ.get("CUDA_VISIBLE_DEVICES"), metadata.version("torch")]
    key = digest(["bf16", machine, tools.profile.device])
    if (known := tools.cache.get(key)) is None:
        from streamav_utils.models.runner import has_native_bf16

        known = {"faster": has_native_bf16(tools.profile.device)}
        tools.cache.put(key, known)
    return known["faster"]
