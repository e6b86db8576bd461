"""Rubrics and back ends: a question about some clips goes in, and a validated verdict comes out."""

import lazy_loader

__getattr__, __dir__, _ = lazy_loader.attach_stub(__name__, __file__)
