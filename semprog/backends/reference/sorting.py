"""NumPy rules for the ops that put elements in order."""

from typing import Any

import numpy as np

from semprog import ops
from semprog.backends.reference.reduction import is_float, total_order
from semprog.backends.rules import Rules
from semprog.ir.arrays import Array


def _keys(x: Array) -> list[Array]:
    """What NumPy sorts in the order of `x`, the most significant first."""
    if np.iscomplexobj(x):
        return [x.real, x.imag]
    return [x.astype(np.float64) if is_float(x) else x]


def _sort(op: ops.Sort, *operands: Array) -> list[Array]:
    keys = [key for x in operands[: op.num_keys] for key in _keys(x)]
    order = np.lexsort(keys[::-1], op.axis)
    return [np.take_along_axis(x, order, op.axis) for x in operands]


def _top_k(op: Any, x: Array) -> tuple[Array, Array]:
    # Complementing reverses the order of integers, and unlike negating it never overflows.
    order = np.argsort(~total_order(x), op.axis, stable=True)
    indices = order.take(np.arange(op.k), op.axis)
    return np.take_along_axis(x, indices, op.axis), indices.astype(np.int32)


RULES: Rules = {ops.Sort: _sort, ops.TopK: _top_k}
