"""NumPy rules for the ops that rearrange elements."""

from typing import Any

import numpy as np

from semprog import ops
from semprog.backends.rules import Rules
from semprog.ir.arrays import Array


def _broadcast_in_dim(op: Any, x: Array) -> Array:
    added = [axis for axis in range(len(op.shape)) if axis not in op.axes]
    return np.broadcast_to(np.expand_dims(x, added), op.shape)


RULES: Rules = {
    ops.BroadcastInDim: _broadcast_in_dim,
    ops.Reshape: lambda op, x: x.reshape(op.shape),
    ops.Transpose: lambda op, x: x.transpose(op.permutation),
}
