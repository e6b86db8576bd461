"""What the StreamAV notebooks share. `Scorer` scores videos from your own code, and `@metric` adds a metric."""

import lazy_loader

# Imported on demand, so that analysis never pays for the media and model libraries.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
