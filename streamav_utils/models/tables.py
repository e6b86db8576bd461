"""Weights small enough to cache as arrays."""

from pathlib import Path

import numpy as np
import yaml

from streamav_utils.cache import Value
from streamav_utils.models.checkpoints import read_state


def aesthetic_head(path: Path) -> Value:
    state = read_state(path)
    return {"weight": state["weight"].float().numpy()[0], "bias": float(state["bias"])}


def mapping(path: Path) -> Value:
    """One of VBench-Long's tables, as rows of (score across clips, score on the in-clip scale)."""
    return {"table": np.array(sorted(yaml.safe_load(path.read_bytes()).items()), float)}
