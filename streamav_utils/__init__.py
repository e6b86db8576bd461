"""What the StreamAV notebooks share. `Scorer` scores videos from your own code, and `@metric` adds a metric."""

from typing import TYPE_CHECKING

import lazy_loader

if TYPE_CHECKING:
    from streamav_utils.metrics import means
    from streamav_utils.metrics.clip import Clip, Result
    from streamav_utils.metrics.definition import metric
    from streamav_utils.scoring.scorer import Scorer

# Imported at first use, so that a generator's environment, which imports `generation`, loads no more.
__getattr__, __dir__, __all__ = lazy_loader.attach(
    __name__,
    submod_attrs={
        "metrics": ["means"],
        "metrics.clip": ["Clip", "Result"],
        "metrics.definition": ["metric"],
        "scoring.scorer": ["Scorer"],
    },
)
