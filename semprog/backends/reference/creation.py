"""NumPy rules for the ops that make a tensor."""

import numpy as np

from semprog import ops
from semprog.backends.rules import Rules
from semprog.ir.arrays import Array
from semprog.types.dtypes import INTEGER


def _iota(op: ops.Iota) -> Array:
    along = [-1 if axis == op.axis else 1 for axis in range(len(op.shape))]
    counts = np.arange(int(op.shape[op.axis])).astype(op.dtype.storage)
    return np.broadcast_to(counts.reshape(along), tuple(map(int, op.shape)))


RULES: Rules = {
    ops.Constant: lambda op: op.value,
    ops.Iota: _iota,
    ops.Require: lambda op: (),
    ops.ShapeOf: lambda op, x: np.array(x.shape, op.dtype),
    ops.Size: lambda op: np.array(
        op.extent if op.dtype.kind in INTEGER else float(op.extent), op.dtype
    ),
}
