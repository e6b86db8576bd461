"""Encoders and their weights: tensors in, features out. Importing this package does not import torch."""

from streamav_utils.models._status import cpu_warning, weights_status

__all__ = ["cpu_warning", "weights_status"]
