"""Weights that are small enough to cache as arrays: LAION's aesthetic heads and VBench-Long's tables."""

from pathlib import Path

import numpy as np
import yaml

from streamav_utils.cache import Value
from streamav_utils.models.checkpoints import read_state


def aesthetic_head(path: Path) -> Value:
    """Return the weight and bias of LAION's linear head over CLIP embeddings."""
    state = read_state(path)
    return {"weight": state["weight"].float().numpy()[0], "bias": float(state["bias"])}


def mapping(path: Path) -> Value:
    """Return one of VBench-Long's tables, as rows of (score across clips, score on the in-clip scale)."""
    return {"table": np.array(sorted(yaml.safe_load(path.read_bytes()).items()), float)}
