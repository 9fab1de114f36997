"""JAX rules for the ops that read or write windows.

Two things are not left to XLA. It compares indices with extents in the indices' own dtype, so they
are first made signed and wide enough. And it applies updates in any order, so where the order
shows, the rules impose it.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import prod
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from semprog import ops
from semprog.backends.rules import Rules
from semprog.ops.indexing import Layout

_SCATTERS: dict[str, Callable[..., jax.Array]] = {
    "set": lax.scatter,
    "add": lax.scatter_add,
    "sub": lax.scatter_sub,
    "mul": lax.scatter_mul,
    "min": lax.scatter_min,
    "max": lax.scatter_max,
}


def signed_indices(x: jax.Array, *indices: jax.Array) -> list[jax.Array]:
    """Indices into `x` in one signed dtype. One that it cannot hold stays out of range."""
    huge = any(isinstance(extent, int) and extent >= 2**31 for extent in x.shape)
    dtype = np.int64 if huge or any(i.dtype.itemsize == 8 for i in indices) else np.int32

    def convert(index: jax.Array) -> jax.Array:
        if np.iinfo(index.dtype).max > (most := np.iinfo(dtype).max):
            index = lax.min(index, np.array(most, index.dtype))
        return lax.convert_element_type(index, dtype)

    return [convert(index) for index in indices]


def _dynamic_slice(op: ops.DynamicSlice, x: jax.Array, *starts: jax.Array) -> jax.Array:
    return lax.dynamic_slice(x, signed_indices(x, *starts), op.sizes, allow_negative_indices=False)


def _dynamic_update_slice(op: Any, x: jax.Array, y: jax.Array, *starts: jax.Array) -> jax.Array:
    return lax.dynamic_update_slice(x, y, signed_indices(x, *starts), allow_negative_indices=False)


def vectors_last(layout: Layout, x: jax.Array, indices: jax.Array) -> tuple[Layout, jax.Array]:
    """The same windows as lax takes them, with the index vectors along the last axis."""
    (signed,), vector = signed_indices(x, indices), layout.vector_dim(indices.ndim)
    paired = tuple(layout.batching(indices.ndim).values())
    vectors = signed[..., None] if vector == indices.ndim else jnp.moveaxis(signed, vector, -1)
    return replace(layout, indices_batching_dims=paired, index_vector_dim=None), vectors


def _numbers(layout: Layout) -> tuple[Any, ...]:
    batching = layout.operand_batching_dims, layout.indices_batching_dims
    return layout.window_dims, layout.collapsed_dims, layout.index_map, *batching


def _gather(op: ops.Gather, x: jax.Array, indices: jax.Array) -> jax.Array:
    layout, indices = vectors_last(Layout.of(op), x, indices)
    if 0 in (shape := layout.windows_shape(indices.shape, op.slice_sizes)):
        return jnp.zeros(shape, x.dtype)
    numbers = lax.GatherDimensionNumbers(*_numbers(layout))
    return lax.gather(x, indices, numbers, op.slice_sizes, mode="clip")


def _unroll(
    layout: Layout, x: jax.Array, indices: jax.Array, updates: jax.Array, axes: Sequence[int]
) -> tuple[jax.Array, jax.Array]:
    """Cuts the windows into pieces one element thick along `axes`, the only axes with starts.

    Gives a row of coordinates for each piece, all -1 if its window does not fit, and the pieces.
    """
    batch = indices.shape[:-1]
    sizes: Any = layout.window_sizes(updates.shape)
    grid: Any = (*batch, *(sizes[axis] for axis in axes))
    paired = layout.batching(indices.ndim)
    points, fits = jnp.zeros((*grid, len(axes)), indices.dtype), jnp.ones(grid, bool)
    for column, axis in enumerate(axes):
        along = paired.get(axis, len(batch) + column)
        coordinate = lax.broadcasted_iota(indices.dtype, grid, along)
        if axis in layout.index_map:
            component = indices[..., layout.index_map.index(axis)]
            start = lax.broadcast_in_dim(component, grid, range(len(batch)))
            fits &= (start >= 0) & (start <= x.shape[axis] - sizes[axis])
            coordinate += start
        points = lax.dynamic_update_index_in_dim(points, coordinate, column, len(grid))
    points = jnp.where(fits[..., None], points, -1).reshape(prod(grid), len(axes))

    last = range(len(batch), updates.ndim)
    windows = jnp.moveaxis(updates, layout.window_dims, last).reshape((*batch, *sizes))
    cut = [len(batch) + axis for axis in axes]
    pieces = jnp.moveaxis(windows, cut, range(len(batch), len(grid)))
    return points, pieces.reshape((prod(grid), *pieces.shape[len(grid) :]))


def _pointwise(axes: Sequence[int], rank: int) -> tuple[Any, ...]:
    """The dimension numbers of the pieces that `_unroll` makes."""
    return tuple(range(1, rank - len(axes) + 1)), tuple(axes), tuple(axes)


def _read(x: jax.Array, points: jax.Array) -> jax.Array:
    """The element at each row of coordinates, or the nearest one."""
    numbers = lax.GatherDimensionNumbers(*_pointwise(range(x.ndim), x.ndim))
    return lax.gather(x, points, numbers, (1,) * x.ndim, mode="clip")


def _write(x: jax.Array, points: jax.Array, pieces: jax.Array, axes: Sequence[int]) -> jax.Array:
    """`x` with each piece at its own row of coordinates."""
    numbers = lax.ScatterDimensionNumbers(*_pointwise(axes, x.ndim))
    return lax.scatter(x, points, pieces, numbers, unique_indices=True, mode="drop")


def _set_in_order(
    layout: Layout, x: jax.Array, indices: jax.Array, updates: jax.Array
) -> jax.Array:
    """Finds the last update of each place, and writes those alone."""
    axes = sorted(layout.index_map + layout.operand_batching_dims)
    points, pieces = _unroll(layout, x, indices, updates, axes)
    turns = lax.iota(points.dtype, points.shape[0])
    places = jnp.zeros([x.shape[axis] for axis in axes], turns.dtype)
    numbers = lax.ScatterDimensionNumbers(*_pointwise(range(len(axes)), len(axes)))
    last = _read(lax.scatter_max(places, points, turns, numbers, mode="drop"), points) == turns
    return _write(x, jnp.where(last[:, None], points, -1), pieces, axes)


def _scatter(op: ops.Scatter, x: jax.Array, indices: jax.Array, updates: jax.Array) -> jax.Array:
    if 0 in (*x.shape, *updates.shape):
        return x
    layout, indices = vectors_last(Layout.of(op), x, indices)
    if layout.index_map:
        return _combine(op, layout, x, indices, updates)
    # Given empty index vectors, XLA applies only one window, so they index a new last axis.
    layout = replace(layout, collapsed_dims=(*layout.collapsed_dims, x.ndim), index_map=(x.ndim,))
    zeros = jnp.zeros((*indices.shape[:-1], 1), indices.dtype)
    return lax.squeeze(_combine(op, layout, x[..., None], zeros, updates), [x.ndim])


def _combine(
    op: ops.Scatter, layout: Layout, x: jax.Array, indices: jax.Array, updates: jax.Array
) -> jax.Array:
    batch = enumerate(indices.shape[:-1])
    lone = all(extent == 1 or axis in layout.indices_batching_dims for axis, extent in batch)
    unique = op.unique_indices or lone
    if op.combine == "set" and not unique:
        return _set_in_order(layout, x, indices, updates)
    numbers = lax.ScatterDimensionNumbers(*_numbers(layout))

    def scatter(x: jax.Array, updates: jax.Array) -> jax.Array:
        combine = _SCATTERS[op.combine]
        return combine(x, indices, updates, numbers, unique_indices=unique, mode="drop")

    def with_signed_zeros(x: jax.Array, updates: jax.Array) -> jax.Array:
        """A GPU's atomic maximum keeps -0.0 against 0.0. Adding -0.0 changes nothing."""
        positive = scatter(*((1 / y > 0).astype(np.int32) for y in (x, updates)))
        return scatter(x, updates) + jnp.where(positive, 0.0, -0.0).astype(x.dtype)

    if op.combine == "max" and jnp.issubdtype(x.dtype, np.floating):
        return with_signed_zeros(x, updates)
    return scatter(x, updates)


def _scatter_with(
    op: ops.ScatterWith,
    run: Any,
    x: jax.Array,
    indices: jax.Array,
    updates: jax.Array,
    *captures: jax.Array,
) -> jax.Array:
    if 0 in (*x.shape, *updates.shape):
        return x

    def combine(old: jax.Array, update: jax.Array) -> Any:
        return run.call(op.bodies[0], [old, update, *captures])[0]

    def apply(x: jax.Array, points: jax.Array, updates: jax.Array) -> jax.Array:
        return _write(x, points, jax.vmap(combine)(_read(x, points), updates), range(x.ndim))

    layout, indices = vectors_last(Layout.of(op), x, indices)
    points, updates = _unroll(layout, x, indices, updates, range(x.ndim))
    if op.unique_indices:
        return apply(x, points, updates)
    in_turn = points[:, None], updates[:, None]
    return lax.scan(lambda x, one: (apply(x, *one), None), x, in_turn)[0]


RULES: Rules = {
    ops.DynamicSlice: _dynamic_slice,
    ops.DynamicUpdateSlice: _dynamic_update_slice,
    ops.Gather: _gather,
    ops.Scatter: _scatter,
    ops.ScatterWith: _scatter_with,
}
