"""One in-order decode of a rollout: frames and sound on one clock, whose zero is the first frame."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
