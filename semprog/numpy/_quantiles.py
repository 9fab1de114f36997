"""Medians, quantiles and interpolation: points on the line between two neighbours in an order."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Literal, TypeAlias

import numpy as np

from semprog import ops
from semprog.errors import ArgumentError
from semprog.errors.base import describe
from semprog.ir.arrays import as_literal, is_array
from semprog.ir.constraints import Constraints
from semprog.ir.value import Operand, Value
from semprog.numpy import _logic as L
from semprog.numpy import _reduction as R
from semprog.numpy._applying import checked, widened
from semprog.numpy._arithmetic import clip, floor, maximum, minimum, rint, stop_gradient
from semprog.numpy._guards import require
from semprog.numpy._indexing import take_along_axis
from semprog.numpy._joining import appended, joined
from semprog.numpy._literals import is_number
from semprog.numpy._options import as_choice, as_flag
from semprog.numpy._promotion import as_axes, asvalue, broadcast, inexact, promote, result_dtype
from semprog.numpy._recording import current, emit, recorded
from semprog.numpy._reduction import Axes
from semprog.numpy._reshaping import expand_dims, lines_along, moveaxis, ravel, reshaped
from semprog.numpy._sorting import searchsorted
from semprog.types import max_dim
from semprog.types.dtypes import FLOAT, REAL, WIDE, f32, f64, i32

Method: TypeAlias = Literal["linear", "lower", "higher", "midpoint", "nearest"]

_Places: TypeAlias = Callable[[Value], tuple[Value, Value]]
"""From the index of a line's last element: indices, and how far beyond each the result lies."""

_WEIGHTS: dict[Method, Callable[[Value, Value], Value]] = {
    "linear": lambda place, below: place - below,
    "lower": lambda place, below: below * 0,
    "higher": lambda place, below: asvalue(place > below, place.dtype),
    "midpoint": lambda place, below: asvalue(place > below, place.dtype) / 2,
    "nearest": lambda place, below: rint(place) - below,
}
"""The weight of the upper neighbour, from a place in the order and the whole number below it."""


@recorded
def median(a: Operand, axis: Axes = None, *, keepdims: bool = False) -> Value:
    """The middle element as a float, or the mean of the two. NaN if one is NaN, or for none."""
    return _median(a, axis, keepdims, skip_nan=False)


@recorded
def nanmedian(a: Operand, axis: Axes = None, *, keepdims: bool = False) -> Value:
    """The `median` of the elements that are not NaN."""
    return _median(a, axis, keepdims, skip_nan=True)


@recorded
def quantile(
    a: Operand, q: Operand, axis: Axes = None, *, method: Method = "linear", keepdims: bool = False
) -> Value:
    """The float below which a fraction `q` of the elements lies. The axes of `q` come first.

    It is NaN if an element is, if there is none, or if `q` is a value outside 0 to 1.
    """
    return _quantile(a, q, axis, method, keepdims, skip_nan=False)


@recorded
def nanquantile(
    a: Operand, q: Operand, axis: Axes = None, *, method: Method = "linear", keepdims: bool = False
) -> Value:
    """The `quantile` of the elements that are not NaN."""
    return _quantile(a, q, axis, method, keepdims, skip_nan=True)


def _median(a: Operand, axis: Axes, keepdims: bool, *, skip_nan: bool) -> Value:
    (given,) = checked(FLOAT, a, to_inexact=True)
    x = widened(given)

    def places(last: Value) -> tuple[Value, Value]:
        return last // 2, asvalue(last % 2, x.dtype) / 2

    return asvalue(_in_order(x, axis, places, keepdims, skip_nan)[0], given.dtype)


def _quantile(
    a: Operand, q: Operand, axis: Axes, method: Method, keepdims: bool, *, skip_nan: bool
) -> Value:
    weight_of = _WEIGHTS[as_choice(method, "method", _WEIGHTS)]
    (given,) = checked(FLOAT, a, to_inexact=True)
    x, wanted = promote(widened(given), q)
    Constraints().kind(None, x.dtype, FLOAT)
    _check_fractions(q)
    valid = (wanted >= 0) & (wanted <= 1)
    fractions = ravel(L.where(valid, wanted, 0))

    def places(last: Value) -> tuple[Value, Value]:
        place = fractions * last
        if method != "linear" and x.dtype is f32:
            place = _snapped(place)
        below = floor(place)
        # A float may not hold `last`, but 1 must give the greatest element.
        index = L.where(fractions < 1, minimum(asvalue(below, i32), last), last)
        return index, weight_of(place, below)

    found = _in_order(x, axis, places, keepdims, skip_nan)
    rest = found.shape[1:]
    valid = reshaped(valid, (*wanted.shape, *[1] * len(rest)))
    result = L.where(valid, reshaped(found, (*wanted.shape, *rest)), math.nan)
    return result if x.dtype in WIDE else asvalue(result, given.dtype)


