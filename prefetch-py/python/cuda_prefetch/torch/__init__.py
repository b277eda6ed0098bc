"""Inference on PyTorch models whose weights exceed the budget."""

from ._checkpoint import empty_weights
from ._offload import offload
from ._weight import OffloadedTensor

__all__ = ["OffloadedTensor", "empty_weights", "offload"]
