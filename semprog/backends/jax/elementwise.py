"""JAX rules for the elementwise ops."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.ad_checkpoint import checkpoint_name

from semprog import ops
from semprog.backends.rules import OpRule, Rules, plain
from semprog.ir.foreign import held
from semprog.types.dtypes import BY_STORAGE, INEXACT

_RELATIONS = {"eq": lax.eq, "ne": lax.ne, "lt": lax.lt, "le": lax.le, "gt": lax.gt, "ge": lax.ge}
_TIES = {"even": lax.RoundingMethod.TO_NEAREST_EVEN, "away": lax.RoundingMethod.AWAY_FROM_ZERO}


def _kind(x: jax.Array) -> str:
    return BY_STORAGE[x.dtype].kind


def widened(function: Callable[..., jax.Array], *xs: jax.Array) -> jax.Array:
    """`function(*xs)`, with 16-bit floats computed in 32 bits: JAX would round at each step."""
    if xs[0].dtype not in (jnp.float16, jnp.bfloat16):
        return function(*xs)
    return function(*(x.astype(jnp.float32) for x in xs)).astype(xs[0].dtype)


def rounded_once(function: Callable[..., jax.Array]) -> OpRule:
    """The rule of an op that has no attributes, and is `widened`."""
    return lambda op, *xs: widened(function, *xs)


def _harmless(divisor: jax.Array) -> jax.Array:
    """The divisor with 1 for 0 and for -1, on which XLA's constant folder can trap."""
    traps = (divisor == 0) | (divisor == -1) if _kind(divisor) == "signed" else divisor == 0
    return lax.select(traps, lax.full_like(divisor, 1), divisor)


def _div(x: jax.Array, y: jax.Array) -> jax.Array:
    if _kind(x) in INEXACT:
        return lax.div(x, y)
    quotient = lax.div(x, _harmless(y))
    if _kind(x) == "signed":
        quotient = lax.select(y == -1, -x, quotient)
    return lax.select(y == 0, ~lax.full_like(x, 0), quotient)


def _rem(x: jax.Array, y: jax.Array) -> jax.Array:
    if _kind(x) in INEXACT:
        return lax.rem(x, y)
    return lax.select(y == 0, x, lax.rem(x, _harmless(y)))


def _pow(x: jax.Array, y: jax.Array) -> jax.Array:
    if _kind(x) == "float":
        return lax.pow(x, y)
    if _kind(x) == "complex":  # XLA gives NaN for these powers of zero.
        return jnp.where((x == 0) & (y.real > 0) & (y.imag != 0), 0, lax.pow(x, y))
    # Higher bits of the exponent change no odd base's power, and make an even base's power 0.
    width = 8 * x.dtype.itemsize
    power, square = lax.full_like(x, 1), x
    for bit in range(width - 2):
        power = lax.select(y >> bit & 1 == 1, power * square, power)
        square = square * square
    vanishes = (y >= width) & (x & 1 == 0) | (y < 0) & (jnp.abs(x) != 1)
    return lax.select(vanishes, lax.full_like(x, 0), power)


def _log2(x: jax.Array) -> jax.Array:
    if _kind(x) == "float":
        return jnp.log2(x)
    natural = lax.log(x)  # Scaled part by part, or the infinity at zero would make a NaN.
    return lax.complex(natural.real / math.log(2), natural.imag / math.log(2))


def _sign(x: jax.Array) -> jax.Array:
    if _kind(x) != "float":
        return lax.sign(x)
    return lax.select(x == 0, lax.stop_gradient(x), lax.sign(x))  # XLA folds sign(-0.0) to 0.0.


def _count_leading_zeros(x: jax.Array) -> jax.Array:
    """Counts in an unsigned dtype, because XLA folds a negative constant wrongly."""
    return lax.clz(x.astype(f"u{x.dtype.itemsize}")).astype(x.dtype)


def _reduce_precision(op: ops.ReducePrecision, x: jax.Array) -> jax.Array:
    result = lax.reduce_precision(x, op.exponent_bits, op.mantissa_bits)
    # Without a mantissa, XLA may turn NaN into infinity.
    return result if op.mantissa_bits else lax.select(jnp.isnan(x), x, result)


def _rank_in_total_order(x: jax.Array) -> jax.Array:
    bits = lax.bitcast_convert_type(x, jnp.dtype(f"i{x.dtype.itemsize}"))
    return lax.select(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)


def _compare(op: ops.Compare, x: jax.Array, y: jax.Array) -> jax.Array:
    if op.total_order and _kind(x) == "float":
        x, y = _rank_in_total_order(x), _rank_in_total_order(y)
    return _RELATIONS[op.direction](x, y)


