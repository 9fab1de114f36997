"""NumPy rules for the elementwise ops."""

from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np

from semprog import ops
from semprog.backends.reference.reduction import total_order
from semprog.backends.rules import OpRule, Rules, plain
from semprog.ir.arrays import Array
from semprog.ir.op import Op
from semprog.types.dtypes import BY_STORAGE, INEXACT, INTEGER

_RELATIONS = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}


def _kind(x: Array) -> str:
    return BY_STORAGE[x.dtype].kind


def _signed(x: Array) -> Array:
    return x.view(f"i{x.itemsize}")


def _unsigned(x: Array) -> Array:
    return x.view(f"u{x.itemsize}")


def _widen(x: Array) -> Array:
    return x.astype(np.float32) if x.itemsize == 2 and _kind(x) == "float" else x


def _rounded_once(function: Callable[..., Any]) -> OpRule:
    """The rule that computes on 16-bit floats in 32 bits."""
    return lambda op, *xs: np.asarray(function(*map(_widen, xs))).astype(xs[0].dtype, copy=False)


def _div(x: Array, y: Array) -> Any:
    if _kind(x) in INEXACT:
        return x / y
    return np.where(y == 0, ~np.zeros_like(x), (x - np.fmod(x, y)) // y)


def _rem(x: Array, y: Array) -> Any:
    return np.where(y == 0, x, np.fmod(x, y)) if _kind(x) in INTEGER else np.fmod(x, y)


def _logistic(x: Array) -> Any:
    """A complex exponential that overflows is NaN, so none is taken."""
    plain = 1 / (1 + np.exp(-x))
    return (
        np.where(x.real < 0, np.exp(x) / (1 + np.exp(x)), plain) if x.dtype.kind == "c" else plain
    )


def _pow(x: Array, y: Array) -> Any:
    if _kind(x) in INEXACT:
        # NumPy takes a square root for a repeated exponent of 0.5, which differs at -0.0 and -inf.
        return np.power(np.where((y == 0.5) & ((x == 0) | (x == -np.inf)), abs(x), x), y)
    power = np.power(_unsigned(x), _unsigned(y)).astype(x.dtype)
    return np.where((y < 0) & (abs(x) != 1), 0, power)


def _integer_pow(op: ops.IntegerPow, x: Array) -> Array:
    base = _widen(x)
    power = base if op.exponent else np.ones_like(base)
    for bit in f"{abs(op.exponent):b}"[1:]:
        power = power * power * base if bit == "1" else power * power
    return np.asarray(1 / power if op.exponent < 0 else power).astype(x.dtype, copy=False)


def _maximum(x: Array, y: Array) -> Any:
    if _kind(x) != "float":
        return np.maximum(x, y)
    return np.where((x == y) & np.signbit(y), x, np.where(x == y, y, np.maximum(x, y)))


def _minimum(x: Array, y: Array) -> Any:
    return -_maximum(-x, -y) if _kind(x) == "float" else np.minimum(x, y)


def _round_away(x: Array) -> Array:
    whole = np.trunc(x)
    return np.where(abs(x - whole) >= 0.5, whole + np.sign(x), whole)


def _complex(real: Array, imag: Array) -> Array:
    result = real.astype(np.result_type(real, np.complex64))
    result.imag = imag
    return result


def _log1p(x: Array) -> Any:
    if _kind(x) != "complex":
        return np.log1p(x)
    small = np.log1p(x.real * (2 + x.real) + x.imag * x.imag) / 2  # NumPy loses these digits.
    result = np.log1p(x)
    return _complex(np.where(abs(x) < 0.5, small, result.real), result.imag)


def _shift(function: np.ufunc, view: Callable[[Array], Array]) -> OpRule:
    """NumPy, like StableHLO, shifts every bit out if the count is negative or too large."""
    return lambda op, x, count: function(view(x), view(count)).astype(x.dtype)


def _count_leading_zeros(x: Array) -> Any:
    bits = _unsigned(x)
    for step in (1, 2, 4, 8, 16, 32):
        bits = bits | bits >> step
    return np.bitwise_count(~bits).astype(x.dtype)


def _compare(op: ops.Compare, x: Array, y: Array) -> Any:
    key = total_order if op.total_order else _widen
    return _RELATIONS[op.direction](key(x), key(y))


def _convert(op: ops.Convert, x: Array) -> Any:
    x, target = _widen(x), op.dtype.storage
    if op.dtype.kind == "bool":
        return x != 0
    if op.dtype.kind != "complex":
        x = x.real
    if op.dtype.kind not in INTEGER or _kind(x) != "float":
        return x.astype(target)
    limits = np.iinfo(target)
    above, below = x >= float(limits.max + 1), x <= float(limits.min)
    inside = np.where(above | below | np.isnan(x), 0, x).astype(target)
    return np.where(above, limits.max, np.where(below, limits.min, inside))


def _bitcast(op: ops.Bitcast, x: Array) -> Array:
    old, new = x.itemsize, op.dtype.itemsize
    if new == old:
        return x.view(op.dtype.storage)
    shape = x.shape[:-1] if new > old else (*x.shape, old // new)
    return x.ravel().view(op.dtype.storage).reshape(shape)


def _reduce_precision(op: ops.ReducePrecision, x: Array) -> Array:
    info, bits = ml_dtypes.finfo(x.dtype), _unsigned(x)
    if (dropped := info.nmant - op.mantissa_bits) > 0:
        half = (1 << dropped - 1) - 1 + (bits >> dropped & 1)  # A tie goes to the even side.
        bits = np.asarray(bits + half >> dropped << dropped)
    result = bits.view(x.dtype)
    if op.exponent_bits < info.nexp:
        bias, size = 2 ** (op.exponent_bits - 1) - 1, abs(_widen(result))
        size = np.where(
            size >= 2.0 ** (bias + 1), np.inf, np.where(size < 2.0 ** (1 - bias), 0, size)
        )
        result = np.copysign(size, _widen(x)).astype(x.dtype)
    return np.where(np.isnan(x), x, result)


_FUNCTIONS: dict[type[Op], Callable[..., Any]] = {
    ops.Acos: np.arccos,
    ops.Acosh: np.arccosh,
    ops.Add: np.add,
    ops.And: np.bitwise_and,
    ops.Asin: np.arcsin,
    ops.Asinh: np.arcsinh,
    ops.Atan: np.arctan,
    ops.Atan2: np.arctan2,
    ops.Atanh: np.arctanh,
    ops.Cbrt: np.cbrt,
    ops.Ceil: np.ceil,
    ops.Clamp: lambda low, x, high: _minimum(_maximum(x, low), high),
    ops.Conj: np.conj,
    ops.Cos: np.cos,
    ops.Cosh: np.cosh,
    ops.CountLeadingZeros: _count_leading_zeros,
    ops.Div: _div,
    ops.Exp: np.exp,
    ops.Exp2: np.exp2,
    ops.Expm1: np.expm1,
    ops.Floor: np.floor,
    ops.Log: np.log,
    ops.Log1p: _log1p,
    ops.Log2: np.log2,
    ops.Logistic: _logistic,
    ops.Maximum: _maximum,
    ops.Minimum: _minimum,
    ops.Mul: np.multiply,
    ops.Neg: np.negative,
    ops.Not: np.invert,
    ops.Or: np.bitwise_or,
    ops.PopulationCount: lambda x: np.bitwise_count(_unsigned(x)),
    ops.Pow: _pow,
    ops.Rem: _rem,
    ops.Rsqrt: lambda x: 1 / np.sqrt(x),
    ops.Sign: lambda x: np.where(x == 0, x, np.sign(x)),
    ops.Sin: np.sin,
    ops.Sinh: np.sinh,
    ops.Sqrt: np.sqrt,
    ops.Sub: np.subtract,
    ops.Tan: np.tan,
    ops.Tanh: np.tanh,
    ops.Xor: np.bitwise_xor,
}

RULES: Rules = {
    **{op: _rounded_once(function) for op, function in _FUNCTIONS.items()},
    ops.Abs: plain(np.abs),
    ops.Bitcast: _bitcast,
    ops.Compare: _compare,
    ops.Complex: plain(_complex),
    ops.Convert: _convert,
    ops.Imag: lambda op, x: x.imag if _kind(x) == "complex" else np.zeros_like(x),
    ops.IntegerPow: _integer_pow,
    ops.IsFinite: plain(np.isfinite),
    ops.Nextafter: lambda op, x, y: np.where(x == y, y, np.nextafter(x, y)),
    ops.Real: lambda op, x: x.real if _kind(x) == "complex" else x,
    ops.ReducePrecision: _reduce_precision,
    ops.Round: lambda op, x: _rounded_once(np.rint if op.ties == "even" else _round_away)(op, x),
    ops.Select: plain(np.where),
    ops.ShiftLeft: _shift(np.left_shift, _unsigned),
    ops.ShiftRightArithmetic: _shift(np.right_shift, _signed),
    ops.ShiftRightLogical: _shift(np.right_shift, _unsigned),
    ops.StopGradient: lambda op, x: x,
    ops.Hint: lambda op, x: x,
    ops.OptimizationBarrier: lambda op, *arrays: arrays,
}
