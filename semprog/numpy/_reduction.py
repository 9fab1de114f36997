"""Functions that combine the elements along axes: sums, extremes, statistics and running totals."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from semprog import ops
from semprog.errors import ArgumentError
from semprog.errors.base import describe
from semprog.ir.constraints import Constraints
from semprog.ir.facts import kinds_of, monoid_of
from semprog.ir.traits import Monoid
from semprog.ir.value import Operand, Value
from semprog.numpy._guards import add_guards
from semprog.numpy._options import as_flag
from semprog.numpy._promotion import as_axes, asvalue, broadcast, inexact
from semprog.numpy._recording import emit, recorded
from semprog.numpy._reshaping import along_axis
from semprog.ops.reduction import IndexReduction, Reduction, require_nonempty
from semprog.types import DType, DTypeLike, Extent
from semprog.types import dtypes as D
from semprog.types.dims import product

Axes: TypeAlias = int | Sequence[int] | None


@recorded
def sum(
    a: Operand,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
    initial: Operand | None = None,
    where: Operand | None = None,
) -> Value:
    """The sum. Bools and small integers are summed in 32 bits, unless `dtype` says otherwise."""
    x = accumulator(a, dtype)
    op = ops.ReduceAny if x.dtype == D.bool_ else ops.ReduceSum
    return _reduce(op, x, axis, keepdims, initial, where)


@recorded
def prod(
    a: Operand,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
    initial: Operand | None = None,
    where: Operand | None = None,
) -> Value:
    """The product, in the dtype that `sum` would use."""
    x = accumulator(a, dtype)
    op = ops.ReduceAll if x.dtype == D.bool_ else ops.ReduceProd
    return _reduce(op, x, axis, keepdims, initial, where)


@recorded
def max(
    a: Operand,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    initial: Operand | None = None,
    where: Operand | None = None,
) -> Value:
    """The greatest element, or NaN if there is one. Without `initial`, no axis may be empty."""
    return _reduce(ops.ReduceMax, asvalue(a), axis, keepdims, initial, where)


@recorded
def min(
    a: Operand,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    initial: Operand | None = None,
    where: Operand | None = None,
) -> Value:
    """The least element, or NaN if there is one. Without `initial`, no axis may be empty."""
    return _reduce(ops.ReduceMin, asvalue(a), axis, keepdims, initial, where)


amax, amin = max, min


@recorded
def ptp(a: Operand, axis: Axes = None, *, keepdims: bool = False) -> Value:
    """The greatest element less the least."""
    x = asvalue(a)
    return emit(
        ops.Sub(),
        _reduce(ops.ReduceMax, x, axis, keepdims),
        _reduce(ops.ReduceMin, x, axis, keepdims),
    )


@recorded
def any(
    a: Operand, axis: Axes = None, *, keepdims: bool = False, where: Operand | None = None
) -> Value:
    """Whether some element is nonzero."""
    return _reduce(ops.ReduceAny, _truth(a), axis, keepdims, where=where)


@recorded
def all(
    a: Operand, axis: Axes = None, *, keepdims: bool = False, where: Operand | None = None
) -> Value:
    """Whether every element is nonzero."""
    return _reduce(ops.ReduceAll, _truth(a), axis, keepdims, where=where)


@recorded
def count_nonzero(a: Operand, axis: Axes = None, *, keepdims: bool = False) -> Value:
    """The number of nonzero elements, as `i32`."""
    return _reduce(ops.ReduceSum, asvalue(_truth(a), D.i32), axis, keepdims)


@recorded
def argmax(
    a: Operand, axis: int | None = None, *, keepdims: bool = False, dtype: DTypeLike = D.i32
) -> Value:
    """The index of the first NaN, or else of the first greatest element."""
    return _find(ops.Argmax, asvalue(a), axis, keepdims, dtype)


@recorded
def argmin(
    a: Operand, axis: int | None = None, *, keepdims: bool = False, dtype: DTypeLike = D.i32
) -> Value:
    """The index of the first NaN, or else of the first least element."""
    return _find(ops.Argmin, asvalue(a), axis, keepdims, dtype)


@recorded
def mean(
    a: Operand,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
    where: Operand | None = None,
) -> Value:
    """The arithmetic mean; NaN for no elements. `dtype` must be a float or complex."""
    x, result = _sample(a, dtype)
    return asvalue(_average(x, axis, keepdims, _mask(where, x)), result)


@recorded
def var(
    a: Operand,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    where: Operand | None = None,
) -> Value:
    """The sum of squared distances from the mean, over their number less `ddof`."""
    x, result = _sample(a, dtype)
    return asvalue(_variance(x, axis, keepdims, where, ddof), D.real_part(result))


@recorded
def std(
    a: Operand,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    where: Operand | None = None,
) -> Value:
    """The square root of `var`."""
    x, result = _sample(a, dtype)
    return asvalue(emit(ops.Sqrt(), _variance(x, axis, keepdims, where, ddof)), D.real_part(result))


@recorded
def cumsum(a: Operand, axis: int | None = None, dtype: DTypeLike | None = None) -> Value:
    """The running sum, in the dtype that `sum` would use. With no axis, `a` is flattened."""
    x, along = along_axis(accumulator(a, dtype), axis)
    return emit(ops.CumMax(along) if x.dtype == D.bool_ else ops.CumSum(along), x)


@recorded
def cumprod(a: Operand, axis: int | None = None, dtype: DTypeLike | None = None) -> Value:
    """The running product, in the dtype that `sum` would use. With no axis, `a` is flattened."""
    x, along = along_axis(accumulator(a, dtype), axis)
    return emit(ops.CumMin(along) if x.dtype == D.bool_ else ops.CumProd(along), x)


_PAIRWISE = {
    monoid_of(op): op() for op in (ops.Add, ops.Mul, ops.Or, ops.And, ops.Maximum, ops.Minimum)
}


def _reduce(
    op: type[Reduction],
    x: Value,
    axis: Axes,
    keepdims: bool,
    initial: Operand | None = None,
    where: Operand | None = None,
) -> Value:
    """A reduction with all of NumPy's options."""
    axes, c = tuple(sorted(as_axes(axis, x.ndim))), Constraints()
    c.kind(None, x.dtype, kinds_of(op))
    start = None if initial is None else asvalue(initial, x.dtype)
    monoid = monoid_of(op) or Monoid.SUM
    extreme = monoid in (Monoid.MAX, Monoid.MIN)  # NumPy gives these no identity.
    filler = start if extreme else monoid.identity(x.dtype.storage)
    if filler is None:
        require_nonempty(c, None, x.shape, axes)
    if (mask := _mask(where, x)) is not None:
        if filler is None:
            raise ArgumentError.InvalidValue("initial", "given along with where", "None")
        x = emit(ops.Select(), mask, x, _like(filler, x))
    result = emit(op(axes), x) if axes else x
    add_guards(c.guards, on=result)
    if start is not None:
        c.rank(None, "initial", start.ndim, 0)
        result = emit(_PAIRWISE[monoid], result, _like(start, result))
    return _keep(result, x, axes, keepdims)


