"""Reading a checkpoint's tensors without running its pickles, and fitting them to a module."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import safetensors.torch
import torch
from torch import nn

State = dict[str, torch.Tensor]
M = TypeVar("M", bound=nn.Module)


def read_state(path: Path) -> State:
    """A flat tensor dictionary, mapped rather than read, so that unused tensors cost nothing."""
    with path.open("rb") as file:
        start = file.read(9)
    if start[8:] == b"{":  # the hub's cache resolves to files that have no suffix
        return safetensors.torch.load_file(path)
    return torch.load(path, map_location="cpu", weights_only=True, mmap=start.startswith(b"PK"))


def renamed(name: str, rules: Mapping[str, str]) -> str:
    for pattern, replacement in rules.items():
        name = re.sub(pattern, replacement, name)
    return name


def rename(state: State, rules: Mapping[str, str]) -> State:
    """Apply regular expressions to the keys, and join separate query, key and value layers as `qkv`."""
    state = {renamed(name, rules): tensor for name, tensor in state.items()}
    for name in [name for name in state if ".query." in name]:
        parts = [state.pop(name.replace(".query.", f".{part}.")) for part in ("query", "key", "value")]
        state[name.replace(".query.", ".qkv.")] = torch.cat(parts)
    return state


def depth(state: Mapping[str, Any], prefix: str) -> int:
    """How many numbered layers lie under a prefix such as `blocks.`."""
    return len({name.removeprefix(prefix).partition(".")[0] for name in state if name.startswith(prefix)})


def filled(make: Callable[[], M], state: State) -> M:
    """A module that holds exactly these tensors; it is built empty, since initialising takes seconds."""
    with torch.device("meta"):
        module = make()
    module.load_state_dict(state, assign=True)
    return module
