"""JAX rules for the ops that sum products."""

import jax
from jax import lax

from semprog import ops
from semprog.backends.rules import Rules
from semprog.types.dtypes import as_dtype, bf16, f16, f32, i8, i32

PRECISIONS = {"highest": lax.Precision.HIGHEST, "high": lax.Precision.HIGH, "default": None}
"""Naming no precision leaves it to the caller's `jax.default_matmul_precision`."""

_NATIVE = {(f16, f32), (bf16, f32), (i8, i32)}
"""The operand dtypes whose products a GPU can sum in a wider one."""


def dot_general(op: ops.DotGeneral, lhs: jax.Array, rhs: jax.Array) -> jax.Array:
    """The rule of `DotGeneral`."""
    if op.dtype is not None and (as_dtype(lhs.dtype), op.dtype) not in _NATIVE:
        lhs, rhs = lhs.astype(op.dtype.storage), rhs.astype(op.dtype.storage)
    return lax.dot_general(
        lhs,
        rhs,
        ((op.lhs_contracting, op.rhs_contracting), (op.lhs_batch, op.rhs_batch)),
        precision=PRECISIONS[op.precision],
        preferred_element_type=op.dtype.storage if op.dtype else lhs.dtype,
    )


RULES: Rules = {ops.DotGeneral: dot_general}
