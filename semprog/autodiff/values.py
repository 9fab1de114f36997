"""Small steps on values that rules share. None needs a guard, whatever the extents are."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

import semprog.numpy as snp
from semprog import ops
from semprog.ir import Value
from semprog.numpy._recording import emit
from semprog.ops.indexing import Layout
from semprog.types import DType, Extent, Shape, TensorType, max_dim
from semprog.types.dims import proves
from semprog.types.dtypes import INEXACT, i32

Typed = Value | TensorType


def is_inexact(x: Typed) -> bool:
    return x.dtype.kind in INEXACT


def scalar(number: Any, dtype: DType) -> Value:
    return emit(ops.Constant(np.asarray(number).astype(dtype.storage)))


def full(like: Typed, number: Any) -> Value:
    return placed(scalar(number, like.dtype), like.shape, ())


def zeros(like: Typed) -> Value:
    return full(like, 0)


def or_zeros(x: Value | None, like: Typed) -> Value:
    return zeros(like) if x is None else x


def placed(x: Value, shape: Sequence[Extent], axes: Iterable[int]) -> Value:
    """`x` repeated to fill a shape, in which its own axes are these."""
    return x if x.shape == tuple(shape) else emit(ops.BroadcastInDim(tuple(shape), tuple(axes)), x)


def conformed(x: Value, like: Typed) -> Value:
    """`x` with the extents of `like`, which guards make equal to its own."""
    return placed(x, like.shape, range(x.ndim))


def restored(x: Value, shape: Shape, axes: Sequence[int]) -> Value:
    """The result of a reduction over these axes, repeated along them again."""
    return placed(x, shape, (axis for axis in range(len(shape)) if axis not in axes))


def summed(x: Value, axes: Iterable[int]) -> Value:
    return emit(ops.ReduceSum(listed), x) if (listed := tuple(axes)) else x


def converted(x: Value, dtype: DType) -> Value:
    return x if x.dtype == dtype else emit(ops.Convert(dtype), x)


def replaced(items: Sequence[Any], position: int, item: Any) -> tuple[Any, ...]:
    return *items[:position], item, *items[position + 1 :]


def padded(
    x: Value,
    shape: Sequence[Extent],
    low: Sequence[Extent] = (),
    gaps: Sequence[int] = (),
    fill: Any = 0,
) -> Value:
    """`x` after `low` fills and with `gaps` between its rows, cut or filled up to a shape."""
    low, gaps = low or (0,) * x.ndim, gaps or (0,) * x.ndim
    edges = zip(shape, x.shape, low, gaps, strict=True)
    high = [want - first - have - gap * max_dim(have - 1, 0) for want, have, first, gap in edges]
    if all(edge == 0 for edge in (*low, *high, *gaps)):
        return x
    filler = fill if isinstance(fill, Value) else scalar(fill, x.dtype)
    return emit(ops.Pad(tuple(low), tuple(high), tuple(gaps)), x, filler)


def sliced(x: Value, shape: Shape, starts: Sequence[Extent], strides: Sequence[int] = ()) -> Value:
    """The rows of `x` from `starts` on, `strides` apart, to a shape. Those outside it are zero."""
    strides, origin = tuple(strides or (1,) * x.ndim), (0,) * x.ndim
    limits = [
        a + n * k - (k - 1 if n != 0 else 0) for a, n, k in zip(starts, shape, strides, strict=True)
    ]
    spans = zip(starts, limits, x.shape, strict=True)
    if all(proves(0, "<=", a) and proves(a, "<=", b) and proves(b, "<=", n) for a, b, n in spans):
        return (
            x
            if tuple(shape) == x.shape
            else emit(ops.Slice(tuple(starts), tuple(limits), strides), x)
        )
    whole = [count * stride for count, stride in zip(shape, strides, strict=True)]
    x = padded(x, whole, [-start for start in starts])
    return x if max(strides, default=1) == 1 else emit(ops.Slice(origin, x.shape, strides), x)


def rows(x: Value, axis: int, start: Extent, count: Extent, stride: int = 1) -> Value:
    starts, strides = replaced((0,) * x.ndim, axis, start), replaced((1,) * x.ndim, axis, stride)
    return sliced(x, replaced(x.shape, axis, count), starts, strides)


def shifted(x: Value, axis: int, places: int, fill: Any = 0) -> Value:
    """`x` moved toward the end of an axis, or for negative `places` toward its start."""
    return padded(x, x.shape, replaced((0,) * x.ndim, axis, places), fill=fill)


def gathered(op: ops.Gather, x: Value, indices: Value) -> Value:
    """A gather whose indices are in range, unless the axis is empty, when it gives zeros."""
    collapsed = op.collapsed_slice_dims
    may_be_empty = [a in collapsed and not proves(e, ">=", 1) for a, e in enumerate(x.shape)]
    return emit(
        op,
        padded(x, [e + int(extra) for e, extra in zip(x.shape, may_be_empty, strict=True)]),
        indices,
    )


def taken_along(x: Value, indices: Value, axis: int) -> Value:
    others = tuple(a for a in range(x.ndim) if a != axis)
    op = ops.Gather((), (axis,), (axis,), (1,) * x.ndim, others, others, x.ndim)
    return gathered(op, x, indices)


def clamped(index: Value, last: Extent) -> Value:
    """An index clamped to between 0 and `last`, in its own dtype."""
    if isinstance(last, int):
        return snp.clip(index, 0, min(max(last, 0), np.iinfo(index.dtype.storage).max))
    # An extent as a number would need a guard that it fits, and a gather clamps without one.
    places = emit(ops.Iota(index.dtype, (max_dim(last, 0) + 1,)))
    return emit(ops.Gather((), (0,), (0,), (1,), index_vector_dim=index.ndim), places, index)


def clamped_starts(layout: Layout, indices: Value, shape: Shape, sizes: Shape) -> Value:
    """The indices of windows of these sizes, moved so that the windows fit in a shape."""
    lasts = [shape[axis] - sizes[axis] for axis in layout.index_map]
    if len(set(lasts)) <= 1:
        return clamped(indices, lasts[0]) if lasts else indices
    axis = layout.vector_dim(indices.ndim)
    parts = [clamped(rows(indices, axis, i, 1), last) for i, last in enumerate(lasts)]
    return emit(ops.Concatenate(axis), *parts)


def numbered(shape: Shape) -> Value:
    """Each element's place in row-major order."""
    return emit(ops.Reshape(shape), emit(ops.Iota(i32, (TensorType(i32, shape).size,))))


def flattened(x: Value, first: Sequence[int]) -> Value:
    """`x` as a matrix, whose rows run over the axes `first` and whose columns over the others."""
    rest = [axis for axis in range(x.ndim) if axis not in first]
    sizes = (TensorType(i32, [x.shape[axis] for axis in axes]).size for axes in (first, rest))
    return emit(ops.Reshape(tuple(sizes)), snp.transpose(x, (*first, *rest)))


def split_axis(x: Value, axis: int, count: Extent, rest: Extent) -> Value:
    return emit(ops.Reshape((*x.shape[:axis], count, rest, *x.shape[axis + 1 :])), x)


def merged_into(x: Value, source: int, target: int) -> Value:
    """`x` with one axis as the outer part of another, which is `target` among those left."""
    y = snp.moveaxis(x, source, target)
    merged = y.shape[target] * y.shape[target + 1]
    return emit(ops.Reshape((*y.shape[:target], merged, *y.shape[target + 2 :])), y)


def product_of_others(x: Value, axis: int) -> Value:
    """For each element, the product of the others along an axis, without a division."""
    before = emit(ops.CumProd(axis), shifted(x, axis, 1, fill=1))
    return before * emit(ops.CumProd(axis, reverse=True), shifted(x, axis, -1, fill=1))
