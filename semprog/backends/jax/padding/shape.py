"""Padding rules for the ops that make tensors or rearrange them."""

from __future__ import annotations

from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from semprog import ops
from semprog.backends.jax.indexing import signed_indices
from semprog.backends.jax.padding.operation import (
    Padded,
    Padding,
    Paddings,
    Varying,
    always,
    count,
    fit,
    fit_axis,
    keep,
    positions,
    take,
)
from semprog.types import Extent, Shape
from semprog.types.dims import product, proves


def _number(s: Padded, extent: Extent) -> jax.Array:
    return jnp.asarray(s.size(extent)).astype(s.op.dtype.storage)


def _broadcast(s: Padded, x: jax.Array) -> Any:
    pairs = zip(s.shapes[0], s.op.axes, strict=True)
    return s.plain(fit(x, [1 if e == 1 else s.capacity(s.op.shape[axis]) for e, axis in pairs]))


def _groups(old: Shape, new: Shape) -> list[tuple[Shape, Shape]]:
    """The two shapes in the shortest runs of axes that have equally many elements."""
    old, new = (tuple(extent for extent in shape if extent != 1) for shape in (old, new))
    groups = []
    while old or new:
        cuts = ((i, j) for i in range(1, len(old) + 1) for j in range(1, len(new) + 1))
        equal = ((i, j) for i, j in cuts if product(old[:i]) == product(new[:j]))
        i, j = next(equal, (len(old), len(new)))
        if proves(product(old[:i]), "==", 0) or product(old[i:]) != product(new[j:]):
            i, j = len(old), len(new)
        groups.append((old[:i], new[:j]))
        old, new = old[i:], new[j:]
    return groups


def _reshape(s: Padded, x: jax.Array) -> jax.Array:
    """Each run of axes is flattened and spread out again. Only an inner padding moves elements."""
    groups = _groups(s.shapes[0], s.op.shape)
    x = x.reshape([int(np.prod(s.capacities(old))) for old, _ in groups])
    for axis, (old, new) in enumerate(groups):
        total = int(np.prod(s.capacities(new)))
        if not s.varies(*old[1:], *new[1:]):
            x = fit_axis(x, axis, total)
            continue
        flat = _recount(count(total), s.capacities(new), [s.size(e) for e in new])
        x = take(x, _recount(flat, [s.size(e) for e in old], s.capacities(old)), axis)
    return x.reshape(s.capacities(s.op.shape))


def _recount(flat: jax.Array, shape: list[Any], other: list[Any]) -> jax.Array:
    """Row-major positions in one shape, as those of the same indices in another."""
    result, stride = jnp.zeros_like(flat), 1
    for size, other_size in zip(shape[::-1], other[::-1], strict=True):
        flat, index = jnp.divmod(flat, jnp.maximum(size, 1).astype(np.int32))
        result, stride = result + index * stride, stride * other_size
    return result


def flip(s: Padded, x: jax.Array, axis: int) -> jax.Array:
    """`x`, which has the first operand's shape, with its real rows in the opposite order."""
    if not s.varies(extent := s.shapes[0][axis]):
        return lax.rev(x, [axis])
    return take(x, s.size(extent) - 1 - count(x.shape[axis]), axis)


def _reverse(s: Padded, x: jax.Array) -> jax.Array:
    return reduce(partial(flip, s), s.op.axes, x)


def _slice(s: Padded, x: jax.Array) -> jax.Array:
    capacities = s.capacities(s.result_shapes[0])
    for axis, (start, step, capacity) in enumerate(
        zip(s.op.starts, s.op.strides, capacities, strict=True)
    ):
        stride = min(step, max(x.shape[axis], 1))  # A longer step takes the same one row.
        if s.varies(start):
            x = take(x, s.size(start) + stride * count(capacity), axis)
        else:
            x = lax.slice_in_dim(x, min(s.size(start), x.shape[axis]), None, stride, axis)
    return x


