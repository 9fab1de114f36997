"""Exponentials, logarithms, roots and angles. Integers and bools are taken as floats."""

import math

from semprog import ops
from semprog.ir.value import Operand, Value
from semprog.numpy._applying import apply_inexact, checked, widened
from semprog.numpy._arithmetic import add, divide, imag, multiply, real, subtract
from semprog.numpy._logic import (
    equal,
    greater,
    isinf,
    isnan,
    logical_or,
    where,
)
from semprog.numpy._options import as_flag
from semprog.numpy._promotion import (
    asvalue,
    promote,
)
from semprog.numpy._recording import emit, recorded
from semprog.types.dtypes import (
    FLOAT,
)


@recorded
def exp(x: Operand, /) -> Value:
    """`e ** x`."""
    return apply_inexact(ops.Exp(), x)


@recorded
def exp2(x: Operand, /) -> Value:
    """`2 ** x`."""
    return apply_inexact(ops.Exp2(), x)


@recorded
def expm1(x: Operand, /) -> Value:
    """`exp(x) - 1`, accurate near zero."""
    return apply_inexact(ops.Expm1(), x)


@recorded
def log(x: Operand, /) -> Value:
    """The natural logarithm."""
    return apply_inexact(ops.Log(), x)


@recorded
def log1p(x: Operand, /) -> Value:
    """`log(1 + x)`, accurate near zero."""
    return apply_inexact(ops.Log1p(), x)


@recorded
def sqrt(x: Operand, /) -> Value:
    """The square root."""
    return apply_inexact(ops.Sqrt(), x)


@recorded
def rsqrt(x: Operand, /) -> Value:
    """`1 / sqrt(x)`."""
    return apply_inexact(ops.Rsqrt(), x)


@recorded
def cbrt(x: Operand, /) -> Value:
    """The real cube root."""
    return apply_inexact(ops.Cbrt(), x)


@recorded
def sin(x: Operand, /) -> Value:
    """The sine."""
    return apply_inexact(ops.Sin(), x)


@recorded
def cos(x: Operand, /) -> Value:
    """The cosine."""
    return apply_inexact(ops.Cos(), x)


@recorded
def tan(x: Operand, /) -> Value:
    """The tangent."""
    return apply_inexact(ops.Tan(), x)


@recorded
def arcsin(x: Operand, /) -> Value:
    """The inverse sine."""
    return apply_inexact(ops.Asin(), x)


@recorded
def arccos(x: Operand, /) -> Value:
    """The inverse cosine."""
    return apply_inexact(ops.Acos(), x)


@recorded
def arctan(x: Operand, /) -> Value:
    """The inverse tangent."""
    return apply_inexact(ops.Atan(), x)


@recorded
def arctan2(x1: Operand, x2: Operand, /) -> Value:
    """The angle of the point with ordinate `x1` and abscissa `x2`, from -pi to pi."""
    return apply_inexact(ops.Atan2(), x1, x2)


@recorded
def sinh(x: Operand, /) -> Value:
    """The hyperbolic sine."""
    return apply_inexact(ops.Sinh(), x)


@recorded
def cosh(x: Operand, /) -> Value:
    """The hyperbolic cosine."""
    return apply_inexact(ops.Cosh(), x)


@recorded
def tanh(x: Operand, /) -> Value:
    """The hyperbolic tangent."""
    return apply_inexact(ops.Tanh(), x)


@recorded
def arcsinh(x: Operand, /) -> Value:
    """The inverse hyperbolic sine."""
    return apply_inexact(ops.Asinh(), x)


@recorded
def arccosh(x: Operand, /) -> Value:
    """The inverse hyperbolic cosine."""
    return apply_inexact(ops.Acosh(), x)


@recorded
def arctanh(x: Operand, /) -> Value:
    """The inverse hyperbolic tangent."""
    return apply_inexact(ops.Atanh(), x)


@recorded
def log2(x: Operand, /) -> Value:
    """The logarithm to base 2. It may miss a whole number by a rounding error."""
    return apply_inexact(ops.Log2(), x)


@recorded
def log10(x: Operand, /) -> Value:
    """The logarithm to base 10. It may miss a whole number by a rounding error."""
    (x,) = promote(x, to_inexact=True)
    natural = log(widened(x))
    if x.dtype.kind == "complex":  # Complex division would make NaN of the infinity at zero.
        return emit(ops.Complex(), *(divide(part(natural), math.log(10)) for part in (real, imag)))
    return asvalue(divide(natural, math.log(10)), x.dtype)


@recorded
def logaddexp(x1: Operand, x2: Operand, /) -> Value:
    """`log(exp(x1) + exp(x2))`, without overflow."""
    return _log_of_sum(x1, x2, math.e)


@recorded
def logaddexp2(x1: Operand, x2: Operand, /) -> Value:
    """`log2(exp2(x1) + exp2(x2))`, without overflow."""
    return _log_of_sum(x1, x2, 2)


@recorded
def deg2rad(x: Operand, /) -> Value:
    """Degrees in radians."""
    return multiply(checked(FLOAT, x, to_inexact=True)[0], math.pi / 180)


@recorded
def rad2deg(x: Operand, /) -> Value:
    """Radians in degrees."""
    return multiply(checked(FLOAT, x, to_inexact=True)[0], 180 / math.pi)


def _log_of_sum(x1: Operand, x2: Operand, base: float) -> Value:
    x, y = checked(FLOAT, x1, x2, to_inexact=True)
    # Unlike maximum and abs, a selection has the right derivatives where the two are equal.
    first = greater(x, y)
    high, low = where(first, x, y), where(first, y, x)
    gap = subtract(low, high)
    undefined = isnan(gap)
    gap = where(undefined, 0, gap)
    excess = log1p(exp(gap)) if base == math.e else divide(log1p(exp2(gap)), math.log(2))
    return where(undefined, add(x, y), add(high, excess))


@recorded
def hypot(x1: Operand, x2: Operand, /) -> Value:
    """`sqrt(x1**2 + x2**2)`, without overflow."""
    x, y = checked(FLOAT, x1, x2, to_inexact=True)
    length = asvalue(emit(ops.Abs(), emit(ops.Complex(), widened(x), widened(y))), x.dtype)
    return where(logical_or(isinf(x), isinf(y)), math.inf, length)


@recorded
def sinc(x: Operand, /) -> Value:
    """`sin(pi * x) / (pi * x)`, and 1 at zero."""
    (x,) = promote(x, to_inexact=True)
    zero, turn = equal(x, 0), multiply(widened(x), math.pi)
    safe = where(zero, 1, turn)
    series = subtract(1, divide(multiply(turn, turn), 6))  # For the derivatives at zero.
    return asvalue(where(zero, series, divide(sin(safe), safe)), x.dtype)


@recorded
def angle(z: Operand, deg: bool = False) -> Value:
    """The argument of a complex number, in radians or degrees."""
    result = arctan2(imag(z), real(z))
    return rad2deg(result) if as_flag(deg, "deg") else result


acos = arccos
acosh = arccosh
asin = arcsin
asinh = arcsinh
atan = arctan
atan2 = arctan2
atanh = arctanh
degrees = rad2deg
radians = deg2rad
