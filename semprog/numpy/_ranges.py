"""Evenly spaced numbers. A short range with literal ends is a constant; any other is computed."""

from __future__ import annotations

import math
from collections.abc import Iterable
from fractions import Fraction
from typing import Any, TypeAlias, TypeGuard

import numpy as np

from semprog import ops
from semprog.errors import ArgumentError, InferenceError
from semprog.errors.base import describe
from semprog.ir.arrays import as_literal
from semprog.ir.constraints import Constraints
from semprog.ir.op import Op
from semprog.ir.value import Operand, Value
from semprog.numpy._guards import require
from semprog.numpy._literals import cast, cast_number, is_number
from semprog.numpy._options import as_flag
from semprog.numpy._promotion import (
    asvalue,
    broadcast,
    broadcast_shapes,
    extent_of,
    inexact,
    result_dtype,
)
from semprog.numpy._recording import current, emit, recorded
from semprog.numpy._reshaping import moveaxis
from semprog.types import Dim, DType, DTypeLike, Extent, ExtentLike, Guard
from semprog.types.dims import is_extent, max_dim, proves
from semprog.types.dtypes import INEXACT, INTEGER, NUMBER, as_dtype, c128, f32, f64, i32
from semprog.types.formulas import Symbolic

Bound: TypeAlias = ExtentLike | float

_LONGEST_CONSTANT = 1024


@recorded
def arange(
    start: Bound,
    stop: Bound | None = None,
    step: Bound | None = None,
    dtype: DTypeLike | None = None,
) -> Value:
    """The numbers from `start` in steps of `step`, short of `stop`; `arange(n)` counts from 0.

    An integer dtype must hold them all. A symbolic step is guarded to have one sign. Beside a
    symbolic bound a float is read as the decimal that it prints as, so that `arange(0, n, 0.1)`
    has `10 * n` elements.
    """
    given = (0, start) if stop is None else (start, stop)
    first, limit, stride = bounds = [_bound(x) for x in (*given, 1 if step is None else step)]
    whole = all(map(is_extent, bounds))
    element = as_dtype(dtype) if dtype is not None else i32 if whole else f32
    Constraints().kind(None, element, NUMBER if whole else INEXACT)
    count = _count(first, limit, stride)
    if (first, stride) != (0, 1) and _is_short(count) and not _symbolic(bounds):
        return current().constant(as_literal([first + i * stride for i in range(count)], element))
    if element.kind in INTEGER:
        return _integer_range(first, stride, count, element)
    if (first, stride) == (0, 1):
        return emit(ops.Iota(element, (count,)))
    wide = result_dtype(element, f32)
    return asvalue(_ramp(emit(ops.Iota(wide, (count,))), first, stride), element)


def _bound(bound: object) -> Any:
    if isinstance(bound, str) or is_extent(bound):
        return extent_of(bound)
    if not isinstance(bound, float | np.floating):
        raise ArgumentError.WrongType("a bound or step", "a real number or a Dim", describe(bound))
    if not math.isfinite(bound):
        raise ArgumentError.InvalidValue("a bound or step", "finite", describe(bound))
    return float(bound)


