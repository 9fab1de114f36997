"""Tensors as sets: their distinct elements, and membership."""

from __future__ import annotations

import math
from functools import reduce
from typing import Any, overload

from semprog import ops
from semprog.ir.value import Operand, Value
from semprog.numpy import _logic as L
from semprog.numpy import _reduction as R
from semprog.numpy._creation import zeros
from semprog.numpy._dynamic import nonzero
from semprog.numpy._indices import gather
from semprog.numpy._joining import appended, unstack
from semprog.numpy._manipulation import diff
from semprog.numpy._options import as_flag
from semprog.numpy._promotion import asvalue
from semprog.numpy._ranges import arange
from semprog.numpy._recording import current, emit, recorded
from semprog.numpy._reshaping import along_axis, lines_along, ravel, reshaped
from semprog.numpy._sorting import searchsorted
from semprog.types.dims import proves
from semprog.types.dtypes import bool_

_FEW = 64
"""Up to so many elements, comparing with each is faster than sorting."""


@overload
def unique(ar: Operand, *, axis: int | None = None, equal_nan: bool = True) -> Value: ...
@overload
def unique(
    ar: Operand,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
) -> Any: ...
@recorded
def unique(
    ar: Operand,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
) -> Value | tuple[Value, ...]:
    """The distinct elements, ascending, or the distinct slices along `axis`. Their number is a cut.

    On request there follow the index of the first of each, the indices that rebuild `ar` from them,
    and how often each occurs. Slices must have a literal size, and one with a NaN equals no other.
    """
    given = asvalue(ar)
    x, along = along_axis(given, axis)
    order, is_new = _runs(x, along, as_flag(equal_nan, "equal_nan") and x.ndim == 1)
    (starts,) = nonzero(is_new)
    firsts = gather(order, {0: starts}, starts.shape, 0)
    results = [gather(x, {along: firsts}, firsts.shape, along)]
    if as_flag(return_index, "return_index"):
        results.append(firsts)
    if as_flag(return_inverse, "return_inverse"):
        _, inverse = current().add_op(ops.Sort(0), order, R.cumsum(is_new) - 1)
        results.append(reshaped(inverse, given.shape) if axis is None else inverse)
    if as_flag(return_counts, "return_counts"):
        results.append(diff(starts, append=order.size))
    return results[0] if len(results) == 1 else tuple(results)


def _runs(x: Value, axis: int, equal_nan: bool) -> tuple[Value, Value]:
    """The order that sorts the slices along an axis, and where in it a run of equal ones starts."""
    places = arange(x.shape[axis])
    if x.dtype.kind == "complex" and equal_nan:  # So that all NaNs sort together, and last.
        x = L.where(L.isnan(x), complex(math.nan, math.nan), x)
    rows = lines_along(x, [each for each in range(x.ndim) if each != axis])
    keys = unstack(rows, axis=1) or [zeros(places.shape, bool_)]
    *ordered, order = current().add_op(ops.Sort(0, len(keys)), *keys, places)

    def changes(key: Value) -> Value:
        previous = emit(ops.Pad((1,), (-1,), (0,)), key, zeros((), key.dtype))
        differs = L.not_equal(key, previous)
        return differs & ~L.isnan(previous) if equal_nan else differs

    return order, reduce(L.logical_or, map(changes, ordered), L.equal(places, 0))


@recorded
def isin(
    element: Operand, test_elements: Operand, assume_unique: bool = False, invert: bool = False
) -> Value:
    """Whether each element equals one of `test_elements`. `assume_unique` changes nothing."""
    as_flag(assume_unique, "assume_unique")
    x, tests = L.comparable(element, test_elements)
    table = ravel(tests)
    if proves(table.size, "<=", _FEW):
        found = R.any(L.equal(reshaped(x, (*x.shape, 1)), table), -1)
    else:
        key = x.dtype if x.dtype == table.dtype else L.unsigned_for(x, table)
        keys, table = current().add_op(ops.Sort(0), asvalue(table, key), table)
        place = searchsorted(keys, asvalue(x, key))
        found = (place < table.size) & L.equal(x, appended(table, 0)[place])
    return ~found if as_flag(invert, "invert") else found
