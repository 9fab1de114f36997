"""Gives `lax`'s arithmetic its operands as they were before they were broadcast.

Core ops take operands of one shape. If JAX saw only those, its backward pass would save a broadcast
at full size where it saves a row for the same function written in `jax.numpy`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.custom_derivatives import SymbolicZero

from semprog import ops
from semprog.backends.jax.workarounds.rewrites import HIDING
from semprog.ir.block import Block

if TYPE_CHECKING:
    from semprog.backends.jax.tracer import Tracer


class Broadcasts:
    """The broadcasts of floats in one block, each with its operand at the result's rank."""

    def __init__(self, enabled: bool) -> None:
        self._enabled = enabled
        self._sources: dict[int, tuple[jax.Array, tuple[int, ...]]] = {}

    def note(self, block: Block, index: int, operands: Sequence[jax.Array]) -> None:
        op, types = block.nodes[index].op, block.nodes[index].result_types
        if self._enabled and isinstance(op, ops.BroadcastInDim) and types[0].dtype.kind == "float":
            self._sources[block.firsts[index]] = operands[0], op.axes

    def apply(
        self, run: Tracer, block: Block, index: int, operands: Sequence[jax.Array]
    ) -> Sequence[jax.Array] | None:
        """The results of a product or quotient with a broadcast operand; None for other ops."""
        op, values = block.nodes[index].op, block.operands[index]
        if not isinstance(op, ops.Mul | ops.Div) or self._sources.keys().isdisjoint(values):
            return None
        pair, shape = list(operands), operands[0].shape
        for side in (side for side in (0, 1) if values[side] in self._sources):
            source, axes = self._sources[values[side]]
            ones = [axis for axis in range(len(shape)) if axis not in axes]
            pair[side] = lax.expand_dims(source, ones) if axes else source
        if jnp.broadcast_shapes(*(x.shape for x in pair)) != shape:
            pair[0] = operands[0]
        if isinstance(op, ops.Mul):
            return [lax.mul(*pair)]

        def exact(*pair: jax.Array) -> Any:  # A quotient is exact only if its divisor is whole.
            return run.apply(block, index, op, [jnp.broadcast_to(x, shape) for x in pair])

        with jax.named_scope(HIDING):
            return [_with_slope_of_division(exact)(*pair)]


def _with_slope_of_division(divide: Callable[..., jax.Array]) -> Callable[..., jax.Array]:
    function = jax.custom_jvp(divide)

    def slope(primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
        (x, y), (dx, dy), terms = primals, tangents, []
        if not isinstance(dx, SymbolicZero):
            terms.append(dx / y)
        if not isinstance(dy, SymbolicZero):
            terms.append(-dy * x * y**-2)
        return function(x, y), reduce(lax.add, terms)

    function.defjvp(slope, symbolic_zeros=True)
    return function
