"""Functions that repeat elements, or shift them round."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from semprog import ops
from semprog.errors import ArgumentError
from semprog.ir.constraints import Constraints
from semprog.ir.value import Operand, Value
from semprog.numpy._arithmetic import maximum, minimum
from semprog.numpy._counting import bincount
from semprog.numpy._creation import asarray
from semprog.numpy._guards import require
from semprog.numpy._indices import gather, widened
from semprog.numpy._joining import cut, joined, unstack
from semprog.numpy._promotion import as_axis, as_shape, asvalue, broadcast, extent_of
from semprog.numpy._recording import emit, recorded
from semprog.numpy._reduction import cumsum
from semprog.numpy._reshaping import (
    Axes,
    ShapeLike,
    along_axis,
    ravel,
    replaced,
    reshaped,
    with_rank,
)
from semprog.types import Extent, ExtentLike
from semprog.types.dims import max_dim
from semprog.types.dtypes import INTEGER, i32


@recorded
def roll(a: Operand, shift: ShapeLike | Operand, axis: Axes | None = None) -> Value:
    """Shifts elements along axes, and what leaves one end enters at the other.

    Without `axis` it shifts the elements in row-major order. A shift is an integer, a `Dim` or a
    value.
    """
    x, shifts = asvalue(a), _shifts(shift)
    if axis is None:
        return reshaped(roll(ravel(x), shifts, 0), x.shape) if shifts else x
    listed = axis if isinstance(axis, tuple | list | range) else [axis]
    axes = [as_axis(place, x.ndim) for place in listed]
    count = len(axes) if len(shifts) == 1 else len(shifts)
    if len(axes) not in (1, count):
        raise ArgumentError.InvalidValue("shift", f"one shift, or {len(axes)}", str(shifts))
    for i in range(count):
        x = _rolled(x, axes[i % len(axes)], shifts[i % len(shifts)])
    return x


def _shifts(shift: Any) -> tuple[Extent | Value, ...]:
    if isinstance(shift, Value):
        return unstack(shift) if shift.ndim else (shift,)
    if isinstance(shift, tuple | list):
        return tuple(each if isinstance(each, Value) else extent_of(each) for each in shift)
    return as_shape(shift)


def _rolled(x: Value, axis: int, shift: Extent | Value) -> Value:
    if isinstance(shift, Value):
        return _rolled_by_value(x, axis, shift)
    extent = x.shape[axis]
    if (middle := -shift % max_dim(extent, 1)) == 0:
        return x
    return joined([cut(x, axis, middle, extent), cut(x, axis, 0, middle)], axis)


def _rolled_by_value(x: Value, axis: int, shift: Value) -> Value:
    """A window on two copies of `x`."""
    c, extent = Constraints(), x.shape[axis]
    c.kind(None, shift.dtype, INTEGER)
    c.rank(None, "a shift", shift.ndim, 0)
    start = extent - widened(shift) % max_dim(extent, 1)
    zero = asvalue(0, start.dtype)
    starts = [start if each == axis else zero for each in range(x.ndim)]
    return emit(ops.DynamicSlice(x.shape), joined([x, x], axis), *starts)


@recorded
def tile(A: Operand, reps: ShapeLike) -> Value:
    """Repeats the whole of `A` along each of its last axes, or along new first ones."""
    counts = as_shape(reps)
    x = with_rank(asvalue(A), len(counts))
    return _repeated(x, (1,) * (x.ndim - len(counts)) + counts, tiled=True)


@recorded
def repeat(
    a: Operand,
    repeats: ShapeLike | Operand,
    axis: int | None = None,
    *,
    total_repeat_length: ExtentLike | None = None,
) -> Value:
    """Repeats each element, all equally or each by its own count. No `axis` flattens `a` first.

    Counts that a value holds need `total_repeat_length`, the result's extent. As in JAX, what goes
    beyond it is dropped, and what is missing is the last element. A negative one counts as 0.
    """
    x, along = along_axis(asvalue(a), axis)
    total = None if total_repeat_length is None else extent_of(total_repeat_length)
    if isinstance(repeats, Value):
        if total is None:
            expected, fix = "given if the counts are a value", "it is the extent of the result"
            raise ArgumentError.InvalidValue("total_repeat_length", expected, "None", fix=fix)
        Constraints().kind(None, repeats.dtype, INTEGER)
        return _each_repeated(x, along, maximum(widened(repeats), 0), total)
    counts = as_shape(repeats)
    if len(counts) == 1 and total is None:
        return _repeated(x, replaced((1,) * x.ndim, along, *counts), tiled=False)
    for count in dict.fromkeys(counts):
        require(count, ">=", 0, "a count must be at least 0")
    if total is None:
        require(len(counts), "==", x.shape[along], "there must be one count for each element")
        total = sum(counts)
    elif len(counts) == 1:
        return _each_repeated(x, along, asvalue(counts[0]), total)
    return _each_repeated(x, along, asarray(counts, i32), total)


def _each_repeated(x: Value, axis: int, counts: Value, total: Extent) -> Value:
    """A place in the result takes the last element whose run starts there or earlier."""
    counts = broadcast(counts, (x.shape[axis],))
    counts = asvalue(minimum(counts, total), i32)
    starts = cumsum(counts) - counts
    return gather(x, {axis: cumsum(bincount(starts, length=total)) - 1}, (total,), axis)


def _repeated(x: Value, counts: Sequence[Extent], *, tiled: bool) -> Value:
    """`x` with each axis repeated by its count: as a whole if `tiled`, else element by element."""
    shape: list[Extent] = []
    axes = []
    for extent, count in zip(x.shape, counts, strict=True):
        separate = extent != 1 and count != 1
        axes.append(len(shape) + (separate and tiled))
        shape += ([count, extent] if tiled else [extent, count]) if separate else [extent * count]
    Constraints().extents(None, counts)
    stretched = x if x.shape == tuple(shape) else emit(ops.BroadcastInDim((*shape,), (*axes,)), x)
    return reshaped(stretched, [e * count for e, count in zip(x.shape, counts, strict=True)])
