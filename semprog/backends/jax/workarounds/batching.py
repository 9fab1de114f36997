"""Keeps a quotient exact under a caller's `vmap`.

If only the dividend is batched, JAX broadcasts the divisor after its barrier, and XLA takes the
reciprocal again. A divisor that seems to depend on the dividend is broadcast before the barrier.
But JAX cannot transpose such a division, so this is only for one that leads to a step like `floor`:
there the last digit matters, and nothing is linear anyway.
"""

from __future__ import annotations

import jax
from jax import lax

from semprog import ops
from semprog.ir.block import Block
from semprog.types.dtypes import INEXACT

_STEPS = (ops.Ceil, ops.Floor, ops.Rem, ops.Round, ops.Sign)


def divisions_before_steps(block: Block) -> set[int]:
    """The float divisions whose results reach a step function, or become integers or bools."""
    if not any(isinstance(node.op, ops.Div) for node in block.distinct_nodes):
        return set()
    stepped, found = set[int](), set()
    for index, node in reversed(list(enumerate(block.nodes))):
        inexact = [type.dtype.kind in INEXACT for type in node.result_types]
        is_step = isinstance(node.op, _STEPS) or not (all(inexact) or node.op.bodies)
        if is_step or not stepped.isdisjoint(block.results(index)):
            stepped.update(block.operands[index])
            if isinstance(node.op, ops.Div) and node.result_types[0].dtype.kind == "float":
                found.add(index)
    return found


def batched_together(x: jax.Array, y: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The same arrays, of which `vmap` batches the second whenever it does the first."""
    return x, lax.select(True, y, lax.stop_gradient(x)) if x.shape == y.shape else y
