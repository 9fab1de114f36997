"""JAX rules for the ops that sum products."""

import jax
from jax import lax

from semprog import ops
from semprog.backends.rules import Rules


def dot_general(op: ops.DotGeneral, lhs: jax.Array, rhs: jax.Array) -> jax.Array:
    """The rule of `DotGeneral`."""
    return lax.dot_general(
        lhs,
        rhs,
        ((op.lhs_contracting, op.rhs_contracting), (op.lhs_batch, op.rhs_batch)),
        precision=lax.Precision[op.precision.upper()],
        preferred_element_type=op.dtype.storage if op.dtype else lhs.dtype,
    )


RULES: Rules = {ops.DotGeneral: dot_general}
