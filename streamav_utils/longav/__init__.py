"""LongAV-Compass (Liu et al., arXiv 2605.26244): minute-long videos from a text, an image or a video."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from streamav_utils.longav._authoring import build_case
    from streamav_utils.longav._cases import load_scripts
    from streamav_utils.longav._prompts import export_prompts
    from streamav_utils.longav._run import start
    from streamav_utils.longav._scorer import LongAVScorer

__all__ = ["LongAVScorer", "build_case", "export_prompts", "load_scripts", "start"]

_MODULES = dict(zip(__all__, ("_scorer", "_authoring", "_prompts", "_cases", "_run"), strict=True))


def __getattr__(name: str) -> object:
    # Imported on demand, so that analysing stored results does not load the media layer.
    if name in _MODULES:
        return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
