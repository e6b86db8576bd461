"""Models of the user's choosing: a metric's `model=`, and other encoders for VA, SC and BC."""

import inspect
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from streamav_utils.cache import Value
from streamav_utils.errors import Unavailable, Unscored
from streamav_utils.features import Feature, Job, Tools
from streamav_utils.files import digest, file_digest
from streamav_utils.media import Spool, SpooledFrames
from streamav_utils.models.torch_state import as_array, torch_defaults
from streamav_utils.models.weights import is_open_clip
from streamav_utils.profiles import Profile, split_reference
from streamav_utils.usercode.dependencies import dependencies_for_run
from streamav_utils.usercode.files import explain, no_such_name, run_file


class OtherEncoder:
    """An encoder named by a hub id, an open_clip name, or `file.py:Name`. It is loaded only on a cache miss."""

    def __init__(self, tools: Tools, name: str) -> None:
        self._tools, self._name = tools, name
        self._code, revision = tools.once(("encoder", name), lambda: _code_or_revision(name))
        self._inputs = dependencies_for_run(tools, name, self._code) if self._code else None
        self._revision = self._inputs.digest if self._inputs else revision
        shown = Path(name).name if self._code else name.partition("@")[0]
        self.evaluator = " ".join(
            filter(None, [shown, (self._revision or "")[:8], "(not the benchmark's encoder)"])
        )
        self.is_own_code = self._code is not None

    def embeddings(self, job: Job, indices: np.ndarray) -> Feature:
        """Request the encoder's output for some frames as `embeddings`, with their `times`."""

        def compute(frames: Spool) -> Value:
            encode = self._load()
            try:
                with torch_defaults(), self._inputs.running() if self._inputs else nullcontext():
                    output = as_array(encode(frames.array())).astype(np.float32)
            except Unscored:
                raise
            except Exception as error:
                raise Unscored(explain(error)) from None
            if output.shape[:1] != indices.shape:
                raise Unscored(f"{self.evaluator} gave an array of {output.shape} for {len(indices)} frames")
            return {"times": job.media.frame_times[indices], "embeddings": output.reshape(len(indices), -1)}

        tap = SpooledFrames(tuple(indices.tolist()), (job.media.width, job.media.height))
        return self._feature("frames", (tap,), compute)

    def texts(self, texts: tuple[str, ...]) -> Feature:
        return self._feature(digest(texts), (), lambda: {"embeddings": self._load().texts(texts)})

    def _feature(self, name: str, taps: tuple[SpooledFrames, ...], compute: Callable[..., Value]) -> Feature:
        feature = Feature(
            {"feature": name, "model": self.evaluator}, taps, compute, self._load, stand_in=True, in_turn=True
        )
        if not (inputs := self._inputs):
            return feature
        return replace(
            feature,
            compute=lambda *frames: compute(*frames) | inputs.receipt(),
            is_current=inputs.is_current,
            depends_on=inputs.depends_on,
        )

    def _load(self) -> Any:
        key = "loaded", self._name, self._inputs
        return self._tools.once(key, lambda: load_model(self._make, self._tools.profile))

    def _make(self, device: str) -> Any:
        if self._code is None:
            from streamav_utils.models.named import NamedEncoder
            from streamav_utils.models.runner import choose_device

            name, batch_size = self._name.partition("@")[0], self._tools.profile.batch_size
            return NamedEncoder(name, self._revision, choose_device(device), batch_size)
        # A class, or a function of the device, makes the encoder. Any other function is the encoder.
        if "device" in inspect.signature(self._code).parameters:
            return self._code(device=device)
        return self._code() if inspect.isclass(self._code) else self._code


def _code_or_revision(name: str) -> tuple[Callable[..., Any] | None, str | None]:
    code = encoder_code(name)
    return code, None if code else _revision(name)


def encoder_code(name: str) -> Callable[..., Any] | None:
    """Return the function or class that `file.py:Name` names, or None for a model's name."""
    if not (reference := split_reference(name)):
        return None
    path, wanted = reference
    found = {key: value for key, value in run_file(path).items() if callable(value)}
    if wanted not in found:
        raise no_such_name(path, wanted, "function or class", found)
    return found[wanted]


def _revision(name: str) -> str | None:
    """Return what fixes a model's weights: a folder's files, or the hub's commit. open_clip's tags do not move."""
    if is_open_clip(name):
        return None
    if Path(name).is_dir():
        return digest([file_digest(file) for file in sorted(Path(name).iterdir()) if file.is_file()])
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    repository, _, revision = name.partition("@")
    try:
        config = try_to_load_from_cache(repository, "config.json", revision=revision or None)
        return Path(
            config or hf_hub_download(repository, "config.json", revision=revision or None)
        ).parent.name
    except Exception:  # each HTTP client has its own family of errors, and loading will report this one
        return revision or None


def load_model(loader: Callable[..., Any], profile: Profile) -> Any:
    """Call a user's loader with the profile's device, if it takes one. Raises `Unavailable`."""
    from streamav_utils.models.runner import choose_device, undisturbed

    device = str(choose_device(profile.device))
    try:
        with undisturbed():
            return loader(device) if inspect.signature(loader).parameters else loader()
    except Unscored:
        raise
    except (Exception, SystemExit) as error:
        raise Unavailable(f"the model could not be loaded: {explain(error)}") from None
