"""Encoders and their weights: tensors in, features out. Importing this package does not import torch."""
