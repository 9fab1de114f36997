"""JAX rules for the ops that put elements in order."""

from jax import lax

from semprog import ops
from semprog.backends.rules import Rules

RULES: Rules = {
    ops.Sort: lambda op, *operands: lax.sort(operands, op.axis, True, op.num_keys),
    ops.TopK: lambda op, x: lax.top_k(x, op.k, axis=op.axis),
}
