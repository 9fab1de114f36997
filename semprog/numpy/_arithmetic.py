"""Arithmetic, extremes, rounding, and the parts of complex numbers."""

import math

import ml_dtypes
import numpy as np

from semprog import ops
from semprog.errors import ArgumentError
from semprog.errors.argument import as_int
from semprog.ir.op import Op
from semprog.ir.value import Operand, Value
from semprog.numpy._applying import apply, apply_inexact, checked, numbers, widened
from semprog.numpy._logic import (
    bitwise_and,
    equal,
    greater,
    isfinite,
    isnan,
    less,
    logical_and,
    not_equal,
    signbit,
    where,
)
from semprog.numpy._promotion import (
    asvalue,
    broadcast,
    broadcast_all,
    promote,
    result_dtype,
)
from semprog.numpy._recording import emit, recorded, recorded_arithmetic
from semprog.types import Dim
from semprog.types.dtypes import (
    FLOAT,
    INEXACT,
    INTEGER,
    NUMBER,
    ORDERED,
    DTypeLike,
    as_dtype,
    bool_,
)
from semprog.types.formulas import Formula


@recorded_arithmetic
def add(x1: Operand, x2: Operand, /) -> Value:
    """The sum. For bools it is `or`."""
    x, y = broadcast_all(promote(x1, x2))
    return emit(ops.Or() if x.dtype is bool_ else ops.Add(), x, y)


@recorded_arithmetic
def multiply(x1: Operand, x2: Operand, /) -> Value:
    """The product. For bools it is `and`."""
    x, y = broadcast_all(promote(x1, x2))
    return emit(ops.And() if x.dtype is bool_ else ops.Mul(), x, y)


@recorded_arithmetic
def subtract(x1: Operand, x2: Operand, /) -> Value:
    """The difference."""
    return apply(ops.Sub(), x1, x2)


@recorded_arithmetic
def divide(x1: Operand, x2: Operand, /) -> Value:
    """The quotient, which is a float even for integers."""
    return apply_inexact(ops.Div(), x1, x2)


@recorded
def reciprocal(x: Operand, /) -> Value:
    """`1 / x`, which is a float even for integers."""
    return divide(1, x)


@recorded
def negative(x: Operand, /) -> Value:
    """`-x`."""
    return apply(ops.Neg(), x)


@recorded
def positive(x: Operand, /) -> Value:
    """`+x`, which is `x` itself."""
    return checked(NUMBER, x)[0]


@recorded
def square(x: Operand, /) -> Value:
    """`x * x`."""
    return emit(ops.IntegerPow(2), *numbers(x))


@recorded
def fabs(x: Operand, /) -> Value:
    """The magnitude of a real number, as a float."""
    return emit(ops.Abs(), *checked(FLOAT, x, to_inexact=True))


@recorded_arithmetic
def maximum(x1: Operand, x2: Operand, /) -> Value:
    """The greater operand, or NaN if either is NaN."""
    return apply(ops.Maximum(), x1, x2)


@recorded_arithmetic
def minimum(x1: Operand, x2: Operand, /) -> Value:
    """The lesser operand, or NaN if either is NaN."""
    return apply(ops.Minimum(), x1, x2)


@recorded
def fmax(x1: Operand, x2: Operand, /) -> Value:
    """The greater operand. A NaN loses to any number."""
    return _ignoring_nan(ops.Maximum(), x1, x2)


@recorded
def fmin(x1: Operand, x2: Operand, /) -> Value:
    """The lesser operand. A NaN loses to any number."""
    return _ignoring_nan(ops.Minimum(), x1, x2)


@recorded
def floor(x: Operand, /) -> Value:
    """The greatest whole number that is not greater, in the same dtype."""
    return _to_whole(ops.Floor(), x)


@recorded
def ceil(x: Operand, /) -> Value:
    """The least whole number that is not less, in the same dtype."""
    return _to_whole(ops.Ceil(), x)


@recorded
def rint(x: Operand, /) -> Value:
    """The nearest whole number as a float. A tie goes to the even one."""
    return round(promote(x, to_inexact=True)[0])


@recorded
def nextafter(x1: Operand, x2: Operand, /) -> Value:
    """The float next to `x1`, in the direction of `x2`."""
    return apply_inexact(ops.Nextafter(), x1, x2)


@recorded
def stop_gradient(x: Operand, /) -> Value:
    """`x`, taken to be a constant by differentiation."""
    return apply(ops.StopGradient(), x)