def _snapped(place: Value) -> Value:
    """A place within rounding of a multiple of a half is that multiple, as 0.59 of 100 is 59."""
    nearest = rint(2 * place) / 2
    return L.where(abs(place - nearest) <= place * 2**-23, nearest, place)


def _check_fractions(q: object) -> None:
    if is_number(q) or isinstance(q, list | tuple) or is_array(q):
        fractions = as_literal(q)
        if not np.all((fractions >= 0) & (fractions <= 1)):
            raise ArgumentError.InvalidValue("q", "between 0 and 1", describe(q))


def _in_order(x: Value, axis: Axes, places: _Places, keepdims: bool, skip_nan: bool) -> Value:
    """What lies at some places among the sorted elements, along a new first axis."""
    axes = as_axes(axis, x.ndim)
    lines = lines_along(x, axes)
    along = lines.ndim - 1
    count = R.count_nonzero(~L.isnan(lines), along, keepdims=True)
    last = maximum(count - 1, 0)
    index, weight = places(last)
    ordered = appended(emit(ops.Sort(along), lines), math.nan)  # What an empty line gives.
    low, high = (take_along_axis(ordered, i) for i in (index, minimum(index + 1, last)))
    result = _between(low, high, weight)
    if not skip_nan:
        result = L.where(count < lines.shape[along], math.nan, result)
    result = moveaxis(result, along, 0)
    return expand_dims(result, [i + 1 for i in axes]) if as_flag(keepdims, "keepdims") else result


def _between(low: Value, high: Value, weight: Value) -> Value:
    """The point at `weight` on the line from `low` to `high`. It is exact at both ends."""
    gap = high - low
    finite = L.isfinite(gap)
    gap = L.where(finite, gap, 0)
    along = L.where(weight < 0.5, low + weight * gap, high - (1 - weight) * gap)
    fixed = stop_gradient(weight)
    mixed = L.where(fixed > 0, high, 0) * fixed + L.where(fixed < 1, low, 0) * (1 - fixed)
    return L.where(finite, along, mixed)


@recorded
def interp(
    x: Operand,
    xp: Operand,
    fp: Operand,
    left: Operand | None = None,
    right: Operand | None = None,
    period: Operand | None = None,
) -> Value:
    """At `x`, the straight lines through the points `(xp, fp)`, or NaN if there are none.

    `xp` must ascend. Beyond it the result is `left` or `right`, by default the nearest of `fp`.
    With a `period` the points repeat instead, and may come in any order.
    """
    x, xp, fp = (asvalue(v) if is_array(v) else v for v in (x, xp, fp))
    dtype = result_dtype(1.0, *(inexact(v.dtype) for v in (x, xp, fp) if isinstance(v, Value)))
    zero = asvalue(0, f64 if dtype in WIDE else f32)
    _, at, knots = promote(zero, x, xp)
    _, heights = promote(zero, fp)
    c = Constraints()
    c.kind(None, at.dtype, REAL)
    c.rank(None, "xp", knots.ndim, 1)
    c.rank(None, "fp", heights.ndim, 1)
    require(heights.size, "==", knots.size, "xp and fp must be equally long")
    if period is not None:
        at, knots, heights = _periodic(at, knots, broadcast(heights, knots.shape), period)
        left = right = None
    result = _interpolated(at, knots, heights, left, right)
    return asvalue(result, dtype) if dtype.kind == result.dtype.kind else result


def _periodic(x: Value, xp: Value, fp: Value, period: Operand) -> tuple[Value, Value, Value]:
    """All within one period, with the last point repeated before it and the first after it."""
    if is_number(period) and period == 0:
        raise ArgumentError.InvalidValue("period", "other than 0", describe(period))
    length = abs(asvalue(period, x.dtype))
    Constraints().rank(None, "period", length.ndim, 0)
    xp, fp = current().add_op(ops.Sort(0), xp % length, fp)
    around = joined([xp[-1:] - length, xp, xp[:1] + length], 0)
    return x % length, around, joined([fp[-1:], fp, fp[:1]], 0)


def _interpolated(
    x: Value, xp: Value, fp: Value, left: Operand | None, right: Operand | None
) -> Value:
    last = asvalue(max_dim(xp.size - 1, 0))
    upper = clip(searchsorted(xp, x, "right"), 1, last)
    lower = maximum(upper - 1, 0)
    xp, fp = appended(xp, math.nan), appended(fp, math.nan)
    start, end = xp[lower], xp[upper]
    before, after = x < start, x > end
    sloped = (end > start) & ~before & ~after
    weight = L.where(sloped, x - start, 0) / L.where(sloped, end - start, 1)
    result = _between(fp[lower], fp[upper], L.where(sloped, weight, ~before))
    for outside, given in ((before, left), (after, right)):
        if given is not None:
            result = L.where(outside, broadcast(asvalue(given, fp.dtype), x.shape), result)
    return L.where(L.isnan(x), math.nan, result)
