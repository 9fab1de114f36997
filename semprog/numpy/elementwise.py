"""Functions that work element by element, with NumPy's broadcasting and JAX's promotion."""

from semprog import ops
from semprog.ir.value import Operand, Value
from semprog.numpy._promotion import broadcast_all, promote
from semprog.numpy._recording import emit, recorded

__all__ = ["add", "multiply", "tanh"]


@recorded
def add(x1: Operand, x2: Operand, /) -> Value:
    """The sum."""
    return emit(ops.Add(), *broadcast_all(promote(x1, x2)))


@recorded
def multiply(x1: Operand, x2: Operand, /) -> Value:
    """The product."""
    return emit(ops.Mul(), *broadcast_all(promote(x1, x2)))


@recorded
def tanh(x: Operand, /) -> Value:
    """The hyperbolic tangent."""
    return emit(ops.Tanh(), *promote(x, to_inexact=True))
