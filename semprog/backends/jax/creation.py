"""JAX rules for the ops that make a tensor."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from semprog import ops
from semprog.backends.reference import creation as reference
from semprog.backends.rules import Rules
from semprog.types import DType


def _size(extent: Any, dtype: DType) -> jax.Array:
    if isinstance(extent, int):
        return jnp.asarray(reference.RULES[ops.Size](ops.Size(extent, dtype)))
    return jnp.asarray(extent).astype(dtype.storage)  # One of JAX's own symbolic sizes.


RULES: Rules = {
    ops.Constant: lambda op: jnp.asarray(op.value),
    ops.Iota: lambda op: lax.broadcasted_iota(op.dtype.storage, op.shape, op.axis),
    ops.Require: lambda op: (),
    ops.ShapeOf: lambda op, x: jnp.array([_size(e, op.dtype) for e in x.shape], op.dtype.storage),
    ops.Size: lambda op: _size(op.extent, op.dtype),
}