def _find(
    op: type[IndexReduction], x: Value, axis: int | None, keepdims: bool, dtype: DTypeLike
) -> Value:
    operand, along = along_axis(x, axis)
    index = emit(op(along, D.as_dtype(dtype)), operand)
    return _keep(index, x, as_axes(axis, x.ndim), keepdims)


def _keep(result: Value, x: Value, axes: Sequence[int], keepdims: bool) -> Value:
    """`result`, with the reduced axes of `x` put back at extent 1 if `keepdims`."""
    if not as_flag(keepdims, "keepdims") or not axes:
        return result
    shape = tuple(1 if axis in axes else extent for axis, extent in enumerate(x.shape))
    return emit(ops.BroadcastInDim(shape, _others(axes, x)), result)


def _others(axes: Sequence[int], x: Value) -> tuple[int, ...]:
    return tuple(axis for axis in range(x.ndim) if axis not in axes)


def _like(operand: Operand, x: Value) -> Value:
    """An operand with the dtype and shape of `x`."""
    return broadcast(asvalue(operand, x.dtype), x.shape)


def _mask(where: Operand | None, x: Value) -> Value | None:
    if where is None:
        return None
    mask = asvalue(where)
    Constraints().dtype(None, "where", mask.dtype, D.bool_)
    return broadcast(mask, x.shape)


def _truth(a: Operand) -> Value:
    return asvalue(asvalue(a), D.bool_)


def accumulator(a: Operand, dtype: DTypeLike | None) -> Value:
    """An operand in the dtype in which it is summed."""
    x = asvalue(a)
    if dtype is not None:
        return asvalue(x, D.as_dtype(dtype))
    if x.dtype.kind in D.BITS and x.dtype.itemsize < 4:
        return asvalue(x, D.u32 if x.dtype.kind == "unsigned" else D.i32)
    return x


def _sample(a: Operand, dtype: DTypeLike | None) -> tuple[Value, DType]:
    """An operand in the dtype in which its statistics are computed, and the dtype they get."""
    x = asvalue(a)
    result = inexact(x.dtype) if dtype is None else D.as_dtype(dtype)
    Constraints().kind(None, result, ["complex"] if x.dtype.kind == "complex" else D.INEXACT)
    return asvalue(x, D.f32 if result.itemsize < 4 else result), result


def _average(x: Value, axis: Axes, keepdims: bool, mask: Value | None, ddof: float = 0) -> Value:
    """The sum over the number of terms less `ddof`, or over 0 if that is negative."""
    total = _reduce(ops.ReduceSum, x, axis, keepdims, where=mask)
    count: Extent | Value
    if mask is None:
        count = product(x.shape[each] for each in as_axes(axis, x.ndim))
    else:
        count = _reduce(ops.ReduceSum, asvalue(mask, D.i32), axis, keepdims)
    divisor = asvalue(count, x.dtype)
    if ddof:
        divisor = emit(ops.Sub(), divisor, _like(ddof, divisor))
        divisor = emit(ops.Maximum(), divisor, _like(0, divisor))
    return emit(ops.Div(), total, _like(divisor, total))


def _variance(x: Value, axis: Axes, keepdims: bool, where: Operand | None, ddof: float) -> Value:
    if isinstance(ddof, bool) or not isinstance(ddof, int | float | np.integer | np.floating):
        raise ArgumentError.WrongType("ddof", "a real number", describe(ddof))
    mask, axes = _mask(where, x), as_axes(axis, x.ndim)
    centre = _average(x, axes, False, mask)
    if axes:
        centre = emit(ops.BroadcastInDim(x.shape, _others(axes, x)), centre)
    distance = emit(ops.Sub(), x, centre)
    if mask is not None:  # Before squaring, or a NaN that is left out would reach the gradient.
        distance = emit(ops.Select(), mask, distance, _like(0, distance))
    if x.dtype.kind == "complex":
        square = emit(ops.Real(), emit(ops.Mul(), distance, emit(ops.Conj(), distance)))
    else:
        square = emit(ops.Mul(), distance, distance)
    return _average(square, axes, keepdims, mask, ddof)
