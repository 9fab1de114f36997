"""NumPy rules for the ops that sum products."""

from math import prod

import numpy as np

from semprog import ops
from semprog.backends.rules import Rules
from semprog.ir.arrays import Array
from semprog.ops.contraction import free_axes
from semprog.types import DType
from semprog.types.dtypes import as_dtype, bf16, f16, f32


def _accumulator(dtype: DType) -> DType:
    """The dtype in which products are summed, for a result of this dtype."""
    return f32 if dtype in (f16, bf16) else dtype


def _merge(x: Array, *groups: tuple[int, ...]) -> Array:
    """`x` with one axis for each group of its axes."""
    shape = [prod(x.shape[axis] for axis in group) for group in groups]
    return x.transpose([axis for group in groups for axis in group]).reshape(shape)


def dot_general(op: ops.DotGeneral, lhs: Array, rhs: Array) -> Array:
    """The rule of `DotGeneral`: one batched matrix product."""
    dtype = op.dtype or as_dtype(lhs.dtype)
    rows, columns = free_axes(op, lhs.ndim, rhs.ndim)
    shape = [*(lhs.shape[i] for i in op.lhs_batch + rows), *(rhs.shape[i] for i in columns)]
    lhs, rhs = (x.astype(_accumulator(dtype).storage, copy=False) for x in (lhs, rhs))
    sums: Array = np.matmul(
        _merge(lhs, op.lhs_batch, rows, op.lhs_contracting),
        _merge(rhs, op.rhs_batch, op.rhs_contracting, columns),
    )
    return sums.reshape(shape).astype(dtype.storage, copy=False)


RULES: Rules = {ops.DotGeneral: dot_general}
