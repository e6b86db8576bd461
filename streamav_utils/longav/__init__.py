"""LongAV-Compass (Liu et al., arXiv 2605.26244): minute-long videos from a text, an image or a video."""

import lazy_loader

__getattr__, __dir__, _ = lazy_loader.attach_stub(__name__, __file__)
