"""Padding rules for the ops that read or write windows. Starts are clamped by size."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from semprog import ops
from semprog.backends.jax.indexing import signed_indices, vectors_last
from semprog.backends.jax.padding.operation import (
    Padded,
    Padding,
    Paddings,
    Varying,
    count,
    fit,
    fit_axis,
    take,
)
from semprog.ops.indexing import Layout
from semprog.types import Extent


def _clamp(s: Padded, start: jax.Array, window: Extent, extent: Extent) -> jax.Array:
    last = jnp.asarray(s.size(extent) - s.size(window)).astype(start.dtype)
    return jnp.maximum(jnp.minimum(start, last), 0)


def _dynamic_slice(s: Padded, x: jax.Array, *starts: jax.Array) -> jax.Array:
    for axis, start in enumerate(signed_indices(x, *starts)):
        window, extent = s.op.sizes[axis], s.shapes[0][axis]
        if window != extent:
            first = _clamp(s, start, window, extent).astype(np.int32)
            x = take(x, first + count(s.capacity(window)), axis)
    return x


def _dynamic_update_slice(
    s: Padded, x: jax.Array, update: jax.Array, *starts: jax.Array
) -> jax.Array:
    covered = jnp.ones(x.shape, bool)
    for axis, start in enumerate(signed_indices(x, *starts)):
        window, extent = s.shapes[1][axis], s.shapes[0][axis]
        if window != extent:
            rows = count(x.shape[axis]) - _clamp(s, start, window, extent).astype(np.int32)
            covered &= lax.broadcast_in_dim((rows >= 0) & (rows < s.size(window)), x.shape, [axis])
            update = take(update, rows, axis)
    return lax.select(covered, update, x)


def _vectors(s: Padded, x: jax.Array, indices: jax.Array) -> tuple[Any, jax.Array, jax.Array]:
    """The layout with index vectors last, and `x` and the indices as it needs them."""
    layout, indices = vectors_last(Layout.of(s.op), x, indices)
    for axis, paired in layout.batching(indices.ndim).items():
        indices = fit_axis(indices, paired, x.shape[axis])
    return layout, x, fit_axis(indices, indices.ndim - 1, len(layout.index_map))


def _gather(s: Padded, x: jax.Array, indices: jax.Array) -> Any:
    layout, x, indices = _vectors(s, x, indices)
    windows, capacities = s.op.slice_sizes, list(x.shape)
    for component, axis in enumerate(layout.index_map):
        start = _clamp(s, indices[..., component], windows[axis], s.shapes[0][axis])
        indices = indices.at[..., component].set(start)
        if s.varies(windows[axis]):  # The window's own padding must fit too.
            capacities[axis] += s.capacity(windows[axis])
    x = fit(x, list(map(max, capacities, s.capacities(windows))))
    batching = layout.indices_batching_dims
    return s.plain(x, indices, index_vector_dim=None, start_indices_batching_dims=batching)


def _scatter(s: Padded, x: jax.Array, indices: jax.Array, updates: jax.Array) -> Any:
    """The padding of the batch, and windows that do not fit, get a start that is dropped."""
    layout, x, indices = _vectors(s, x, indices)
    windows = layout.window_sizes(s.shapes[2])
    fits = s.mask(jnp.ones(indices.shape[:-1], bool), Layout.of(s.op).batch_shape(s.shapes[1]))
    for component, axis in enumerate(layout.index_map):
        start = indices[..., component]
        fits &= start <= jnp.asarray(s.size(s.shapes[0][axis] - windows[axis])).astype(start.dtype)
    x = fit(x, list(map(max, x.shape, s.capacities(windows))))
    return s.plain(
        x,
        jnp.where(fits[..., None], indices, -1),
        fit(updates, layout.windows_shape(indices.shape, s.capacities(windows))),
        index_vector_dim=None,
        scatter_indices_batching_dims=layout.indices_batching_dims,
    )


def _windows_are_whole(v: Varying) -> bool:
    """Whether each varying window spans its axis, so that its padding lands on padding."""
    layout = Layout.of(v.op)
    pairs = enumerate(zip(layout.window_sizes(v.shapes[2]), v.shapes[0], strict=True))
    whole = (not v.varies(w) or (w == e and axis not in layout.index_map) for axis, (w, e) in pairs)
    return bool(layout.index_map) and all(whole)


PADDINGS: Paddings = {
    ops.DynamicSlice: Padding(_dynamic_slice),
    ops.DynamicUpdateSlice: Padding(_dynamic_update_slice),
    ops.Gather: Padding(_gather),
    ops.Scatter: Padding(_scatter, _windows_are_whole),
}
