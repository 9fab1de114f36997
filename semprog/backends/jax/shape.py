"""JAX rules for the ops that rearrange elements."""

from jax import lax

from semprog import ops
from semprog.backends.rules import Rules

RULES: Rules = {
    ops.BroadcastInDim: lambda op, x: lax.broadcast_in_dim(x, op.shape, op.axes),
    ops.Reshape: lambda op, x: lax.reshape(x, op.shape),
    ops.Transpose: lambda op, x: lax.transpose(x, op.permutation),
}