def _count(*bounds: Any) -> Extent:
    """The length of the range with this start, stop and step."""
    start, stop, step = bounds
    if step == 0:
        raise ArgumentError.InvalidValue("step", "other than 0", "0")
    if not all(map(is_extent, bounds)) and not _symbolic(bounds):
        return math.ceil(min(max((stop - start) / step, 0), 2**63))
    exact = [Fraction(repr(x)) if isinstance(x, float) else x for x in bounds]
    scale = math.lcm(*(x.denominator for x in exact if isinstance(x, Fraction)))
    start, stop, step = (x * scale if isinstance(x, Dim) else int(x * scale) for x in exact)
    span, step = (start - stop, -step) if proves(step, "<=", 0) else (stop - start, step)
    require(step, ">=", 1, "a step must not be 0")
    return max_dim((span + step - 1) // step, 0)


def _is_short(count: Extent) -> TypeGuard[int]:
    return isinstance(count, int) and count <= _LONGEST_CONSTANT


def _integer_range(start: Extent, step: Extent, count: Extent, dtype: DType) -> Value:
    """Counts up or down. Arithmetic wraps, so it is enough that the two ends fit in `dtype`."""
    limits, last, falling = (
        np.iinfo(dtype.storage),
        start + (count - 1) * step,
        proves(step, "<=", 0),
    )
    fits = Guard(last, ">=", limits.min) if falling else Guard(last, "<=", limits.max)
    if fits.decide() is False:
        raise InferenceError.ExtentMismatch(f"{dtype} must hold every number of the range", fits)
    counts = emit(ops.Iota(dtype, (count,)))
    current().guard(counts, fits)
    if falling:
        return _apply(ops.Sub(), start, _ramp(counts, 0, -step))
    return _ramp(counts, start, step)


def _ramp(counts: Value, start: Extent | float, step: Extent | float) -> Value:
    """`start + counts * step`."""
    scaled = counts if step == 1 else _apply(ops.Mul(), step, counts)
    return scaled if start == 0 else _apply(ops.Add(), start, scaled)


def _apply(op: Op, x: object, y: Value) -> Value:
    """A binary op, with `x` brought to the type of `y`."""
    return emit(op, broadcast(asvalue(x, y.dtype), y.shape), y)


@recorded
def linspace(
    start: Operand,
    stop: Operand,
    num: ExtentLike = 50,
    endpoint: bool = True,
    *,
    dtype: DTypeLike | None = None,
    axis: int = 0,
) -> Value:
    """`num` evenly spaced numbers from `start` to `stop`, which is the last if `endpoint` is set.

    The two may be tensors; the numbers then lie along a new `axis`. An integer dtype rounds down,
    and needs all three to be literal numbers.
    """
    as_flag(endpoint, "endpoint")
    count = extent_of(num)
    Constraints().extents(None, [count])
    ends: list[Any] = [
        x if is_number(x) or isinstance(x, Symbolic) else asvalue(x) for x in (start, stop)
    ]
    natural = inexact(result_dtype(*ends))
    element = natural if dtype is None else as_dtype(dtype)
    literal = all(map(is_number, ends)) and isinstance(count, int)
    kinds = ("complex",) if natural.kind == "complex" else NUMBER if literal else INEXACT
    Constraints().kind(None, element, kinds)
    if literal and (_is_short(count) or element.kind in INTEGER):
        low, high = as_literal(ends, c128 if natural.kind == "complex" else f64)
        with np.errstate(all="ignore"):
            numbers = np.linspace(low, high, int(count), endpoint)
        if element.kind in INTEGER:
            numbers = as_literal([cast_number(x, element) for x in np.floor(numbers)], element)
        return moveaxis(cast(numbers, element), 0, axis)
    wide = result_dtype(natural, element, f32)
    first, last = (asvalue(x, wide) for x in ends)
    return moveaxis(asvalue(_interpolate(first, last, count, endpoint), element), 0, axis)


def _interpolate(start: Value, stop: Value, count: Extent, endpoint: bool) -> Value:
    """`linspace` along a new first axis. The endpoint is `stop` itself, not a rounded sum."""
    shape, intervals = broadcast_shapes(start.shape, stop.shape), max_dim(count - int(endpoint), 1)
    span = _apply(ops.Sub(), stop, broadcast(start, shape))
    step = emit(ops.Div(), span, broadcast(asvalue(intervals, span.dtype), shape))
    counts = emit(ops.Iota(span.dtype, (count, *shape)))
    numbers = _apply(ops.Add(), start, _apply(ops.Mul(), step, counts))
    if not endpoint:
        return numbers
    at_end = _apply(ops.Compare("eq"), intervals, emit(ops.Iota(i32, numbers.shape)))
    return emit(ops.Select(), at_end, broadcast(stop, numbers.shape), numbers)


def _symbolic(bounds: Iterable[object]) -> bool:
    return any(isinstance(bound, Dim) for bound in bounds)
