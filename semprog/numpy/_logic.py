"""Comparisons, tests, selection, and functions of bits."""

import math
from collections.abc import Sequence
from typing import Literal, overload

import numpy as np

from semprog import ops
from semprog.errors import ArgumentError
from semprog.ir.arrays import as_literal, is_array
from semprog.ir.constraints import Constraints
from semprog.ir.value import Operand, Value
from semprog.numpy import _reduction as R
from semprog.numpy._applying import apply, apply_inexact, checked, numbers
from semprog.numpy._dynamic import nonzero
from semprog.numpy._joining import listed
from semprog.numpy._options import as_flag
from semprog.numpy._promotion import (
    asvalue,
    broadcast,
    broadcast_all,
    inexact,
    promote,
    result_dtype,
)
from semprog.numpy._recording import emit, recorded
from semprog.types import DType
from semprog.types.dtypes import (
    INEXACT,
    INTEGER,
    ORDERED,
    as_dtype,
    bool_,
)

_Direction = Literal["eq", "ne", "lt", "le", "gt", "ge"]


def _compare(direction: _Direction, x1: Operand, x2: Operand) -> Value:
    op = ops.Compare(direction)
    x1, x2 = comparable(x1, x2)
    if x1.dtype == x2.dtype:
        return emit(op, *broadcast_all([x1, x2]))
    # A negative number is less than any unsigned one, and all others fit the unsigned dtype.
    first_signed = x1.dtype.kind == "signed"
    unsigned = unsigned_for(x1, x2)
    if_negative = direction in (("ne", "lt", "le") if first_signed else ("ne", "gt", "ge"))
    otherwise = apply(op, asvalue(x1, unsigned), asvalue(x2, unsigned))
    return where(less(x1 if first_signed else x2, 0), np.bool_(if_negative), otherwise)


def comparable(x1: Operand, x2: Operand) -> list[Value]:
    """The operands promoted, unless they are integers whose common dtype cannot hold both."""
    x1, x2 = (asvalue(x) if is_array(x) else x for x in (x1, x2))
    dtypes = {dtype.kind: dtype for dtype in map(_tensor_dtype, (x1, x2)) if dtype}
    mixed = dtypes.keys() == set(INTEGER)
    if mixed and result_dtype(*dtypes.values()).itemsize <= dtypes["unsigned"].itemsize:
        return [asvalue(x1), asvalue(x2)]
    return promote(x1, x2)


def _tensor_dtype(x: Operand) -> DType | None:
    if isinstance(x, list | tuple):
        return as_dtype(as_literal(x).dtype)
    return x.dtype if isinstance(x, Value) else None


def unsigned_for(*integers: Value) -> DType:
    """The unsigned dtype that is as wide as the widest of these."""
    return as_dtype(f"u{8 * max(x.dtype.itemsize for x in integers)}")


def _truth(x: Operand) -> Value:
    return asvalue(promote(x)[0], bool_)


def _never(x: Value) -> Value:
    return broadcast(asvalue(np.False_), x.shape)


@recorded
def equal(x1: Operand, x2: Operand, /) -> Value:
    """Whether the elements are equal. The operator `==` asks instead if two values are one."""
    return _compare("eq", x1, x2)


@recorded
def not_equal(x1: Operand, x2: Operand, /) -> Value:
    """Whether the elements differ."""
    return _compare("ne", x1, x2)


@recorded
def less(x1: Operand, x2: Operand, /) -> Value:
    """`x1 < x2`."""
    return _compare("lt", x1, x2)


@recorded
def less_equal(x1: Operand, x2: Operand, /) -> Value:
    """`x1 <= x2`."""
    return _compare("le", x1, x2)


@recorded
def greater(x1: Operand, x2: Operand, /) -> Value:
    """`x1 > x2`."""
    return _compare("gt", x1, x2)


@recorded
def greater_equal(x1: Operand, x2: Operand, /) -> Value:
    """`x1 >= x2`."""
    return _compare("ge", x1, x2)


@recorded
def logical_and(x1: Operand, x2: Operand, /) -> Value:
    """Whether both are nonzero."""
    return apply(ops.And(), _truth(x1), _truth(x2))


@recorded
def logical_or(x1: Operand, x2: Operand, /) -> Value:
    """Whether either is nonzero."""
    return apply(ops.Or(), _truth(x1), _truth(x2))


@recorded
def logical_xor(x1: Operand, x2: Operand, /) -> Value:
    """Whether exactly one is nonzero."""
    return apply(ops.Xor(), _truth(x1), _truth(x2))


@recorded
def logical_not(x: Operand, /) -> Value:
    """Whether `x` is zero."""
    return emit(ops.Not(), _truth(x))


@recorded
def bitwise_and(x1: Operand, x2: Operand, /) -> Value:
    """`x1 & x2`."""
    return apply(ops.And(), x1, x2)


@recorded
def bitwise_or(x1: Operand, x2: Operand, /) -> Value:
    """`x1 | x2`."""
    return apply(ops.Or(), x1, x2)


@recorded
def bitwise_xor(x1: Operand, x2: Operand, /) -> Value:
    """`x1 ^ x2`."""
    return apply(ops.Xor(), x1, x2)


@recorded
def invert(x: Operand, /) -> Value:
    """`~x`."""
    return apply(ops.Not(), x)


@recorded
def left_shift(x1: Operand, x2: Operand, /) -> Value:
    """`x1 << x2`. A count that is negative or too large shifts every bit out."""
    return emit(ops.ShiftLeft(), *numbers(x1, x2))