def _ignoring_nan(op: Op, x1: Operand, x2: Operand) -> Value:
    x, y = checked(ORDERED, x1, x2)
    if x.dtype.kind == "float":
        x = where(isnan(x), y, x)
        y = where(isnan(y), x, y)
    return emit(op, x, y)


def _to_whole(op: Op, x: Operand) -> Value:
    (x,) = promote(x)
    return emit(op, x) if x.dtype.kind in INEXACT else x


@recorded
def fmod(x1: Operand, x2: Operand, /) -> Value:
    """The remainder that has the sign of `x1`. An integer's remainder by zero is 0."""
    x, y = numbers(x1, x2)
    if x.dtype.kind in INTEGER and not _is_positive(x2):
        y = where(equal(y, 0), 1, y)
    return emit(ops.Rem(), x, y)


def _is_positive(x: Operand) -> bool:
    """Whether `x` is a literal of at least 1, for which division needs fewer corrections."""
    return isinstance(x, int | float) and x >= 1


def _overshoots(rest: Value, divisor: Value, positive: bool) -> Value:
    """Where a quotient that was rounded toward zero and left `rest` is one above its floor."""
    if positive:
        return less(rest, 0)
    return logical_and(not_equal(rest, 0), not_equal(less(rest, 0), less(divisor, 0)))


@recorded
def remainder(x1: Operand, x2: Operand, /) -> Value:
    """`x1 % x2`, which has the sign of `x2`. An integer's remainder by zero is 0."""
    x, y = numbers(x1, x2)
    positive = _is_positive(x2)
    rest = emit(ops.Rem(), x, y) if positive else fmod(x, y)
    if x.dtype.kind == "unsigned":
        return rest
    rest = where(_overshoots(rest, y, positive), add(rest, y), rest)
    return copysign(rest, y) if x.dtype.kind == "float" else rest


@recorded
def floor_divide(x1: Operand, x2: Operand, /) -> Value:
    """`x1 // x2`, the quotient rounded down. An integer's quotient by zero is 0."""
    x, y = numbers(x1, x2)
    positive = _is_positive(x2)
    if x.dtype.kind in INEXACT:
        return asvalue(_floor_divide_floats(widened(x), widened(y), positive), x.dtype)
    quotient = emit(ops.Div(), x, y)
    if x.dtype.kind == "signed":
        quotient = subtract(quotient, _overshoots(emit(ops.Rem(), x, y), y, positive))
    return quotient if positive else where(equal(y, 0), 0, quotient)


def _floor_divide_floats(x: Value, y: Value, positive: bool) -> Value:
    """Goes by the exact remainder, since `x / y` may round up to a whole number."""
    rest, ratio = emit(ops.Rem(), x, y), divide(x, y)
    whole = subtract(rint(divide(subtract(x, rest), y)), _overshoots(rest, y, positive))
    return stop_gradient(where(equal(y, 0), ratio, copysign(whole, ratio)))


@recorded
def divmod(x1: Operand, x2: Operand, /) -> tuple[Value, Value]:
    """`x1 // x2` and `x1 % x2`."""
    return floor_divide(x1, x2), remainder(x1, x2)


@recorded
def power(x1: Operand, x2: Operand, /) -> Value:
    """`x1 ** x2`. A literal integer exponent multiplies; for integers it cannot be negative."""
    if isinstance(x2, int | np.integer) and not isinstance(x2, bool):
        return emit(ops.IntegerPow(int(x2)), *numbers(x1))
    return emit(ops.Pow(), *numbers(x1, x2))


@recorded
def absolute(x: Operand, /) -> Value:
    """The magnitude."""
    (x,) = promote(x)
    return x if x.dtype.kind in ("bool", "unsigned") else emit(ops.Abs(), x)


@recorded
def sign(x: Operand, /) -> Value:
    """`x / abs(x)`, and 0 for a zero of either sign."""
    (x,) = promote(x)
    result = emit(ops.Sign(), x)
    return where(equal(x, 0), 0, result) if x.dtype.kind == "float" else result


@recorded
def copysign(x1: Operand, x2: Operand, /) -> Value:
    """The magnitude of `x1` with the sign of `x2`."""
    x, y = checked(FLOAT, x1, x2, to_inexact=True)
    return where(equal(signbit(x), signbit(y)), x, negative(x))


@recorded
def heaviside(x1: Operand, x2: Operand, /) -> Value:
    """0 where `x1` is negative, 1 where it is positive, and `x2` where it is zero."""
    x, at_zero = checked(FLOAT, x1, x2, to_inexact=True)
    return where(equal(x, 0), at_zero, maximum(emit(ops.Sign(), x), 0))


