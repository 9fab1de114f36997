"""Functions that make tensors, with NumPy's constants and names for dtypes.

A call with no value among its arguments records into the current builder.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, Literal

import numpy as np

from semprog import ops
from semprog.errors import ArgumentError
from semprog.errors.argument import as_size
from semprog.errors.base import describe
from semprog.ir.arrays import as_literal, is_array
from semprog.ir.value import Operand, Value
from semprog.numpy._joining import stack
from semprog.numpy._literals import cast, cast_number, is_number
from semprog.numpy._manipulation import shape as shape_of
from semprog.numpy._options import as_choice, as_flag
from semprog.numpy._promotion import as_shape, asvalue, broadcast, extent_of, result_dtype
from semprog.numpy._recording import current, emit, recorded
from semprog.numpy._reshaping import ShapeLike, ravel, replaced, reshaped, with_rank
from semprog.types import DType, DTypeLike, ExtentLike, dtypes
from semprog.types.dtypes import WIDE, as_dtype
from semprog.types.formulas import Symbolic
from semprog.types.tensor import MAX_RANK

pi, e, inf, nan = math.pi, math.e, math.inf, math.nan
newaxis = None

bool_ = dtypes.bool_
int8, int16, int32, int64 = dtypes.i8, dtypes.i16, dtypes.i32, dtypes.i64
uint8, uint16, uint32, uint64 = dtypes.u8, dtypes.u16, dtypes.u32, dtypes.u64
float16, bfloat16, float32, float64 = dtypes.f16, dtypes.bf16, dtypes.f32, dtypes.f64
complex64, complex128 = dtypes.c64, dtypes.c128

_LIST = (list, tuple, range)


@recorded
def asarray(a: Operand | Sequence[Any], dtype: DTypeLike | None = None) -> Value:
    """A number, array, `Dim` or value, or nested lists of those, as one value.

    Without `dtype` the items are promoted, and numbers alone take at most 32 bits. A lone Python
    bool needs `dtype=bool`, because it is also what `==` gives for two values.
    """
    if isinstance(a, bool) and (dtype is None or as_dtype(dtype) != bool_):
        return asvalue(a)
    return _assemble(a, _dtype_of(a, dtype))


@recorded
def array(
    object: Operand | Sequence[Any], dtype: DTypeLike | None = None, *, ndmin: int = 0
) -> Value:
    """Like `asarray`, with leading axes added up to rank `ndmin`. Values need no copying."""
    if (rank := as_size(ndmin, "ndmin")) > MAX_RANK:
        raise ArgumentError.InvalidValue("ndmin", f"at most {MAX_RANK}", str(rank))
    return with_rank(asarray(object, dtype), rank)


def _leaves(data: object) -> Iterator[Any]:
    if isinstance(data, _LIST):
        for item in data:
            yield from _leaves(item)
    else:
        yield data


def _dtype_of(data: object, requested: DTypeLike | None) -> DType:
    """The dtype asked for, or else that which the items of `data` are promoted to."""
    if requested is not None:
        return as_dtype(requested)
    if isinstance(data, Value):
        return data.dtype
    leaves = list(_leaves(data))
    alone = all(map(is_number, leaves))
    return (
        result_dtype(*(_promoted_as(leaf, alone=alone) for leaf in leaves)) if leaves else float32
    )


def _promoted_as(leaf: Any, *, alone: bool) -> Any:
    """What stands for an item in promotion. A NumPy scalar is weak only beside a tensor."""
    if isinstance(leaf, bool):
        return bool_
    if is_number(leaf):
        own = as_dtype(leaf.dtype) if alone and isinstance(leaf, np.generic) else None
        return leaf if own is None or own in WIDE else own
    if isinstance(leaf, Value) or is_array(leaf):
        return as_dtype(leaf.dtype)
    if isinstance(leaf, Symbolic):
        return leaf
    raise ArgumentError.WrongType("each item", "a number, array, Dim or value", describe(leaf))


def _assemble(data: object, dtype: DType) -> Value:
    """One constant for lists of numbers, and a stack for lists that hold anything else."""

    def numbers(item: object) -> Any:
        return [numbers(x) for x in item] if isinstance(item, _LIST) else cast_number(item, dtype)

    if not isinstance(data, _LIST):
        return cast(data, dtype)
    if all(map(is_number, _leaves(data))):
        return current().constant(as_literal(numbers(data), dtype))
    return stack([_assemble(item, dtype) for item in data])


@recorded
def full(shape: ShapeLike, fill_value: Operand, dtype: DTypeLike | None = None) -> Value:
    """`fill_value` broadcast to `shape`. The program holds it once, whatever the shape."""
    return broadcast(_assemble(fill_value, _dtype_of(fill_value, dtype)), as_shape(shape))


@recorded
def zeros(shape: ShapeLike, dtype: DTypeLike | None = None) -> Value:
    """Zeros, by default of `float32`."""
    return full(shape, 0.0, dtype)


@recorded
def ones(shape: ShapeLike, dtype: DTypeLike | None = None) -> Value:
    """Ones, by default of `float32`."""
    return full(shape, 1.0, dtype)


@recorded
def full_like(
    a: Operand,
    fill_value: Operand,
    dtype: DTypeLike | None = None,
    *,
    shape: ShapeLike | None = None,
) -> Value:
    """`fill_value` in the dtype and shape of `a`, unless others are given."""
    return full(shape_of(a) if shape is None else shape, fill_value, _dtype_of(a, dtype))


@recorded
def zeros_like(
    a: Operand, dtype: DTypeLike | None = None, *, shape: ShapeLike | None = None
) -> Value:
    """Zeros in the dtype and shape of `a`, unless others are given."""
    return full_like(a, 0, dtype, shape=shape)


@recorded
def ones_like(
    a: Operand, dtype: DTypeLike | None = None, *, shape: ShapeLike | None = None
) -> Value:
    """Ones in the dtype and shape of `a`, unless others are given."""
    return full_like(a, 1, dtype, shape=shape)


@recorded
def tri(
    N: ExtentLike, M: ExtentLike | None = None, k: ExtentLike = 0, dtype: DTypeLike | None = None
) -> Value:
    """An `N` by `M` matrix with ones on and below diagonal `k`, and zeros above it."""
    return emit(ops.Tril(extent_of(k)), ones((N, N if M is None else M), dtype))


@recorded
def eye(
    N: ExtentLike, M: ExtentLike | None = None, k: ExtentLike = 0, dtype: DTypeLike | None = None
) -> Value:
    """An `N` by `M` matrix with ones on diagonal `k`, and zeros elsewhere."""
    return emit(ops.Triu(extent_of(k)), tri(N, M, k, dtype))


@recorded
def identity(n: ExtentLike, dtype: DTypeLike | None = None) -> Value:
    """The `n` by `n` identity matrix."""
    return eye(n, dtype=dtype)


@recorded
def meshgrid(
    *xi: Operand, sparse: bool = False, indexing: Literal["xy", "ij"] = "xy"
) -> tuple[Value, ...]:
    """For each vector, a grid that has it along one axis: the `i`th along axis `i`.

    `indexing="xy"` swaps the first two axes. A `sparse` grid has extent 1 on the other axes.
    """
    as_choice(indexing, "indexing", ("xy", "ij"))
    as_flag(sparse, "sparse")
    vectors, axes = [ravel(x) for x in xi], list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    grid = tuple(vectors[axis].size for axis in axes)

    def spread(vector: Value, axis: int) -> Value:
        if sparse or len(grid) == 1:
            return reshaped(vector, replaced((1,) * len(grid), axis, vector.size))
        return emit(ops.BroadcastInDim(grid, (axis,)), vector)

    return tuple(map(spread, vectors, axes))