def pad_axis(
    s: Padded, x: jax.Array, axis: int, edges: tuple[Any, int, Any], fill: Any
) -> jax.Array:
    """`x` after `low` fills and with `interior` between its `size` rows, in a new `capacity`."""
    (low, interior, capacity), extent = edges, s.shapes[0][axis]
    row, gap = jnp.divmod(count(capacity) - low, np.int32(interior + 1))
    inside = (gap == 0) & (row >= 0) & (row < s.size(extent))
    x = take(x, row, axis)
    return keep(lax.broadcast_in_dim(inside, x.shape, [axis]), x, fill)


def _pad(s: Padded, x: jax.Array, fill: jax.Array) -> jax.Array:
    op, capacities = s.op, s.capacities(s.result_shapes[0])
    for axis, (low, high, interior) in enumerate(zip(op.low, op.high, op.interior, strict=True)):
        if (low, high, interior) != (0, 0, 0):
            x = pad_axis(s, x, axis, (s.size(low), interior, capacities[axis]), fill)
    return x


def _concatenate(s: Padded, *arrays: jax.Array) -> jax.Array:
    """Each operand is written over the padding of the one before it."""
    axis, capacities = s.op.axis, s.capacities(s.result_shapes[0])
    parts = [fit(x, [*capacities[:axis], x.shape[axis], *capacities[axis + 1 :]]) for x in arrays]
    joined = lax.concatenate(parts, axis)
    offset: Extent = 0
    moved = False  # Varying extents may add up to a fixed offset, as `n` and `8 - n` do.
    for part, shape in zip(parts, s.shapes, strict=True):
        if moved := moved or s.varies(offset):
            joined = lax.dynamic_update_slice_in_dim(joined, part, s.size(offset), axis)
        offset += shape[axis]
    return joined


def _triangle(s: Padded, x: jax.Array) -> jax.Array:
    above = positions(x.shape, x.ndim - 1) - positions(x.shape, x.ndim - 2)
    offset = s.size(s.op.offset)
    if isinstance(offset, int):  # One beyond the matrix may be beyond 32 bits too.
        offset = max(-x.shape[-2], min(offset, x.shape[-1]))
    return keep(above <= offset if isinstance(s.op, ops.Tril) else above >= offset, x, 0)


def _truncate(s: Padded, x: jax.Array, k: jax.Array) -> Any:
    (stop,), whole = signed_indices(x, k), s.size(s.shapes[0][s.op.axis])
    kept = jnp.clip(jnp.where(stop < 0, stop + whole, stop), 0, whole)
    s.run.true_sizes[s.node.defines[0].name or ""] = kept.astype(np.int32)
    return s.plain(x, k)


def _fixed_offset(v: Varying) -> bool:
    return not v.varies(v.op.offset)


PADDINGS: Paddings = {
    ops.BroadcastInDim: Padding(_broadcast, apart=always),
    ops.Concatenate: Padding(_concatenate),
    ops.DynamicTruncate: Padding(_truncate),
    ops.EmbedDiagonal: Padding(Padded.plain, _fixed_offset),
    ops.ExtractDiagonal: Padding(Padded.plain, _fixed_offset),
    ops.Iota: Padding(Padded.plain, local=True),
    ops.OptimizationBarrier: Padding(Padded.plain, local=True),
    ops.Pad: Padding(_pad),
    ops.PadToMatch: Padding(Padded.plain),
    ops.Require: Padding(Padded.plain, local=True),
    ops.Reshape: Padding(_reshape, apart=always),
    ops.Reverse: Padding(_reverse),
    ops.ShapeOf: Padding(lambda s, x: jnp.stack([_number(s, e) for e in s.shapes[0]]), local=True),
    ops.Size: Padding(lambda s: _number(s, s.op.extent), local=True),
    ops.Slice: Padding(_slice, apart=always),
    ops.Tril: Padding(_triangle),
    ops.Triu: Padding(_triangle),
}
