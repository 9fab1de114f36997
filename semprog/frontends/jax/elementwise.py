"""Translations of the elementwise primitives."""

import math
from collections.abc import Callable, Sequence
from functools import partial

from jax import lax

import semprog.numpy as snp
from semprog import ops
from semprog.frontends.jax.equation import Equation, Translation, Translations
from semprog.ir import Op, Value
from semprog.numpy._applying import widened
from semprog.numpy._promotion import broadcast
from semprog.types.dtypes import INEXACT, as_dtype


def pointwise(translate: Translation) -> Translation:
    """Gives `translate` operands of the result's shape, to which `lax` stretches them."""

    def translation(e: Equation, *operands: Value) -> Value | Sequence[Value]:
        return translate(e, *(broadcast(x, e.result_types[0].shape) for x in operands))

    return translation


def direct(op: Op) -> Translation:
    """The translation of a primitive that is this one op."""
    return pointwise(lambda e, *operands: e.builder.add_op(op, *operands))


def _formula(function: Callable[..., Value]) -> Translation:
    """The translation of a function of floats that takes several ops, rounded once."""
    return pointwise(lambda e, *xs: _as_result(e, function(*map(widened, xs))))


def _as_result(e: Equation, x: Value) -> Value:
    return snp.astype(x, e.result_types[0].dtype)


def _convert(e: Equation, x: Value) -> Value:
    """JAX drops an imaginary part first, even on the way to `bool`."""
    return _as_result(e, snp.real(x) if e.result_types[0].dtype.kind == "bool" else x)


def _bitcast(e: Equation, x: Value) -> Value:
    dtype = e.result_types[0].dtype
    return x if x.dtype == dtype else e.emit(ops.Bitcast(dtype), x)


def _mul(e: Equation, x: Value, y: Value) -> Value:
    return e.emit(ops.Mul(), _as_result(e, x), _as_result(e, y))


def _pow(e: Equation, x: Value, y: Value) -> Value:
    if y.dtype.kind not in INEXACT:  # For an integer exponent, the slope of x ** 0 is 0 even at 0.
        x = snp.where(snp.equal(y, 0), 1, x)
    return e.emit(ops.Pow(), x, _as_result(e, y))


def _round(e: Equation, x: Value) -> Value:
    even = e.params["rounding_method"] == lax.RoundingMethod.TO_NEAREST_EVEN
    return e.emit(ops.Round("even" if even else "away"), x)


def _select_n(e: Equation, which: Value, first: Value, *others: Value) -> Value:
    """An index that is out of range picks the nearest case."""
    for index, case in enumerate(others, 1):
        reached = which if which.dtype.kind == "bool" else snp.greater_equal(which, index)
        first = e.emit(ops.Select(), reached, case, first)
    return first


def _extreme(
    op: Op, beats: Callable[[Value, Value], Value], e: Equation, x: Value, y: Value
) -> Value:
    """Complex numbers are ordered by their real parts, and then by their imaginary ones."""
    if x.dtype.kind != "complex":
        return e.emit(op, x, y)
    a, b = snp.real(x), snp.real(y)
    return snp.where(snp.where(snp.equal(a, b), beats(snp.imag(x), snp.imag(y)), beats(a, b)), x, y)


def _mulhi(e: Equation, x: Value, y: Value) -> Value:
    """The upper half of a product, by long multiplication, which needs no wider dtype."""
    half = 4 * x.dtype.itemsize
    mask = (1 << half) - 1
    a, b = (snp.astype(operand, as_dtype(f"u{2 * half}")) for operand in (x, y))
    a0, a1, b0, b1 = a & mask, a >> half, b & mask, b >> half
    first = a1 * b0 + (a0 * b0 >> half)
    second = a0 * b1 + (first & mask)
    high = _as_result(e, a1 * b1 + (first >> half) + (second >> half))
    if x.dtype.kind == "unsigned":
        return high
    return high - snp.where(x < 0, y, 0) - snp.where(y < 0, x, 0)


def _polynomial(e: Equation, x: Value, *coefficients: Value) -> Value:
    *lower, result = coefficients
    for coefficient in reversed(lower):
        result = result * x + coefficient
    return result


def _within_a_turn(x: Value) -> Value:
    """`x` less the nearest even number. That is exact, unlike a reduction of `pi * x`."""
    return x - 2 * snp.round(x * 0.5)


def _sinpi(x: Value) -> Value:
    sign = snp.copysign(1, x)
    r = _within_a_turn(x * sign)
    return sign * snp.sin(math.pi * snp.where(abs(r) > 0.5, snp.sign(r) - r, r))


def _cospi(x: Value) -> Value:
    return snp.sin(math.pi * (0.5 - abs(_within_a_turn(x))))


