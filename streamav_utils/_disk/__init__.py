"""Atomic writes, content hashes, the cache, and the record of which files are ours."""

import lazy_loader

__getattr__, __dir__, _ = lazy_loader.attach_stub(__name__, __file__)
