"""The derivatives of elementwise ops.

A row has a term for each operand: `term(t, y, *operands)` is what the operand's tangent `t` adds to
that of the result `y`. None is an operand by which the op has no known derivative.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

import semprog.numpy as snp
from semprog import ops
from semprog.autodiff.values import converted
from semprog.ir import Op, Value
from semprog.numpy._recording import emit

Term: TypeAlias = Callable[..., Any]
_GAUSS = 2 / math.sqrt(math.pi)


def _same(t: Value, *_: Value) -> Value:
    return t


def _rsqrt(x: Any) -> Value:
    return emit(ops.Rsqrt(), x)


def _nonzero(x: Value) -> Value:
    return snp.where(snp.equal(x, 0), 1, x)


def _abs(t: Value, y: Value, x: Value) -> Value:
    if x.dtype.kind == "complex":
        return snp.real(t * (snp.conjugate(x) / _nonzero(y)))
    return snp.where(x >= 0, t, -t)


def _share(t: Value, y: Value, own: Value, other: Value) -> Value:
    """Operands that tie for an extreme share its derivative."""
    part = converted(snp.equal(own, y), t.dtype)
    return t * snp.where(snp.equal(other, y), part * 0.5, part)


def _gamma_density(a: Value, x: Value) -> Value:
    return snp.exp((a - 1) * snp.log(x) - x - emit(ops.Lgamma(), a))


def _beta_density(t: Value, y: Value, a: Value, b: Value, x: Value) -> Value:
    first, second, both = (emit(ops.Lgamma(), z) for z in (a, b, a + b))
    return t * snp.exp((b - 1) * snp.log1p(-x) + (a - 1) * snp.log(x) - (first + second - both))


def _bessel_i1e(t: Value, y: Value, x: Value) -> Value:
    tiny = abs(x) <= (2**-7 if x.dtype.name == "bf16" else float(np.finfo(x.dtype.storage).eps))
    safe = snp.where(tiny, 1, x)
    slope = emit(ops.BesselI0e(), safe) - y * (snp.sign(safe) + 1 / safe)
    return t * snp.where(tiny, 0.5, slope)


_EXTREME = (_share, lambda t, y, a, b: _share(t, y, b, a))

SLOPES: dict[type[Op], Sequence[Term | None]] = {
    ops.Abs: [_abs],
    ops.Acos: [lambda t, y, x: t * -_rsqrt(1 - x * x)],
    ops.Acosh: [lambda t, y, x: t * (_rsqrt(x - 1) * _rsqrt(x + 1))],
    ops.Add: [_same, _same],
    ops.Asin: [lambda t, y, x: t * _rsqrt(1 - x * x)],
    ops.Asinh: [lambda t, y, x: t * _rsqrt(x * x + 1)],
    ops.Atan: [lambda t, y, x: t / (1 + x * x)],
    ops.Atan2: [
        lambda t, y, a, b: t * (b / (a * a + b * b)),
        lambda t, y, a, b: t * (-a / (a * a + b * b)),
    ],
    ops.Atanh: [lambda t, y, x: t / ((1 + x) * (1 - x))],
    ops.BesselI0e: [lambda t, y, x: t * (emit(ops.BesselI1e(), x) - snp.sign(x) * y)],
    ops.BesselI1e: [_bessel_i1e],
    ops.Betainc: [None, None, _beta_density],
    ops.Cbrt: [lambda t, y, x: t / (3 * y * y)],
    ops.Clamp: [
        lambda t, y, low, x, high: snp.where((x < low) & (low < high), t, 0),
        lambda t, y, low, x, high: snp.where((low < x) & (x < high), t, 0),
        lambda t, y, low, x, high: snp.where((high < x) | (high < low), t, 0),
    ],
    ops.Cos: [lambda t, y, x: t * -snp.sin(x)],
    ops.Cosh: [lambda t, y, x: t * snp.sinh(x)],
    ops.Digamma: [lambda t, y, x: t * emit(ops.Polygamma(), snp.ones_like(x), x)],
    ops.Div: [lambda t, y, a, b: t / b, lambda t, y, a, b: -(t / b) * y],
    ops.Erf: [lambda t, y, x: t * (_GAUSS * snp.exp(-x * x))],
    ops.ErfInv: [lambda t, y, x: t * (snp.exp(y * y) / _GAUSS)],
    ops.Erfc: [lambda t, y, x: t * (-_GAUSS * snp.exp(-x * x))],
    ops.Exp: [lambda t, y, x: t * y],
    ops.Exp2: [lambda t, y, x: t * y * math.log(2)],
    ops.Expm1: [lambda t, y, x: t * (y + 1)],
    ops.Igamma: [
        lambda t, y, a, x: t * emit(ops.IgammaGradA(), a, x),
        lambda t, y, a, x: t * _gamma_density(a, x),
    ],
    ops.IgammaGradA: [
        None,
        lambda t, y, a, x: t * (_gamma_density(a, x) * (snp.log(x) - emit(ops.Digamma(), a))),
    ],
    ops.Igammac: [
        lambda t, y, a, x: t * -emit(ops.IgammaGradA(), a, x),
        lambda t, y, a, x: t * -_gamma_density(a, x),
    ],
    ops.Lgamma: [lambda t, y, x: t * emit(ops.Digamma(), x)],
    ops.Log: [lambda t, y, x: t / x],
    ops.Log1p: [lambda t, y, x: t / (x + 1)],
    ops.Log2: [lambda t, y, x: t / x * (1 / math.log(2))],
    ops.Logistic: [lambda t, y, x: t * (y * (1 - y))],
    ops.Maximum: _EXTREME,
    ops.Minimum: _EXTREME,
    ops.Mul: [lambda t, y, a, b: t * b, lambda t, y, a, b: a * t],
    ops.Nextafter: [_same, lambda t, y, a, b: snp.zeros_like(t)],
    ops.Polygamma: [None, lambda t, y, m, x: t * emit(ops.Polygamma(), m + 1, x)],
    ops.Pow: [
        lambda t, y, a, b: t * (b * emit(ops.Pow(), a, b - 1)),
        lambda t, y, a, b: t * (snp.log(_nonzero(a)) * y),
    ],
    ops.Rem: [_same, lambda t, y, a, b: t * -snp.trunc(a / b)],
    ops.Rsqrt: [lambda t, y, x: t * (-0.5 * (y / x))],
    ops.Sin: [lambda t, y, x: t * snp.cos(x)],
    ops.Sinh: [lambda t, y, x: t * snp.cosh(x)],
    ops.Sqrt: [lambda t, y, x: t * (0.5 / y)],
    ops.Sub: [_same, lambda t, y, a, b: -t],
    ops.Tan: [lambda t, y, x: t * (1 + y * y)],
    ops.Tanh: [lambda t, y, x: (t + t * y) * (1 - y)],
    ops.Zeta: [None, lambda t, y, s, q: t * (-s * emit(ops.Zeta(), s + 1, q))],
}
