"""Reading and updating parts of a tensor.

A literal index that is out of range is an error, or breaks a guard. An index that a value holds
counts from the end if it is negative. If it is still out of range, a read takes the nearest
element and an update is dropped.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NoReturn

import numpy as np

from semprog import ops
from semprog.errors import ArgumentError, InferenceError
from semprog.errors.argument import checked_call
from semprog.errors.base import describe
from semprog.ir.internal import table_of
from semprog.ir.value import Operand, Value
from semprog.numpy._dynamic import resolve_data_dependence
from semprog.numpy._indices import (
    as_value,
    from_start,
    gather,
    scatter,
    widened,
    with_scalar,
)
from semprog.numpy._options import as_choice, as_flag
from semprog.numpy._promotion import (
    as_shape,
    asvalue,
    broadcast,
    broadcast_shapes,
    result_dtype,
)
from semprog.numpy._recording import emit, recorded
from semprog.numpy._reshaping import along_axis, reshaped
from semprog.numpy._subscripts import Indices, Selector, Span, Subscript, as_indices
from semprog.ops.indexing import Combine
from semprog.types import Dim, Extent, Shape
from semprog.types.dims import ExtentLike, all_ints
from semprog.types.dtypes import BREADTH
from semprog.types.formulas import Symbolic

_ON_BOOLS: dict[Combine, Combine] = {"add": "max", "mul": "min"}


@recorded
def _indexing(x: Value, index: object, /) -> Value:
    """`x[index]`, as in NumPy."""
    if type(index) is int and x.ndim and all_ints(whole := x.shape) and 0 <= index < whole[0]:
        return _row(x, index)
    x, index = resolve_data_dependence(x, index)
    subscript = Subscript(index, x.shape)
    x = _slice(x, subscript)

    extents = iter(x.shape)
    shape: list[Extent] = []
    arrays: dict[int, Indices] = {}
    for selector in subscript.selectors:
        extent = 1 if selector is None else next(extents)
        if isinstance(selector, Value | np.ndarray):
            arrays[len(shape)] = selector
        if not isinstance(selector, int | Dim):
            shape.append(extent)
    x = reshaped(x, tuple(shape))
    if not arrays and not subscript.batch:
        return x
    indices = {axis: from_start(array, shape[axis]) for axis, array in arrays.items()}
    return gather(x, indices, subscript.batch, subscript.batch_axis)


def _row(x: Value, index: int) -> Value:
    """The commonest subscript, which iterating over a value makes too."""
    length, *rest = x.shape
    if length != 1:
        ones = (1,) * len(rest)
        x = emit(ops.Slice((index, *[0] * len(rest)), (index + 1, *rest), (1, *ones)), x)
    return emit(ops.Reshape(tuple(rest)), x)


def _slice(x: Value, subscript: Subscript) -> Value:
    """`x` cut by the subscript's slices and literal positions, with all of its axes kept."""
    selectors = [selector for selector in subscript.selectors if selector is not None]
    spans = [_as_span(*pair) for pair in zip(selectors, x.shape, strict=True)]
    if backward := [axis for axis, span in enumerate(spans) if span.backward]:
        x = emit(ops.Reverse(tuple(backward)), x)
    if all(span.length == extent for span, extent in zip(spans, x.shape, strict=True)):
        subscript.add_guards()
        return x
    x = emit(ops.Slice(*zip(*((s.start, s.limit, s.step) for s in spans), strict=True)), x)
    subscript.add_guards(table_of(x).nodes[-1].guards)
    return x


def _as_span(selector: Selector, extent: Extent) -> Span:
    if isinstance(selector, int | Dim):
        return Span(selector, selector + 1)
    return selector if isinstance(selector, Span) else Span(0, extent)


@recorded
def take(
    a: Operand,
    indices: Operand,
    axis: int | None = None,
    *,
    mode: Literal["clip", "wrap"] | None = None,
) -> Value:
    """The elements at `indices` along an axis, or of the flattened array.

    By default an index means what it does in a subscript. With `mode="clip"` it is clamped, a
    negative one to 0. With `mode="wrap"` it is taken modulo the extent.
    """
    x, axis = along_axis(asvalue(a), axis)
    given, extent = as_indices(indices), x.shape[axis]
    if as_choice(mode, "mode", (None, "clip", "wrap")) is None:
        return _indexing(x, (*[slice(None)] * axis, given))
    value = as_value(given)
    if mode == "wrap":
        value = from_start(with_scalar(ops.Rem(), widened(value), extent), extent)
    return gather(x, {axis: value}, value.shape, axis)


@recorded
def take_along_axis(arr: Operand, indices: Operand, axis: int | None = -1) -> Value:
    """From each line of `arr` along an axis, the elements at the same line of `indices`."""
    x, axis = along_axis(asvalue(arr), axis)
    given, extent = as_indices(indices), x.shape[axis]
    Subscript(given, (extent,)).add_guards()
    value = from_start(given, extent)
    if value.ndim != x.ndim:
        raise InferenceError.RankMismatch("the indices", x.ndim, value.ndim)
    others = tuple(other for other in range(x.ndim) if other != axis)
    lines = broadcast_shapes(*(tuple(v.shape[other] for other in others) for v in (x, value)))
    x, value = (broadcast(v, (*lines[:axis], v.shape[axis], *lines[axis:])) for v in (x, value))
    return emit(ops.Gather((), (axis,), (axis,), (1,) * x.ndim, others, others, x.ndim), x, value)