@recorded
def right_shift(x1: Operand, x2: Operand, /) -> Value:
    """`x1 >> x2`, which keeps the sign."""
    x, count = numbers(x1, x2)
    signed = x.dtype.kind == "signed"
    return emit(ops.ShiftRightArithmetic() if signed else ops.ShiftRightLogical(), x, count)


@recorded
def bitwise_count(x: Operand, /) -> Value:
    """The number of set bits in the magnitude, as `u8`."""
    (x,) = numbers(x)
    magnitude = emit(ops.Abs(), x) if x.dtype.kind == "signed" else x
    return asvalue(emit(ops.PopulationCount(), magnitude), as_dtype("u8"))


@overload
def where(condition: Operand, /) -> tuple[Value, ...]: ...
@overload
def where(condition: Operand, x: Operand, y: Operand, /) -> Value: ...
@recorded
def where(
    condition: Operand, x: Operand | None = None, y: Operand | None = None, /
) -> Value | tuple[Value, ...]:
    """`x` where the condition is nonzero, and `y` elsewhere. With neither, it is `nonzero`."""
    if x is None and y is None:
        return nonzero(condition)
    if x is None or y is None:
        raise ArgumentError.Signature("snp.where", "give both x and y, or neither")
    return emit(ops.Select(), *broadcast_all([_truth(condition), *promote(x, y)]))


@recorded
def select(
    condlist: Sequence[Operand] | Operand,
    choicelist: Sequence[Operand] | Operand,
    default: Operand | None = None,
) -> Value:
    """The choice of the first condition that is true, or else `default`, which is by default 0."""
    conditions, choices = listed(condlist, "condlist"), listed(choicelist, "choicelist")
    if len(conditions) != len(choices):
        expected = f"as long as condlist, {len(conditions)}"
        raise ArgumentError.InvalidValue("choicelist", expected, f"of length {len(choices)}")
    *values, result = promote(*choices, np.False_ if default is None else default)
    for condition, value in zip(map(asvalue, conditions[::-1]), values[::-1], strict=True):
        Constraints().dtype(None, "a condition", condition.dtype, bool_)
        result = where(condition, value, result)
    return result


@recorded
def isnan(x: Operand, /) -> Value:
    """Whether `x`, or either part of it, is NaN."""
    (x,) = promote(x)
    return not_equal(x, x) if x.dtype.kind in INEXACT else _never(x)


@recorded
def isinf(x: Operand, /) -> Value:
    """Whether `x`, or either part of it, is infinite."""
    (x,) = promote(x)
    if x.dtype.kind == "complex":
        return logical_or(isinf(emit(ops.Real(), x)), isinf(emit(ops.Imag(), x)))
    return equal(emit(ops.Abs(), x), math.inf) if x.dtype.kind == "float" else _never(x)


@recorded
def isposinf(x: Operand, /) -> Value:
    """Whether `x` is positive infinity."""
    return equal(checked(ORDERED, x)[0], math.inf)


@recorded
def isneginf(x: Operand, /) -> Value:
    """Whether `x` is negative infinity."""
    return equal(checked(ORDERED, x)[0], -math.inf)


@recorded
def isfinite(x: Operand, /) -> Value:
    """Whether no part of `x` is infinite or NaN."""
    (x,) = promote(x)
    if x.dtype.kind == "complex":
        return logical_and(isfinite(emit(ops.Real(), x)), isfinite(emit(ops.Imag(), x)))
    if x.dtype.kind == "float":
        return emit(ops.IsFinite(), x)
    return broadcast(asvalue(np.True_), x.shape)


@recorded
def signbit(x: Operand, /) -> Value:
    """Whether the sign bit is set, as it is for -0.0."""
    (x,) = checked(ORDERED, x)
    if x.dtype.kind == "float":
        x = emit(ops.Bitcast(as_dtype(f"i{8 * x.dtype.itemsize}")), x)
    return less(x, 0) if x.dtype.kind == "signed" else _never(x)


def _distance(a: Value, b: Value) -> Value:
    """`abs(a - b)` as a float. Integers are subtracted before they are rounded."""
    if a.dtype.kind in INEXACT:
        return emit(ops.Abs(), emit(ops.Sub(), a, b))
    gap = emit(ops.Sub(), emit(ops.Maximum(), a, b), emit(ops.Minimum(), a, b))
    return asvalue(asvalue(gap, unsigned_for(gap)), inexact(gap.dtype))


@recorded
def isclose(
    a: Operand, b: Operand, rtol: Operand = 1e-5, atol: Operand = 1e-8, equal_nan: bool = False
) -> Value:
    """Whether `abs(a - b) <= atol + rtol * abs(b)`. An infinity is close only to itself."""
    a, b = numbers(a, b)
    slack = apply(ops.Add(), atol, apply(ops.Mul(), rtol, apply_inexact(ops.Abs(), b)))
    close = logical_or(logical_and(less_equal(_distance(a, b), slack), isfinite(b)), equal(a, b))
    if as_flag(equal_nan, "equal_nan"):
        return logical_or(close, logical_and(isnan(a), isnan(b)))
    return close


@recorded
def allclose(
    a: Operand, b: Operand, rtol: Operand = 1e-5, atol: Operand = 1e-8, equal_nan: bool = False
) -> Value:
    """Whether `isclose` holds for every element, as a scalar value."""
    return R.all(isclose(a, b, rtol, atol, equal_nan))


bitwise_not = bitwise_invert = invert
bitwise_left_shift = left_shift
bitwise_right_shift = right_shift