def _clamp(low: jax.Array, x: jax.Array, high: jax.Array) -> jax.Array:
    """XLA folds a clamp of constant bools wrongly."""
    return (x | low) & high if _kind(x) == "bool" else lax.clamp(low, x, high)


def _convert(op: ops.Convert, x: jax.Array) -> jax.Array:
    if _kind(x) == "complex" and op.dtype.kind != "complex":
        x = x != 0 if op.dtype.kind == "bool" else lax.real(x)
    if x.ndim == 0 and _kind(x) == "float" and op.dtype.kind in ("signed", "unsigned"):
        # JAX folds the conversion of a constant scalar with NumPy, which does not saturate.
        return lax.convert_element_type(x.reshape(1), op.dtype.storage).reshape(())
    return lax.convert_element_type(x, op.dtype.storage)


def hint(op: ops.Hint, x: jax.Array) -> Any:
    """A sharding holds on its own devices, or on those of a like mesh that is in use."""
    if op.kind == "name":
        return checkpoint_name(x, op.text)
    if (sharding := held(op.sharding)) is None:
        return x
    mesh, current = sharding.mesh, jax.sharding.get_abstract_mesh()
    if not current.empty:
        usable = current.shape == mesh.shape and not current.manual_axes
        return lax.with_sharding_constraint(x, sharding.spec) if usable else x
    if not isinstance(mesh, jax.sharding.Mesh):
        return x
    automatic = jax.sharding.Mesh(mesh.devices, mesh.axis_names)
    return lax.with_sharding_constraint(x, jax.sharding.NamedSharding(automatic, sharding.spec))


RULES: Rules = {
    ops.Abs: lambda op, x: x if _kind(x) == "unsigned" else lax.abs(x),
    ops.Acos: plain(lax.acos),
    ops.Acosh: plain(lax.acosh),
    ops.Add: plain(lax.add),
    ops.And: plain(lax.bitwise_and),
    ops.Asin: plain(lax.asin),
    ops.Asinh: plain(lax.asinh),
    ops.Atan: plain(lax.atan),
    ops.Atan2: plain(lax.atan2),
    ops.Atanh: plain(lax.atanh),
    ops.Bitcast: lambda op, x: lax.bitcast_convert_type(x, op.dtype.storage),
    ops.Cbrt: plain(lax.cbrt),
    ops.Ceil: plain(lax.ceil),
    ops.Clamp: plain(_clamp),
    ops.Compare: _compare,
    ops.Complex: plain(lax.complex),
    ops.Conj: plain(jnp.conj),
    ops.Convert: _convert,
    ops.Cos: plain(lax.cos),
    ops.Cosh: plain(lax.cosh),
    ops.CountLeadingZeros: plain(_count_leading_zeros),
    ops.Div: plain(_div),
    ops.Exp: plain(lax.exp),
    ops.Exp2: rounded_once(lax.exp2),
    ops.Expm1: plain(lax.expm1),
    ops.Floor: plain(lax.floor),
    ops.Imag: plain(jnp.imag),
    ops.IntegerPow: lambda op, x: lax.integer_pow(x, op.exponent),
    ops.IsFinite: plain(lax.is_finite),
    ops.Log: plain(lax.log),
    ops.Log1p: plain(lax.log1p),
    ops.Log2: rounded_once(_log2),
    ops.Logistic: plain(lax.logistic),
    ops.Maximum: plain(lax.max),
    ops.Minimum: plain(lax.min),
    ops.Mul: plain(lax.mul),
    ops.Neg: plain(lax.neg),
    ops.Nextafter: plain(lax.nextafter),
    ops.Not: plain(lax.bitwise_not),
    ops.Or: plain(lax.bitwise_or),
    ops.PopulationCount: plain(lax.population_count),
    ops.Pow: plain(_pow),
    ops.Real: plain(jnp.real),
    ops.ReducePrecision: _reduce_precision,
    ops.Rem: plain(_rem),
    ops.Round: lambda op, x: lax.round(x, _TIES[op.ties]),
    ops.Rsqrt: plain(lax.rsqrt),
    ops.Select: plain(lax.select),
    ops.ShiftLeft: plain(lax.shift_left),
    ops.ShiftRightArithmetic: plain(lax.shift_right_arithmetic),
    ops.ShiftRightLogical: plain(lax.shift_right_logical),
    ops.Sign: plain(_sign),
    ops.Sin: plain(lax.sin),
    ops.Sinh: plain(lax.sinh),
    ops.Sqrt: plain(lax.sqrt),
    ops.StopGradient: plain(lax.stop_gradient),
    ops.OptimizationBarrier: lambda op, *arrays: lax.optimization_barrier(arrays),
    ops.Hint: hint,
    ops.Sub: plain(lax.sub),
    ops.Tan: plain(lax.tan),
    ops.Tanh: plain(lax.tanh),
    ops.Xor: plain(lax.bitwise_xor),
}
