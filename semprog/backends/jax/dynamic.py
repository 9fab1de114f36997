"""JAX rules for the ops on extents that depend on data."""

import jax
import numpy as np
from jax import lax

from semprog import ops
from semprog.backends.rules import Rules


def _pad_to_match(op: ops.PadToMatch, x: jax.Array, like: jax.Array) -> jax.Array:
    missing = like.shape[op.axis] - x.shape[op.axis]
    edges = [(0, missing if axis == op.axis else 0, 0) for axis in range(x.ndim)]
    return lax.pad(x, np.zeros((), x.dtype), edges)


RULES: Rules = {
    # The rows that are cut off stay, as padding. The padding rule works out how many are left.
    ops.DynamicTruncate: lambda op, x, k: x,
    ops.PadToMatch: _pad_to_match,
}
