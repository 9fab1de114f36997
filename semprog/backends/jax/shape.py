"""JAX rules for the ops that rearrange elements."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.core import max_dim, min_dim

from semprog import ops
from semprog.backends.rules import Rules


def _pad(op: Any, x: jax.Array, padding: jax.Array) -> jax.Array:
    return lax.pad(x, padding, list(zip(op.low, op.high, op.interior, strict=True)))


def _concatenate(op: ops.Concatenate, *parts: jax.Array) -> jax.Array:
    return lax.concatenate(parts, op.axis)


def _extract_diagonal(op: Any, x: jax.Array) -> jax.Array:
    x = jnp.moveaxis(x, (op.axis1, op.axis2), (-2, -1))
    offset = _clamp_offset(op.offset, x)
    row, column = max_dim(-offset, 0), max_dim(offset, 0)
    along = lax.iota(jnp.int32, min_dim(x.shape[-2] - row, x.shape[-1] - column))
    diagonal = x.at[..., along + _index(row), along + _index(column)]
    return diagonal.get(mode="promise_in_bounds", indices_are_sorted=True, unique_indices=True)


def _embed_diagonal(op: Any, x: jax.Array) -> jax.Array:
    edges = [(0, 0, 0)] * (x.ndim - 1) + [(max_dim(op.offset, 0), max_dim(-op.offset, 0), 0)]
    row = lax.pad(x, jnp.zeros((), x.dtype), edges)
    rows = jnp.broadcast_to(row[..., None, :], (*row.shape, row.shape[-1]))
    return jnp.moveaxis(_keep(lax.eq, op.offset, rows), (-2, -1), (op.axis1, op.axis2))


def _keep(compare: Callable[[Any, Any], jax.Array], offset: Any, x: jax.Array) -> jax.Array:
    """`x` where `compare(column - row, offset)` holds, and zero elsewhere."""
    row, column = (lax.broadcasted_iota(jnp.int32, x.shape[-2:], axis) for axis in (0, 1))
    kept = compare(column - row, _index(_clamp_offset(offset, x)))
    return lax.select(jnp.broadcast_to(kept, x.shape), x, lax.full_like(x, 0))


def _clamp_offset(offset: Any, x: jax.Array) -> Any:
    """An offset that means the same for the last two axes, and is no larger than they are."""
    return min_dim(max_dim(offset, -x.shape[-2]), x.shape[-1])


def _index(size: Any) -> jax.Array:
    return jnp.asarray(size).astype(jnp.int32)


RULES: Rules = {
    ops.BroadcastInDim: lambda op, x: lax.broadcast_in_dim(x, op.shape, op.axes),
    ops.Concatenate: _concatenate,
    ops.EmbedDiagonal: _embed_diagonal,
    ops.ExtractDiagonal: _extract_diagonal,
    ops.Pad: _pad,
    ops.Reshape: lambda op, x: lax.reshape(x, op.shape),
    ops.Reverse: lambda op, x: lax.rev(x, op.axes),
    ops.Slice: lambda op, x: lax.slice(x, op.starts, op.limits, op.strides),
    ops.Transpose: lambda op, x: lax.transpose(x, op.permutation),
    ops.Tril: lambda op, x: _keep(lax.le, op.offset, x),
    ops.Triu: lambda op, x: _keep(lax.ge, op.offset, x),
}
