"""Elementwise ops for exponentials, logarithms, roots and angles."""

from semprog.ops._elementwise import Elementwise
from semprog.types.dtypes import FLOAT, INEXACT


class Exp(Elementwise):
    """`e` to the power of the operand."""

    kinds = INEXACT


class Exp2(Elementwise):
    """2 to the power of the operand."""

    kinds = INEXACT


class Expm1(Elementwise):
    """`exp(x) - 1`, accurate near zero."""

    kinds = INEXACT


class Log(Elementwise):
    """The natural logarithm."""

    kinds = INEXACT


class Log2(Elementwise):
    """The logarithm to base 2."""

    kinds = INEXACT


class Log1p(Elementwise):
    """`log(1 + x)`, accurate near zero."""

    kinds = INEXACT


class Logistic(Elementwise):
    """`1 / (1 + exp(-x))`."""

    kinds = INEXACT


class Sqrt(Elementwise):
    """The square root."""

    kinds = INEXACT


class Rsqrt(Elementwise):
    """The reciprocal of the square root."""

    kinds = INEXACT


class Cbrt(Elementwise):
    """The real cube root."""

    kinds = FLOAT


class Sin(Elementwise):
    """The sine."""

    kinds = INEXACT


class Cos(Elementwise):
    """The cosine."""

    kinds = INEXACT


class Tan(Elementwise):
    """The tangent."""

    kinds = INEXACT


class Asin(Elementwise):
    """The inverse sine."""

    kinds = INEXACT


class Acos(Elementwise):
    """The inverse cosine."""

    kinds = INEXACT


class Atan(Elementwise):
    """The inverse tangent."""

    kinds = INEXACT


class Atan2(Elementwise):
    """The angle of the point `(x, y)`, from operands `y` and `x`."""

    arity, kinds = 2, FLOAT


class Sinh(Elementwise):
    """The hyperbolic sine."""

    kinds = INEXACT


class Cosh(Elementwise):
    """The hyperbolic cosine."""

    kinds = INEXACT


class Tanh(Elementwise):
    """The hyperbolic tangent."""

    kinds = INEXACT


class Asinh(Elementwise):
    """The inverse hyperbolic sine."""

    kinds = INEXACT


class Acosh(Elementwise):
    """The inverse hyperbolic cosine."""

    kinds = INEXACT


class Atanh(Elementwise):
    """The inverse hyperbolic tangent."""

    kinds = INEXACT
