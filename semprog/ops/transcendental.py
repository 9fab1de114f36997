"""Elementwise ops for exponentials, logarithms, roots and angles."""

from semprog.ops._elementwise import Elementwise
from semprog.types.dtypes import FLOAT, INEXACT

__all__ = [
    "Acos",
    "Acosh",
    "Asin",
    "Asinh",
    "Atan",
    "Atan2",
    "Atanh",
    "Cbrt",
    "Cos",
    "Cosh",
    "Exp",
    "Exp2",
    "Expm1",
    "Log",
    "Log1p",
    "Log2",
    "Logistic",
    "Rsqrt",
    "Sin",
    "Sinh",
    "Sqrt",
    "Tan",
    "Tanh",
]


class Exp(Elementwise):
    """`e` to the power of the operand."""

    _kinds = INEXACT


class Exp2(Elementwise):
    """2 to the power of the operand."""

    _kinds = INEXACT


class Expm1(Elementwise):
    """`exp(x) - 1`, accurate near zero."""

    _kinds = INEXACT


class Log(Elementwise):
    """The natural logarithm."""

    _kinds = INEXACT


class Log2(Elementwise):
    """The logarithm to base 2."""

    _kinds = INEXACT


class Log1p(Elementwise):
    """`log(1 + x)`, accurate near zero."""

    _kinds = INEXACT


class Logistic(Elementwise):
    """`1 / (1 + exp(-x))`."""

    _kinds = INEXACT


class Sqrt(Elementwise):
    """The square root."""

    _kinds = INEXACT


class Rsqrt(Elementwise):
    """The reciprocal of the square root."""

    _kinds = INEXACT


class Cbrt(Elementwise):
    """The real cube root."""

    _kinds = FLOAT


class Sin(Elementwise):
    """The sine."""

    _kinds = INEXACT


class Cos(Elementwise):
    """The cosine."""

    _kinds = INEXACT


class Tan(Elementwise):
    """The tangent."""

    _kinds = INEXACT


class Asin(Elementwise):
    """The inverse sine."""

    _kinds = INEXACT


class Acos(Elementwise):
    """The inverse cosine."""

    _kinds = INEXACT


class Atan(Elementwise):
    """The inverse tangent."""

    _kinds = INEXACT


class Atan2(Elementwise):
    """The angle of the point `(x, y)`, from operands `y` and `x`."""

    arity, _kinds = 2, FLOAT


class Sinh(Elementwise):
    """The hyperbolic sine."""

    _kinds = INEXACT


class Cosh(Elementwise):
    """The hyperbolic cosine."""

    _kinds = INEXACT


class Tanh(Elementwise):
    """The hyperbolic tangent."""

    _kinds = INEXACT


class Asinh(Elementwise):
    """The inverse hyperbolic sine."""

    _kinds = INEXACT


class Acosh(Elementwise):
    """The inverse hyperbolic cosine."""

    _kinds = INEXACT


class Atanh(Elementwise):
    """The inverse hyperbolic tangent."""

    _kinds = INEXACT
