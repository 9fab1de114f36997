"""The standard's functions that mean more than a function of `semprog.numpy` does."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import semprog.numpy as snp
from semprog.errors import ArgumentError
from semprog.errors.argument import checked_call
from semprog.errors.base import describe
from semprog.ir.value import Operand, Value
from semprog.numpy import _promotion
from semprog.numpy._array_api._forwarding import check_copy
from semprog.numpy._options import as_flag
from semprog.numpy._promotion import as_axis, asvalue
from semprog.numpy._protocols import check_device
from semprog.numpy._recording import recorded
from semprog.numpy._reshaping import replaced
from semprog.numpy._sorting import Side
from semprog.types import DType, Shape
from semprog.types.dims import as_extent

__all__ = [
    "argsort",
    "asarray",
    "broadcast_shapes",
    "cumulative_prod",
    "cumulative_sum",
    "from_dlpack",
    "searchsorted",
    "sort",
    "unique_all",
    "unique_counts",
    "unique_inverse",
    "unique_values",
]


@checked_call
def asarray(
    obj: Any, /, *, dtype: DType | None = None, device: Any = None, copy: bool | None = None
) -> Value:
    """A value. Only one that has the dtype already takes `copy=False`."""
    check_device(device)
    check_copy(copy)
    if copy is False and not (isinstance(obj, Value) and dtype in (None, obj.dtype)):
        raise ArgumentError.InvalidValue("copy", f"True or None for {describe(obj)}", "False")
    return snp.asarray(np.asarray(obj) if isinstance(obj, memoryview) else obj, dtype)


@checked_call
def from_dlpack(x: Any, /, *, device: Any = None, copy: bool | None = None) -> Value:
    """A constant from another library's array."""
    if not isinstance(x, Value) and not hasattr(x, "__dlpack__"):
        raise ArgumentError.WrongType("x", "an array that supports DLPack", describe(x))
    return asarray(x if isinstance(x, Value) else np.from_dlpack(x), device=device, copy=copy)


@checked_call
def broadcast_shapes(*shapes: Shape) -> Shape:
    """The shape that these broadcast to."""
    return _promotion.broadcast_shapes(*(tuple(map(as_extent, shape)) for shape in shapes))


@recorded
def sort(x: Value, /, *, axis: int = -1, descending: bool = False, stable: bool = True) -> Value:
    """The elements in order. Equal ones always keep theirs."""
    if not as_flag(descending, "descending"):
        return snp.sort(x, axis, stable=stable)
    return snp.flip(snp.sort(snp.flip(x, axis), axis, stable=stable), axis)


@recorded
def argsort(x: Value, /, *, axis: int = -1, descending: bool = False, stable: bool = True) -> Value:
    """The indices that `sort` would take the elements from."""
    if not as_flag(descending, "descending"):
        return snp.argsort(x, axis, stable=stable)
    from_end = snp.flip(snp.argsort(snp.flip(x, axis), axis, stable=stable), axis)
    return from_end.shape[axis] - 1 - from_end


@recorded
def searchsorted(
    x1: Value, x2: Operand, /, *, side: Side = "left", sorter: Value | None = None
) -> Value:
    """Where each element of `x2` goes in `x1`, which is in order, or is put so by `sorter`."""
    return snp.searchsorted(x1 if sorter is None else snp.take(x1, sorter, 0), x2, side)


@recorded
def cumulative_sum(
    x: Value,
    /,
    *,
    axis: int | None = None,
    dtype: DType | None = None,
    include_initial: bool = False,
) -> Value:
    """The running sum, after a first 0 if `include_initial`."""
    return _running(snp.cumsum, 0, asvalue(x), axis, dtype, include_initial)


@recorded
def cumulative_prod(
    x: Value,
    /,
    *,
    axis: int | None = None,
    dtype: DType | None = None,
    include_initial: bool = False,
) -> Value:
    """The running product, after a first 1 if `include_initial`."""
    return _running(snp.cumprod, 1, asvalue(x), axis, dtype, include_initial)


def _running(
    total: Callable[..., Value],
    identity: int,
    x: Value,
    axis: int | None,
    dtype: DType | None,
    include_initial: bool,
) -> Value:
    if axis is None and x.ndim > 1:
        raise ArgumentError.InvalidValue("axis", f"given for rank {x.ndim}", "None")
    result = total(x, axis, dtype)
    if not as_flag(include_initial, "include_initial"):
        return result
    along = as_axis(axis or 0, result.ndim)
    first = snp.full_like(result, identity, shape=replaced(result.shape, along, 1))
    return snp.concatenate([first, result], along)


class UniqueAll(NamedTuple):
    """What `unique_all` gives."""

    values: Value
    indices: Value
    inverse_indices: Value
    counts: Value


class UniqueCounts(NamedTuple):
    """What `unique_counts` gives."""

    values: Value
    counts: Value


class UniqueInverse(NamedTuple):
    """What `unique_inverse` gives."""

    values: Value
    inverse_indices: Value


@recorded
def unique_values(x: Value, /) -> Value:
    """The distinct elements, ascending. Every NaN is distinct."""
    return snp.unique(x, equal_nan=False)


@recorded
def unique_counts(x: Value, /) -> UniqueCounts:
    """The distinct elements, and how often each occurs."""
    return UniqueCounts(*snp.unique(x, return_counts=True, equal_nan=False))


@recorded
def unique_inverse(x: Value, /) -> UniqueInverse:
    """The distinct elements, and the indices that rebuild `x` from them."""
    return UniqueInverse(*snp.unique(x, return_inverse=True, equal_nan=False))


@recorded
def unique_all(x: Value, /) -> UniqueAll:
    """The distinct elements, where each is first, what rebuilds `x`, and their counts."""
    return UniqueAll(*snp.unique(x, True, True, True, equal_nan=False))
