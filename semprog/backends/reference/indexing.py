"""NumPy rules for the ops that read or write windows."""

from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from semprog import ops
from semprog.backends.rules import Rules
from semprog.ir.arrays import Array
from semprog.ops.indexing import Layout
from semprog.types.dtypes import as_dtype


def _window(x: Array, starts: Sequence[Array], sizes: Sequence[int]) -> tuple[slice, ...]:
    """The window of `x` at these starts, moved so that it fits."""
    limits = zip(starts, sizes, x.shape, strict=True)
    firsts = [min(max(int(start), 0), extent - size) for start, size, extent in limits]
    return tuple(slice(first, first + size) for first, size in zip(firsts, sizes, strict=True))


def _dynamic_update_slice(op: Any, x: Array, update: Array, *starts: Array) -> Array:
    result = x.copy()
    result[_window(x, starts, update.shape)] = update
    return result


def _starts(layout: Layout, indices: Array, rank: int) -> Array:
    """Where each window starts: a row for each index vector, and a column for each axis."""
    if indices.dtype == np.uint64:
        indices = np.minimum(indices, np.iinfo(np.int64).max)
    batch: Any = layout.batch_shape(indices.shape)
    vector = layout.vector_dim(indices.ndim)
    vectors = indices[..., None] if vector == indices.ndim else np.moveaxis(indices, vector, -1)
    starts = np.zeros((*batch, rank), np.int64)
    starts[..., list(layout.index_map)] = vectors
    for axis, paired in layout.batching(indices.ndim).items():
        starts[..., axis] = np.indices(batch, sparse=True)[paired]
    return starts.reshape(prod(batch), rank)


def _window_axes_last(layout: Layout, rank: int) -> list[int]:
    """The axes of the windows tensor: the batch's first, then a window's."""
    return sorted(range(rank), key=lambda axis: axis in layout.window_dims)


def _gather(op: Any, x: Array, indices: Array) -> Array:
    layout: Any = Layout.of(op)
    sizes = op.slice_sizes
    shape = layout.windows_shape(indices.shape, sizes)
    if 0 in shape or x.ndim == 0:
        return np.broadcast_to(x if x.ndim == 0 else np.zeros((), x.dtype), shape)
    starts = np.clip(_starts(layout, indices, x.ndim), 0, np.subtract(x.shape, sizes))
    windows: Array = sliding_window_view(x, sizes)[tuple(starts.T)]
    order = _window_axes_last(layout, len(shape))
    return windows.reshape([shape[axis] for axis in order]).transpose(np.argsort(order))


def _scatter(
    combine: Callable[[Array, Array, Array], None],
    layout: Layout,
    x: Array,
    indices: Array,
    updates: Array,
) -> Array:
    """Calls `combine(elements, positions, updates)` on vectors, with the updates in order."""
    if x.size == 0 or updates.size == 0:
        return x
    sizes: Any = layout.window_sizes(updates.shape)
    starts = _starts(layout, indices, x.ndim)
    fits = ((starts >= 0) & (starts <= np.subtract(x.shape, sizes))).all(axis=1)
    strides = np.array([prod(x.shape[axis + 1 :]) for axis in range(x.ndim)], np.int64)
    offsets = strides @ np.indices(sizes).reshape(x.ndim, prod(sizes))
    positions = (starts[fits] @ strides)[:, None] + offsets
    windows = updates.transpose(_window_axes_last(layout, updates.ndim)).reshape(len(starts), -1)
    elements = x.flatten()
    combine(elements, positions.ravel(), windows[fits].ravel())
    return elements.reshape(x.shape)


def _extreme(
    function: np.ufunc, zero: float, elements: Array, positions: Array, updates: Array
) -> None:
    """Combines with a minimum or a maximum, in which `zero` beats the zero of the other sign."""
    if as_dtype(elements.dtype).kind != "float":
        function.at(elements, positions, updates)
        return
    contenders = np.stack([elements[positions], updates])
    wins = ((contenders == 0) & (np.signbit(contenders) == np.signbit(zero))).any(axis=0)
    function.at(elements, positions, updates)
    elements[positions[wins & (elements[positions] == 0)]] = zero


_COMBINERS: dict[str, Callable[[Array, Array, Array], None]] = {
    "set": np.put,
    "add": np.add.at,
    "sub": np.subtract.at,
    "mul": np.multiply.at,
    "min": partial(_extreme, np.minimum, -0.0),
    "max": partial(_extreme, np.maximum, 0.0),
}


def _scatter_with(
    op: ops.ScatterWith, run: Any, x: Array, indices: Array, updates: Array, *captures: Array
) -> Array:
    def combine(elements: Array, positions: Array, updates: Array) -> None:
        for position, update in zip(positions, updates, strict=True):
            pair = np.asarray(elements[position]), np.asarray(update)
            (elements[position],) = run.call(op.bodies[0], [*pair, *captures])

    return _scatter(combine, Layout.of(op), x, indices, updates)


RULES: Rules = {
    ops.DynamicSlice: lambda op, x, *starts: x[_window(x, starts, op.sizes)],
    ops.DynamicUpdateSlice: _dynamic_update_slice,
    ops.Gather: _gather,
    ops.Scatter: lambda op, *arrays: _scatter(_COMBINERS[op.combine], Layout.of(op), *arrays),
    ops.ScatterWith: _scatter_with,
}
