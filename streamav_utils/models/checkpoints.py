"""Reading files of weights without running their pickles, and building networks from their tensors."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import safetensors.torch
import torch
import yaml
from torch import nn

from streamav_utils.cache import Value

State = dict[str, torch.Tensor]
M = TypeVar("M", bound=nn.Module)


def read_state(path: Path) -> State:
    """Return a checkpoint's tensors by name. The file is memory-mapped, so unused tensors cost nothing."""
    with path.open("rb") as file:
        start = file.read(9)
    if start[8:] == b"{":  # the hub's cache resolves to files that have no suffix
        return safetensors.torch.load_file(path)
    return torch.load(path, map_location="cpu", weights_only=True, mmap=start.startswith(b"PK"))


def read_aesthetic_head(path: Path) -> Value:
    """Return the weight and bias of LAION's linear head over CLIP embeddings."""
    state = read_state(path)
    return {"weight": state["weight"].float().numpy()[0], "bias": float(state["bias"])}


def read_vbench_mapping(path: Path) -> Value:
    """Return one of VBench-Long's tables, as rows of (score across clips, score on the in-clip scale)."""
    return {"table": np.array(sorted(yaml.safe_load(path.read_bytes()).items()), float)}


def under_prefix(state: State, prefix: str) -> State:
    """Return the tensors whose names start with a prefix, such as one tower's, without that prefix."""
    return {name.removeprefix(prefix): tensor for name, tensor in state.items() if name.startswith(prefix)}


def count_layers(state: State, prefix: str) -> int:
    """Return how many numbered layers lie under a prefix such as `blocks.`."""
    return len({name.partition(".")[0] for name in under_prefix(state, prefix)})


def rename_key(name: str, rules: Mapping[str, str]) -> str:
    """Return a tensor's name after each regular expression in `rules` has been replaced, in order."""
    for pattern, replacement in rules.items():
        name = re.sub(pattern, replacement, name)
    return name


def rename_state(state: State, rules: Mapping[str, str]) -> State:
    """Return the tensors under new names, with separate query, key and value layers joined as `qkv`."""
    state = {rename_key(name, rules): tensor for name, tensor in state.items()}
    for name in [name for name in state if ".query." in name]:
        parts = [state.pop(name.replace(".query.", f".{part}.")) for part in ("query", "key", "value")]
        state[name.replace(".query.", ".qkv.")] = torch.cat(parts)
    return state


def build_with_state(make: Callable[[], M], state: State) -> M:
    """Return the module that `make` builds, holding exactly these tensors."""
    with torch.device("meta"):  # random initial weights would take seconds
        module = make()
    module.load_state_dict(state, assign=True)
    return module


def load_transformers_model(model_class: Any, config: Any, state: State, **options: Any) -> Any:
    """Return a transformers model, loaded by that library from tensors. It ignores those of other towers."""
    with quiet_transformers():
        model, report = model_class.from_pretrained(
            None, config=config, state_dict=state, dtype=torch.float32, output_loading_info=True, **options
        )
    # transformers would leave these at random, with only a warning.
    if missing := report["missing_keys"]:
        raise ValueError(f"the file lacks {', '.join(sorted(missing))}")
    return model


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Hide transformers' warnings and progress bars inside a block."""
    from transformers.utils import logging

    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    hook = logging.set_tqdm_hook(lambda bar, args, options: bar(*args, **options | {"disable": True}))
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        logging.set_tqdm_hook(hook)
