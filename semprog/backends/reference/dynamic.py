"""NumPy rules for the ops on extents that depend on data."""

import numpy as np

from semprog import ops
from semprog.backends.rules import Rules
from semprog.ir.arrays import Array


def _pad_to_match(op: ops.PadToMatch, x: Array, like: Array) -> Array:
    missing = like.shape[op.axis] - x.shape[op.axis]
    return np.pad(x, [(0, missing * (axis == op.axis)) for axis in range(x.ndim)])


RULES: Rules = {
    ops.DynamicTruncate: lambda op, x, k: x[(slice(None),) * op.axis + (slice(int(k)),)],
    ops.PadToMatch: _pad_to_match,
}
