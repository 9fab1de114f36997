"""Turns indices, of any integer dtype and either sign, into gathers and scatters."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from semprog import ops
from semprog.ir.op import Op
from semprog.ir.value import Value
from semprog.numpy._promotion import asvalue, broadcast
from semprog.numpy._recording import emit
from semprog.numpy._reshaping import reshaped
from semprog.numpy._subscripts import Indices, Span, Subscript
from semprog.ops.indexing import Combine
from semprog.types import DType, Extent, Shape
from semprog.types.dims import is_extent, product, proves
from semprog.types.dtypes import i32, i64


def with_scalar(op: Op, x: Value, y: Extent) -> Value:
    """A binary op on indices and one number."""
    return emit(op, x, broadcast(asvalue(y, x.dtype), x.shape))


def widened(indices: Value) -> Value:
    """The indices in a dtype that can hold an extent."""
    return asvalue(indices, i32) if indices.dtype.itemsize < 4 else indices


def as_value(indices: Extent | Indices) -> Value:
    """The indices as a value. Literal ones take 32 bits if they fit."""
    if isinstance(indices, np.ndarray) and np.array_equal(indices.astype(np.int32), indices):
        return asvalue(indices.astype(np.int32))
    return asvalue(indices)


def from_start(indices: Extent | Indices, extent: Extent) -> Value:
    """The indices as a value, with `extent` added to the negative ones."""
    if isinstance(indices, np.ndarray):
        if (indices >= 0).all():
            return as_value(indices)
        if isinstance(extent, int):
            return as_value(indices + np.where(indices < 0, extent, 0))
    elif not isinstance(indices, Value):
        if proves(indices, ">=", 0):
            return as_value(indices)
        if proves(indices, "<=", -1):
            return as_value(indices + extent)
    indices = as_value(indices)
    if indices.dtype.kind == "unsigned":
        return indices
    indices = widened(indices)
    negative = with_scalar(ops.Compare("lt"), indices, 0)
    return emit(ops.Select(), negative, with_scalar(ops.Add(), indices, extent), indices)


def gather(x: Value, indices: dict[int, Value], batch: Shape, batch_axis: int) -> Value:
    """`x` at these indices of some axes, with their common shape placed at `batch_axis`."""
    kept = range(x.ndim - len(indices))
    op = ops.Gather(
        offset_dims=tuple(axis if axis < batch_axis else axis + len(batch) for axis in kept),
        collapsed_slice_dims=tuple(indices),
        start_index_map=tuple(indices),
        slice_sizes=tuple(1 if axis in indices else e for axis, e in enumerate(x.shape)),
        index_vector_dim=len(batch),
    )
    return emit(op, x, _vectors([(i, len(batch)) for i in indices.values()], batch))


def scatter(x: Value, subscript: Subscript, y: Value, combine: Combine, unique: bool) -> Value:
    """`x` with `y`, which has the subscript's shape, combined into what that selects.

    A slice of step 1 is an axis of the window. Any other slice is an axis of the batch, like those
    of the arrays, and gets indices of its own.
    """
    selectors = [selector for selector in subscript.selectors if selector is not None]
    spans = iter([(axis, s) for axis, s in enumerate(selectors) if isinstance(s, Span)])
    components: dict[int, tuple[Value, int]] = {}
    batch: list[Extent] = []
    shape: list[Extent] = []
    windows: dict[int, int] = {}  # The axis of the updates for each axis of `x` that has one.
    for part in subscript.parts:
        if isinstance(part, tuple):
            batch += part
            shape += part
            for axis, s in enumerate(selectors):
                if not isinstance(s, Span):
                    start = asvalue(s) if is_extent(s) else from_start(s, x.shape[axis])
                    components[axis] = start, len(batch)
        elif part is not None:
            axis, span = next(spans)
            if span.step == 1 and not span.backward:
                windows[axis] = len(shape)
                if span.start != 0:
                    components[axis] = asvalue(span.start), 0
            else:
                batch.append(span.length)
                components[axis] = _positions(span, x.shape[axis]), len(batch)
            shape.append(span.length)
    op = ops.Scatter(
        update_window_dims=tuple(windows.values()),
        inserted_window_dims=tuple(axis for axis in range(x.ndim) if axis not in windows),
        scatter_dims_to_operand_dims=tuple(components),
        index_vector_dim=len(batch),
        combine=combine,
        unique_indices=unique or _is_distinct(subscript, x.shape),
    )
    vectors = _vectors(list(components.values()), tuple(batch))
    return emit(op, x, vectors, reshaped(y, tuple(shape)))


def _positions(span: Span, extent: Extent) -> Value:
    first, step = (
        (extent - 1 - span.start, -span.step) if span.backward else (span.start, span.step)
    )
    counts = emit(ops.Iota(i32, (span.length,)))
    offsets = counts if step == 1 else with_scalar(ops.Mul(), counts, step)
    return offsets if first == 0 else with_scalar(ops.Add(), offsets, first)


def _is_distinct(subscript: Subscript, shape: Shape) -> bool:
    """Whether the subscript is known to select no element twice."""
    selectors = [selector for selector in subscript.selectors if selector is not None]
    columns = [
        s.astype(np.int64) % extent if isinstance(extent, int) and s.size else s
        for s, extent in zip(selectors, shape, strict=True)
        if isinstance(s, np.ndarray) and (isinstance(extent, int) or (s >= 0).all())
    ]
    if not columns:
        return product(subscript.batch) == 1
    rows = np.stack(np.broadcast_arrays(*columns), -1).reshape(-1, len(columns))
    return len(np.unique(rows, axis=0)) == product(subscript.batch)


def _vectors(components: Sequence[tuple[Value, int]], batch: Shape) -> Value:
    """A batch of index vectors, from components and the axis of `batch` at which each ends.

    The vectors run along axis `len(batch)`, which is left implicit for one component.
    """
    if not components:
        return broadcast(asvalue(0), (*batch, 0))
    if len(components) == 1:
        return _spread(*components[0], batch)
    dtype = i64 if any(value.dtype.itemsize == 8 for value, _ in components) else i32
    columns = [_spread(_saturated(value, dtype), end, (*batch, 1)) for value, end in components]
    return emit(ops.Concatenate(len(batch)), *columns)


def _spread(x: Value, end: int, shape: Shape) -> Value:
    if x.shape == shape:
        return x
    return emit(ops.BroadcastInDim(shape, tuple(range(end - x.ndim, end))), x)


def _saturated(indices: Value, dtype: DType) -> Value:
    """The indices in a signed dtype. One that it cannot hold stays out of range."""
    if np.iinfo(indices.dtype.storage).max > (most := np.iinfo(dtype.storage).max):
        indices = with_scalar(ops.Minimum(), indices, most)
    return asvalue(indices, dtype)
