"""Metrics written as plain functions under `@metric`: users' own, and some of ours."""

import lazy_loader

__getattr__, __dir__, _ = lazy_loader.attach_stub(__name__, __file__)