@recorded
def clip(
    a: Operand,
    a_min: Operand | None = None,
    a_max: Operand | None = None,
    *,
    min: Operand | None = None,
    max: Operand | None = None,
) -> Value:
    """`a` limited to a range. None leaves a side open; if the limits cross, the upper one wins."""
    low, high = _either(a_min, min, "min"), _either(a_max, max, "max")
    if low is None:
        return promote(a)[0] if high is None else minimum(a, high)
    return maximum(a, low) if high is None else apply(ops.Clamp(), low, a, high)


def _either(old: Operand | None, new: Operand | None, name: str) -> Operand | None:
    if old is not None and new is not None:
        raise ArgumentError.Signature("snp.clip", f"a_{name} and {name} are one limit; give one")
    return new if old is None else old


@recorded
def trunc(x: Operand, /) -> Value:
    """The whole part, in the same dtype."""
    (x,) = promote(x)
    return where(less(x, 0), ceil(x), floor(x)) if x.dtype.kind in INEXACT else x


@recorded
def round(a: Operand, decimals: int = 0) -> Value:
    """The nearest multiple of `10 ** -decimals`, in the same dtype. A tie goes to the even one."""
    (x,), decimals = promote(a), as_int(decimals, "decimals")
    if not -308 <= decimals <= 308:
        raise ArgumentError.InvalidValue("decimals", "between -308 and 308", str(decimals))
    if x.dtype.kind == "complex":
        return emit(ops.Complex(), round(real(x), decimals), round(imag(x), decimals))
    if x.dtype.kind != "float":
        return x if decimals >= 0 else _round_integers(checked(INTEGER, x)[0], 10**-decimals)
    if decimals == 0:
        return emit(ops.Round(), x)
    wide, scale = widened(x), 10.0 ** math.fabs(decimals)
    there, back = (multiply, divide) if decimals > 0 else (divide, multiply)
    whole = emit(ops.Round(), there(wide, scale))
    result = where(equal(whole, 0), whole, back(whole, scale))  # The scale may be infinite.
    return asvalue(where(isfinite(whole), result, wide), x.dtype)


def _round_integers(x: Value, step: int) -> Value:
    quotient, rest = divmod(x, step)
    up = greater(add(rest, bitwise_and(quotient, 1)), step // 2)
    return multiply(add(quotient, up), step)


@recorded
def real(val: Operand) -> Value:
    """The real part."""
    (x,) = promote(val)
    return emit(ops.Real(), x) if x.dtype.kind == "complex" else x


@recorded
def imag(val: Operand) -> Value:
    """The imaginary part."""
    (x,) = promote(val)
    if x.dtype.kind == "complex":
        return emit(ops.Imag(), x)
    return broadcast(asvalue(np.zeros((), x.dtype.storage)), x.shape)


@recorded
def conjugate(x: Operand, /) -> Value:
    """The complex conjugate."""
    (x,) = promote(x)
    return emit(ops.Conj(), x) if x.dtype.kind == "complex" else x


@recorded
def nan_to_num(
    x: Operand, *, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Value:
    """`x` with numbers for NaN and the infinities, by default 0 and the dtype's extremes."""
    (x,) = promote(x)
    if x.dtype.kind == "complex":
        parts = (nan_to_num(f(x), nan=nan, posinf=posinf, neginf=neginf) for f in (real, imag))
        return emit(ops.Complex(), *parts)
    if x.dtype.kind != "float":
        return x
    largest = float(ml_dtypes.finfo(x.dtype.storage).max)
    result = where(isnan(x), asvalue(nan, x.dtype), x)
    for infinity, given in ((math.inf, posinf), (-math.inf, neginf)):
        number = math.copysign(largest, infinity) if given is None else given
        result = where(equal(x, infinity), asvalue(number, x.dtype), result)
    return result


@recorded
def astype(x: Operand, dtype: DTypeLike, /) -> Value:
    """`x` in another dtype. Floats saturate at an integer's limits, and NaN becomes 0.

    `int`, `float` and `complex` mean 32-bit numbers, and warn if `x` has 64-bit ones.
    """
    target = as_dtype(dtype)
    fits = isinstance(x, int | float | complex | Dim) and result_dtype(x, target) == target
    if fits or isinstance(x, Formula):
        return asvalue(x, target)
    return asvalue(promote(x)[0], target)


abs = absolute
around = round
conj = conjugate
fix = trunc
mod = remainder
pow = power
true_divide = divide
