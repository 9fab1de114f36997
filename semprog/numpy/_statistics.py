"""Weighted means, and the reductions that leave NaN out."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Literal, overload

from semprog import ops
from semprog.ir.constraints import Constraints
from semprog.ir.value import Operand, Value
from semprog.numpy import _logic as L
from semprog.numpy import _reduction as R
from semprog.numpy._applying import checked, widened
from semprog.numpy._arithmetic import fmax, fmin
from semprog.numpy._creation import ones_like
from semprog.numpy._guards import add_guards
from semprog.numpy._options import as_flag
from semprog.numpy._promotion import as_axes, asvalue, broadcast, promote
from semprog.numpy._recording import emit, recorded
from semprog.numpy._reduction import Axes
from semprog.numpy._reshaping import permuted
from semprog.types import DTypeLike
from semprog.types.dtypes import INEXACT, ORDERED, bool_


@overload
def average(
    a: Operand,
    axis: Axes = None,
    weights: Operand | None = None,
    returned: Literal[False] = False,
    *,
    keepdims: bool = False,
) -> Value: ...
@overload
def average(
    a: Operand,
    axis: Axes = None,
    weights: Operand | None = None,
    *,
    returned: Literal[True],
    keepdims: bool = False,
) -> tuple[Value, Value]: ...
@recorded
def average(
    a: Operand,
    axis: Axes = None,
    weights: Operand | None = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Value | tuple[Value, Value]:
    """The weighted mean, and if `returned`, the sum of the weights too.

    `weights` has the shape of `a`, or of its axes that `axis` names. If they sum to 0, the mean is
    NaN or infinite.
    """
    x, *given = promote(a, *([] if weights is None else [weights]), to_inexact=True)
    spread = widened(_along(given[0], x, axis) if given else ones_like(x))
    total = R.sum(spread, axis, keepdims=keepdims)
    mean = asvalue(R.sum(widened(x) * spread, axis, keepdims=keepdims) / total, x.dtype)
    return (mean, asvalue(total, x.dtype)) if as_flag(returned, "returned") else mean


def _along(weights: Value, x: Value, axis: Axes) -> Value:
    """The weights in the shape of `x`."""
    axes = as_axes(None if weights.ndim == x.ndim else axis, x.ndim)
    c = Constraints()
    c.shape(None, "weights", weights.shape, tuple(x.shape[each] for each in axes))
    add_guards(c.guards)
    ascending = permuted(weights, [axes.index(each) for each in sorted(axes)])
    return emit(ops.BroadcastInDim(x.shape, tuple(sorted(axes))), ascending)


@recorded
def nansum(
    a: Operand,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
    initial: Operand | None = None,
    where: Operand | None = None,
) -> Value:
    """`sum`, with 0 for each NaN."""
    return R.sum(_filled(a, 0), axis, dtype, keepdims=keepdims, initial=initial, where=where)


@recorded
def nanprod(
    a: Operand,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
    initial: Operand | None = None,
    where: Operand | None = None,
) -> Value:
    """`prod`, with 1 for each NaN."""
    return R.prod(_filled(a, 1), axis, dtype, keepdims=keepdims, initial=initial, where=where)


@recorded
def nancumsum(a: Operand, axis: int | None = None, dtype: DTypeLike | None = None) -> Value:
    """`cumsum`, with 0 for each NaN."""
    return R.cumsum(_filled(a, 0), axis, dtype)


@recorded
def nancumprod(a: Operand, axis: int | None = None, dtype: DTypeLike | None = None) -> Value:
    """`cumprod`, with 1 for each NaN."""
    return R.cumprod(_filled(a, 1), axis, dtype)


@recorded
def nanmax(
    a: Operand,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    initial: Operand | None = None,
    where: Operand | None = None,
) -> Value:
    """The `max` of the elements that are not NaN, or NaN if all are."""
    return _extreme(a, axis, keepdims, initial, where, greatest=True)


@recorded
def nanmin(
    a: Operand,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    initial: Operand | None = None,
    where: Operand | None = None,
) -> Value:
    """The `min` of the elements that are not NaN, or NaN if all are."""
    return _extreme(a, axis, keepdims, initial, where, greatest=False)


@recorded
def nanargmax(a: Operand, axis: int | None = None, *, keepdims: bool = False) -> Value:
    """The index of the first greatest element that is not NaN, or -1 if all are."""
    return _index_of(nanmax, asvalue(a), axis, keepdims)


@recorded
def nanargmin(a: Operand, axis: int | None = None, *, keepdims: bool = False) -> Value:
    """The index of the first least element that is not NaN, or -1 if all are."""
    return _index_of(nanmin, asvalue(a), axis, keepdims)


@recorded
def nanmean(
    a: Operand,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
    where: Operand | None = None,
) -> Value:
    """The `mean` of the elements that are not NaN."""
    x = asvalue(a)
    return R.mean(x, axis, dtype, keepdims=keepdims, where=_present(x, where))


@recorded
def nanvar(
    a: Operand,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    where: Operand | None = None,
) -> Value:
    """The `var` of the elements that are not NaN, or NaN if they are no more than `ddof`."""
    return _spread(R.var, asvalue(a), axis, dtype, ddof, keepdims, where)


@recorded
def nanstd(
    a: Operand,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    where: Operand | None = None,
) -> Value:
    """The square root of `nanvar`."""
    return _spread(R.std, asvalue(a), axis, dtype, ddof, keepdims, where)


def _filled(a: Operand, number: float) -> Value:
    x = asvalue(a)
    return L.where(L.isnan(x), number, x) if x.dtype.kind in INEXACT else x


def _present(x: Value, where: Operand | None) -> Value:
    """Which elements count."""
    if where is None:
        return ~L.isnan(x)
    mask = asvalue(where)
    Constraints().dtype(None, "where", mask.dtype, bool_)
    return ~L.isnan(x) & broadcast(mask, x.shape)


def _extreme(
    a: Operand,
    axis: Axes,
    keepdims: bool,
    initial: Operand | None,
    where: Operand | None,
    *,
    greatest: bool,
) -> Value:
    reduce, pairwise, worst = (R.max, fmax, -math.inf) if greatest else (R.min, fmin, math.inf)
    (x,) = checked(ORDERED, a)
    if x.dtype.kind != "float":
        return reduce(x, axis, keepdims=keepdims, initial=initial, where=where)
    start = None if initial is None else worst
    found = reduce(_filled(x, worst), axis, keepdims=keepdims, initial=start, where=where)
    found = L.where(R.any(_present(x, where), axis, keepdims=keepdims), found, math.nan)
    if initial is None:
        return found
    given = asvalue(initial, x.dtype)
    Constraints().rank(None, "initial", given.ndim, 0)
    return pairwise(found, given)


def _index_of(extreme: Callable[..., Value], x: Value, axis: int | None, keepdims: bool) -> Value:
    reached = L.equal(x, extreme(x, axis, keepdims=True))
    first = R.argmax(reached, axis, keepdims=keepdims)
    return L.where(R.any(reached, axis, keepdims=keepdims), first, -1)


def _spread(
    measure: Callable[..., Value],
    x: Value,
    axis: Axes,
    dtype: DTypeLike | None,
    ddof: float,
    keepdims: bool,
    where: Operand | None,
) -> Value:
    present = _present(x, where)
    result = measure(x, axis, dtype, ddof=ddof, keepdims=keepdims, where=present)
    return L.where(R.count_nonzero(present, axis, keepdims=keepdims) > ddof, result, math.nan)
