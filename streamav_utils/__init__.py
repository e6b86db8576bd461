"""What the StreamAV notebooks share. `Scorer` is the way in from your own code."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from streamav_utils.scorer import Scorer

__all__ = ["Scorer"]


def __getattr__(name: str) -> object:
    # Imported on demand, so that analysis never pays for the media and model libraries.
    if name == "Scorer":
        from streamav_utils.scorer import Scorer

        return Scorer
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
