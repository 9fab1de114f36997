"""Elementwise ops. Operands are converted to the dtype that PyTorch's promotion gave the result."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import semprog.numpy as snp
from semprog import ops
from semprog.frontends.torch.node import Node, cast, working
from semprog.frontends.torch.table import directly, translate_all, translates
from semprog.ir import Value
from semprog.numpy import special
from semprog.numpy._recording import emit
from semprog.types import DType
from semprog.types.dtypes import bool_

_Function = Callable[..., Value]

_SAME_NAMES = """
    acos acosh asin asinh atan atan2 atanh bitwise_and bitwise_left_shift bitwise_not bitwise_or
    bitwise_right_shift bitwise_xor ceil copysign cos cosh exp exp2 expm1 floor floor_divide fmax
    fmin fmod hypot log log10 log1p log2 logaddexp logaddexp2 maximum minimum nextafter reciprocal
    remainder rsqrt sin sinh sqrt tan tanh trunc
"""


def _sign(x: Value) -> Value:
    return x if x.dtype == bool_ else (x > 0).astype(x.dtype) - (x < 0).astype(x.dtype)


def _clamp(x: Value, low: Value | None, high: Value | None) -> Value:
    """By selection, so that as in PyTorch an element on a bound has its whole gradient."""
    if low is not None:
        x = snp.where((x < low) | snp.isnan(low), low, x)
    return x if high is None else snp.where((x > high) | snp.isnan(high), high, x)


def _elu(x: Value, alpha: Value, scale: Value, input_scale: Value) -> Value:
    below = snp.expm1(snp.where(x > 0, 0, x) * input_scale) * alpha
    return snp.where(x > 0, x, below) * scale


def _quotient(x: Value, y: Value, rounding_mode: str | None = None) -> Value:
    if rounding_mode == "floor":
        return snp.floor_divide(x, y)
    quotient = emit(ops.Div(), *snp.broadcast_arrays(x, y))
    return snp.trunc(quotient) if rounding_mode and x.dtype.kind == "float" else quotient


def _round(x: Value, decimals: int = 0) -> Value:
    if decimals == 0:
        return snp.round(x)
    scale = 10.0 ** abs(decimals)
    return snp.round(x * scale) / scale if decimals > 0 else snp.round(x / scale) * scale


def _unscaled(scaled: _Function) -> _Function:
    """A Bessel function, from the one that is multiplied by `exp(-abs(x))`."""
    return lambda x: scaled(x) * (half := snp.exp(abs(x) / 2)) * half


_PROMOTING: dict[str, _Function] = {
    **{name: getattr(snp, name) for name in _SAME_NAMES.split()},
    "__and__": snp.bitwise_and,
    "__lshift__": snp.left_shift,
    "__or__": snp.bitwise_or,
    "__rshift__": snp.right_shift,
    "clamp": _clamp,
    "digamma": special.digamma,
    "div": _quotient,
    "elu": _elu,
    "erf": special.erf,
    "erfc": special.erfc,
    "erfinv": special.erfinv,
    "hardtanh": lambda x, low, high: snp.where(x <= low, low, snp.where(x >= high, high, x)),
    "i0 special_modified_bessel_i0": _unscaled(special.i0e),
    "igamma": special.gammainc,
    "igammac": special.gammaincc,
    "leaky_relu": lambda x, slope: snp.where(x > 0, x, x * slope),
    "lgamma": special.gammaln,
    "max.other": snp.maximum,
    "min.other": snp.minimum,
    "mul": snp.multiply,
    "neg": snp.negative,
    "relu": lambda x: snp.where(x <= 0, 0, x),
    "round": _round,
    "sigmoid": special.expit,
    "sign": _sign,
    "special_i0e": special.i0e,
    "special_i1 special_modified_bessel_i1": _unscaled(special.i1e),
    "special_i1e": special.i1e,
    "special_log_ndtr": special.log_ndtr,
    "special_ndtri": special.ndtri,
    "special_spherical_bessel_j0": lambda x: snp.where(snp.isinf(x), 0, snp.sinc(x / math.pi)),
    "special_zeta": special.zeta,
}

_COMPARING: dict[str, _Function] = {
    "eq": snp.equal,
    "ge": snp.greater_equal,
    "gt": snp.greater,
    "le": snp.less_equal,
    "lt": snp.less,
    "ne": snp.not_equal,
}

_AS_THEY_ARE: dict[str, Callable[..., Any]] = {
    "_conj _conj_physical conj_physical": snp.conj,
    "abs": snp.abs,
    "complex": lambda x, y: emit(ops.Complex(), *snp.broadcast_arrays(x, y)),
    "detach": snp.stop_gradient,
    "frexp": snp.frexp,
    "imag": snp.imag,
    "isfinite": snp.isfinite,
    "isinf": snp.isinf,
    "isnan": snp.isnan,
    "logical_and": snp.logical_and,
    "logical_not": snp.logical_not,
    "logical_or": snp.logical_or,
    "logical_xor": snp.logical_xor,
    "polar": lambda size, angle: emit(ops.Complex(), size * snp.cos(angle), size * snp.sin(angle)),
    "real": snp.real,
    "signbit": snp.signbit,
}


def _dtype_for(node: Node, *operands: object) -> DType:
    """A number is not rounded to a narrow float before it meets the tensor."""
    return node.dtype if all(isinstance(x, Value) for x in operands) else working(node.dtype)


def _promoted(function: _Function, node: Node, *operands: Any, **options: Any) -> Value:
    dtype = _dtype_for(node, *operands)
    converted = [x if x is None else cast(x, dtype) for x in operands]
    return function(*converted, **options).astype(node.dtype)


def _compared(function: _Function, node: Node, x: Any, y: Any) -> Value:
    dtype = node.common_dtype
    return function(cast(x, dtype), cast(y, dtype))


def _summed(function: _Function, node: Node, x: Any, y: Any, alpha: Any = 1) -> Value:
    if alpha == 1:
        return _promoted(function, node, x, y)
    return _promoted(lambda x, y, alpha: function(x, y * alpha), node, x, y, alpha)


translate_all(_promoted, _PROMOTING)
translate_all(_compared, _COMPARING)
translate_all(directly, _AS_THEY_ARE)
translate_all(_summed, {"add": snp.add, "sub": snp.subtract})

_POWERS: dict[float, _Function] = {0.5: snp.sqrt, -0.5: snp.rsqrt}


@translates("pow")
def power(node: Node, x: Any, exponent: Any) -> Value:
    if isinstance(exponent, float) and exponent in _POWERS:
        return _promoted(_POWERS[exponent], node, x)
    is_small = isinstance(exponent, int | float) and exponent in range(5)
    if is_small and node.dtype != bool_:
        return _promoted(lambda x: x ** int(exponent), node, x)
    return _promoted(snp.power, node, x, exponent)


@translates("where.self")
def where(node: Node, condition: Value, x: Any, y: Any) -> Value:
    return snp.where(condition.astype(bool_), cast(x, node.dtype), cast(y, node.dtype))


@translates("masked_fill")
def masked_fill(node: Node, x: Value, mask: Value, filling: Any) -> Value:
    return where(node, mask, filling, x)


@translates("rsub")
def subtract_from(node: Node, x: Value, y: Any, alpha: Any) -> Value:
    return _summed(snp.subtract, node, y, x, alpha)


@translates("polygamma")
def polygamma(node: Node, order: int, x: Value) -> Value:
    return _promoted(partial(special.polygamma, order), node, x)


@translates("angle")
def angle(node: Node, x: Value) -> Value:
    if x.dtype.kind == "complex":
        return snp.angle(x)
    x = x.astype(node.dtype)
    return snp.where(snp.isnan(x), x, (x < 0).astype(x.dtype) * math.pi)


@translates("ldexp")
def ldexp(node: Node, x: Value, exponent: Value) -> Value:
    if x.dtype.kind == "float" and exponent.dtype.kind == "signed":
        return snp.ldexp(x, exponent).astype(node.dtype)
    return _promoted(lambda x, exponent: x * 2.0**exponent, node, x, exponent)
