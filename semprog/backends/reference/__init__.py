"""Runs programs on NumPy. This backend defines the answer."""

from semprog.backends.reference.interpreter import evaluate

__all__ = ["evaluate"]
