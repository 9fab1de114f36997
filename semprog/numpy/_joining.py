"""Functions that join tensors, cut them apart and reverse them."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, TypeAlias

from semprog import ops
from semprog.errors import ArgumentError, DimensionError
from semprog.errors.argument import as_int
from semprog.errors.base import describe
from semprog.ir.arrays import Array, is_array
from semprog.ir.constraints import Constraints
from semprog.ir.value import Operand, Value
from semprog.numpy._guards import require
from semprog.numpy._literals import cast
from semprog.numpy._promotion import as_axes, as_axis, as_shape, asvalue, promote
from semprog.numpy._recording import emit, recorded
from semprog.numpy._reshaping import (
    Axes,
    ravel,
    replaced,
    reshaped,
    with_rank,
)
from semprog.types import DTypeLike, Extent, ExtentLike
from semprog.types.dims import max_dim, min_dim, proves
from semprog.types.dtypes import as_dtype

Arrays: TypeAlias = Sequence[Operand] | Operand
"""A list or tuple of operands, or one operand that stands for its rows."""

Sections: TypeAlias = int | Sequence[ExtentLike] | Array
"""A number of parts, or the places between them."""


def cut(x: Value, axis: int, start: Extent, limit: Extent) -> Value:
    """The part of `x` between two places on an axis."""
    if (start, limit) == (0, x.shape[axis]):
        return x
    starts, limits = replaced((0,) * x.ndim, axis, start), replaced(x.shape, axis, limit)
    return emit(ops.Slice(starts, limits, (1,) * x.ndim), x)


def joined(parts: Sequence[Value], axis: int) -> Value:
    """Values of one dtype, one after another along an axis that may count from the end."""
    axis = as_axis(axis, parts[0].ndim)
    return parts[0] if len(parts) == 1 else emit(ops.Concatenate(axis), *parts)


def appended(x: Value, number: complex) -> Value:
    """`x` with one more element on its last axis, so that there is always one to read."""
    none = (0,) * x.ndim
    return emit(ops.Pad(none, (*none[1:], 1), none), x, cast(number, x.dtype))


def listed(arrays: Any, argument: str) -> Sequence[Operand]:
    """A user's operands: at least one, in a list or as the rows of an array."""
    if isinstance(arrays, Value) or is_array(arrays):
        arrays = unstack(arrays)
    if not isinstance(arrays, tuple | list):
        raise ArgumentError.WrongType(argument, "a list or a tuple", describe(arrays))
    if not arrays:
        raise ArgumentError.InvalidValue(argument, "at least one array", "empty")
    return arrays


def _parts(arrays: Any, dtype: DTypeLike | None) -> list[Value]:
    """What is to be joined, in one dtype."""
    parts = listed(arrays, "what is joined")
    return promote(*parts) if dtype is None else [cast(x, as_dtype(dtype)) for x in parts]


@recorded
def concatenate(
    arrays: Arrays, /, axis: int | None = 0, *, dtype: DTypeLike | None = None
) -> Value:
    """Joins arrays along an axis that they have. With `axis=None` they are flattened first."""
    parts = _parts(arrays, dtype)
    return joined([ravel(part) for part in parts], 0) if axis is None else joined(parts, axis)


@recorded
def concat(arrays: Arrays, /, axis: int | None = 0, *, dtype: DTypeLike | None = None) -> Value:
    """The array API's name for `concatenate`."""
    return concatenate(arrays, axis, dtype=dtype)


@recorded
def append(arr: Operand, values: Operand, axis: int | None = None) -> Value:
    """`values` joined to the end of `arr`. Without `axis` both are flattened first."""
    return concatenate([arr, values], axis)


@recorded
def stack(arrays: Arrays, axis: int = 0, *, dtype: DTypeLike | None = None) -> Value:
    """Joins arrays of one shape along a new axis."""
    parts = _parts(arrays, dtype)
    axis = as_axis(axis, parts[0].ndim + 1)
    for position, part in enumerate(parts):
        Constraints().shape(None, f"array {position}", part.shape, parts[0].shape)
    return joined([reshaped(x, (*x.shape[:axis], 1, *x.shape[axis:])) for x in parts], axis)


@recorded
def hstack(tup: Arrays, *, dtype: DTypeLike | None = None) -> Value:
    """Joins scalars and vectors end to end, and other arrays along their second axis."""
    parts = [with_rank(part, 1) for part in _parts(tup, dtype)]
    return joined(parts, 0 if parts[0].ndim == 1 else 1)


@recorded
def vstack(tup: Arrays, *, dtype: DTypeLike | None = None) -> Value:
    """Joins arrays along their first axis. A scalar or a vector is one row."""
    return joined([with_rank(part, 2) for part in _parts(tup, dtype)], 0)


@recorded
def unstack(x: Operand, /, *, axis: int = 0) -> tuple[Value, ...]:
    """The slices along an axis, without that axis. Its extent must be a literal."""
    value = asvalue(x)
    axis = as_axis(axis, value.ndim)
    if not isinstance(count := value.shape[axis], int):
        fix = "index the axis, or loop over it with sp.scan"
        raise DimensionError.NotConcrete(str(count), "place of a number of results", fix=fix)
    shape = value.shape[:axis] + value.shape[axis + 1 :]
    return tuple(reshaped(cut(value, axis, i, i + 1), shape) for i in range(count))


@recorded
def split(ary: Operand, indices_or_sections: Sections, axis: int = 0) -> list[Value]:
    """Cuts an axis into that many equal parts, or at those indices, which act as in slices."""
    return _split(asvalue(ary), indices_or_sections, axis, equal=True)


@recorded
def array_split(ary: Operand, indices_or_sections: Sections, axis: int = 0) -> list[Value]:
    """Like `split`, but the first parts are longer by one if the count does not divide the axis."""
    return _split(asvalue(ary), indices_or_sections, axis, equal=False)


def _split(x: Value, where: Any, axis: int, *, equal: bool) -> list[Value]:
    axis = as_axis(axis, x.ndim)
    extent = x.shape[axis]
    if isinstance(where, tuple | list | range) or (is_array(where) and where.ndim > 0):
        places = [0, *(_place(index, extent) for index in as_shape(where)), extent]
        return [cut(x, axis, start, max_dim(start, limit)) for start, limit in pairwise(places)]
    if (count := as_int(where, "the number of sections")) < 1:
        raise ArgumentError.InvalidValue("the number of sections", "at least 1", str(count))
    if equal:
        requirement = f"the remainder of extent {extent} over {count} equal parts must be 0"
        require(extent % count, "==", 0, requirement)
    longer = 0 if equal else extent % count
    places = [i * (extent // count) + min_dim(i, longer) for i in range(count + 1)]
    return [cut(x, axis, start, limit) for start, limit in pairwise(places)]


def _place(index: Extent, extent: Extent) -> Extent:
    """Where a slice's bound falls. A symbolic one is guarded to count from one end only."""
    if index != 0 and proves(index, "<=", 0):
        require(index, "<=", -1, "an index that counts from the end must be negative")
        return max_dim(extent + index, 0)
    require(index, ">=", 0, "an index that counts from the start must be at least 0")
    return min_dim(index, extent)


@recorded
def flip(m: Operand, axis: Axes | None = None) -> Value:
    """Reverses the order of the elements along these axes, or by default along all."""
    x = asvalue(m)
    axes = sorted(place for place in as_axes(axis, x.ndim) if x.shape[place] not in (0, 1))
    return emit(ops.Reverse(tuple(axes)), x) if axes else x
