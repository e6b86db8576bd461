"""Encoders and their weights: tensors in, features out. Importing this package does not import torch."""

import lazy_loader

__getattr__, __dir__, _ = lazy_loader.attach_stub(__name__, __file__)
