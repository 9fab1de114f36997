"""Floats as a fraction and a power of two. Both directions are exact products."""

import numpy as np

from semprog import ops
from semprog.ir.constraints import Constraints
from semprog.ir.value import Operand, Value
from semprog.numpy import _logic as L
from semprog.numpy._applying import checked, numbers, widened
from semprog.numpy._arithmetic import clip
from semprog.numpy._promotion import asvalue
from semprog.numpy._recording import emit, recorded
from semprog.types import DType
from semprog.types.dtypes import FLOAT, INTEGER, as_dtype, i32

_FAR = 2**12
"""An exponent that takes every float out of range."""


@recorded
def frexp(x: Operand, /) -> tuple[Value, Value]:
    """A fraction of magnitude from 0.5 up to 1, and the `i32` power of 2 that makes it `x`.

    A zero, an infinity or a NaN is its own fraction, with the exponent 0.
    """
    (given,) = checked(FLOAT, x, to_inexact=True)
    x = widened(given)
    exponent = _exponent(x)
    return asvalue(_scaled(x, -exponent), given.dtype), exponent


@recorded
def ldexp(x1: Operand, x2: Operand, /) -> Value:
    """`x1 * 2**x2`, for integers `x2`, rounded once."""
    (given,), (count,) = checked(FLOAT, x1, to_inexact=True), numbers(x2)
    Constraints().kind(None, count.dtype, INTEGER)
    if count.dtype.itemsize >= 2:
        count = clip(count, 0 if count.dtype.kind == "unsigned" else -_FAR, _FAR)
    fraction, exponent = frexp(widened(given))
    return asvalue(_scaled(fraction, exponent + asvalue(count, i32)), given.dtype)


def _bits(dtype: DType) -> DType:
    return as_dtype(f"i{8 * dtype.itemsize}")


def _exponent(x: Value) -> Value:
    info, size = np.finfo(x.dtype.storage), abs(x)
    subnormal = size < float(info.smallest_normal)
    normal = L.where(subnormal, size * 2.0**info.nmant, size)
    stored = asvalue(emit(ops.Bitcast(_bits(x.dtype)), normal) >> info.nmant, i32)
    exponent = stored + info.minexp - L.where(subnormal, info.nmant, 0)
    return L.where(L.isfinite(x) & (normal > 0), exponent, 0)


def _scaled(x: Value, exponent: Value) -> Value:
    """`x * 2**exponent`, in two steps, since that power may not be a float itself."""
    info = np.finfo(x.dtype.storage)
    reach = -info.minexp - 1
    exponent = clip(exponent, -2 * reach, 2 * reach)
    for part in (exponent // 2, exponent - exponent // 2):
        stored = asvalue(part + (1 - info.minexp), _bits(x.dtype))
        x = x * emit(ops.Bitcast(x.dtype), stored << info.nmant)
    return x