@recorded
def dynamic_slice(
    x: Operand, starts: Sequence[Operand] | Operand, sizes: Sequence[ExtentLike]
) -> Value:
    """The window of shape `sizes` at `starts`, as in `jax.lax`.

    A negative start counts from the end. Every start, a literal too, is clamped so that the window
    fits.
    """
    x = asvalue(x)
    return emit(ops.DynamicSlice(as_shape(sizes)), x, *_starts(starts, x.shape))


@recorded
def dynamic_update_slice(x: Operand, update: Operand, starts: Sequence[Operand] | Operand) -> Value:
    """`x` with `update` written at `starts`, which are read as `dynamic_slice` reads them."""
    x = asvalue(x)
    update = _as_update(x, update, "set")
    return emit(ops.DynamicUpdateSlice(), x, update, *_starts(starts, x.shape))


def _starts(starts: object, shape: Shape) -> list[Value]:
    """One scalar for each axis, from a sequence or a vector."""
    if not isinstance(starts, tuple | list):
        vector = as_indices(starts)
        if isinstance(vector, int | Dim) or vector.shape != (len(shape),):
            expected = f"a sequence or a vector of length {len(shape)}"
            raise ArgumentError.InvalidValue("starts", expected, describe(starts))
        starts = [vector[axis] for axis in range(len(shape))]
    if len(starts) != len(shape):
        expected = f"one index for each of {len(shape)} axes"
        raise ArgumentError.InvalidValue("starts", expected, describe(starts))
    return [from_start(as_indices(s), extent) for s, extent in zip(starts, shape, strict=True)]


@dataclass(frozen=True)
class At:
    """What `x.at` is. `x.at[index].set(y)` and its like give an updated copy of `x`."""

    _x: Value

    def __getitem__(self, index: object) -> Selection:
        return Selection(self._x, index)

    def __setitem__(self, index: object, item: object) -> NoReturn:
        self._x.__setitem__(index, item)

    __iter__ = None


@dataclass(frozen=True, eq=False)
class Selection:
    """What `x.at[index]` is.

    An update broadcasts to the shape of `x[index]`, and the result has the type of `x`. An element
    that is selected several times gets each of its updates. `unique_indices` promises that none is.
    """

    _x: Value
    _index: object

    @checked_call
    def get(self) -> Value:
        """`x[index]`."""
        return _indexing(self._x, self._index)

    @checked_call
    def set(self, y: Operand, *, unique_indices: bool = False) -> Value:
        """Replaces the elements with `y`. The last of an element's updates wins."""
        return _indexed_update(self._x, self._index, y, "set", unique_indices)

    @checked_call
    def add(self, y: Operand, *, unique_indices: bool = False) -> Value:
        """Adds `y` to the elements."""
        return _indexed_update(self._x, self._index, y, "add", unique_indices)

    @checked_call
    def subtract(self, y: Operand, *, unique_indices: bool = False) -> Value:
        """Subtracts `y` from the elements."""
        return _indexed_update(self._x, self._index, y, "sub", unique_indices)

    @checked_call
    def multiply(self, y: Operand, *, unique_indices: bool = False) -> Value:
        """Multiplies the elements by `y`."""
        return _indexed_update(self._x, self._index, y, "mul", unique_indices)

    @checked_call
    def min(self, y: Operand, *, unique_indices: bool = False) -> Value:
        """Lowers the elements to `y`, where that is less."""
        return _indexed_update(self._x, self._index, y, "min", unique_indices)

    @checked_call
    def max(self, y: Operand, *, unique_indices: bool = False) -> Value:
        """Raises the elements to `y`, where that is greater."""
        return _indexed_update(self._x, self._index, y, "max", unique_indices)


def _at(x: Value, /) -> At:
    """Indexed updates, as in JAX: `x.at[index].set(y)`, `.add`, `.multiply`, `.min` and so on."""
    return At(x)


def _as_update(x: Value, update: Operand, combine: Combine) -> Value:
    """An update in the dtype in which it meets `x`. It cannot be of a broader kind than `x`."""
    operand = (
        update
        if isinstance(update, Symbolic | int | float | complex | np.generic)
        else asvalue(update)
    )
    dtype = result_dtype(x, operand)
    if BREADTH[dtype.kind] > BREADTH[x.dtype.kind]:
        raise InferenceError.DTypeMismatch("the update", x.dtype, dtype)
    return asvalue(operand, x.dtype if combine == "set" else dtype)


@recorded
def _indexed_update(x: Value, index: object, y: Operand, combine: Combine, unique: bool) -> Value:
    """`x` with `y` combined into `x[index]`."""
    subscript = Subscript(index, x.shape)
    subscript.add_guards()
    y = broadcast(_as_update(x, y, combine), subscript.shape)
    if x.dtype.kind == "bool":
        combine = _ON_BOOLS.get(combine, combine)
    unique = as_flag(unique, "unique_indices")
    return asvalue(scatter(asvalue(x, y.dtype), subscript, y, combine, unique), x.dtype)