def _exp2m1(x: Value) -> Value:
    return snp.where(x < 1, snp.expm1(x * math.log(2)), snp.exp2(x) - 1)


def _in_half_turns(function: Callable[..., Value]) -> Translation:
    return _formula(lambda *xs: function(*xs) / math.pi)


def _with_attributes(op: Callable[..., Op], *names: str) -> Translation:
    """The translation of a primitive whose parameters are an op's attributes."""
    return pointwise(lambda e, x: e.emit(op(*(e.params[name] for name in names)), x))


_OPS: dict[str, Op] = {
    "abs": ops.Abs(),
    "acos": ops.Acos(),
    "acosh": ops.Acosh(),
    "add": ops.Add(),
    "and": ops.And(),
    "asin": ops.Asin(),
    "asinh": ops.Asinh(),
    "atan": ops.Atan(),
    "atan2": ops.Atan2(),
    "atanh": ops.Atanh(),
    "cbrt": ops.Cbrt(),
    "ceil": ops.Ceil(),
    "clamp": ops.Clamp(),
    "clz": ops.CountLeadingZeros(),
    "complex": ops.Complex(),
    "cos": ops.Cos(),
    "cosh": ops.Cosh(),
    "div": ops.Div(),
    "eq": ops.Compare("eq"),
    "eq_to": ops.Compare("eq", total_order=True),
    "exp": ops.Exp(),
    "exp2": ops.Exp2(),
    "expm1": ops.Expm1(),
    "floor": ops.Floor(),
    "ge": ops.Compare("ge"),
    "gt": ops.Compare("gt"),
    "imag": ops.Imag(),
    "is_finite": ops.IsFinite(),
    "le": ops.Compare("le"),
    "le_to": ops.Compare("le", total_order=True),
    "log": ops.Log(),
    "log1p": ops.Log1p(),
    "log2": ops.Log2(),
    "logistic": ops.Logistic(),
    "lt": ops.Compare("lt"),
    "lt_to": ops.Compare("lt", total_order=True),
    "ne": ops.Compare("ne"),
    "neg": ops.Neg(),
    "nextafter": ops.Nextafter(),
    "not": ops.Not(),
    "or": ops.Or(),
    "population_count": ops.PopulationCount(),
    "real": ops.Real(),
    "rem": ops.Rem(),
    "rsqrt": ops.Rsqrt(),
    "shift_left": ops.ShiftLeft(),
    "shift_right_arithmetic": ops.ShiftRightArithmetic(),
    "shift_right_logical": ops.ShiftRightLogical(),
    "sign": ops.Sign(),
    "sin": ops.Sin(),
    "sinh": ops.Sinh(),
    "sqrt": ops.Sqrt(),
    "square": ops.IntegerPow(2),
    "stop_gradient": ops.StopGradient(),
    "sub": ops.Sub(),
    "tan": ops.Tan(),
    "tanh": ops.Tanh(),
    "xor": ops.Xor(),
}

TRANSLATIONS: Translations = {
    **{name: direct(op) for name, op in _OPS.items()},
    "acospi": _in_half_turns(snp.acos),
    "add_any": pointwise(lambda e, x, y: x + y),
    "asinpi": _in_half_turns(snp.asin),
    "atan2pi": _in_half_turns(snp.atan2),
    "atanpi": _in_half_turns(snp.atan),
    "bitcast_convert_type": _bitcast,
    "conj": pointwise(lambda e, x: _as_result(e, snp.conj(x))),
    "convert_element_type": pointwise(_convert),
    "copy": pointwise(lambda e, x: x),
    "cospi": _formula(_cospi),
    "exp2m1": _formula(_exp2m1),
    "fmuladd": pointwise(lambda e, x, y, z: x * y + z),
    "integer_pow": _with_attributes(ops.IntegerPow, "y"),
    "log2p1": _formula(lambda x: snp.log1p(x) / math.log(2)),
    "max": pointwise(partial(_extreme, ops.Maximum(), snp.greater)),
    "min": pointwise(partial(_extreme, ops.Minimum(), snp.less)),
    "mul": pointwise(_mul),
    "mulhi": pointwise(_mulhi),
    "one_minus_square": pointwise(lambda e, x: (1 + x) * (1 - x)),
    "optimization_barrier": lambda e, *xs: e.builder.add_op(ops.OptimizationBarrier(), *xs),
    "polynomial": pointwise(_polynomial),
    "pow": pointwise(_pow),
    "reduce_precision": _with_attributes(ops.ReducePrecision, "exponent_bits", "mantissa_bits"),
    "round": pointwise(_round),
    "select_n": pointwise(_select_n),
    "sinpi": _formula(_sinpi),
    "stage": pointwise(lambda e, x: x),
    "tanpi": _formula(lambda x: _sinpi(x) / _cospi(x)),
}
