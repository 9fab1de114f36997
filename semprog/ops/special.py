"""Ops for the special functions of statistics and physics."""

from semprog.ops._elementwise import Elementwise
from semprog.types.dtypes import FLOAT

__all__ = [
    "BesselI0e",
    "BesselI1e",
    "Betainc",
    "Digamma",
    "Erf",
    "ErfInv",
    "Erfc",
    "Igamma",
    "IgammaGradA",
    "Igammac",
    "Lgamma",
    "Polygamma",
    "Zeta",
]


class Erf(Elementwise):
    """The error function."""

    _kinds = FLOAT


class Erfc(Elementwise):
    """`1 - erf(x)`, accurate for large `x`."""

    _kinds = FLOAT


class ErfInv(Elementwise):
    """The inverse of the error function."""

    _kinds = FLOAT


class Lgamma(Elementwise):
    """The logarithm of the gamma function's magnitude."""

    _kinds = FLOAT


class Digamma(Elementwise):
    """The derivative of `lgamma`."""

    _kinds = FLOAT


class Polygamma(Elementwise):
    """Derivative number `m` of `digamma` at `x`, from operands `m` and `x`."""

    arity, _kinds = 2, FLOAT


class Zeta(Elementwise):
    """The Hurwitz zeta function, from operands `s` and `q`."""

    arity, _kinds = 2, FLOAT


class Igamma(Elementwise):
    """The regularized lower incomplete gamma function, from operands `a` and `x`."""

    arity, _kinds = 2, FLOAT


class Igammac(Elementwise):
    """`1 - igamma(a, x)`, accurate for large `x`."""

    arity, _kinds = 2, FLOAT


class IgammaGradA(Elementwise):
    """The derivative of `igamma(a, x)` with respect to `a`."""

    arity, _kinds = 2, FLOAT


class Betainc(Elementwise):
    """The regularized incomplete beta function, from operands `a`, `b` and `x`."""

    arity, _kinds = 3, FLOAT


class BesselI0e(Elementwise):
    """The modified Bessel function of order 0, times `exp(-abs(x))`."""

    _kinds = FLOAT


class BesselI1e(Elementwise):
    """The modified Bessel function of order 1, times `exp(-abs(x))`."""

    _kinds = FLOAT
