"""Hypothesis strategies for types, arrays and whole programs. Needs `semprog[testing]`."""

from semprog.testing.strategies._programs import programs
from semprog.testing.strategies._tensors import arguments, arrays, dtypes, tensor_types

__all__ = ["arguments", "arrays", "dtypes", "programs", "tensor_types"]
